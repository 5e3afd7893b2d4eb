/* How a new owner learns the state: the last journal entry names a snapshot, the journal is
 * replayed from there, and then the few messages that came after it. */
#ifndef SHARDQ_CONSUMER_LOADING_H
#define SHARDQ_CONSUMER_LOADING_H

#include "consumer/state.h"

/* Goes as far as the reads allow. True once it is all loaded. */
bool loading_step(struct coordinator *self);

/* The rest is for salvage.c, which loads by other rules. */

/* NULL, and the partition is stopped, unless the entry is of a format that this version knows. */
Journal__Entry *loading_decode(struct coordinator *self, uint64_t seq, struct slice bytes);

/* Each gives false if it has stopped the partition. */
typedef bool loading_use(struct coordinator *self, uint64_t seq, const Journal__Entry *entry);
loading_use loading_take_heading, loading_replay;

void loading_turn_to_messages(struct coordinator *self);

#endif
