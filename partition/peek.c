/* Looking at a group's messages without taking them: the oldest, or those that a selector matches.
 * Both show a message whether it is leased, delayed or free. */
#include "consumer/expiry.h"
#include "partition/handlers.h"
#include "partition/selector.h"

enum {
    FIND_MS = 1000, /* a find that has looked for so long answers with what it has */
};

/* Tells why the messages were last given back. */
static void add_failures(struct task *task, const struct group *group, Wire__Messages *messages)
{
    if (!group->reason_bytes)
        return;
    messages->failures = task_allocate(task, messages->n_seq_steps, sizeof(Wire__Failure *));
    uint64_t seq = 0;
    for (size_t i = 0; i < messages->n_seq_steps; i++) {
        seq += messages->seq_steps[i];
        struct slice reason = delivery_reason(group_delivery(group, seq));
        if (!reason.size)
            continue;
        Wire__Failure *failure = task_message(task, &wire__failure__descriptor);
        failure->index = (uint32_t)i;
        failure->reason = task_copy(task, reason);
        messages->failures[messages->n_failures++] = failure;
    }
}

/* Reasons count towards no limit of an answer, so one that may have some has fewer messages. */
static size_t count_allowed(const struct group *group, uint32_t asked)
{
    bool may_have_reasons = group->reason_bytes || group->sets[SET_PAGED].count;
    return lesser(reply_count_allowed(asked),
                  may_have_reasons ? 2 * LIMIT_ANSWER_BYTES / LIMIT_REASON_BYTES : SIZE_MAX);
}

/* Takes the task's reply further. FILL_TRIMMED means that its messages must be chosen anew, which
 * is also so if nacks have given reasons since, and the reply now has too many. */
static enum filling fill(struct partition_state *self, struct task *task, const struct group *group,
                         uint32_t asked)
{
    if (!task->reply || task->reply->seqs.count > count_allowed(group, asked))
        return FILL_TRIMMED;
    return reply_fill(self, task->reply);
}

/* Concludes with the task's reply. NULL if it must wait for deliveries, or has failed. */
static Wire__Messages *conclude(struct partition_state *self, struct task *task,
                                struct group *group, enum filling filling)
{
    struct reply *reply = task->reply;
    if (filling == FILL_DAMAGED && !reply->builder.count)
        task_fail_damaged(self, task, reply->passed + 1);
    if (filling == FILL_WAITING || task->concluded || !task_recall(self, task, group, &reply->seqs))
        return NULL;
    reply_count_deliveries(reply, group);
    Wire__Messages *messages = task_set_messages(task);
    add_failures(task, group, messages);
    task_looked(self, task);
    return messages;
}

static void begin_peek(struct partition_state *self, struct task *task, const struct group *group)
{
    const Wire__Peek *peek = task->request->peek;
    uint64_t first = lesser(peek->after_seq, self->commit) + 1;
    task->search_end = self->commit;
    task->reply = reply_create(
        group->id,
        bitmap_absent(&group->done, first, self->commit, count_allowed(group, peek->max_count)), 0);
}

void handle_peek(struct partition_state *self, struct task *task)
{
    struct group *group = task_group(self, task);
    if (!group ||
        (!task->reply && (!expiry_known_since(self, task->arrived_ms) || !reply_may_begin(self))))
        return;
    enum filling filling = fill(self, task, group, task->request->peek->max_count);
    if (filling == FILL_TRIMMED) {
        task_start_over(self, task);
        begin_peek(self, task, group);
        filling = reply_fill(self, task->reply);
    }
    Wire__Messages *messages = conclude(self, task, group, filling);
    if (!messages)
        return;
    /* `more` leaves out what was enqueued during the reads. A client would otherwise ask for
     * another page, and join pages from two different moments. */
    uint64_t passed = task->reply->passed;
    messages->more = passed && bitmap_next_absent(&group->done, passed + 1) <= task->search_end;
}

/* Gathers the matches in the task's `found`. False if the task must wait, or has failed. */
static bool search(struct partition_state *self, struct task *task, const struct group *group)
{
    const Wire__Find *find = task->request->find;
    size_t most = count_allowed(group, find->max_count);
    struct stored_message message;
    enum finding finding = FOUND;
    while (task->found.count < most &&
           (finding = selector_next(self, task, group, find->selector, find->after_seq,
                                    &message)) == FOUND)
        bitmap_add_one(&task->found, task->searched);
    if (finding == FIND_DAMAGED && !task->found.count)
        task_fail_damaged(self, task, task->searched + 1);
    bool overdue =
        task->arrived_ms + FIND_MS <= self->now.steady_ms && task->searched > find->after_seq;
    return !task->concluded && (finding != FIND_WAITING || overdue);
}

void handle_find(struct partition_state *self, struct task *task)
{
    struct group *group = task_group(self, task);
    if (!group || !selector_check(self, task, task->request->find->selector) ||
        (!task->reply && (!expiry_known_since(self, task->arrived_ms) ||
                          !search(self, task, group) || !reply_may_begin(self))))
        return;
    uint32_t asked = task->request->find->max_count;
    enum filling filling = fill(self, task, group, asked);
    if (filling == FILL_TRIMMED) {
        task_start_over(self, task);
        bitmap_subtract(&task->found, &group->done);
        bitmap_subtract(&task->found, &self->dropped);
        task->reply =
            reply_create(group->id, bitmap_lowest(&task->found, 1, count_allowed(group, asked)), 0);
        filling = reply_fill(self, task->reply);
    }
    Wire__Messages *messages = conclude(self, task, group, filling);
    if (!messages)
        return;
    uint64_t passed = task->reply->passed;
    messages->through = bitmap_last(&task->found) > passed ? passed : task->searched;
    messages->more = bitmap_next_absent(&group->done, messages->through + 1) <= task->search_end;
}
