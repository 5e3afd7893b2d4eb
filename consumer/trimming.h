/* Giving space back. A message is dropped once every group is done with it and retention has
 * passed. It is trimmed once the journal durably says so, and that no answer, move or export needs
 * it any more. A pass works on what has changed since the last, however much is done or dropped. */
#ifndef SHARDQ_CONSUMER_TRIMMING_H
#define SHARDQ_CONSUMER_TRIMMING_H

#include "consumer/state.h"

void trimming_step(struct coordinator *self);

void trimming_note_done(struct trimming *trimming, const struct ranges *seqs);
/* Makes the next pass look at every message. */
void trimming_sweep_again(struct trimming *trimming);
void trimming_free(struct trimming *trimming);

/* Drops now, so that what a seek or a new group finds does not depend on when trimming last ran. */
void trimming_drop(struct coordinator *self);

/* Tells the log of every trim that the loaded journal allows. */
void trimming_resume(struct coordinator *self);

#endif
