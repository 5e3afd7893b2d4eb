#include "consumer/stats.h"

#include "consumer/placing.h"
#include "consumer/quota.h"
#include "consumer/transfer_plan.h"
#include "proto/mirroring.h"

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
    enum reading reading = READ_WAITING;
    if (seq && !bitmap_has(&self->dropped, seq))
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

/* How many of a set's messages are not in the index in memory. */
static uint64_t count_unindexed(const struct group *group, enum group_set set)
{
    const struct bitmap *seqs = &group->sets[set];
    if (!seqs->count)
        return 0;
    return seqs->count - bitmap_count_common(&group->spilled->loaded, seqs) -
           bitmap_count_within(seqs, group_listed(group) + 1, group->scanned);
}

uint64_t stats_count_delayed(const struct partition_state *self, const struct group *group,
                             uint64_t steady_ms)
{
    uint64_t count = count_unindexed(group, SET_DELAYED);
    if (group->latest_due_ms <= steady_ms)
        return count;
    for (const struct delivery *each = group->deliveries; each; each = each->hh.next)
        count += !each->key && !each->leased && each->timer.key > steady_ms;
    uint64_t due_ms;
    for (const struct key_queue *key = group->keys.by_name; key; key = key->hh.next)
        for (uint32_t at = key->head; at < key->end; at++)
            count += placing_obstacle(self, group, &key->messages[at], &due_ms) == KEY_DELAYED &&
                     due_ms > steady_ms && !bitmap_has(&group->done, key->messages[at].seq);
    return count;
}

static uint64_t count_stuck(const struct partition_state *self, const struct group *group)
{
    uint64_t spent = group->keys.heaps[KEY_SPENT].count + count_unindexed(group, SET_STUCK);
    size_t leaving = group->keys.heaps[KEY_LEAVING].count;
    if (!self->settings->dead_letter.len)
        return spent;
    return spent + leaving && transfer_lacks_its_queue(self) ? spent + leaving : 0;
}

/* The keys that have left memory with messages waiting behind a lease or a delay. */
static uint64_t count_parked_keys(const struct group *group)
{
    struct bitmap anchors = bitmap_common(&group->sets[SET_ANCHORS], &group->sets[SET_PARKED]);
    bitmap_subtract(&anchors, &group->sets[SET_STUCK]);
    bitmap_subtract(&anchors, &group->sets[SET_BACKLOG]);
    uint64_t count = anchors.count;
    bitmap_free(&anchors);
    return count;
}

static uint32_t hold_if(bool held, Wire__Hold hold)
{
    return held ? 1U << hold : 0;
}

uint32_t stats_holds(const struct partition_state *self, uint64_t steady_ms)
{
    uint64_t quota = quota_of(self->settings);
    uint32_t holds =
        state_recent_holds(self, steady_ms) |
        hold_if(ledger_is_full(self->ledger, NULL, 0), WIRE__HOLD__HOLD_DISK_FULL) |
        hold_if(quota && quota_used_bytes(self) + greater(self->sizes.refused_bytes, 1) > quota,
                WIRE__HOLD__HOLD_MAX_BYTES) |
        hold_if(mirrors_drain(self) && !mirrors_stop(self), WIRE__HOLD__HOLD_SWITCH) |
        hold_if(self->transfer.refused, WIRE__HOLD__HOLD_DEAD_LETTER_FULL) |
        hold_if(!bitmap_includes(&self->dropped, &self->damaged), WIRE__HOLD__HOLD_DAMAGE);
    VECTOR_EACH (table, &self->pages.tables)
        holds |= hold_if((*table)->damaged_page, WIRE__HOLD__HOLD_DAMAGE);
    VECTOR_EACH (each, &self->groups) {
        const struct group *group = *each;
        holds |= hold_if(count_stuck(self, group), self->settings->dead_letter.len
                                                       ? WIRE__HOLD__HOLD_DEAD_LETTER_MISSING
                                                       : WIRE__HOLD__HOLD_MAX_DELIVERIES) |
                 hold_if(tenants_first(&group->keys.tenants, TENANT_AT_LEASES),
                         WIRE__HOLD__HOLD_TENANT_LEASES);
    }
    return holds;
}

uint32_t stats_mirror_statuses(const struct partition_state *self, struct instant now)
{
    uint32_t statuses = 0;
    VECTOR_EACH (mirror, &self->mirrors.all) {
        Wire__MirrorState state = mirror_describe(self, mirror, now.wall_ms);
        statuses |= 1U << mirror_status_at_source(&state);
    }
    if (self->queue->copy) {
        Wire__CopyState state = copy_describe(self, now);
        statuses |= 1U << mirror_status_at_copy(self->queue->copy, &state);
    }
    return statuses;
}

Wire__MirrorState **stats_mirrors(const struct partition_state *self, struct instant now,
                                  struct arena *arena, size_t *count)
{
    *count = self->mirrors.all.count;
    Wire__MirrorState **states =
        *count ? memory_must(arena_allocate(arena, *count * sizeof(void *))) : NULL;
    for (size_t i = 0; i < *count; i++) {
        const struct mirror *mirror = &self->mirrors.all.items[i];
        Wire__MirrorState state = mirror_describe(self, mirror, now.wall_ms);
        state.name.data = memory_must(arena_copy(arena, mirror->name, sizeof(mirror->name)));
        states[i] = memory_must(arena_copy(arena, &state, sizeof(state)));
    }
    return states;
}

Wire__CopyState *stats_copy(const struct partition_state *self, struct instant now,
                            struct arena *arena)
{
    if (!self->queue->copy)
        return NULL;
    Wire__CopyState state = copy_describe(self, now);
    return memory_must(arena_copy(arena, &state, sizeof(state)));
}

void stats_of_group(const struct partition_state *self, uint32_t group_id, struct instant now,
                    struct arena *arena, Wire__GroupStats *stats)
{
    const struct group *group = state_group(self, group_id);
    stats->enqueued = self->commit - self->loading.commit;
    stats->holds = stats_holds(self, now.steady_ms);
    stats->stored_bytes = quota_used_bytes(self);
    if (self->queue->n_groups && group_id == self->queue->groups[0]->id) {
        stats->tenants = busiest_list(self->busiest, now.steady_ms, arena, &stats->n_tenants);
        stats->mirrors = stats_mirrors(self, now, arena, &stats->n_mirrors);
        stats->copy = stats_copy(self, now, arena);
    }
    if (!group)
        return;
    stats->depth = state_depth(self, group);
    stats->leased = group->sets[SET_LEASED].count;
    stats->delayed = stats_count_delayed(self, group, now.steady_ms);
    if (stats->depth && group->oldest_seq && group->oldest_time_ms < now.wall_ms)
        stats->oldest_age_ms = now.wall_ms - group->oldest_time_ms;
    stats->blocked_keys = stats->stuck_keys = count_stuck(self, group);
    if (!self->settings->unordered && stats->depth > stats->leased)
        stats->blocked_keys += group->keys.heaps[KEY_LEASED].count +
                               group->keys.heaps[KEY_DELAYED].count + count_parked_keys(group);
    stats->received = group->counted.received;
    stats->released = group->counted.released;
    stats->done = group->counted.done;
    stats->expired = group->counted.expired;
    stats->dead_lettered = group->counted.dead_lettered;
}
