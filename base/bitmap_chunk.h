/* 65,536 values of a bitmap. Only bitmap.c uses these functions.
 *
 * A chunk is a list of runs while those are few, and
 * otherwise a bit for each value. Values here are offsets within the chunk. */
#pragma once

#include "base/bytes.h"

enum {
    CHUNK_BITS = 16,
    CHUNK_VALUES = 1 << CHUNK_BITS,
    CHUNK_WORDS = CHUNK_VALUES / 64,
};

struct chunk_run {
    uint16_t first, last;
};

/* All zero but for `number` is an empty chunk. */
struct bitmap_chunk {
    uint64_t number;
    uint32_t count; /* of members */
    uint16_t run_count, run_capacity;
    struct chunk_run *runs;
    uint64_t *words; /* unless NULL, in place of the runs */
};

enum chunk_operation {
    CHUNK_UNITE,
    CHUNK_SUBTRACT,
    CHUNK_INTERSECT,
};

void chunk_free(struct bitmap_chunk *chunk);
/* Makes all of first..last members, or none of them. */
void chunk_set(struct bitmap_chunk *chunk, uint32_t first, uint32_t last, bool member);
void chunk_combine(struct bitmap_chunk *chunk, const struct bitmap_chunk *other,
                   enum chunk_operation operation);

/* The first value from `value` on that is a member, or is none. CHUNK_VALUES if there is none. */
uint32_t chunk_next(const struct bitmap_chunk *chunk, uint32_t value, bool member);
bool chunk_has(const struct bitmap_chunk *chunk, uint32_t value);
uint32_t chunk_last(const struct bitmap_chunk *chunk);
uint32_t chunk_count_within(const struct bitmap_chunk *chunk, uint32_t first, uint32_t last);
uint32_t chunk_count_common(const struct bitmap_chunk *a, const struct bitmap_chunk *b);

/* A count of runs:2, and then (first:2 last:2) for each; or a count of 0, and then 8 KiB of bits.
 */
void chunk_encode(const struct bitmap_chunk *chunk, struct buffer *out);
/* Fills an empty chunk from the start of `bytes`, and moves past it. False if it is malformed. */
bool chunk_decode(struct bitmap_chunk *chunk, struct slice *bytes);
