/* Keeping a partition's timeline in step with its owner's clock, and in the journal.
 * sequencer/timeline.h says what corrections are, and why they are safe. */
#ifndef SHARDQ_CONSUMER_STAMPS_H
#define SHARDQ_CONSUMER_STAMPS_H

#include "consumer/state.h"

/* Before anything in a step that stamps a message or asks how old one is. */
void stamps_follow_clock(struct coordinator *self);

/* For a new owner, before it reads the messages that the journal lacks. They may have been stamped
 * after a withdrawal that never reached the journal, and would hide the need for it. */
void stamps_loaded(struct coordinator *self);

/* The change that says the journal has the producers' state up to `seq`. It borrows `room`. */
struct correction_room {
    uint64_t numbers[2 * TIMELINE_CORRECTIONS];
};
Journal__Change stamps_produced(const struct producers *producers, uint64_t seq,
                                struct correction_room *room);
void stamps_apply(struct timeline *timeline, const Journal__Change *change);

#endif
