/* Reading messages for a mirror: those that its cut has pinned, and every later one. */
#include "partition/export_parts.h"
#include "partition/mirror/feed.h"

enum {
    FEED_BYTES = 1 << 20,
};

/* The last seq_id that the answer may cover. */
static uint64_t end_of_stretch(const struct partition_state *self, const struct task *task,
                               const struct export_state *cut)
{
    const Wire__Follow *asked = task->request->follow;
    return lesser(greater(asked->last_seq, asked->after_seq + 1), cut ? cut->tail : self->commit);
}

static void begin_reply(const struct partition_state *self, struct task *task,
                        const struct export_state *cut)
{
    uint64_t after = task->request->follow->after_seq;
    struct bitmap seqs = cut ? bitmap_lowest(&cut->pinned, after + 1, LIMIT_ANSWER_MESSAGES)
                             : bitmap_of(after + 1, after + LIMIT_ANSWER_MESSAGES);
    bitmap_remove(&seqs, end_of_stretch(self, task, cut) + 1, BITMAP_END);
    task->reply = reply_create(0, seqs, 0);
    task->reply->for_export = true;
    task->reply->most_weight = FEED_BYTES;
}

bool feed_read_birth(struct partition_state *self, const struct mirror *mirror, uint64_t seq,
                     uint64_t *birth)
{
    if (seq <= greater(mirror->record.through, mirror->record.cut_seq))
        return true;
    struct stored_message message;
    enum reading reading = state_read(self, seq, LOG_AHEAD, &message);
    if (reading == READ_DONE)
        *birth = message_id_of(&message, self->partition, seq).birth;
    return reading != READ_WAITING;
}

/* Messages with no intact copy hold the mirror up until every group is done with them. Gives the
 * last of those that it may pass over, or 0. */
static uint64_t pass_lost(struct partition_state *self, struct task *task,
                          const struct export_state *cut)
{
    uint64_t seq = task->reply->passed + 1;
    if (!bitmap_has(&self->dropped, seq)) {
        task_fail_damaged(self, task, seq);
        return 0;
    }
    uint64_t end = lesser(bitmap_next_absent(log_damaged(self->messages), seq + 1),
                          bitmap_next_absent(&self->dropped, seq + 1));
    return lesser(lesser(end - 1, seq + LIMIT_ANSWER_MESSAGES - 1),
                  end_of_stretch(self, task, cut));
}

void feed_messages(struct partition_state *self, struct task *task, const struct mirror *mirror,
                   Wire__Feed *feed)
{
    uint64_t after = task->request->follow->after_seq;
    bool in_cut = after < mirror->record.cut_seq;
    const struct export_state *cut = in_cut ? exports_find(self, mirror->record.copy_id) : NULL;
    if (after >= self->commit || after < mirror->record.through ||
        (in_cut && (!cut || after < cut->passed))) {
        feed_fail_outdated(self, task);
        return;
    }
    if (!task->reply &&
        !(reply_may_begin(self) && feed_read_birth(self, mirror, after, &task->searched)))
        return;
    if (!task->reply)
        begin_reply(self, task, cut);
    struct reply *reply = task->reply;
    enum filling filling = reply_fill(self, reply);
    /* While it waited for reads, its mirror has been forgotten and has begun anew. */
    if (filling == FILL_TRIMMED) {
        feed_fail_outdated(self, task);
        return;
    }
    if (filling == FILL_WAITING && !export_parts_overdue(self, task))
        return;
    uint64_t through = greater(reply->last_seq, after);
    if (filling == FILL_DAMAGED && !reply->last_seq)
        through = pass_lost(self, task, cut);
    if (task->concluded)
        return;
    if (cut)
        through = lesser(bitmap_next(&cut->pinned, through + 1) - 1, cut->tail);
    feed->kind_case = WIRE__FEED__KIND_MESSAGES;
    Wire__FeedMessages *messages = feed->messages =
        task_message(task, &wire__feed_messages__descriptor);
    messages->after_seq = after;
    messages->stored = export_parts_stored(task, through);
    messages->batch_end = reply->last_seq && through < self->commit ? reply->batch_end : through;
    messages->previous_birth = task->searched;
    messages->transferred = reply_column(reply, &reply->transferred, &messages->n_transferred);
    task->journal_seq = cut ? cut->journal_seq : 0;
    task->concluded = true;
}
