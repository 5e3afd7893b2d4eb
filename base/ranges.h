/* A set of seq_ids, as sorted ranges that neither touch nor overlap. All zero is the empty set.
 * Changes near either end are cheap however many ranges there are. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t first;
    uint64_t last; /* included, and below UINT64_MAX */
};

struct ranges {
    struct range *items;
    size_t count;
    size_t room_before;
    size_t room_after;
};

/* Both do nothing if first > last. */
void ranges_add(struct ranges *set, uint64_t first, uint64_t last);
void ranges_remove(struct ranges *set, uint64_t first, uint64_t last);
void ranges_free(struct ranges *set);

/* The index of the first range that ends at or after `value`, or `count`. */
size_t ranges_search(const struct ranges *set, uint64_t value);
bool ranges_cover(const struct ranges *set, uint64_t first, uint64_t last);

/* The first run of values from `value` on that are not in the set. The last is endless. */
struct range ranges_gap(const struct ranges *set, uint64_t value);

uint64_t ranges_size(const struct ranges *set);

static inline bool ranges_has(const struct ranges *set, uint64_t value)
{
    return ranges_cover(set, value, value);
}

static inline uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t greater(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}
