#include "gateway/kafka/groups/rebalance.h"

struct slice member_wait_keep(struct member_wait *wait, struct slice bytes)
{
    if (!bytes.size)
        return (struct slice){0};
    return (struct slice){memory_must(arena_copy(&wait->arena, bytes.data, bytes.size)),
                          bytes.size};
}

void rebalance_refuse(uint64_t now_ms, struct member *member, enum kafka_error error)
{
    if (!member->wait)
        return;
    member->wait->answered = true;
    member->wait->error = error;
    member->wait = NULL;
    member->heard_at_ms = now_ms;
}

void rebalance_answer_sync(uint64_t now_ms, struct member *member)
{
    if (member->wait)
        member->wait->assignment =
            member_wait_keep(member->wait, buffer_slice(&member->assignment));
    rebalance_refuse(now_ms, member, KAFKA_NONE);
}

static void list_members(const struct membership *self, struct member_wait *wait)
{
    size_t bytes = self->members.all.count * sizeof(struct member_summary);
    wait->members = memory_must(arena_allocate(&wait->arena, bytes));
    VECTOR_EACH (member, &self->members.all) {
        const struct member_profile *profile = &(*member)->profile;
        const struct member_protocol *protocol =
            member_protocol_named(profile, buffer_slice(&self->protocol));
        wait->members[wait->member_count++] = (struct member_summary){
            member_wait_keep(wait, profile->id), member_wait_keep(wait, profile->instance_id),
            member_wait_keep(wait, protocol->metadata)};
    }
}

void rebalance_answer_join(const struct membership *self, uint64_t now_ms, struct member *member,
                           struct slice leader_id)
{
    struct member_wait *wait = member->wait;
    if (!wait)
        return;
    wait->generation = self->generation;
    wait->member_id = member_wait_keep(wait, member->profile.id);
    wait->leader_id = member_wait_keep(wait, leader_id);
    wait->protocol = member_wait_keep(wait, buffer_slice(&self->protocol));
    if (slice_equal(member->profile.id, leader_id))
        list_members(self, wait);
    rebalance_refuse(now_ms, member, KAFKA_NONE);
}

/* A phase may take as long as the most patient member allows. */
static void start_phase(struct membership *self, uint64_t now_ms, enum membership_state state)
{
    int32_t timeout_ms = 1;
    VECTOR_EACH (member, &self->members.all)
        timeout_ms = MAX(timeout_ms, (*member)->profile.rebalance_timeout_ms);
    self->state = state;
    self->assigned = false;
    self->phase_ends_ms = now_ms + (uint64_t)timeout_ms;
}

void rebalance_begin(struct membership *self, uint64_t now_ms)
{
    if (self->state == MEMBERSHIP_PREPARING)
        return;
    VECTOR_EACH (member, &self->members.all)
        rebalance_refuse(now_ms, *member, KAFKA_REBALANCE_IN_PROGRESS);
    start_phase(self, now_ms, MEMBERSHIP_PREPARING);
}

void rebalance_without(struct membership *self, uint64_t now_ms, struct member *member,
                       enum kafka_error error)
{
    rebalance_refuse(now_ms, member, error);
    if (self->leader == member)
        self->leader = NULL;
    members_remove(&self->members, member);
    if (self->members.all.count) {
        rebalance_begin(self, now_ms);
        return;
    }
    self->state = MEMBERSHIP_EMPTY;
    self->protocol.size = 0;
    self->gather_until_ms = 0;
}

static void begin_generation(struct membership *self, uint64_t now_ms)
{
    struct slice protocol = members_elect_protocol(&self->members);
    self->protocol.size = 0;
    buffer_append(&self->protocol, protocol.data, protocol.size);
    self->generation = self->generation % INT32_MAX + 1;
    self->gather_until_ms = 0;
    start_phase(self, now_ms, MEMBERSHIP_COMPLETING);
    VECTOR_EACH (member, &self->members.all) {
        members_assign(&self->members, *member, (struct slice){0});
        rebalance_answer_join(self, now_ms, *member, self->leader->profile.id);
    }
}

/* When the time is up, the members that have not joined again are removed. A static one stays and
 * is given partitions, since it may only be restarting: its session timeout alone removes it. */
void rebalance_try_to_complete(struct membership *self, uint64_t now_ms)
{
    if (self->state != MEMBERSHIP_PREPARING)
        return;
    bool all_here = !self->invited.all.count && now_ms >= self->gather_until_ms;
    VECTOR_EACH (member, &self->members.all)
        all_here &= (*member)->wait != NULL;
    if (!all_here && now_ms < self->phase_ends_ms)
        return;
    struct member *oldest_here = NULL;
    for (size_t i = self->members.all.count; i--;) {
        struct member *member = self->members.all.items[i];
        if (member->wait)
            oldest_here = member;
        else if (!member->profile.instance_id.size)
            rebalance_without(self, now_ms, member, KAFKA_UNKNOWN_MEMBER_ID);
    }
    if (!self->leader || !self->leader->wait)
        self->leader = oldest_here;
    if (self->leader)
        begin_generation(self, now_ms);
    else if (self->members.all.count)
        start_phase(self, now_ms, MEMBERSHIP_PREPARING);
}
