/* A partition's dedup ids, oldest first. An id leaves only when its window has passed. */
#ifndef SHARDQ_SEQUENCER_DEDUP_H
#define SHARDQ_SEQUENCER_DEDUP_H

#include "base/bytes.h"

#include <uthash.h>

struct dedup_id {
    UT_hash_handle hh; /* hh.next is the next newer */
    uint64_t seq;
    uint64_t time_ms;
    uint8_t bytes[];
};

struct dedup {
    struct dedup_id *oldest;
    struct dedup_id *unsaved;   /* the oldest that the journal does not have */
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

#endif
