#include "gateway/kafka/groups/membership.h"

#include "base/random.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    ID_PREFIX_MOST_BYTES = 255
};

void membership_init(struct membership *self, struct group_budget *budget, uint64_t seed)
{
    *self = (struct membership){.members.budget = budget, .invited.budget = budget, .random = seed};
}

void membership_expel_all(struct membership *self, uint64_t now_ms, enum kafka_error error)
{
    VECTOR_EACH (member, &self->members.all)
        rebalance_refuse(now_ms, *member, error);
    while (self->members.all.count)
        rebalance_without(self, now_ms, VECTOR_LAST(&self->members.all), error);
    members_clear(&self->invited);
}

void membership_abandon(struct membership *self, uint64_t now_ms, const struct member_wait *wait)
{
    VECTOR_EACH (member, &self->members.all)
        if ((*member)->wait == wait)
            rebalance_refuse(now_ms, *member, KAFKA_NOT_COORDINATOR);
}

void membership_free(struct membership *self)
{
    membership_expel_all(self, 0, KAFKA_NOT_COORDINATOR);
    members_clear(&self->members);
    buffer_free(&self->protocol);
}

/* An instance id that belongs to another member id shows that a newer process has taken its place.
 */
static enum kafka_error identify(const struct membership *self, struct slice id,
                                 struct slice instance_id, struct member **member)
{
    *member = instance_id.size ? members_find_instance(&self->members, instance_id)
                               : members_find(&self->members, id);
    if (!*member)
        return KAFKA_UNKNOWN_MEMBER_ID;
    return slice_equal((*member)->profile.id, id) ? KAFKA_NONE : KAFKA_FENCED_INSTANCE_ID;
}

/* A request of a member of this generation counts as a heartbeat. */
static enum kafka_error hear(const struct membership *self, uint64_t now_ms,
                             struct member_identity identity, struct member **member)
{
    enum kafka_error error = identify(self, identity.id, identity.instance_id, member);
    if (error)
        return error;
    if (identity.generation != self->generation)
        return KAFKA_ILLEGAL_GENERATION;
    (*member)->heard_at_ms = now_ms;
    return KAFKA_NONE;
}

/* ---- Joining */

/* An id begins with the instance id or the client id, as in Kafka, because assignors sort by it. */
static struct slice new_member_id(struct membership *self, const struct member_profile *profile,
                                  struct member_wait *wait)
{
    struct slice prefix = profile->instance_id.size ? profile->instance_id : profile->client_id;
    struct buffer text = {0};
    buffer_append(&text, prefix.data, prefix.size > ID_PREFIX_MOST_BYTES ? 0 : prefix.size);
    uint64_t high = random_next(&self->random);
    append_format(&text, "-%016" PRIx64 "%016" PRIx64, high, random_next(&self->random));
    struct slice id = member_wait_keep(wait, buffer_slice(&text));
    buffer_free(&text);
    return id;
}

static void await_rebalance(struct membership *self, uint64_t now_ms, struct member *member,
                            struct member_wait *wait)
{
    rebalance_begin(self, now_ms);
    rebalance_refuse(now_ms, member, KAFKA_REBALANCE_IN_PROGRESS);
    member->wait = wait;
    rebalance_try_to_complete(self, now_ms);
}

static enum kafka_error add(struct membership *self, uint64_t now_ms,
                            const struct member_profile *profile, struct member_wait *wait)
{
    struct member *member = members_add(&self->members, profile);
    if (!member)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    self->epoch += self->state == MEMBERSHIP_EMPTY;
    if (self->state == MEMBERSHIP_EMPTY || self->gather_until_ms)
        self->gather_until_ms = now_ms + FIRST_REBALANCE_DELAY_MS;
    await_rebalance(self, now_ms, member, wait);
    return KAFKA_NONE;
}

static enum kafka_error invite(struct membership *self, uint64_t now_ms,
                               const struct member_profile *profile, struct member_wait *wait)
{
    struct member_profile brief = {.id = profile->id,
                                   .session_timeout_ms = profile->session_timeout_ms};
    struct member *member = members_add(&self->invited, &brief);
    if (!member)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    member->heard_at_ms = now_ms;
    wait->member_id = profile->id;
    return KAFKA_MEMBER_ID_REQUIRED;
}

static bool protocol_stands(const struct membership *self)
{
    return slice_equal(members_elect_protocol(&self->members), buffer_slice(&self->protocol));
}

/* A static member that has restarted takes its old place under a new id, which fences the old
 * process. In a stable group it keeps its partitions, and nobody else notices. If it was the leader
 * it is told the old id as the leader's, so that it does not compute assignments in vain. */
static enum kafka_error replace(struct membership *self, uint64_t now_ms, struct member *member,
                                const struct member_profile *profile, struct member_wait *wait)
{
    bool stable = self->state == MEMBERSHIP_STABLE;
    struct slice leader_id =
        member_wait_keep(wait, stable ? self->leader->profile.id : (struct slice){0});
    if (!members_update(&self->members, member, profile))
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    rebalance_refuse(now_ms, member, KAFKA_FENCED_INSTANCE_ID);
    if (stable && protocol_stands(self)) {
        member->wait = wait;
        rebalance_answer_join(self, now_ms, member, leader_id);
    } else {
        await_rebalance(self, now_ms, member, wait);
    }
    return KAFKA_NONE;
}

static enum kafka_error join_as_new(struct membership *self, uint64_t now_ms,
                                    struct member_profile profile, bool invite_first,
                                    struct member_wait *wait)
{
    struct member *former = members_find_instance(&self->members, profile.instance_id);
    if (!members_agree_with(&self->members, &profile, former))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    profile.id = new_member_id(self, &profile, wait);
    if (former)
        return replace(self, now_ms, former, &profile, wait);
    if (self->members.all.count + self->invited.all.count >= GROUP_MOST_MEMBERS)
        return KAFKA_GROUP_MAX_SIZE_REACHED;
    if (invite_first && !profile.instance_id.size)
        return invite(self, now_ms, &profile, wait);
    return add(self, now_ms, &profile, wait);
}

/* A member that joins again with nothing changed has missed its answer, and gets that again. The
 * leader of a stable group is the exception: that is how it asks for a rebalance. */
static enum kafka_error join_again(struct membership *self, uint64_t now_ms,
                                   struct member_profile profile, struct member_wait *wait)
{
    struct member *invited = members_find(&self->invited, profile.id);
    struct member *member = NULL;
    enum kafka_error error = invited && !profile.instance_id.size
                                 ? KAFKA_NONE
                                 : identify(self, profile.id, profile.instance_id, &member);
    if (error)
        return error;
    if (!members_agree_with(&self->members, &profile, member))
        return KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    if (!member) {
        members_remove(&self->invited, invited);
        return add(self, now_ms, &profile, wait);
    }
    bool unchanged = member_protocols_equal(&member->profile, &profile);
    profile.instance_id = member->profile.instance_id;
    if (!members_update(&self->members, member, &profile))
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    if (unchanged && (self->state == MEMBERSHIP_COMPLETING ||
                      (self->state == MEMBERSHIP_STABLE && member != self->leader))) {
        rebalance_refuse(now_ms, member, KAFKA_REBALANCE_IN_PROGRESS);
        member->wait = wait;
        rebalance_answer_join(self, now_ms, member, self->leader->profile.id);
    } else {
        await_rebalance(self, now_ms, member, wait);
    }
    return KAFKA_NONE;
}

void membership_join(struct membership *self, uint64_t now_ms, const struct member_profile *profile,
                     bool invite_first, struct member_wait *wait)
{
    enum kafka_error error;
    wait->generation = -1;
    wait->member_id = member_wait_keep(wait, profile->id);
    if (profile->session_timeout_ms < SESSION_TIMEOUT_LEAST_MS ||
        profile->session_timeout_ms > SESSION_TIMEOUT_MOST_MS)
        error = KAFKA_INVALID_SESSION_TIMEOUT;
    else if (!profile->protocol_type.size || profile->protocol_count > MEMBER_MOST_PROTOCOLS)
        error = KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    else if (profile->id.size)
        error = join_again(self, now_ms, *profile, wait);
    else
        error = join_as_new(self, now_ms, *profile, invite_first, wait);
    if (error) {
        wait->answered = true;
        wait->error = error;
    }
}

/* ---- Assignments */

bool membership_sync(struct membership *self, uint64_t now_ms, struct member_identity identity,
                     const struct member_assignment *assignments, size_t count,
                     struct member_wait *wait)
{
    struct member *member;
    wait->error = hear(self, now_ms, identity, &member);
    if (!wait->error && self->state == MEMBERSHIP_PREPARING)
        wait->error = KAFKA_REBALANCE_IN_PROGRESS;
    wait->answered = wait->error != KAFKA_NONE;
    if (wait->answered)
        return false;
    rebalance_refuse(now_ms, member, KAFKA_REBALANCE_IN_PROGRESS);
    member->wait = wait;
    if (self->state == MEMBERSHIP_STABLE)
        rebalance_answer_sync(now_ms, member);
    if (self->state == MEMBERSHIP_STABLE || member != self->leader || self->assigned)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct member *assignee = members_find(&self->members, assignments[i].member_id);
        if (assignee && !members_assign(&self->members, assignee, assignments[i].assignment)) {
            membership_release(self, now_ms, self->generation, KAFKA_COORDINATOR_NOT_AVAILABLE);
            return false;
        }
    }
    self->assigned = true;
    return true;
}

void membership_release(struct membership *self, uint64_t now_ms, int32_t generation,
                        enum kafka_error error)
{
    if (self->state != MEMBERSHIP_COMPLETING || self->generation != generation)
        return;
    VECTOR_EACH (member, &self->members.all) {
        if (error)
            rebalance_refuse(now_ms, *member, error);
        else
            rebalance_answer_sync(now_ms, *member);
    }
    if (error)
        rebalance_begin(self, now_ms);
    else
        self->state = MEMBERSHIP_STABLE;
}

/* ---- Staying and leaving */

enum kafka_error membership_heartbeat(struct membership *self, uint64_t now_ms,
                                      struct member_identity identity)
{
    struct member *member;
    enum kafka_error error = hear(self, now_ms, identity, &member);
    return !error && self->state == MEMBERSHIP_PREPARING ? KAFKA_REBALANCE_IN_PROGRESS : error;
}

/* Members commit while a rebalance is prepared, as they give their partitions up. */
enum kafka_error membership_admit_commit(struct membership *self, uint64_t now_ms,
                                         struct member_identity identity)
{
    if (identity.generation < 0 && !identity.id.size && self->state == MEMBERSHIP_EMPTY) {
        self->epoch++;
        return KAFKA_NONE;
    }
    struct member *member;
    enum kafka_error error = hear(self, now_ms, identity, &member);
    return !error && self->state == MEMBERSHIP_COMPLETING ? KAFKA_REBALANCE_IN_PROGRESS : error;
}

enum kafka_error membership_leave(struct membership *self, uint64_t now_ms,
                                  struct member_identity identity)
{
    struct member *member = members_find(&self->invited, identity.id);
    if (member) {
        members_remove(&self->invited, member);
    } else {
        enum kafka_error error = identify(self, identity.id, identity.instance_id, &member);
        if (!member || (error && identity.id.size))
            return error;
        rebalance_without(self, now_ms, member, KAFKA_UNKNOWN_MEMBER_ID);
    }
    rebalance_try_to_complete(self, now_ms);
    return KAFKA_NONE;
}

/* ---- Time */

/* A member cannot send heartbeats while it waits for an answer. */
static uint64_t expiry_ms(const struct member *member)
{
    return member->wait ? NEVER
                        : member->heard_at_ms + (uint64_t)member->profile.session_timeout_ms;
}

static bool awaits_leader(const struct membership *self)
{
    return self->state == MEMBERSHIP_COMPLETING && !self->assigned;
}

static void expire(struct membership *self, uint64_t now_ms)
{
    for (size_t i = self->invited.all.count; i--;)
        if (expiry_ms(self->invited.all.items[i]) <= now_ms)
            members_remove(&self->invited, self->invited.all.items[i]);
    for (size_t i = self->members.all.count; i--;)
        if (expiry_ms(self->members.all.items[i]) <= now_ms)
            rebalance_without(self, now_ms, self->members.all.items[i], KAFKA_UNKNOWN_MEMBER_ID);
    /* A leader that sends heartbeats and no assignments would hold the group up for ever. */
    if (awaits_leader(self) && self->phase_ends_ms <= now_ms)
        rebalance_without(self, now_ms, self->leader, KAFKA_UNKNOWN_MEMBER_ID);
}

uint64_t membership_step(struct membership *self, uint64_t now_ms)
{
    expire(self, now_ms);
    rebalance_try_to_complete(self, now_ms);
    uint64_t deadline_ms = NEVER;
    if (self->state == MEMBERSHIP_PREPARING || awaits_leader(self))
        deadline_ms = self->phase_ends_ms;
    if (self->gather_until_ms > now_ms)
        deadline_ms = MIN(deadline_ms, self->gather_until_ms);
    VECTOR_EACH (member, &self->members.all)
        deadline_ms = MIN(deadline_ms, expiry_ms(*member));
    VECTOR_EACH (member, &self->invited.all)
        deadline_ms = MIN(deadline_ms, expiry_ms(*member));
    return deadline_ms;
}

const char *membership_state_name(const struct membership *self)
{
    static const char *const names[] = {
        [MEMBERSHIP_EMPTY] = "Empty",
        [MEMBERSHIP_PREPARING] = "PreparingRebalance",
        [MEMBERSHIP_COMPLETING] = "CompletingRebalance",
        [MEMBERSHIP_STABLE] = "Stable",
    };
    return names[self->state];
}

struct slice membership_protocol_type(const struct membership *self)
{
    return self->members.all.items[0]->profile.protocol_type;
}
