/* Writing the whole durable state to the journal, as the changes that would rebuild it, so that the
 * journal's size and a takeover's time follow the live state and not its history. */
#ifndef SHARDQ_CONSUMER_SNAPSHOT_H
#define SHARDQ_CONSUMER_SNAPSHOT_H

#include "consumer/state.h"

void snapshot_write_state(struct coordinator *self);

#endif
