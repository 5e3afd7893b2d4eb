/* Messages coming in, from sessions and from other partitions. An enqueue waits only for the
 * message log. The journal learns of it later, and until then a new owner reads the messages. */
#ifndef SHARDQ_CONSUMER_ENQUEUE_H
#define SHARDQ_CONSUMER_ENQUEUE_H

#include "consumer/task.h"

void enqueue_run(struct coordinator *self, struct task *task);
void enqueue_run_transfer(struct coordinator *self, struct task *task);

/* Whether the disks have room, and the table for so many bytes of dedup ids. If not, it fails. */
bool enqueue_check_room(struct coordinator *self, struct task *task, size_t dedup_bytes);

/* Remembers a batch's answer for its session. */
void enqueue_remember(struct coordinator *self, const struct produced_batch *batch);

/* Before a step's tasks: forgets old dedup ids, and hides redriven messages from other groups. */
void enqueue_prepare(struct coordinator *self);

/* After them: saves if the journal is being written anyway, or has lagged long enough. */
void enqueue_save_if_due(struct coordinator *self);

/* Journals the producers' state up to the commit point. */
void enqueue_save(struct coordinator *self);

/* Journals about `most_bytes` of the committed dedup ids from `*place` on, and moves that past
 * them. True if it ran out of them. */
bool enqueue_write_dedup_ids(struct coordinator *self, Journal__Change__Kind kind, uint64_t *place,
                             uint64_t most_bytes);

#endif
