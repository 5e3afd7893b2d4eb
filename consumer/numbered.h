/* Sessions as requests see them: a numbered request runs at most once, and every attempt at it gets
 * the same answer. An answer that changed nothing is remembered only by this owner, which is enough
 * because an attempt names the term that it is meant for. */
#ifndef SHARDQ_CONSUMER_NUMBERED_H
#define SHARDQ_CONSUMER_NUMBERED_H

#include "consumer/task.h"

typedef void numbered_operation(struct coordinator *self, struct task *task,
                                struct client_session *session);

/* NULL if it is unknown or another key's: its answers would show what that key has taken. */
struct client_session *numbered_session_of(const struct coordinator *self, const struct call *call);
void numbered_open_session(struct coordinator *self, struct task *task);
void numbered_close_session(struct coordinator *self, struct task *task);
void numbered_expire_sessions(struct coordinator *self);

/* The request's session, if its number may still be answered. If not, the task concludes. */
struct client_session *numbered_admit(struct coordinator *self, struct task *task);

/* For all but enqueues: repeats the first answer, or else runs `operation`. */
void numbered_run(struct coordinator *self, struct task *task, numbered_operation *operation);

/* Journals the answer of an operation that has changed something, and concludes the task. */
void numbered_conclude(struct coordinator *self, struct task *task, const Journal__Answer *answer);
void numbered_conclude_count(struct coordinator *self, struct task *task, uint64_t count);

/* Sets the task's response to its reply, as `answer` describes it. */
void numbered_set_messages(const struct coordinator *self, struct task *task,
                           const Journal__Answer *answer);

void numbered_forgotten(struct coordinator *self, struct task *task);

/* The caller frees `data`. */
ProtobufCBinaryData answer_encode(const Journal__Answer *answer);
const Journal__Answer *answer_decode(struct arena *arena, const struct kept_answer *kept);

#endif
