/* Snapshots keep the journal's size, and a takeover's time, in step with the live state rather than
 * with its history.
 *
 * A snapshot is no format of its own. It is the changes that would rebuild the whole durable state
 * from nothing, written as one batch, so a takeover keeps all of it or none. Each later entry names
 * it, and the entries before it are trimmed once it has committed. Whatever is added to the durable
 * state must be written here too, or it is lost at the first takeover after a snapshot.
 *
 * Recent dedup ids and sessions can be too many for one step. They go ahead of the snapshot in
 * pieces, its prelude, among the other changes. A load counts those pieces only if the snapshot
 * that they belong to has committed. */
#pragma once

#include "journal/state.h"

/* After the step's changes: writes a snapshot, or the next piece of one, if that is due. */
void snapshot_step(struct partition_state *self);
/* Makes a snapshot begin in this step. It is for a change of state that no journal change
 * describes. */
void snapshot_demand(struct partition_state *self);
/* Writes one now, as a single batch. */
void snapshot_write(struct partition_state *self);
