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
    size_t size = FILTER_HEADER_BYTES +
                  (keys * bits_per_key / FILTER_BLOCK_BITS / 2 + 1) * 2 * FILTER_BLOCK_BYTES;
    struct buffer filter = {memory_zeroed(1, size), size, size};
    filter.data[0] = PAGE_MARK;
    /* That is fewer than is best for this size, which would spoil it once it is folded. */
    filter.data[1] = (uint8_t)lesser(bits_per_key / 3 + 2, FILTER_MOST_PROBES);
    return filter;
}

/* Where a key's bits are, in a filter of any size. */
struct filter_key {
    uint64_t block, bits;
};

static inline struct filter_key filter_key_of(uint64_t key)
{
    uint64_t block = random_next(&key) >> 32;
    return (struct filter_key){block, random_next(&key)};
}

static inline bool filter_is_sound(const struct buffer *filter)
{
    return filter->size % FILTER_BLOCK_BYTES == FILTER_HEADER_BYTES &&
           filter->size > FILTER_BLOCK_BYTES;
}

static inline uint8_t *filter_block(const struct buffer *filter, struct filter_key key)
{
    return filter->data + FILTER_HEADER_BYTES +
           (key.block * (filter->size / FILTER_BLOCK_BYTES) >> 32) * FILTER_BLOCK_BYTES;
}

static inline void filter_add(struct buffer *filter, struct filter_key key)
{
    uint8_t *block = filter_block(filter, key);
    for (size_t i = 0; i < filter->data[1]; i++, key.bits /= FILTER_BLOCK_BITS)
        block[key.bits % FILTER_BLOCK_BITS / 8] |= (uint8_t)(1 << key.bits % 8);
}

/* GCC removes a call to a function that only prefetches, unless it is inlined first. */
__attribute__((always_inline)) static inline void filter_prefetch(const struct buffer *filter,
                                                                  struct filter_key key)
{
    __builtin_prefetch(filter->data);
    __builtin_prefetch(filter_block(filter, key));
    __builtin_prefetch(filter_block(filter, key) + FILTER_BLOCK_BYTES - 1);
}

/* Of a sound filter. False only if the key was never added. */
static inline bool filter_may_have(const struct buffer *filter, struct filter_key key)
{
    const uint8_t *block = filter_block(filter, key);
    unsigned all = 1;
    for (size_t i = 0; i < filter->data[1]; i++, key.bits /= FILTER_BLOCK_BITS)
        all &= block[key.bits % FILTER_BLOCK_BITS / 8] >> key.bits % 8;
    return all;
}

/* Halves a copy in memory, if it has an even number of blocks. It then lets more keys through. */
static inline void filter_fold(struct buffer *filter)
{
    size_t blocks = filter->size / FILTER_BLOCK_BYTES;
    if (!filter_is_sound(filter) || blocks % 2)
        return;
    size_t size = filter->size - blocks / 2 * FILTER_BLOCK_BYTES;
    uint8_t *half = memory_copy(filter->data, size);
    for (size_t i = 0; i < size - FILTER_HEADER_BYTES; i++) {
        const uint8_t *from = filter->data + FILTER_HEADER_BYTES + 2 * i - i % FILTER_BLOCK_BYTES;
        half[FILTER_HEADER_BYTES + i] = from[0] | from[FILTER_BLOCK_BYTES];
    }
    buffer_free(filter);
    *filter = (struct buffer){half, size, size};
}
