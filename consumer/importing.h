/* Filling a new partition from a backup, a numbered part at a time.
 *
 * Messages get the seq_ids that they had. Those between them are journalled as dropped before the
 * log passes over them, so no owner ever tries to read one. Until the partition has its last part
 * and the queue is opened, nothing is handed out, taken in, expired or moved. */
#ifndef SHARDQ_CONSUMER_IMPORTING_H
#define SHARDQ_CONSUMER_IMPORTING_H

#include "consumer/task.h"

bool importing_under_way(const struct coordinator *self);

/* Whether the task may run. If not, it is told to wait for the import. */
bool importing_admits(struct coordinator *self, struct task *task);

void importing_run(struct coordinator *self, struct task *task);

#endif
