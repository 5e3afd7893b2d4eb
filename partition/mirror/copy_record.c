#include "partition/mirror/copy_record.h"

#include "journal/changes.h"
#include "partition/mirror/feed.h"

enum {
    GAP_WAIT_MS = 500,
};

void copy_note(struct partition_state *self, Journal__CopyRecord record)
{
    struct copy *copy = &self->copy;
    record.source_tail = copy->source_tail;
    record.birth_seq = copy->birth_seq;
    record.birth = copy->birth;
    if (copy->heard_at_ms) {
        uint64_t age_ms = self->now.steady_ms - copy->heard_at_ms + copy->lag_ms;
        record.as_of_ms = greater(self->now.wall_ms, age_ms) - age_ms;
    }
    copy->noted_at_ms = self->now.steady_ms;
    change_record(self, &(Journal__Change)CHANGE(COPY_NOTED, .copy = &record));
}

void copy_break(struct partition_state *self, Wire__Break cause)
{
    Journal__CopyRecord record = self->copy.record;
    record.broken = cause;
    copy_note(self, record);
}

/* A feed in front of it may wait for the disks for any length of time, and then this one does too.
 */
bool copy_await_earlier(struct partition_state *self, struct task *task)
{
    uint64_t until_ms = greater(task->arrived_ms, self->copy.busy_at_ms) + GAP_WAIT_MS;
    if (until_ms > self->now.steady_ms)
        state_wake(self, until_ms);
    else
        feed_fail_outdated(self, task);
    return false;
}

bool copy_fail_malformed(struct partition_state *self, struct task *task, const char *why)
{
    task_fail(self, task, WIRE__STATUS__INVALID,
              "the copy cannot take what the source has sent (%s); upgrade the copy's site first",
              why);
    return false;
}
