/* The list of blocked keys. It takes them from the index, and reads the rest of the backlog to
 * count what waits behind them. The index does not grow: all that it learns goes with the task. */
#ifndef SHARDQ_CONSUMER_BLOCKED_H
#define SHARDQ_CONSUMER_BLOCKED_H

#include "consumer/task.h"

void blocked_run_list(struct coordinator *self, struct task *task);

/* Frees what a listing holds outside the task's arena. */
void blocked_forget(struct task *task);

#endif
