#include "consumer/stamps.h"

#include "consumer/changes.h"

Journal__Change stamps_produced(const struct producers *producers, uint64_t seq,
                                struct correction_room *room)
{
    const struct timeline *timeline = &producers->timeline;
    for (size_t i = 0; i < timeline->count; i++) {
        room->numbers[2 * i] = timeline->corrections[i].stamp_ms;
        room->numbers[2 * i + 1] = timeline->corrections[i].time_ms;
    }
    return (Journal__Change)CHANGE(PRODUCED, .seq = seq, .time_ms = producers->last_time_ms,
                                   .number = producers->last_keyed_seq,
                                   .clock_corrections = room->numbers,
                                   .n_clock_corrections = 2 * timeline->count);
}

void stamps_apply(struct timeline *timeline, const Journal__Change *change)
{
    timeline->count = lesser(change->n_clock_corrections / 2, TIMELINE_CORRECTIONS);
    for (size_t i = 0; i < timeline->count; i++)
        timeline->corrections[i] = (struct clock_correction){change->clock_corrections[2 * i],
                                                             change->clock_corrections[2 * i + 1]};
}

void stamps_loaded(struct coordinator *self)
{
    struct producers *producers = &self->producers;
    self->timeline_changed =
        timeline_withdraw(&producers->timeline, producers->last_time_ms, self->now.wall_ms);
}

static void forget_times(struct coordinator *self)
{
    self->expiry = self->retention = (struct horizon){0};
    VECTOR_EACH (group, &self->groups)
        (*group)->oldest_seq = 0;
}

/* An import stores the times of its backup as stamps, so it needs a timeline with no correction.
 * Its dedup ids may be later than any of its messages. */
void stamps_follow_clock(struct coordinator *self)
{
    struct producers *producers = &self->producers;
    if (state_lacks_parts(self))
        return;
    uint64_t last_ms = greater(producers->last_time_ms, producers->dedup.newest_ms);
    producers->last_time_ms = last_ms;
    self->timeline_changed |= timeline_withdraw(&producers->timeline, last_ms, self->now.wall_ms);
    uint64_t ahead_ms = timeline_correct(&producers->timeline, last_ms, self->now.wall_ms);
    if (ahead_ms && self->env->clock_corrected)
        self->env->clock_corrected(self->env->context, self->queue, ahead_ms);
    if (!ahead_ms && !self->timeline_changed)
        return;
    self->timeline_changed = false;
    forget_times(self);
    Journal__Change change =
        stamps_produced(producers, self->produced, &(struct correction_room){0});
    change_record(self, &change);
}
