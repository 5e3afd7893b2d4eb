#include "journal/busiest.h"

#include "base/memory.h"
#include "base/ranges.h"
#include "proto/limits.h"

enum {
    COUNTERS = 32,
    HALVE_EVERY_MS = 30 * 1000, /* which makes a steady rate count for about a minute */
};

struct counter {
    uint64_t counts[2]; /* enqueued, and delivered */
    struct buffer name;
};

struct busiest {
    uint64_t period;
    size_t latest; /* the counter that was used last, as the next message is often of its tenant */
    struct counter counters[COUNTERS];
};

static uint64_t total_of(const struct counter *counter)
{
    return counter->counts[0] + counter->counts[1];
}

static uint64_t aged(const struct busiest *busiest, uint64_t count, uint64_t now_ms)
{
    return count >> lesser(greater(now_ms / HALVE_EVERY_MS, busiest->period) - busiest->period, 63);
}

static void age(struct busiest *busiest, uint64_t now_ms)
{
    for (struct counter *counter = busiest->counters; counter < busiest->counters + COUNTERS;
         counter++)
        for (size_t i = 0; i < 2; i++)
            counter->counts[i] = aged(busiest, counter->counts[i], now_ms);
    busiest->period = now_ms / HALVE_EVERY_MS;
}

/* The tenant's counter, or else a free one under its name, or else NULL. */
static struct counter *counter_of(struct busiest *busiest, struct slice tenant)
{
    struct counter *spare = NULL;
    for (size_t i = 0; i < COUNTERS; i++) {
        struct counter *counter = &busiest->counters[(busiest->latest + i) % COUNTERS];
        if (!total_of(counter))
            spare = counter;
        else if (slice_equal(buffer_slice(&counter->name), tenant))
            return counter;
    }
    if (spare) {
        spare->name.size = 0;
        buffer_append(&spare->name, tenant.data, tenant.size);
    }
    return spare;
}

void busiest_count(struct busiest **busiest, struct slice tenant, uint64_t now_ms, bool delivered)
{
    struct busiest *self = *busiest = *busiest ? *busiest : NEW(struct busiest);
    if (self->period != now_ms / HALVE_EVERY_MS)
        age(self, now_ms);
    struct counter *counter = counter_of(self, tenant);
    if (counter) {
        counter->counts[delivered]++;
        self->latest = (size_t)(counter - self->counters);
        return;
    }
    for (counter = self->counters; counter < self->counters + COUNTERS; counter++)
        counter->counts[counter->counts[1] > counter->counts[0]]--;
}

void busiest_destroy(struct busiest *busiest)
{
    for (size_t i = 0; busiest && i < COUNTERS; i++)
        buffer_free(&busiest->counters[i].name);
    free(busiest);
}

static int compare_busier_first(const void *a, const void *b)
{
    return (total_of(a) < total_of(b)) - (total_of(a) > total_of(b));
}

Wire__TenantState **busiest_list(const struct busiest *busiest, uint64_t now_ms,
                                 struct arena *arena, size_t *count)
{
    *count = 0;
    if (!busiest)
        return NULL;
    struct busiest sorted = *busiest;
    age(&sorted, now_ms);
    qsort(sorted.counters, COUNTERS, sizeof(struct counter), compare_busier_first);
    Wire__TenantState **list =
        memory_must(arena_allocate(arena, LIMIT_BUSIEST_TENANTS * sizeof(void *)));
    for (const struct counter *counter = sorted.counters;
         *count < LIMIT_BUSIEST_TENANTS && total_of(counter); counter++) {
        Wire__TenantState *tenant = list[(*count)++] =
            memory_must(arena_allocate(arena, sizeof(*tenant)));
        wire__tenant_state__init(tenant);
        tenant->name.len = counter->name.size;
        if (tenant->name.len)
            tenant->name.data =
                memory_must(arena_copy(arena, counter->name.data, counter->name.size));
        tenant->enqueued = counter->counts[0];
        tenant->delivered = counter->counts[1];
    }
    return list;
}
