/* Writing the whole durable state to the journal, as the changes that would rebuild it, so that the
 * journal's size and a takeover's time follow the live state and not its history. */
#ifndef SHARDQ_JOURNAL_SNAPSHOT_H
#define SHARDQ_JOURNAL_SNAPSHOT_H

#include "journal/state.h"

/* After the step's changes: writes a snapshot, or the next piece of one, if that is due. */
void snapshot_step(struct partition_state *self);
/* Has one begun in this step, for a change of state that no journal change describes. */
void snapshot_demand(struct partition_state *self);
/* Writes one now, as a single batch. */
void snapshot_write(struct partition_state *self);

#endif
