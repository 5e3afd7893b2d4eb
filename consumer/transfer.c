#include "consumer/transfer.h"

#include "consumer/dead_letter_path.h"
#include "consumer/recall.h"
#include "consumer/redrive.h"
#include "consumer/transfer_plan.h"
#include "journal/changes.h"

enum {
    MOVES_REMEMBERED = 1 << 14,
};

static bool is_redrive(const struct transfer *transfer)
{
    return transfer->cause == JOURNAL__CHANGE__CAUSE__REDRIVEN ||
           transfer->cause == JOURNAL__CHANGE__CAUSE__REDIRECTED;
}

static struct failure *failure_of(const struct transfer *transfer, uint64_t seq)
{
    return &transfer->failures.items[bitmap_count_within(&transfer->seqs, 1, seq) - 1];
}

static void note_failure(struct transfer *transfer, uint64_t seq, struct delivery_record record)
{
    struct failure *failure = failure_of(transfer, seq);
    failure->deliveries = (uint32_t)record.count;
    buffer_append(&failure->reason, record.reason.data, record.reason.size);
}

/* False while it waits for pages. The deliveries are copied at once, since they may leave memory
 * before their messages have been read. A damaged page costs a letter its story, and never holds it
 * up. */
static bool learn_failures(struct partition_state *self)
{
    struct transfer *transfer = &self->transfer;
    struct group *group = state_group(self, transfer->group);
    if (transfer->failures.count || transfer->gathered || !group || is_redrive(transfer) ||
        self->env->format < FORMAT_OF_REASONS)
        return true;
    if (recall_gather(self, group, &transfer->recall, &transfer->seqs) == READ_WAITING)
        return false;
    BITMAP_EACH (seq, &transfer->seqs) {
        VECTOR_PUSH(&transfer->failures, (struct failure){0});
        const struct delivery *delivery = group_delivery(group, seq);
        if (delivery)
            note_failure(transfer, seq, delivery_record_of(delivery, 0));
    }
    struct delivery_record record;
    size_t place = 0;
    for (uint64_t seq; (seq = recall_next(group, &transfer->recall, &place, &record));)
        note_failure(transfer, seq, record);
    recall_clear(&transfer->recall);
    return true;
}

static struct message_origin origin_of(const struct partition_state *self, uint64_t seq)
{
    const struct transfer *transfer = &self->transfer;
    struct message_origin origin = {
        .queue = binary_slice(self->queue->name),
        .partition = self->partition,
        .seq = seq,
        .group = transfer->group,
        .reason = transfer->cause == JOURNAL__CHANGE__CAUSE__EXPIRED
                      ? WIRE__ORIGIN__REASON__EXPIRED
                      : WIRE__ORIGIN__REASON__OUT_OF_DELIVERIES,
    };
    const Wire__Group *group = queue_group_with_id(self->queue, transfer->group);
    if (group && transfer->failures.count) {
        const struct failure *failure = failure_of(transfer, seq);
        origin.group_name = binary_slice(group->name);
        origin.deliveries = failure->deliveries;
        origin.failure = buffer_slice(&failure->reason);
    }
    return origin;
}

/* What arrives has the same ids, key, headers and body, and a seq_id and time of its own. */
static void add_letter(struct partition_state *self, uint64_t seq, struct stored_message *message)
{
    struct transfer *transfer = &self->transfer;
    bool returning = transfer->cause == JOURNAL__CHANGE__CAUSE__REDRIVEN;
    message->id = message_id_of(message, self->partition, seq);
    message->is_copy = self->env->format >= FORMAT_OF_IDENTITIES;
    if (!message->is_copy)
        message->dedup_id = (struct slice){0};
    message->delay_ms = 0;
    message->has_trailer = message->dedup_in_force = false;
    uint8_t path[PATH_MOST_STEPS * PATH_STEP_BYTES];
    bool keeps_path = !is_redrive(transfer) && self->env->format >= FORMAT_OF_DEAD_LETTER_PATHS;
    message->path =
        keeps_path ? dead_letter_path_from(message, self->queue, path) : (struct slice){0};
    message->only_group = returning ? message->origin.group : transfer->only_group;
    message->for_one_group = returning || transfer->only_group;
    message->has_origin = !is_redrive(transfer);
    if (message->has_origin)
        message->origin = origin_of(self, seq);
    size_t size = message_size(message);
    ProtobufCBinaryData letter = {size, memory_resize(NULL, size)};
    message_write(message, letter.data);
    message->path = (struct slice){0};
    VECTOR_PUSH(&transfer->letters, letter);
}

/* False until it has them all. A damaged one holds the transfer up until an operator skips it. */
static bool gather(struct partition_state *self)
{
    struct transfer *transfer = &self->transfer;
    struct stored_message message;
    BITMAP_EACH (seq, &transfer->seqs) {
        if (seq <= transfer->gathered)
            continue;
        enum reading reading = state_read_among(self, &transfer->seqs, seq, &message);
        if (reading == READ_WAITING ||
            (reading == READ_DAMAGED && !bitmap_has(&self->dropped, seq)))
            return false;
        if (reading == READ_DONE && message_is_for(&message, transfer->group))
            add_letter(self, seq, &message);
        transfer->gathered = seq;
    }
    return true;
}

static void send_letters(struct partition_state *self)
{
    struct transfer *transfer = &self->transfer;
    if (!learn_failures(self) || !gather(self) ||
        log_commit(self->journal.log) < transfer->journal_seq)
        return;
    if (!transfer->letters.count) {
        transfer_end(self, true);
        state_wake(self, self->now.steady_ms);
        return;
    }
    Wire__Transfer request = WIRE__TRANSFER__INIT;
    request.source = self->partition;
    request.number = transfer->number;
    request.messages = transfer->letters.items;
    request.n_messages = transfer->letters.count;
    self->env->transfer(self->env->context, transfer->target, &request);
    transfer->next_try_ms = self->now.steady_ms + TRANSFER_RETRY_MS;
}

/* What a switch leaves here goes on from the copy. It would be at the new site twice if its target
 * took it after all. */
static bool stays_for_switch(const struct partition_state *self)
{
    return mirrors_stop(self) || (mirrors_drain(self) && self->transfer.refused);
}

void transfer_step(struct partition_state *self)
{
    struct transfer *transfer = &self->transfer;
    bool may_begin = !exports_hold_transfers(self) && !mirrors_drain(self);
    if (transfer->next_try_ms <= self->now.steady_ms) {
        for (size_t i = 0; may_begin && i < self->groups.count && !transfer->seqs.count; i++)
            transfer_begin_for(self, self->groups.items[transfer->turn++ % self->groups.count]);
        if (transfer->seqs.count && !stays_for_switch(self))
            send_letters(self);
    }
    bool plans = !transfer->seqs.count && self->settings->dead_letter.len && may_begin &&
                 transfer->next_try_ms <= self->now.steady_ms;
    VECTOR_EACH (group, &self->groups)
        (*group)->planning &= plans;
    if (transfer->next_try_ms > self->now.steady_ms)
        state_wake(self, transfer->next_try_ms);
}

/* Frees the keys of the messages that have left, even if other keys in their heap still wait. */
static void touch_keys_of_letters(const struct transfer *transfer, struct group *group)
{
    struct stored_message message;
    VECTOR_EACH (letter, &transfer->letters) {
        struct key_queue *key = message_parse(binary_slice(*letter), &message)
                                    ? keys_find(&group->keys, message.key)
                                    : NULL;
        if (key)
            keys_touch(&group->keys, key);
    }
}

/* An ack that comes too late must not be told that it has deleted the message. So that the set
 * stays small, it comes to include all that is done before the latest moves. Those receipts no
 * longer hold their messages either. */
static void note_moved(struct partition_state *self, struct group *group, const struct bitmap *seqs)
{
    if (self->env->format < FORMAT_OF_MOVED_SETS)
        return;
    Journal__Change change = CHANGE(MOVED, .group = group->id);
    change_record_seqs(self, &change, seqs);
    uint64_t exact = bitmap_count_within(&group->moved, group->moved_exact_after + 1, self->commit);
    if (exact < 2 * (uint64_t)MOVES_REMEMBERED)
        return;
    struct bitmap older =
        bitmap_lowest(&group->moved, group->moved_exact_after + 1, exact - MOVES_REMEMBERED);
    struct bitmap blurred = bitmap_of(1, bitmap_last(&older));
    group->moved_exact_after = bitmap_last(&older);
    bitmap_intersect(&blurred, &group->done);
    bitmap_subtract(&blurred, &group->moved);
    change_record_seqs(self, &change, &blurred);
    bitmap_free(&blurred);
    bitmap_free(&older);
}

void transfer_note_arrival(struct partition_state *self, uint64_t target_tail)
{
    if (self->env->format >= FORMAT_OF_MIRRORS && target_tail)
        change_record(self, &(Journal__Change)CHANGE(ARRIVED, .partition = self->transfer.target,
                                                     .seq = target_tail));
}

void transfer_end(struct partition_state *self, bool arrived)
{
    struct transfer *transfer = &self->transfer;
    struct group *group = state_group(self, transfer->group);
    bool returning = is_redrive(transfer);
    if (group && arrived) {
        uint64_t count = transfer->letters.count;
        Journal__Change change =
            CHANGE(DONE, .group = group->id, .dead_lettered = returning ? 0 : count,
                   .expired = transfer->cause == JOURNAL__CHANGE__CAUSE__EXPIRED ? count : 0);
        change_record_seqs(self, &change, &transfer->seqs);
        note_moved(self, group, &transfer->seqs);
        group->recheck_delayed_keys = true;
        touch_keys_of_letters(transfer, group);
        if (returning)
            redrive_note_moved(self, group, count);
    } else if (group && returning) {
        change_record_seqs(self, &(Journal__Change)CHANGE(REDRIVE_ENDED, .group = group->id),
                           &transfer->seqs);
        redrive_note_failure(self, group);
    }
    if (group && !arrived) {
        change_wake_stuck(self, group, &transfer->seqs);
        group->expired_swept = 0;
    }
    if (group)
        group->may_have_expired = true;
    change_record(self, &(Journal__Change)CHANGE(TRANSFER_ENDED, .number = transfer->number));
    if (arrived)
        transfer->next_try_ms = 0;
}
