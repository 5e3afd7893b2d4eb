/* The part of --max-memory for the tombstones of deleted queues. It is taken from the share of idle
 * connections, so server/net/limits.c leaves it out of theirs. */
#pragma once

#include "cluster/budget.h"

static inline size_t tombstone_budget_bytes(uint64_t max_memory_bytes)
{
    return budget_bytes(max_memory_bytes, BUDGET_CONNECTIONS) / 32;
}
