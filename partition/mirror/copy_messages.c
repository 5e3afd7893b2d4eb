/* Appending a source's messages to its copy.
 *
 * Those of the cut are stored as an import stores them. Later ones are appended only up to the end
 * of one of the source's batches, so a copy that is promoted by force has no half of one. They
 * bring their dedup ids along, so it also knows every message that it has when a producer sends it
 * again. */
#include "partition/handlers.h"
#include "partition/import_parts.h"
#include "partition/mirror/copy_feeds.h"
#include "partition/mirror/copy_record.h"
#include "proto/part.h"

enum {
    SIZE_BYTES = 4,
    NO_ROOM_RETRY_MS = 5,
    MOST_STAGED_BYTES = 4 * LIMIT_FRAME_BYTES, /* the largest batch is less, as it is stored */
};

/* A group that no queue has. */
#define NOBODY UINT32_MAX

static size_t count_of(const Wire__FeedMessages *part)
{
    return part->stored->messages ? part->stored->messages->n_seq_steps : 0;
}

static const char *check(const Wire__Feed *feed)
{
    const Wire__FeedMessages *part = feed->messages;
    Wire__Part whole = WIRE__PART__INIT;
    whole.kind_case = WIRE__PART__KIND_MESSAGES;
    whole.messages = part->stored;
    const char *error = part->stored ? part_check(&whole, part->after_seq) : "it has no messages";
    if (error)
        return error;
    uint64_t span = part->stored->through - part->after_seq;
    size_t count = count_of(part);
    bool fits = part->after_seq < feed->cut_seq
                    ? part->stored->through <= feed->cut_seq
                    : span <= LIMIT_ANSWER_MESSAGES && (!count || count == span);
    return fits && part->batch_end <= part->stored->through &&
                   (!part->n_transferred || part->n_transferred == count)
               ? NULL
               : "its seq_ids disagree";
}

/* False if the task must wait, or has failed. */
static bool check_room(struct partition_state *self, struct task *task, size_t dedup_bytes)
{
    if (ledger_has_room(self->ledger))
        return enqueue_check_room(self, task, dedup_bytes);
    state_wake(self, self->now.steady_ms + NO_ROOM_RETRY_MS);
    return false;
}

/* ---- Within the cut */

/* Each batch that has holes waits for the commit of the one before, which bounds the rounds that
 * are uncommitted. */
static bool take_from_cut(struct partition_state *self, struct task *task,
                          const Wire__StoredMessages *stored)
{
    struct bitmap seqs = import_seqs_of(stored);
    struct bitmap holes =
        bitmap_absent(&seqs, log_tail(self->messages) + 1, stored->through, UINT64_MAX);
    bool has_holes = holes.count;
    bitmap_subtract(&holes, &self->dropped);
    if (holes.count) {
        import_drop(self, &holes);
        self->copy.holes_entry = journal_position(&self->journal);
    }
    bitmap_free(&holes);
    bitmap_free(&seqs);
    if ((has_holes && (log_commit(self->journal.log) < self->copy.holes_entry ||
                       self->commit < log_tail(self->messages))) ||
        !check_room(self, task, 0))
        return false;
    import_append_batch(self, stored);
    return log_tail(self->messages) == stored->through;
}

/* ---- Beyond the cut */

static void append(struct partition_state *self, const struct stored_message *message,
                   bool ends_batch)
{
    import_append(self, *message, ends_batch);
    self->copy.birth_seq = log_tail(self->messages);
    self->copy.birth = message->id.birth;
}

static void stage(struct partition_state *self, const struct stored_message *message)
{
    struct copy *copy = &self->copy;
    size_t size = message_size(message);
    uint8_t *room = buffer_extend(&copy->staged, SIZE_BYTES + size);
    store_le(room, SIZE_BYTES, size);
    message_write(message, room + SIZE_BYTES);
    self->env->index_bytes += SIZE_BYTES + size;
    copy->staged_count++;
    copy->staged_at_ms = self->now.steady_ms;
}

static void append_staged(struct partition_state *self)
{
    struct slice rest = buffer_slice(&self->copy.staged);
    while (rest.size) {
        size_t size = load_le(rest.data, SIZE_BYTES);
        struct stored_message message;
        bool parsed = message_parse((struct slice){rest.data + SIZE_BYTES, size}, &message);
        INVARIANT(parsed);
        append(self, &message, false);
        rest = (struct slice){rest.data + SIZE_BYTES + size, rest.size - SIZE_BYTES - size};
    }
    copy_clear_staged(self);
}

/* A message that the source has lost leaves an empty one that is for nobody. A hole would have to
 * be dropped first, and a copy that was promoted just then would give its seq_id to a new message.
 */
static void next_row(const struct partition_state *self, const Wire__FeedMessages *part,
                     struct row_cursor *at)
{
    if (import_next_row(self, at))
        at->message.dedup_in_force =
            at->message.dedup_id.size &&
            !(part->n_transferred && part->transferred[at->batch.index - 1]);
    else
        at->message =
            (struct stored_message){.is_copy = true, .for_one_group = true, .only_group = NOBODY};
}

/* Whether the source's message with that seq_id is another than this copy's last. That happens if
 * the source's folders have been put back from a backup, and it has numbered other messages since.
 */
static bool is_fork(const struct copy *copy, uint64_t seq, uint64_t birth)
{
    return seq == copy->birth_seq && birth && copy->birth && birth != copy->birth;
}

static bool take_beyond_cut(struct partition_state *self, struct task *task,
                            const Wire__FeedMessages *part, uint64_t received)
{
    if (self->copy.staged_count >= LIMIT_BATCH_MESSAGES ||
        self->copy.staged.size > MOST_STAGED_BYTES) {
        copy_clear_staged(self);
        return copy_fail_malformed(self, task, "a batch has no end");
    }
    const Wire__Batch *batch = count_of(part) ? part->stored->messages->batch : NULL;
    size_t id_bytes = batch ? batch->dedup_ids.len : 0;
    if (!check_room(self, task,
                    id_bytes ? id_bytes + count_of(part) * dedup_cost((struct slice){.size = 1})
                             : 0))
        return false;
    bool forked = is_fork(&self->copy, part->after_seq, part->previous_birth);
    struct row_cursor at = {.stored = part->stored};
    for (uint64_t seq = part->after_seq + 1; seq <= part->stored->through && !forked; seq++) {
        next_row(self, part, &at);
        if (seq <= received) {
            forked = is_fork(&self->copy, seq, at.message.id.birth);
        } else if (seq > part->batch_end) {
            stage(self, &at.message);
        } else {
            if (self->copy.staged_count)
                append_staged(self);
            append(self, &at.message, seq == part->batch_end);
        }
    }
    if (forked)
        copy_break(self, WIRE__BREAK__BREAK_FORKED);
    return true;
}

bool copy_take_messages(struct partition_state *self, struct task *task, const Wire__Feed *feed)
{
    const Wire__FeedMessages *part = feed->messages;
    const char *error = task->checked ? NULL : check(feed);
    if (error)
        return copy_fail_malformed(self, task, error);
    task->checked = true;
    bool in_cut = part->after_seq < feed->cut_seq;
    uint64_t received = log_tail(self->messages) + self->copy.staged_count;
    if (part->stored->through <= received)
        return true;
    /* Dedup ids must be learnt in the order of their messages, so those of the cut come first. */
    if (part->after_seq > received || (!in_cut && !self->copy.record.has_cut))
        return copy_await_earlier(self, task);
    if (in_cut && self->copy.record.has_cut)
        return copy_fail_malformed(self, task, "its cut is not the copy's");
    self->copy.busy_at_ms = self->now.steady_ms;
    return in_cut ? take_from_cut(self, task, part->stored)
                  : take_beyond_cut(self, task, part, received);
}
