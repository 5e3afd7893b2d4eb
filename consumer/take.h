/* Handing messages out. A take reads its messages before it takes them, so one that fails or is
 * abandoned on the way has taken nothing. */
#ifndef SHARDQ_CONSUMER_TAKE_H
#define SHARDQ_CONSUMER_TAKE_H

#include "consumer/task.h"

void take_run(struct coordinator *self, struct task *task, struct client_session *session);
void take_run_await(struct coordinator *self, struct task *task);
void take_run_peek(struct coordinator *self, struct task *task);

#endif
