/* Where a partition's timestamps lie. Producers choose them, so they are in no order, and a search
 * by time cannot halve the log. This has the latest one in each bucket of seq_ids, and the buckets
 * grow as the log does. A message without a timestamp counts with its enqueue time.
 *
 * It is empty until some message has a timestamp. What it says is an upper bound, so it may learn
 * of messages that never commit. */
#pragma once

#include "base/vector.h"

#include <stdint.h>

struct timestamps {
    VECTOR(uint64_t) latest_ms;
    uint64_t first;   /* the number of the bucket that latest_ms begins with */
    unsigned bits;    /* a bucket's number is its seq_ids without so many low bits */
    uint64_t unsaved; /* unless 0, the lowest seq_id whose bucket has changed since the last save */
};

/* Makes the buckets span at least so many bits, and raises that of `seq` to `timestamp_ms`. */
void timestamps_raise(struct timestamps *timestamps, unsigned bits, uint64_t seq,
                      uint64_t timestamp_ms);
/* Forgets the buckets before that of `seq`, all but the last. */
void timestamps_forget_before(struct timestamps *timestamps, uint64_t seq);

/* The first seq_id from `seq` on whose bucket has a timestamp of at least `time_ms`, or UINT64_MAX.
 */
uint64_t timestamps_next(const struct timestamps *timestamps, uint64_t seq, uint64_t time_ms);

/* It knows nothing of the messages before this one. */
static inline uint64_t timestamps_start(const struct timestamps *timestamps)
{
    return timestamps->latest_ms.count ? timestamps->first << timestamps->bits : UINT64_MAX;
}
