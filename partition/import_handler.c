/* Filling a new partition from a backup, a numbered part at a time.
 *
 * Messages get the seq_ids that they had. The seq_ids between them are journalled as dropped before
 * the log passes over them, so no owner ever tries to read one. Until the partition has its last
 * part and the queue is opened, nothing is handed out, taken in, expired or transferred. */
#include "consumer/indexing.h"
#include "journal/changes.h"
#include "journal/producer_state.h"
#include "journal/seqs.h"
#include "partition/handlers.h"
#include "proto/batch.h"
#include "proto/part.h"

enum {
    HOLES_PER_BATCH = 512, /* each may cost a round, and a broker lists all that are uncommitted */
    NO_ROOM_RETRY_MS = 5,
};

/* ---- Messages */

/* Start it as {.stored = stored}. */
struct row_cursor {
    const Wire__StoredMessages *stored;
    struct batch_cursor batch;
    size_t origin;
    size_t id_run, ids_used; /* of that run */
    uint64_t seq;
    struct stored_message message;
    uint8_t header_sizes[2 * LIMIT_HEADERS * HEADER_SIZE_BYTES];
};

static bool rows_left(const struct row_cursor *at)
{
    return at->stored->messages && at->batch.index < at->stored->messages->n_seq_steps;
}

static void next_row(struct row_cursor *at)
{
    const Wire__Messages *messages = at->stored->messages;
    struct stored_message *message = &at->message;
    size_t index = at->batch.index;
    struct batch_row row;
    at->batch.batch = messages->batch;
    batch_next(&at->batch, &row);
    producers_fill_message(message, &row, at->header_sizes);
    at->seq += messages->seq_steps[index];
    message->time_ms += messages->time_steps[index];
    message->delay_ms = row.delay_ms;
    message->only_group = at->stored->n_only_groups ? at->stored->only_groups[index] : 0;
    message->for_one_group = message->only_group;
    message->has_origin =
        at->origin < messages->n_origins && messages->origins[at->origin]->index == index;
    if (message->has_origin) {
        const Wire__Origin *origin = messages->origins[at->origin++];
        message->origin = (struct message_origin){.queue = binary_slice(origin->queue),
                                                  .partition = origin->partition,
                                                  .seq = origin->seq,
                                                  .group = origin->group_id,
                                                  .reason = (uint8_t)origin->reason,
                                                  .group_name = binary_slice(origin->group),
                                                  .deliveries = origin->deliveries,
                                                  .failure = binary_slice(origin->failure)};
    }
}

/* The messages of a backup without ids get the same ones at every import of it. */
static struct message_id next_id(const struct partition_state *self, struct row_cursor *at)
{
    const Wire__Messages *messages = at->stored->messages;
    if (!messages->n_id_counts)
        return message_id_at(self->queue->archive + (self->partition - self->queue->id), at->seq,
                             at->message.time_ms);
    struct message_id id = {messages->id_births[at->id_run],
                            at->seq + messages->id_shifts[at->id_run]};
    if (++at->ids_used == messages->id_counts[at->id_run]) {
        at->id_run++;
        at->ids_used = 0;
    }
    return id;
}

static void append_message(struct partition_state *self, uint64_t seq,
                           struct stored_message message, bool ends_batch)
{
    message.time_ms = greater(message.time_ms, self->producers.last_time_ms);
    message_write(&message, log_append(self->messages, message_size(&message), ends_batch));
    /* The dedup ids that are still in force come in parts of their own. */
    message.dedup_id = (struct slice){0};
    producers_replay(&self->producers, seq, &message);
}

/* Appends one batch of what the log does not have yet. */
static void append_batch(struct partition_state *self, const Wire__StoredMessages *stored)
{
    struct row_cursor at = {.stored = stored};
    for (size_t holes = 0; rows_left(&at);) {
        next_row(&at);
        at.message.id = next_id(self, &at);
        at.message.is_copy = self->env->format >= FORMAT_OF_IDENTITIES;
        if (self->env->format < FORMAT_OF_REASONS)
            at.message.origin.group_name = (struct slice){0};
        if (at.seq <= log_tail(self->messages))
            continue;
        if (at.seq > log_tail(self->messages) + 1) {
            log_skip(self->messages, at.seq - 1, false);
            holes++;
        }
        bool ends_batch = at.seq == stored->through || holes == HOLES_PER_BATCH;
        append_message(self, at.seq, at.message, ends_batch);
        if (ends_batch)
            return;
    }
    log_skip(self->messages, stored->through, true);
}

/* An earlier attempt at this number may have got some way, and must have been of the same part. */
static void drop_holes(struct partition_state *self, struct task *task, const Wire__Part *part)
{
    struct bitmap *seqs = &task->found;
    uint64_t seq = 0;
    for (size_t i = 0; i < part_message_count(part); i++) {
        seq += part->messages->messages->seq_steps[i];
        bitmap_add_one(seqs, seq);
    }
    uint64_t through = part->messages->through;
    struct bitmap holes = bitmap_absent(seqs, self->imported.through + 1, through, UINT64_MAX);
    bitmap_subtract(&holes, &self->dropped);
    if (bitmap_overlaps(seqs, &self->dropped) || through < log_tail(self->messages) ||
        bitmap_last(&self->dropped) > through ||
        bitmap_next(&holes, 0) <= log_tail(self->messages)) {
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "the part is not the one that was begun; delete the queue, and import it again");
    } else {
        VECTOR_EACH (group, &self->groups)
            change_record_seqs(self, &(Journal__Change)CHANGE(DONE, .group = (*group)->id), &holes);
        change_record_seqs(self, &(Journal__Change)CHANGE(DROPPED, .group = 0), &holes);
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
        append_batch(self, part->messages);
    else
        state_wake(self, self->now.steady_ms + NO_ROOM_RETRY_MS);
    return false;
}

/* ---- Groups and dedup ids */

static void import_deliveries(struct partition_state *self, const struct group *group,
                              const Wire__GroupProgress *part)
{
    bool has_reasons = part->n_failures && self->env->format >= FORMAT_OF_REASONS;
    for (size_t i = 0; i < part->n_delivered_seqs; i++) {
        if (bitmap_has(&group->done, part->delivered_seqs[i]))
            continue;
        struct bitmap seqs = bitmap_of(part->delivered_seqs[i], part->delivered_seqs[i]);
        change_restore(self, group,
                       &(struct delivery_record){.token = 1,
                                                 .count = part->delivery_counts[i],
                                                 .duration_ms = part->delays_ms[i],
                                                 .released_at_ms = part->released_at_ms[i],
                                                 .first_at_ms = part->first_delivered_at_ms[i],
                                                 .reason = has_reasons
                                                               ? binary_slice(part->failures[i])
                                                               : (struct slice){0}},
                       &seqs);
        bitmap_free(&seqs);
    }
}

static bool import_group(struct partition_state *self, struct task *task,
                         const Wire__GroupProgress *part)
{
    struct group *group = state_group(self, part->id);
    if (!group)
        return true; /* it was deleted just after the cut */
    for (size_t i = 0; i < part->n_delays_ms; i++)
        if (!task_check_delay(self, task, part->delays_ms[i]))
            return false;
    if (!indexing_relieve(self, group))
        return false;
    if (!budget_may_page(self->env) && HASH_COUNT(group->deliveries) >= LIMIT_PART_ROWS &&
        self->env->index_bytes > self->env->waiting_limit_bytes / 2) {
        task_fail(self, task, WIRE__STATUS__FULL,
                  "the node has no room for the queue's delivery counts; run `shardq upgrade "
                  "finalize`, or raise --max-memory");
        return false;
    }
    struct bitmap done = seqs_decode(part->done, part->n_done);
    change_record(self, &(Journal__Change)CHANGE(DONE, .group = group->id, .expired = part->expired,
                                                 .dead_lettered = part->dead_lettered));
    change_record_seqs(self, &(Journal__Change)CHANGE(DONE, .group = group->id), &done);
    bitmap_free(&done);
    import_deliveries(self, group, part);
    if (part->committed && self->env->format >= FORMAT_OF_LOGS)
        commit_note(self, group, part->committed);
    return true;
}

static bool import_dedup_ids(struct partition_state *self, struct task *task,
                             const Wire__DedupIds *ids)
{
    size_t cost = 0;
    for (size_t i = 0; i < ids->n_sizes; i++)
        cost += dedup_cost((struct slice){.size = ids->sizes[i]});
    if (!enqueue_check_room(self, task, cost))
        return false;
    /* Or a new owner would learn some of them again from the messages, and out of order. */
    producer_state_save(self);
    Journal__DedupId *rows = task_allocate(task, ids->n_sizes, sizeof(*rows));
    Journal__DedupId **pointers = task_allocate(task, ids->n_sizes, sizeof(void *));
    for (size_t i = 0, at = 0; i < ids->n_sizes; at += ids->sizes[i++]) {
        Journal__DedupId *row = pointers[i] = &rows[i];
        journal__dedup_id__init(row);
        row->id = (ProtobufCBinaryData){ids->sizes[i], ids->ids.data + at};
        row->seq = ids->seqs[i];
        row->time_ms = ids->times_ms[i];
    }
    change_record(self, &(Journal__Change)CHANGE(DEDUP_IDS, .n_dedup_ids = ids->n_sizes,
                                                 .dedup_ids = pointers));
    return true;
}

/* ---- Parts */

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
