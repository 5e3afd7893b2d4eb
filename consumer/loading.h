/* How a new owner learns the state: the last journal entry names a snapshot, the journal is
 * replayed from there, and then the few messages that came after it. */
#ifndef SHARDQ_CONSUMER_LOADING_H
#define SHARDQ_CONSUMER_LOADING_H

#include "consumer/state.h"

/* Goes as far as the reads allow. True once it is all loaded. */
bool loading_step(struct coordinator *self);

#endif
