/* A filter of a file's keys, as an entry of the journal. It is a homogeneous ribbon filter
 * (Dillinger and Walzer, "Ribbon filter: practically smaller than Bloom and Xor", 2021).
 *
 * A key picks 64 neighbouring slots, and a mask of them. The filter has several **planes**, each
 * with a bit for every slot, which are solved so that the masked bits of every key that was added
 * have even parity. Any other key passes a plane by a chance of a half. So a plane costs 1.1 bits a
 * key and halves the false positives, and a copy in memory can give up one plane at a time.
 *
 * The planes lie in **layers** of four. The first layer rules out nearly every key, so it is all of
 * a filter that has to be in the processor's cache.
 *
 *   0:1 | planes:1 | for each layer, and there for each 64 slots, a word of 8 bytes for each plane
 */
#pragma once

#include "base/random.h"
#include "base/ranges.h"
#include "journal/pages/page.h"

enum {
    FILTER_WORD_BYTES = 8,
    FILTER_PLANES = 16,   /* as it is written */
    FILTER_QUERIES = 256, /* the most in one call */
};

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

/* False only if the key was never added. */
bool filter_may_have(const struct filter *filter, struct filter_key key);

struct filter_query {
    const struct filter *filter;
    struct filter_key key;
    size_t label; /* the caller's */
};

/* Keeps just the queries whose filters may have their keys, and gives their count. A filter that is
 * none may have any. For many keys it is far quicker than one call for each. */
size_t filters_narrow(struct filter_query *queries, size_t count);
