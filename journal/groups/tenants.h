/* The tenants of the keys in a group's index, in a queue that has tenant settings. Every tenant is
 * in exactly one heap, which says what it waits for. They live only in memory. */
#pragma once

#include "base/heap.h"
#include "journal/env.h"
#include "journal/groups/line.h"

#include <uthash.h>

enum tenant_state {
    TENANT_CHANGED, /* to be placed again */
    TENANT_READY,   /* this heap is in the order of turns */
    TENANT_IDLE,    /* none of its keys is ready */
    TENANT_AT_RATE, /* this heap is by steady_ms */
    TENANT_AT_LEASES,
    TENANT_LOADING,
    TENANT_STATES,
};

struct tenant {
    UT_hash_handle hh;
    uint64_t hash; /* of its name. Two tenants with one hash would share turns and limits. */
    struct heap_node node;
    enum tenant_state state;
    struct heap ready; /* its keys that are, by seq_id */
    size_t keys;
    size_t leased;      /* of the messages in the index */
    struct bitmap held; /* its leased messages that are not in the index, and some that were */
    struct line *line;
    uint64_t bookmark; /* the one that stands for its line, or 0 */
    /* How a selection has treated it so far. */
    bool visited;
    size_t allowance;
};

/* A tenant's deliveries run up a debt, which time pays off at the rate. */
struct tenant_debt {
    UT_hash_handle hh;
    uint64_t hash;
    uint64_t paid_until_ns;
};

struct tenants {
    struct tenant *by_hash;
    struct heap heaps[TENANT_STATES];
    struct tenant_debt *debts; /* they outlast the index; the least recently charged first */
    uint64_t turn;             /* the place in the order of turns that was served last */
    size_t bytes;
    struct coordinator_env *env;
};

/* A message's key up to the first '/', or all of it. */
struct slice tenant_name_of(struct slice key);

struct tenant *tenants_find(const struct tenants *tenants, uint64_t hash);
/* A new tenant is TENANT_CHANGED. */
struct tenant *tenants_add(struct tenants *tenants, uint64_t hash);
void tenants_remove(struct tenants *tenants, struct tenant *tenant);
void tenants_clear(struct tenants *tenants);

void tenants_place(struct tenants *tenants, struct tenant *tenant, enum tenant_state state,
                   uint64_t order);

static inline void tenants_touch(struct tenants *tenants, struct tenant *tenant)
{
    if (tenant->state != TENANT_CHANGED && tenant->state != TENANT_LOADING)
        tenants_place(tenants, tenant, TENANT_CHANGED, 0);
}

static inline struct tenant *tenants_first(const struct tenants *tenants, enum tenant_state state)
{
    struct heap_node *top = heap_top(&tenants->heaps[state]);
    return top ? OWNER_OF(top, struct tenant, node) : NULL;
}

/* How many messages the rate allows now, of a burst of one second's worth. With 0, `*free_at_ms`
 * is when it allows one. */
size_t tenants_rate_allowance(const struct tenants *tenants, uint64_t hash, uint32_t rate,
                              uint64_t now_ms, uint64_t *free_at_ms);
void tenants_charge(struct tenants *tenants, uint64_t hash, uint32_t rate, uint64_t now_ms);
void tenants_forget_paid(struct tenants *tenants, uint64_t now_ms);
