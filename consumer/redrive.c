#include "consumer/redrive.h"

#include "journal/changes.h"

enum {
    PACED_TRANSFERS_PER_SECOND = 10,
};

void redrive_note(struct partition_state *self, const struct group *group,
                  const struct redrive_record *from)
{
    Journal__RedriveRecord record = redrive_encode(from);
    change_record(self,
                  &(Journal__Change)CHANGE(REDRIVE_NOTED, .group = group->id, .redrive = &record));
}

void redrive_note_moved(struct partition_state *self, const struct group *group, uint64_t count)
{
    struct redrive_record record = redrive_newest(group);
    record.moved += count;
    redrive_note(self, group, &record);
}

void redrive_note_failure(struct partition_state *self, const struct group *group)
{
    struct redrive_record record = redrive_newest(group);
    record.failed = true;
    redrive_note(self, group, &record);
}

/* A queue's partitions share the rate. */
static uint64_t own_rate(const struct partition_state *self, const struct group *group)
{
    uint32_t rate = redrive_newest(group).rate;
    return rate ? greater(rate / greater(self->settings->partitions, 1), 1) : 0;
}

size_t redrive_allowance(struct partition_state *self, const struct group *group)
{
    uint64_t rate = own_rate(self, group);
    if (!rate)
        return SIZE_MAX;
    if (group->redrive_due_ms <= self->now.steady_ms)
        return greater(rate / PACED_TRANSFERS_PER_SECOND, 1);
    state_wake(self, group->redrive_due_ms);
    return 0;
}

void redrive_note_sent(const struct partition_state *self, struct group *group, uint64_t count)
{
    uint64_t rate = own_rate(self, group);
    if (rate && count)
        group->redrive_due_ms = self->now.steady_ms + (count * 1000 + rate - 1) / rate;
}
