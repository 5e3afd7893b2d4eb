/* A filter of a file's keys, as an entry of the journal. It is a homogeneous ribbon filter
 * (Dillinger and Walzer, "Ribbon filter: practically smaller than Bloom and Xor", 2021).
 *
 * A key picks 64 neighbouring slots, and a mask of them. The filter has several **planes**, each
 * with a bit for every slot, which are solved so that the masked bits of every key that was added
 * have even parity. Any other key passes a plane by a chance of a half. So a plane costs 1.1 bits a
 * key and halves the false positives, and a copy in memory can give up one plane at a time.
 *
 *   0:1 | planes:1 | for each 64 slots, a word of 8 bytes for each plane */
#pragma once

#include "base/random.h"
#include "base/ranges.h"
#include "journal/pages/page.h"

enum {
    FILTER_HEADER_BYTES = 2,
    FILTER_WORD_BYTES = 8,
    FILTER_WORD_BITS = 64,
    FILTER_PLANES = 12,        /* as it is written */
    FILTER_PLANES_AT_ONCE = 4, /* a branch on every plane would be a guess */
};

/* For a function that takes many parities. The first x86-64 processors had no instruction for that,
 * and ThreadSanitizer cannot start a program that chooses a clone as it is loaded. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define TAKES_PARITIES __attribute__((target_clones("popcnt", "default")))
#else
#define TAKES_PARITIES
#endif

/* A copy in memory. All zero is none. */
struct filter {
    uint8_t *words;
    uint32_t blocks; /* of 64 slots; at least two */
    uint32_t planes;
};

/* The entry for these keys, which the caller frees. */
struct buffer filter_encode(const uint64_t *keys, size_t count);
/* A malformed entry gives a filter that lets every key through. */
struct filter filter_decode(struct slice entry);
/* Gives up a plane, of at least two. */
void filter_thin(struct filter *filter);
void filter_free(struct filter *filter);

static inline size_t filter_bytes(const struct filter *filter)
{
    return (size_t)filter->blocks * filter->planes * FILTER_WORD_BYTES;
}

/* What a key picks, in a filter of any size. */
struct filter_key {
    uint64_t place, mask;
};

static inline struct filter_key filter_key_of(uint64_t key)
{
    uint64_t place = random_next(&key) >> 32;
    return (struct filter_key){place, random_next(&key) | 1};
}

static inline size_t filter_first_slot(size_t blocks, struct filter_key key)
{
    return key.place * ((blocks - 1) * FILTER_WORD_BITS) >> 32;
}

/* GCC removes a call to a function that only prefetches, unless it is inlined first. */
__attribute__((always_inline)) static inline void filter_prefetch(const struct filter *filter,
                                                                  struct filter_key key)
{
    size_t block_bytes = (size_t)filter->planes * FILTER_WORD_BYTES;
    const uint8_t *block =
        filter->words + filter_first_slot(filter->blocks, key) / FILTER_WORD_BITS * block_bytes;
    /* Nearly every key is ruled out by the first few planes of the two blocks. */
    size_t few_bytes = lesser(block_bytes, (size_t)FILTER_PLANES_AT_ONCE * FILTER_WORD_BYTES) - 1;
    __builtin_prefetch(block);
    __builtin_prefetch(block + few_bytes);
    __builtin_prefetch(block + block_bytes);
    __builtin_prefetch(block + block_bytes + few_bytes);
}

/* Of the masked slots in one plane, which lie in the words of two neighbouring blocks. */
static inline int filter_parity(const uint8_t *word, size_t block_bytes, uint64_t low,
                                uint64_t high)
{
    return __builtin_parityll((load_le(word, FILTER_WORD_BYTES) & low) ^
                              (load_le(word + block_bytes, FILTER_WORD_BYTES) & high));
}

/* False only if the key was never added. */
__attribute__((always_inline)) static inline bool filter_may_have(const struct filter *filter,
                                                                  struct filter_key key)
{
    size_t slot = filter_first_slot(filter->blocks, key);
    size_t block_bytes = (size_t)filter->planes * FILTER_WORD_BYTES;
    const uint8_t *word = filter->words + slot / FILTER_WORD_BITS * block_bytes;
    uint64_t low = key.mask << slot % FILTER_WORD_BITS;
    uint64_t high = key.mask >> 1 >> (FILTER_WORD_BITS - 1 - slot % FILTER_WORD_BITS);
    int odd = 0;
    size_t plane = 0;
    if (filter->planes >= FILTER_PLANES_AT_ONCE)
#pragma GCC unroll FILTER_PLANES_AT_ONCE
        for (; plane < FILTER_PLANES_AT_ONCE; plane++)
            odd |= filter_parity(word + plane * FILTER_WORD_BYTES, block_bytes, low, high);
    if (odd)
        return false;
    for (; plane < filter->planes; plane++)
        odd |= filter_parity(word + plane * FILTER_WORD_BYTES, block_bytes, low, high);
    return !odd;
}
