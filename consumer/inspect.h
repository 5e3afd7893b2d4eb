/* What an operator can ask about a partition. Damaged messages do not stop the answers. */
#ifndef SHARDQ_CONSUMER_INSPECT_H
#define SHARDQ_CONSUMER_INSPECT_H

#include "consumer/task.h"

void inspect_run_describe(struct coordinator *self, struct task *task);
void inspect_run_list_blocked(struct coordinator *self, struct task *task);

#endif
