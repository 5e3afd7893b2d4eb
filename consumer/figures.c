#include "consumer/figures.h"

#include "consumer/moves.h"

enum {
    LOOK_EVERY_MS = 1000
};

void figures_count(struct coordinator *self, const Journal__Change *change,
                   const struct ranges *seqs)
{
    struct group *group = state_group(self, change->group);
    if (!group)
        return;
    if (change->kind == JOURNAL__CHANGE__KIND__LEASED) {
        group->counted.received += ranges_size(seqs);
    } else if (change->kind == JOURNAL__CHANGE__KIND__RELEASED) {
        group->counted.released += ranges_size(seqs);
    } else if (change->kind == JOURNAL__CHANGE__KIND__DONE) {
        group->counted.done += ranges_size(seqs);
        group->counted.expired += change->expired;
        group->counted.dead_lettered += change->dead_lettered;
    }
}

/* A read keeps to the message that it began with, or a pointer that moves fast would outrun it. */
static void follow_oldest(struct coordinator *self, struct group *group)
{
    uint64_t oldest = group_pointer(group) + 1;
    if (oldest > self->commit)
        group->oldest_seq = 0;
    if (oldest > self->commit || oldest == group->oldest_seq) {
        group->oldest_sought = 0;
        return;
    }
    if (group->oldest_look_ms <= self->now.steady_ms) {
        group->oldest_look_ms = self->now.steady_ms + LOOK_EVERY_MS;
        group->oldest_sought = oldest;
    }
    uint64_t seq = group->oldest_sought;
    struct stored_message message;
    enum reading reading = READ_WAITING;
    if (seq && !ranges_has(&self->dropped, seq))
        reading = state_read(self, seq, LOG_SINGLE, &message);
    if (reading == READ_DONE) {
        group->oldest_seq = seq;
        group->oldest_time_ms = message.time_ms;
        group->oldest_sought = 0;
    }
    if (group->oldest_seq != oldest && !(reading == READ_DAMAGED && seq == oldest))
        state_wake(self, group->oldest_look_ms);
}

void figures_step(struct coordinator *self)
{
    VECTOR_EACH (group, &self->groups)
        follow_oldest(self, *group);
}

static uint64_t count_stuck(const struct coordinator *self, const struct group *group)
{
    size_t spent = group->keys.heaps[KEY_SPENT].count;
    size_t leaving = group->keys.heaps[KEY_LEAVING].count;
    if (!self->settings->dead_letter.len)
        return spent;
    return spent + leaving && moves_lack_their_queue(self) ? spent + leaving : 0;
}

void coordinator_figures(const struct coordinator *self, uint32_t group_id, struct instant now,
                         Wire__GroupFigures *figures)
{
    const struct group *group = state_group(self, group_id);
    figures->enqueued = self->commit - self->loading.commit;
    if (!group)
        return;
    figures->depth = state_depth(self, group);
    figures->leased = group->leases.count;
    if (figures->depth && group->oldest_seq && group->oldest_time_ms < now.wall_ms)
        figures->oldest_age_ms = now.wall_ms - group->oldest_time_ms;
    figures->blocked_keys = figures->stuck_keys = count_stuck(self, group);
    if (!self->settings->unordered && figures->depth > figures->leased)
        figures->blocked_keys +=
            group->keys.heaps[KEY_LEASED].count + group->keys.heaps[KEY_DELAYED].count;
    figures->received = group->counted.received;
    figures->released = group->counted.released;
    figures->done = group->counted.done;
    figures->expired = group->counted.expired;
    figures->dead_lettered = group->counted.dead_lettered;
}
