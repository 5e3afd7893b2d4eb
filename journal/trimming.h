/* Giving disk space back, in two steps.
 *
 * A message is dropped once every group is done with it and its retention has passed. Dropping is
 * a journal change. The brokers are told to trim the message only when that change has committed,
 * since a new owner would otherwise look for a message that is gone, and only when no kept answer,
 * transfer, export or anchor needs it any more. A pass looks only at what has changed since the
 * last. */
#pragma once

#include "journal/state.h"

void trimming_step(struct partition_state *self);

/* Drops now, so that what a seek or a new group finds does not depend on when trimming last ran. */
void trimming_drop_now(struct partition_state *self);

/* Tells the log of every trim that the loaded journal allows. */
void trimming_resume(struct partition_state *self);
