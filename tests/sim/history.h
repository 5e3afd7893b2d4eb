/* In a seed with mirrors, records the past of every partition. It is read from the owners' memory
 * as they work, and owes nothing to a mirror's own records. So copy_model.h can hold a copy to its
 * source at every step.
 *
 * A takeover takes back whatever it does not keep. What a deposed owner does after that is ignored.
 */
#pragma once

#include "tests/sim/past.h"

void history_create(struct world *world);
void history_destroy(struct world *world);

/* checks.c calls the rest, which do nothing without a history. */
void history_step_begins(struct world *world, const struct partition_state *state);
void history_step_ends(struct world *world);

/* Before anything is added to any log, and after an entry is. */
void history_log_grows(struct world *world);
void history_appended(struct world *world, const struct log *log, struct slice entry,
                      bool ends_batch);

/* Also between steps, as when a transfer is answered. */
void history_changed(struct world *world, const struct partition_state *state,
                     const Journal__Change *change, const struct bitmap *seqs);
