#include "consumer/clock_correction.h"

#include "journal/producer_state.h"

static void forget_times(struct partition_state *self)
{
    self->expiry = self->retention = (struct horizon){0};
    VECTOR_EACH (group, &self->groups)
        (*group)->oldest_seq = (*group)->expired_swept = 0;
}

/* An import or a copy stores its source's times as stamps, so it needs a timeline with no
 * correction. Its dedup ids may be later than any of its messages. */
void clock_correction_step(struct partition_state *self)
{
    struct producers *producers = &self->producers;
    if (state_lacks_parts(self) || state_is_copy(self))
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
    producer_state_note(self, self->produced);
}
