#include "partition/import_parts.h"

#include "consumer/indexing.h"
#include "journal/changes.h"
#include "journal/producer_state.h"
#include "journal/seqs.h"
#include "partition/handlers.h"
#include "proto/part.h"

enum {
    HOLES_PER_BATCH = 512, /* each may cost a round, and a broker lists all that are uncommitted */
};

/* ---- Messages */

static void read_row(struct row_cursor *at)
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
    message->path = (struct slice){0};
    if (message->has_origin) {
        const Wire__Origin *origin = messages->origins[at->origin++];
        message->path = binary_slice(origin->path);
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

/* The first format has no room for some of what a message may have, and goes without. */
bool import_next_row(const struct partition_state *self, struct row_cursor *at)
{
    if (!at->stored->messages || at->batch.index == at->stored->messages->n_seq_steps)
        return false;
    read_row(at);
    at->message.id = next_id(self, at);
    at->message.is_copy = self->env->format >= FORMAT_OF_IDENTITIES;
    if (self->env->format < FORMAT_OF_REASONS)
        at->message.origin.group_name = (struct slice){0};
    if (self->env->format < FORMAT_OF_DEAD_LETTER_PATHS)
        at->message.path = (struct slice){0};
    return true;
}

void import_append(struct partition_state *self, struct stored_message message, bool ends_batch)
{
    struct producers *producers = &self->producers;
    if (message.time_ms > producers->last_time_ms)
        VECTOR_PUSH(&producers->rises,
                    (struct stamp_rise){log_tail(self->messages) + 1, producers->last_time_ms});
    message.time_ms = greater(message.time_ms, producers->last_time_ms);
    message_write(&message, log_append(self->messages, message_size(&message), ends_batch));
    /* The dedup ids of a cut that are still in force come in parts of their own. */
    if (!message.dedup_in_force)
        message.dedup_id = (struct slice){0};
    producers_replay(producers, log_tail(self->messages), &message);
}

void import_append_batch(struct partition_state *self, const Wire__StoredMessages *stored)
{
    struct row_cursor at = {.stored = stored};
    for (size_t holes = 0; import_next_row(self, &at);) {
        if (at.seq <= log_tail(self->messages))
            continue;
        if (at.seq > log_tail(self->messages) + 1) {
            log_skip(self->messages, at.seq - 1, false);
            holes++;
        }
        bool ends_batch = at.seq == stored->through || holes == HOLES_PER_BATCH;
        import_append(self, at.message, ends_batch);
        if (ends_batch)
            return;
    }
    log_skip(self->messages, stored->through, true);
}

struct bitmap import_seqs_of(const Wire__StoredMessages *stored)
{
    const Wire__Messages *messages = stored->messages;
    struct bitmap seqs = {0};
    uint64_t seq = 0;
    for (size_t i = 0, run; messages && i < messages->n_seq_steps; i += run) {
        uint64_t first = seq + messages->seq_steps[i];
        for (run = 1; i + run < messages->n_seq_steps && messages->seq_steps[i + run] == 1;)
            run++;
        seq = first + run - 1;
        bitmap_add(&seqs, first, seq);
    }
    return seqs;
}

void import_drop(struct partition_state *self, const struct bitmap *seqs)
{
    VECTOR_EACH (group, &self->groups) {
        struct bitmap undone = bitmap_copy(seqs);
        bitmap_subtract(&undone, &(*group)->done);
        change_hide(self, *group, &undone);
        bitmap_free(&undone);
    }
    change_record_seqs(self, &(Journal__Change)CHANGE(DROPPED, .group = 0), seqs);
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

bool import_group(struct partition_state *self, struct task *task, const Wire__GroupProgress *part)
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

bool import_dedup_ids(struct partition_state *self, struct task *task, const Wire__DedupIds *ids)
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
