/* Redrives: an operator's order to move a group's dead letters on, and the record of how the last
 * few went. Which messages are still to go is the group's `redrive`, and moves.c sends them. */
#ifndef SHARDQ_CONSUMER_REDRIVE_H
#define SHARDQ_CONSUMER_REDRIVE_H

#include "consumer/numbered.h"

void redrive_run(struct coordinator *self, struct task *task, struct client_session *session);

/* The queue that the redrive under way sends to. Empty if each message goes back to its own. */
struct slice redrive_destination(const struct group *group);

/* How many messages its rate lets the next move have. With 0, the coordinator wakes in time. */
size_t redrive_allowance(struct coordinator *self, const struct group *group);
void redrive_note_sent(const struct coordinator *self, struct group *group, uint64_t count);

/* These are journalled. A failure is a queue that was gone when its messages' turn came. */
void redrive_note_moved(struct coordinator *self, const struct group *group, uint64_t count);
void redrive_note_failure(struct coordinator *self, const struct group *group);

/* The journal's REDRIVE_NOTED. */
void redrive_apply(struct group *group, const Journal__RedriveRecord *record);
void redrive_write_records(struct journal *journal, const struct group *group);

void redrive_describe(struct task *task, const struct group *group, Wire__GroupState *state);

#endif
