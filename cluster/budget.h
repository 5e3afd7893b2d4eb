/* How a node divides --max-memory. Each part keeps to its share by itself, and lets one item
 * through however small that is, so the largest legal request always works. docs/limits.md has the
 * table. */
#pragma once

#include "cluster/node.h"

enum budget_share {
    BUDGET_CONNECTIONS = 2, /* what they cost when they are idle */
    BUDGET_ARRIVALS = 1,    /* frames that have partly arrived */
    BUDGET_HTTP = 2,
    BUDGET_REQUESTS = 3, /* decoded, and not yet answered */
    BUDGET_UNCOMMITTED = 3,
    BUDGET_LAG = 1,
    BUDGET_FETCHES = 1,
    BUDGET_CACHE = 2,
    BUDGET_WAITING = 11, /* indexes, recent dedup ids and summaries: see journal/budget.h */
    BUDGET_SESSIONS = 2,
    BUDGET_ANSWERS = 4, /* being put together, or unsent */
    BUDGET_WHOLE = 32,
};

_Static_assert(BUDGET_CONNECTIONS + BUDGET_ARRIVALS + BUDGET_HTTP + BUDGET_REQUESTS +
                       BUDGET_UNCOMMITTED + BUDGET_LAG + BUDGET_FETCHES + BUDGET_CACHE +
                       BUDGET_WAITING + BUDGET_SESSIONS + BUDGET_ANSWERS ==
                   BUDGET_WHOLE,
               "the shares are all of the memory");

/* `max_memory_bytes` is 0 for the default. */
static inline size_t budget_bytes(uint64_t max_memory_bytes, enum budget_share share)
{
    return (max_memory_bytes ? max_memory_bytes : NODE_DEFAULT_MEMORY_BYTES) / BUDGET_WHOLE * share;
}
