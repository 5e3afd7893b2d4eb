/* How a node's partitions share the memory for what waits.
 *
 * Indexes may take the first half, and recent dedup ids a quarter. Each is given what it asks for
 * while there is room. Once there is none, whoever holds more than a fair part writes it to pages,
 * and everyone keeps a floor. The pages' summaries, which only save reads, have whatever is left,
 * and borrow what sessions and answers are not using of their shares.
 */
#pragma once

#include "base/ranges.h"
#include "journal/env.h"
#include "proto/formats.h"

enum {
    BUDGET_FLOOR_BYTES = 16 << 10,
    BUDGET_FAIR_PARTS = 64,
};

static inline bool budget_may_page(const struct coordinator_env *env)
{
    return env->format >= FORMAT_OF_PAGES;
}

/* What one holder may have of a share, of which all holders together use `used_bytes`. */
static inline size_t budget_allowance(size_t share_bytes, size_t used_bytes)
{
    size_t bytes = used_bytes < share_bytes - share_bytes / 4 ? share_bytes
                   : used_bytes < share_bytes                 ? share_bytes / BUDGET_FAIR_PARTS
                                                              : 0;
    return greater(bytes, BUDGET_FLOOR_BYTES);
}

/* The most that all dedup ids in memory may take. They come near it only while they cannot be
 * paged.
 */
static inline size_t budget_dedup_limit(const struct coordinator_env *env)
{
    return env->waiting_limit_bytes / 16 * 9;
}

static inline size_t budget_summary_room(const struct coordinator_env *env)
{
    return env->waiting_limit_bytes + env->session_limit_bytes + env->reply_limit_bytes;
}

static inline size_t budget_summary_limit(const struct coordinator_env *env)
{
    size_t used_bytes = env->index_bytes + env->dedup_bytes + env->session_bytes + env->reply_bytes;
    return greater(budget_summary_room(env), used_bytes) - used_bytes;
}
