/* Giving space back. A message is dropped once every group is done with it and retention has
 * passed. It is trimmed once the journal durably says so, and that no answer or move needs it any
 * more. */
#ifndef SHARDQ_CONSUMER_TRIMMING_H
#define SHARDQ_CONSUMER_TRIMMING_H

#include "consumer/state.h"

void trimming_step(struct coordinator *self);

/* Drops now, so that what a seek or a new group finds does not depend on when trimming last ran. */
void trimming_drop(struct coordinator *self);

/* Tells the log of every trim that the loaded journal allows. */
void trimming_resume(struct coordinator *self);

#endif
