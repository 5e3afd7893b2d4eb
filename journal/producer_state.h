/* Copying the producers' state into the journal: each session's answers, the dedup ids, and the
 * number of the last transfer from each partition.
 *
 * An enqueue is acknowledged once the message log has committed it, without waiting for the
 * journal. That is safe because the stored messages themselves carry this state. The journal
 * catches up a little later, and says how far it has come (`produced`). A new owner loads the
 * journal, and then reads the messages above that point. */
#pragma once

#include "journal/state.h"

/* The answer to the enqueue of a batch. It borrows from the batch. */
Journal__Answer producer_state_answer(const struct produced_batch *batch);
/* Keeps that answer in memory, for a retry by its session. */
void producer_state_remember(struct partition_state *self, const struct produced_batch *batch);

/* Journals the producers' state up to the commit point. */
void producer_state_save(struct partition_state *self);
/* Saves if this step writes to the journal anyway, or if the journal has lagged long enough. */
void producer_state_save_if_due(struct partition_state *self);

/* Journals that the journal has that state up to `seq`, with the timeline's clock corrections. */
void producer_state_note(struct partition_state *self, uint64_t seq);

/* Journals about `most_bytes` of the committed dedup ids from `*place` on, and moves `*place` past
 * them. True if there are no more. */
bool producer_state_write_dedup_ids(struct partition_state *self, Journal__Change__Kind kind,
                                    uint64_t *place, uint64_t most_bytes);

/* Writes the buckets of timestamps from that of `first_seq` on, or none if that is 0. */
void producer_state_write_timestamps(struct partition_state *self, uint64_t first_seq);
