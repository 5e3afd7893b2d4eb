/* Loading a partition after an operator has accepted the loss of more replicas than it can spare.
 *
 * The replicas that are left may lack the end of either log, and runs in between. So the journal
 * may have holes, may name messages that are gone, and may be older than what the brokers have
 * trimmed. The owner makes what it can of it, so that work is repeated rather than dropped, and
 * writes that as one snapshot. Until the snapshot has committed the journal is as it was, and the
 * next owner begins again. Messages that are missing within the log show as damaged, for the
 * operator to skip. */
#pragma once

#include "journal/state.h"

void salvage_begin(struct partition_state *self, struct accepted_loss loss);

/* Runs one of the stages that lead to LOADING_MESSAGES. False while it waits. */
bool salvage_run_stage(struct partition_state *self);

/* After the messages: writes the snapshot. */
void salvage_conclude(struct partition_state *self);
