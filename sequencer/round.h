/* A round in the owner's memory: one that it is replicating, or as much of one as it has read. */
#pragma once

#include "proto/block.h"
#include "proto/payload.h"

struct round {
    uint64_t term;
    uint64_t first;
    uint32_t count;
    uint32_t held;
    uint64_t last;       /* before first + count - 1 if a takeover cut the round */
    struct buffer bytes; /* room for a block header, then entries in the order they came */
    uint32_t *offsets;   /* into `bytes`, for each index; 0 where the entry is not held */
    /* If the round was made here or read in one piece, `bytes` is a block of all of it, and this
     * owns their memory. */
    struct payload *payload;

    /* In the cache. */
    struct log *log;
    struct round *prev, *next;
    size_t charged_bytes;
    uint64_t used_at_ms;
};

/* An empty round with the block's bounds. */
struct round *round_create(const struct block *block);
void round_free(struct round *round);

/* Has an empty round hold the payload, which is the block. False, with nothing changed, unless all
 * of the round's entries are there and intact. */
bool round_share(struct round *round, struct block block, struct payload *payload);
/* Copies in those of the block's entries that are intact and not held yet. */
void round_absorb(struct round *round, struct block block);

static inline bool round_has(const struct round *round, uint64_t seq)
{
    return seq >= round->first && seq <= round->last && round->offsets[seq - round->first];
}

static inline struct block_entry round_entry(const struct round *round, uint64_t seq)
{
    return block_entry_at(round->bytes.data + round->offsets[seq - round->first]);
}
