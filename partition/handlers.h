/* The handler of each operation that is addressed to a partition. A new one needs a line here, and
 * its function in any file of this folder.
 *
 * A handler is called in every step until it concludes its task (task.h), and must never wait: if a
 * read has not arrived it returns, and the read's arrival brings the next step. If the operation is
 * numbered (proto/operations.c), idempotency_run() answers repeats, and the handler concludes with
 * idempotency_conclude() if it has changed anything. Enqueue is the exception: its handler checks
 * the numbers itself. */
#pragma once

#include "partition/task.h"

#define PARTITION_HANDLERS(X)              \
    X(OPEN_SESSION, handle_open_session)   \
    X(CLOSE_SESSION, handle_close_session) \
    X(ENQUEUE, handle_enqueue)             \
    X(TRANSFER, handle_transfer)           \
    X(TAKE, handle_take)                   \
    X(AWAIT, handle_await)                 \
    X(PEEK, handle_peek)                   \
    X(SETTLE, handle_settle)               \
    X(DESCRIBE, handle_describe)           \
    X(LIST_BLOCKED, handle_list_blocked)   \
    X(PURGE, handle_purge)                 \
    X(SKIP, handle_skip)                   \
    X(SEEK, handle_seek)                   \
    X(REDRIVE, handle_redrive)             \
    X(EXPORT_PARTITION, handle_export)     \
    X(IMPORT_PARTITION, handle_import)     \
    X(READ, handle_read)                   \
    X(PRODUCE, handle_produce)             \
    X(COMMIT, handle_commit)               \
    X(FOLLOW, handle_follow)               \
    X(APPLY, handle_apply)                 \
    X(UNMIRROR, handle_unmirror)           \
    X(FIND, handle_find)                   \
    X(SKIP_SELECTED, handle_skip_selected) \
    X(REDRIVE_SELECTED, handle_redrive)

#define DECLARE_HANDLER(op, function) task_handler function;
PARTITION_HANDLERS(DECLARE_HANDLER)

/* Whether the disks have room, and the budget for dedup ids has `dedup_bytes` to
 * spare. If not, the task fails. */
bool enqueue_check_room(struct partition_state *self, struct task *task, size_t dedup_bytes);

/* Checks the task's batch once. If it may not be stored at all, the task fails. */
bool enqueue_check_batch(struct partition_state *self, struct task *task, const Wire__Batch *batch);
/* Appends a checked batch as that request of the session, if the queue has room for it now.
 * Otherwise it gives NULL, and the task either has failed or must wait. */
const struct produced_batch *enqueue_append(struct partition_state *self, struct task *task,
                                            const Wire__Batch *batch, uint64_t session,
                                            uint64_t number);

/* The group's last commit, which borrows its metadata. */
Wire__Position commit_position(const struct group *group);
/* Records a commit that has put the group's pointer where it now is. */
void commit_note(struct partition_state *self, const struct group *group,
                 const Wire__Position *position);

/* Before a step's tasks: forgets old dedup ids, and hides redriven messages from other groups. */
void enqueue_prepare(struct partition_state *self);
/* Cuts the partition for an export or a mirror, which it begins if need be. If there is no room,
 * the task fails. */
bool export_cut(struct partition_state *self, struct task *task, uint64_t id);
/* Lets go of the cut's messages up to `seq`. */
void export_pass(struct partition_state *self, const struct export_state *state, uint64_t seq);
/* Ends the exports whose clients have fallen silent. */
void export_end_silent(struct partition_state *self);
