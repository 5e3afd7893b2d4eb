#include "journal/groups/tenants.h"

#include "base/invariant.h"

enum {
    /* With the allocator's share, and that of the buckets and heaps. */
    TENANT_COST_BYTES = sizeof(struct tenant) + sizeof(struct line) + 104,
    DEBT_COST_BYTES = sizeof(struct tenant_debt) + 32,
    NS_PER_MS = 1000 * 1000,
    BURST_NS = 1000 * NS_PER_MS,
};

struct slice tenant_name_of(struct slice key)
{
    const uint8_t *slash = key.size ? memchr(key.data, '/', key.size) : NULL;
    return (struct slice){key.data, slash ? (size_t)(slash - key.data) : key.size};
}

struct tenant *tenants_find(const struct tenants *tenants, uint64_t hash)
{
    struct tenant *tenant;
    HASH_FIND_BYHASHVALUE(hh, tenants->by_hash, &hash, sizeof(hash), (unsigned)hash, tenant);
    return tenant;
}

struct tenant *tenants_add(struct tenants *tenants, uint64_t hash)
{
    struct tenant *tenant = NEW(struct tenant);
    tenant->hash = hash;
    HASH_ADD_BYHASHVALUE(hh, tenants->by_hash, hash, sizeof(hash), (unsigned)hash, tenant);
    tenants_place(tenants, tenant, TENANT_CHANGED, 0);
    tenants->bytes += TENANT_COST_BYTES;
    tenants->env->index_bytes += TENANT_COST_BYTES;
    return tenant;
}

void tenants_remove(struct tenants *tenants, struct tenant *tenant)
{
    tenants->bytes -= TENANT_COST_BYTES;
    tenants->env->index_bytes -= TENANT_COST_BYTES;
    heap_remove(&tenants->heaps[tenant->state], &tenant->node);
    HASH_DEL(tenants->by_hash, tenant);
    VECTOR_FREE(&tenant->ready);
    bitmap_free(&tenant->held);
    line_destroy(tenant->line);
    free(tenant);
    for (size_t state = 0; !tenants->by_hash && state < TENANT_STATES; state++)
        VECTOR_FREE(&tenants->heaps[state]);
}

void tenants_clear(struct tenants *tenants)
{
    while (tenants->by_hash)
        tenants_remove(tenants, tenants->by_hash);
}

void tenants_place(struct tenants *tenants, struct tenant *tenant, enum tenant_state state,
                   uint64_t order)
{
    if (state != tenant->state)
        heap_remove(&tenants->heaps[tenant->state], &tenant->node);
    tenant->state = state;
    heap_set(&tenants->heaps[state], &tenant->node, order);
}

/* ---- Rates */

static struct tenant_debt *find_debt(const struct tenants *tenants, uint64_t hash)
{
    struct tenant_debt *debt;
    HASH_FIND_BYHASHVALUE(hh, tenants->debts, &hash, sizeof(hash), (unsigned)hash, debt);
    return debt;
}

static uint64_t interval_ns(uint32_t rate)
{
    return greater(BURST_NS / rate, 1);
}

size_t tenants_rate_allowance(const struct tenants *tenants, uint64_t hash, uint32_t rate,
                              uint64_t now_ms, uint64_t *free_at_ms)
{
    const struct tenant_debt *debt = find_debt(tenants, hash);
    uint64_t now_ns = now_ms * NS_PER_MS;
    uint64_t owed_ns = debt ? greater(debt->paid_until_ns, now_ns) - now_ns : 0;
    if (owed_ns + interval_ns(rate) <= BURST_NS)
        return (BURST_NS - owed_ns) / interval_ns(rate);
    *free_at_ms = now_ms + (owed_ns + interval_ns(rate) - BURST_NS + NS_PER_MS - 1) / NS_PER_MS;
    return 0;
}

void tenants_charge(struct tenants *tenants, uint64_t hash, uint32_t rate, uint64_t now_ms)
{
    struct tenant_debt *debt = find_debt(tenants, hash);
    if (debt) {
        HASH_DEL(tenants->debts, debt);
    } else {
        debt = NEW(struct tenant_debt);
        debt->hash = hash;
        tenants->env->index_bytes += DEBT_COST_BYTES;
    }
    debt->paid_until_ns = greater(debt->paid_until_ns, now_ms * NS_PER_MS) + interval_ns(rate);
    HASH_ADD_BYHASHVALUE(hh, tenants->debts, hash, sizeof(hash), (unsigned)hash, debt);
}

void tenants_forget_paid(struct tenants *tenants, uint64_t now_ms)
{
    while (tenants->debts && tenants->debts->paid_until_ns / NS_PER_MS < now_ms) {
        struct tenant_debt *debt = tenants->debts;
        HASH_DEL(tenants->debts, debt);
        INVARIANT(tenants->debts != debt);
        free(debt);
        tenants->env->index_bytes -= DEBT_COST_BYTES;
    }
}
