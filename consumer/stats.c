#include "consumer/stats.h"

#include "consumer/transfer.h"

enum {
    LOOK_EVERY_MS = 1000
};

/* A read keeps to the message that it began with, or a pointer that moves fast would outrun it. */
static void follow_oldest(struct partition_state *self, struct group *group)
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
    enum journal_reading reading = READ_WAITING;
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

void stats_step(struct partition_state *self)
{
    VECTOR_EACH (group, &self->groups)
        follow_oldest(self, *group);
}

static uint64_t count_stuck(const struct partition_state *self, const struct group *group)
{
    size_t spent = group->keys.heaps[KEY_SPENT].count;
    size_t leaving = group->keys.heaps[KEY_LEAVING].count;
    if (!self->settings->dead_letter.len)
        return spent;
    return spent + leaving && transfer_lacks_its_queue(self) ? spent + leaving : 0;
}

void stats_of_group(const struct partition_state *self, uint32_t group_id, struct instant now,
                    Wire__GroupStats *stats)
{
    const struct group *group = state_group(self, group_id);
    stats->enqueued = self->commit - self->loading.commit;
    if (!group)
        return;
    stats->depth = state_depth(self, group);
    stats->leased = group->leases.count;
    if (stats->depth && group->oldest_seq && group->oldest_time_ms < now.wall_ms)
        stats->oldest_age_ms = now.wall_ms - group->oldest_time_ms;
    stats->blocked_keys = stats->stuck_keys = count_stuck(self, group);
    if (!self->settings->unordered && stats->depth > stats->leased)
        stats->blocked_keys +=
            group->keys.heaps[KEY_LEASED].count + group->keys.heaps[KEY_DELAYED].count;
    stats->received = group->counted.received;
    stats->released = group->counted.released;
    stats->done = group->counted.done;
    stats->expired = group->counted.expired;
    stats->dead_lettered = group->counted.dead_lettered;
}
