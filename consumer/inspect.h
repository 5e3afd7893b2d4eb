/* A partition's state as an operator sees it. Damaged messages do not stop the answer. */
#ifndef SHARDQ_CONSUMER_INSPECT_H
#define SHARDQ_CONSUMER_INSPECT_H

#include "consumer/task.h"

void inspect_run_describe(struct coordinator *self, struct task *task);

#endif
