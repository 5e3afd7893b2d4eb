/* Reading a partition as a log: from a seq_id or from a time, with no group, and with no change. */
#include "consumer/horizon.h"
#include "partition/handlers.h"

/* A message that cannot be read may be the one, so the search stops there and the read reports it.
 */
static bool find_in_buckets(struct partition_state *self, struct task *task, uint64_t time_ms)
{
    for (uint64_t *seq = &task->searched; *seq <= self->commit; ++*seq) {
        for (uint64_t before = 0; before != *seq && *seq <= self->commit;) {
            before = *seq;
            *seq = timestamps_next(&self->producers.timestamps,
                                   bitmap_next_absent(&self->dropped, *seq), time_ms);
        }
        if (*seq > self->commit)
            break;
        if (self->scan_allowance-- <= 0) {
            state_wake(self, self->now.steady_ms);
            return false;
        }
        struct stored_message message;
        enum reading reading = state_read(self, *seq, LOG_AHEAD, &message);
        if (reading != READ_DONE)
            return reading == READ_DAMAGED;
        if (!message.for_one_group &&
            (message.timestamp_ms ? message.timestamp_ms : message.time_ms) >= time_ms)
            return true;
    }
    task->searched = self->commit + 1;
    return true;
}

/* Sets `searched` to the first message with a time of at least `time_ms`, or to the one after the
 * tail. False while it waits. Those before the first bucket have only enqueue times, which are in
 * order.
 */
static bool find_time(struct partition_state *self, struct task *task, uint64_t time_ms)
{
    uint64_t start = timestamps_start(&self->producers.timestamps);
    if (!task->searched && bitmap_next_absent(&self->dropped, 1) < start) {
        if (!horizon_search(self, &task->search, time_ms - 1))
            return false;
        if (task->search.seq + 1 < start) {
            task->searched = task->search.seq + 1;
            return true;
        }
    }
    task->searched = greater(task->searched, greater(start, 1));
    return find_in_buckets(self, task, time_ms);
}

/* False while it waits. */
static bool begin(struct partition_state *self, struct task *task)
{
    const Wire__Read *read = task->request->read;
    if (read->from_time_ms && !task->checked && !find_time(self, task, read->from_time_ms))
        return false;
    task->checked = true;
    uint64_t first =
        lesser(greater(read->from_time_ms ? task->searched : read->first_seq, 1), BITMAP_END - 1);
    uint64_t until_ms =
        task->arrived_ms + (read->from_time_ms ? 0 : lesser(read->wait_ms, LIMIT_WAIT_MS));
    /* One that begins beyond the next message is answered at once, as its caller is mistaken. */
    if (first == self->commit + 1 && until_ms > self->now.steady_ms) {
        state_wake(self, until_ms);
        return false;
    }
    if (!reply_may_begin(self))
        return false;
    size_t count =
        read->max_count ? lesser(read->max_count, LIMIT_ANSWER_MESSAGES) : LIMIT_ANSWER_MESSAGES;
    task->reply = reply_create(0, bitmap_absent(&self->dropped, first, self->commit, count), 0);
    task->reply->passed = task->reply->seqs.count ? first - 1 : self->commit;
    if (read->max_bytes)
        task->reply->most_weight = lesser(read->max_bytes, LIMIT_ANSWER_BYTES);
    return true;
}

/* Committed messages never change, so an answer that has some needs no fence. Its tail may be old.
 */
void handle_read(struct partition_state *self, struct task *task)
{
    enum filling filling = FILL_TRIMMED;
    if (task->reply)
        filling = reply_fill(self, task->reply);
    if (filling == FILL_TRIMMED) {
        task_start_over(self, task);
        filling = begin(self, task) ? reply_fill(self, task->reply) : FILL_WAITING;
    }
    if (filling == FILL_WAITING)
        return;
    const struct reply *reply = task->reply;
    if (filling == FILL_DAMAGED && !reply->builder.count) {
        task_fail_damaged(self, task, reply->passed + 1);
        return;
    }
    Wire__Messages *messages = task_set_messages(task);
    messages->tail = self->commit;
    messages->oldest_stored = lesser(bitmap_next_absent(&self->dropped, 1), self->commit + 1);
    messages->through = reply->passed;
    messages->more = reply->passed < self->commit;
    const Wire__Read *read = task->request->read;
    if (reply->builder.count && !read->from_time_ms && read->first_seq >= messages->oldest_stored)
        task->concluded = true;
    else
        task_looked(self, task);
}
