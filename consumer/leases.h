/* How leases end: by ack, by nack, or by lapsing. A receipt names one delivery, so it can do
 * nothing to a later one. */
#ifndef SHARDQ_CONSUMER_LEASES_H
#define SHARDQ_CONSUMER_LEASES_H

#include "consumer/task.h"

void leases_run_settle(struct coordinator *self, struct task *task);

/* Releases the leases whose time is up. */
void leases_lapse(struct coordinator *self, struct group *group);

#endif
