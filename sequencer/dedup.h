/* A partition's recent dedup ids, oldest first. An id leaves only when its window has passed, or
 * when it is in a page (journal/dedup_pages.h).
 *
 * Until the cluster's format has pages there may be millions, so they lie packed in a line of
 * chunks, and the index over them grows without visiting them. A place in the line counts 8-byte
 * units from its start, and is never reused: one that has expired stands for the oldest id. */
#pragma once

#include "base/bitmap.h"

/* The index keeps 32 bits of a place, and a chunk may be half empty. */
#define DEDUP_MAX_BYTES ((uint64_t)16 << 30)

struct dedup_id {
    uint64_t seq;
    uint64_t time_ms;
    uint16_t size;
    bool replaced;
    uint8_t bytes[];
};

struct dedup {
    uint64_t first, end; /* places */
    uint64_t unsaved;    /* the journal has the ids before this place */
    uint64_t newest_ms;
    VECTOR(uint64_t *) chunks;
    uint64_t first_chunk; /* the number of chunks.items[0], which may have been freed */

    struct dedup_slot *slots;
    size_t slot_count; /* a power of two, or 0 */
    size_t count;
    size_t charged_bytes;
    _Atomic size_t *used_bytes; /* the budget that it counts towards */
};

/* What remembering an id adds to `used_bytes`. */
size_t dedup_cost(struct slice id);

/* The seq_id of the message with this id, or 0. */
uint64_t dedup_find(const struct dedup *dedup, struct slice id);

/* In seq_id order. It replaces an older use of the id. */
void dedup_add(struct dedup *dedup, struct slice id, uint64_t seq, uint64_t time_ms);

/* Forgets the ids of messages enqueued at or before `time_ms`. */
void dedup_expire(struct dedup *dedup, uint64_t time_ms);
/* Forgets the ids of the messages up to this one. */
void dedup_cut(struct dedup *dedup, uint64_t last_seq);
/* Forgets the ids of these messages, and says whether there were any. It visits every id. */
bool dedup_forget(struct dedup *dedup, const struct bitmap *seqs);

/* The first id from `*place` on, which it moves past it. NULL if none is left up to `last_seq`. */
const struct dedup_id *dedup_next(const struct dedup *dedup, uint64_t *place, uint64_t last_seq);
/* The place after this use of the id, or 0 if it is not remembered. */
uint64_t dedup_place_after(const struct dedup *dedup, struct slice id, uint64_t seq);
