/* Filling a new partition from a backup, a numbered part at a time.
 *
 * Messages get the seq_ids that they had. The seq_ids between them are journalled as dropped before
 * the log passes over them, so no owner ever tries to read one. Until the partition has its last
 * part and the queue is opened, nothing is handed out, taken in, expired or transferred. */
#include "journal/changes.h"
#include "partition/handlers.h"
#include "partition/import_parts.h"
#include "proto/part.h"

enum {
    NO_ROOM_RETRY_MS = 5,
};

/* An earlier attempt at this number may have got some way, and must have been of the same part. */
static void drop_holes(struct partition_state *self, struct task *task, const Wire__Part *part)
{
    struct bitmap *seqs = &task->found;
    *seqs = import_seqs_of(part->messages);
    uint64_t through = part->messages->through;
    struct bitmap holes = bitmap_absent(seqs, self->imported.through + 1, through, UINT64_MAX);
    bitmap_subtract(&holes, &self->dropped);
    if (bitmap_overlaps(seqs, &self->dropped) || through < log_tail(self->messages) ||
        bitmap_last(&self->dropped) > through ||
        bitmap_next(&holes, 0) <= log_tail(self->messages)) {
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "the part is not the one that was begun; delete the queue, and import it again");
    } else {
        import_drop(self, &holes);
        task->journal_seq = journal_position(&self->journal);
        task->searched = through;
    }
    bitmap_free(&holes);
}

/* True once all of the part is committed. */
static bool import_messages(struct partition_state *self, struct task *task, const Wire__Part *part)
{
    if (!task->searched)
        drop_holes(self, task, part);
    if (task->concluded || log_commit(self->journal.log) < task->journal_seq ||
        self->commit < log_tail(self->messages))
        return false;
    if (self->commit >= part->messages->through)
        return true;
    if (!enqueue_check_room(self, task, 0) ||
        (part->messages->messages &&
         !task_check_columns(self, task, part->messages->messages->batch)))
        return false;
    if (ledger_has_room(self->ledger))
        import_append_batch(self, part->messages);
    else
        state_wake(self, self->now.steady_ms + NO_ROOM_RETRY_MS);
    return false;
}

static bool check_part(struct partition_state *self, struct task *task)
{
    const Wire__Import *asked = task->request->import_partition;
    const char *error = NULL;
    if (self->imported.whole)
        error = "the partition is whole already";
    else if (asked->number != self->imported.parts + 1)
        error = "an earlier one is missing";
    else if (!task->searched)
        error = part_check(asked->part, self->imported.through);
    bool messages_begun = log_tail(self->messages) > self->imported.through ||
                          bitmap_last(&self->dropped) > self->imported.through;
    if (!error && messages_begun && asked->part->kind_case != WIRE__PART__KIND_MESSAGES)
        error = "it is not the one that was begun";
    if (error)
        task_fail(self, task, WIRE__STATUS__INVALID, "the part cannot be imported: %s", error);
    return !error;
}

static void import_part(struct partition_state *self, struct task *task, const Wire__Part *part)
{
    Journal__Change change =
        CHANGE(IMPORTED, .number = self->imported.parts + 1, .seq = self->imported.through);
    bool done = true;
    if (part->kind_case == WIRE__PART__KIND_MESSAGES) {
        change.seq = part->messages->through;
        done = import_messages(self, task, part);
    } else if (part->kind_case == WIRE__PART__KIND_GROUP) {
        done = import_group(self, task, part->group);
    } else if (part->kind_case == WIRE__PART__KIND_DEDUP_IDS) {
        done = import_dedup_ids(self, task, part->dedup_ids);
    } else {
        change.kind = JOURNAL__CHANGE__KIND__IMPORT_ENDED;
    }
    if (done)
        change_record(self, &change);
}

void handle_import(struct partition_state *self, struct task *task)
{
    const Wire__Import *asked = task->request->import_partition;
    if (!asked->archive || asked->archive != self->queue->archive)
        task_fail(self, task, WIRE__STATUS__EXISTS,
                  "queue %.*s is not one that an import of this backup has made",
                  (int)self->queue->name.len, (const char *)self->queue->name.data);
    else if (asked->number > self->imported.parts && check_part(self, task))
        import_part(self, task, asked->part);
    if (task->concluded || asked->number > self->imported.parts)
        return;
    task_set_count(task, self->imported.parts);
    task_wrote(self, task);
}
