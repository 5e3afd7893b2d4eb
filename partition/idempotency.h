/* Sessions make retries safe. A client numbers its requests within a session, and a numbered
 * request runs at most once: every attempt at it gets the first answer. The client says up to which
 * number it has its answers (`settled`), and those are forgotten.
 *
 * An answer that changed something is journalled together with the change. One that changed nothing
 * is remembered only by this owner. That is enough, because an attempt names the term that it is
 * meant for, so a late copy of it cannot run under the next owner. */
#pragma once

#include "partition/task.h"

/* The call's session. NULL if that is unknown, or if another access key opened it: its answers
 * would show what that key has taken. */
struct session_state *idempotency_session_of(const struct partition_state *self,
                                             const struct call *call);
void idempotency_expire_sessions(struct partition_state *self);

/* The request's session, if its number may still be answered. If not, the task concludes. */
struct session_state *idempotency_admit(struct partition_state *self, struct task *task);

/* For all but enqueues: repeats the first answer, or else runs `handler`. */
void idempotency_run(struct partition_state *self, struct task *task, task_handler *handler);

/* Journals the answer of an operation that has changed something, and concludes the task. */
void idempotency_conclude(struct partition_state *self, struct task *task,
                          const Journal__Answer *answer);
void idempotency_conclude_count(struct partition_state *self, struct task *task, uint64_t count);

/* Sets the task's response to its reply, as `answer` describes it. */
void idempotency_set_messages(const struct partition_state *self, struct task *task,
                              const Journal__Answer *answer);

void idempotency_fail_forgotten(struct partition_state *self, struct task *task);

/* Whether there is room for another session. If not, the task fails. */
bool idempotency_check_room(struct partition_state *self, struct task *task);
