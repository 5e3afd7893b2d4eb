/* The steps that an ordinary load (loading.c) and a salvage (salvage.c) have in common. */
#pragma once

#include "journal/state.h"

#include <inttypes.h>

#define ENTRY_IS "entry %" PRIu64 " of the partition's journal "

/* NULL, and the partition is stopped, unless the entry is of a format that this version knows. */
Journal__Entry *replay_decode(struct partition_state *self, uint64_t seq, struct slice bytes);

/* The first learns from an entry where the last snapshot is, and the second applies its changes.
 * Each gives false if it has stopped the partition. */
typedef bool replay_use(struct partition_state *self, uint64_t seq, const Journal__Entry *entry);
replay_use replay_heading, replay_changes;

/* Ends the journal's replay, and goes on to the messages that came after it. */
void replay_turn_to_messages(struct partition_state *self);
