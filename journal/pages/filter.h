/* A Bloom filter of a file's keys, as an entry of the journal. All the bits of one key are in one
 * block, so a test costs one miss of the processor's cache.
 *
 *   0:1 | bits set for each key:1 | blocks of 64 bytes */
#pragma once

#include "base/random.h"
#include "base/ranges.h"
#include "journal/pages/page.h"

enum {
    FILTER_HEADER_BYTES = 2,
    FILTER_BLOCK_BYTES = 64,
    FILTER_BLOCK_BITS = 8 * FILTER_BLOCK_BYTES,
    FILTER_MOST_PROBES = 7, /* one random number has enough bits for these */
};

/* The caller frees it. */
static inline struct buffer filter_create(size_t keys, size_t bits_per_key)
{
    size_t size =
        FILTER_HEADER_BYTES + (keys * bits_per_key / FILTER_BLOCK_BITS + 1) * FILTER_BLOCK_BYTES;
    struct buffer filter = {memory_zeroed(1, size), size, size};
    filter.data[0] = PAGE_MARK;
    filter.data[1] = (uint8_t)lesser(bits_per_key * 2 / 3, FILTER_MOST_PROBES);
    return filter;
}

/* Gives the offset of the key's block, and leaves in `*key` the number that chooses its bits. */
static inline size_t filter_locate(size_t size, uint64_t *key)
{
    uint64_t state = *key;
    uint64_t block = (random_next(&state) >> 32) * (size / FILTER_BLOCK_BYTES) >> 32;
    *key = random_next(&state);
    return FILTER_HEADER_BYTES + block * FILTER_BLOCK_BYTES;
}

static inline void filter_add(struct buffer *filter, uint64_t key)
{
    uint8_t *block = filter->data + filter_locate(filter->size, &key);
    for (size_t i = 0; i < filter->data[1]; i++, key /= FILTER_BLOCK_BITS)
        block[key % FILTER_BLOCK_BITS / 8] |= (uint8_t)(1 << key % 8);
}

/* False only if the key was never added. */
static inline bool filter_may_have(struct slice filter, uint64_t key)
{
    if (filter.size % FILTER_BLOCK_BYTES != FILTER_HEADER_BYTES || filter.size < FILTER_BLOCK_BYTES)
        return true;
    const uint8_t *block = filter.data + filter_locate(filter.size, &key);
    for (size_t i = 0; i < filter.data[1]; i++, key /= FILTER_BLOCK_BITS)
        if (!(block[key % FILTER_BLOCK_BITS / 8] >> key % 8 & 1))
            return false;
    return true;
}
