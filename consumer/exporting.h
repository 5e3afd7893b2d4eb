/* Answering the steps of an export: cutting the partition, and reading the cut a part at a time. */
#ifndef SHARDQ_CONSUMER_EXPORTING_H
#define SHARDQ_CONSUMER_EXPORTING_H

#include "consumer/task.h"

void exporting_run(struct coordinator *self, struct task *task);

#endif
