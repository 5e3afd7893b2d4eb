/* A consumer group's membership on virtual time. A test's members are named by a letter, which is
 * also the assignment that the leader gives each. */
#include "gateway/kafka/groups/membership.h"
#include "tests/unit/suite.h"

enum {
    SESSION_MS = 10000,
    REBALANCE_MS = 60000,
    BUDGET_BYTES = 1 << 20,
};

struct client {
    const char *name;
    const char *instance; /* NULL for a dynamic member */
    struct member_protocol protocols[2];
    size_t protocol_count;
    struct member_wait wait;
    struct buffer id;
    int32_t generation;
};

static struct group_budget budget;
static struct membership group;
static uint64_t now_ms;
static struct client clients[3];
static struct client *const a = &clients[0], *const b = &clients[1], *const c = &clients[2];

static void speak(struct client *client, const char *first, const char *second)
{
    client->protocols[0] = (struct member_protocol){slice_of_text(first), slice_of_text("topic")};
    client->protocols[1] =
        (struct member_protocol){slice_of_text(second ? second : ""), slice_of_text("topic")};
    client->protocol_count = second ? 2 : 1;
}

static void set_up(void)
{
    static const char *const names[] = {"a", "b", "c"};
    budget = (struct group_budget){.most_bytes = BUDGET_BYTES};
    membership_init(&group, &budget, suite_seed());
    now_ms = 1;
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = (struct client){.name = names[i]};
        speak(&clients[i], "range", NULL);
    }
}

static void tear_down(void)
{
    membership_free(&group);
    ck_assert_uint_eq(budget.used_bytes, 0);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        arena_free(&clients[i].wait.arena);
        buffer_free(&clients[i].id);
    }
}

/* Steps only at the deadlines that the group names, so a timeout that it does not name is missed.
 */
static void pass(uint64_t ms)
{
    uint64_t end_ms = now_ms + ms;
    for (uint64_t due_ms; (due_ms = membership_step(&group, now_ms)) <= end_ms; now_ms = due_ms)
        ck_assert_uint_gt(due_ms, now_ms);
    now_ms = end_ms;
}

static struct member_wait *fresh_wait(struct client *client)
{
    arena_free(&client->wait.arena);
    client->wait = (struct member_wait){0};
    return &client->wait;
}

static struct member_profile profile_of(const struct client *client)
{
    return (struct member_profile){.id = buffer_slice(&client->id),
                                   .instance_id =
                                       slice_of_text(client->instance ? client->instance : ""),
                                   .client_id = slice_of_text(client->name),
                                   .protocol_type = slice_of_text("consumer"),
                                   .protocols = client->protocols,
                                   .protocol_count = client->protocol_count,
                                   .session_timeout_ms = SESSION_MS,
                                   .rebalance_timeout_ms = REBALANCE_MS};
}

static struct member_identity identity_of(const struct client *client)
{
    struct member_profile profile = profile_of(client);
    return (struct member_identity){profile.id, profile.instance_id, client->generation};
}

static void join(struct client *client)
{
    struct member_profile profile = profile_of(client);
    membership_join(&group, now_ms, &profile, false, fresh_wait(client));
}

static void expect(const struct client *client, enum kafka_error error)
{
    ck_assert_msg(client->wait.answered, "%s has no answer", client->name);
    ck_assert_int_eq(client->wait.error, error);
}

static void take_id(struct client *client)
{
    client->id.size = 0;
    buffer_append(&client->id, client->wait.member_id.data, client->wait.member_id.size);
}

/* Returns whether it is the leader. */
static bool joined(struct client *client)
{
    expect(client, KAFKA_NONE);
    take_id(client);
    client->generation = client->wait.generation;
    return slice_equal(client->wait.leader_id, client->wait.member_id);
}

static bool sync_group(struct client *client)
{
    struct member_assignment assignments[COUNT_OF(clients)];
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assignments[i] = (struct member_assignment){buffer_slice(&clients[i].id),
                                                    slice_of_text(clients[i].name)};
    return membership_sync(&group, now_ms, identity_of(client), assignments, COUNT_OF(assignments),
                           fresh_wait(client));
}

static void expect_assignment(const struct client *client, const char *assignment)
{
    expect(client, KAFKA_NONE);
    ck_assert(slice_equal(client->wait.assignment, slice_of_text(assignment)));
}

static void expect_standing(const struct client *client, enum kafka_error of_heartbeat,
                            enum kafka_error of_commit)
{
    ck_assert_int_eq(membership_heartbeat(&group, now_ms, identity_of(client)), of_heartbeat);
    ck_assert_int_eq(membership_admit_commit(&group, now_ms, identity_of(client)), of_commit);
}

/* Leaves `a` and `b` with the answers to their joins, and `a` as the leader. */
static void gather(void)
{
    join(a);
    join(b);
    pass(FIRST_REBALANCE_DELAY_MS);
    ck_assert(joined(a));
    ck_assert(!joined(b));
}

static void settle(void)
{
    ck_assert(!sync_group(b));
    ck_assert(sync_group(a));
    membership_release(&group, now_ms, a->generation, KAFKA_NONE);
    expect_assignment(a, "a");
    expect_assignment(b, "b");
}

static void form(void)
{
    gather();
    settle();
}

static void pass_with_heartbeats(uint64_t ms, const struct client *client)
{
    for (; ms; ms -= MIN(ms, SESSION_MS / 2)) {
        membership_heartbeat(&group, now_ms, identity_of(client));
        pass(MIN(ms, SESSION_MS / 2));
    }
}

START_TEST(members_that_start_together_share_a_generation)
{
    join(a);
    pass(FIRST_REBALANCE_DELAY_MS - 1);
    join(b);
    pass(FIRST_REBALANCE_DELAY_MS - 1);
    ck_assert(!a->wait.answered);
    pass(1);
    ck_assert(joined(a) && !joined(b));
    ck_assert_int_eq(b->generation, 1);
    ck_assert_uint_eq(a->wait.member_count, 2);
    ck_assert_uint_eq(b->wait.member_count, 0);
    ck_assert(slice_equal(a->wait.members[1].id, buffer_slice(&b->id)));
    ck_assert(slice_equal(a->wait.members[1].metadata, slice_of_text("topic")));
}
END_TEST

START_TEST(nobody_gets_an_assignment_before_it_is_released)
{
    gather();
    ck_assert(sync_group(a));
    ck_assert(!sync_group(b));
    pass(2 * (uint64_t)REBALANCE_MS);
    membership_release(&group, now_ms, a->generation - 1, KAFKA_NONE);
    ck_assert(!a->wait.answered && !b->wait.answered);
    membership_release(&group, now_ms, a->generation, KAFKA_COORDINATOR_NOT_AVAILABLE);
    expect(b, KAFKA_COORDINATOR_NOT_AVAILABLE);
    ck_assert_str_eq(membership_state_name(&group), "PreparingRebalance");
}
END_TEST

START_TEST(each_state_has_kafkas_error_codes)
{
    gather();
    expect_standing(b, KAFKA_NONE, KAFKA_REBALANCE_IN_PROGRESS);
    settle();
    expect_standing(b, KAFKA_NONE, KAFKA_NONE);
    expect_standing(c, KAFKA_UNKNOWN_MEMBER_ID, KAFKA_UNKNOWN_MEMBER_ID);
    join(c);
    expect_standing(b, KAFKA_REBALANCE_IN_PROGRESS, KAFKA_NONE);
    sync_group(b);
    expect(b, KAFKA_REBALANCE_IN_PROGRESS);
    join(a);
    join(b);
    expect_standing(b, KAFKA_ILLEGAL_GENERATION, KAFKA_ILLEGAL_GENERATION);
    sync_group(b);
    expect(b, KAFKA_ILLEGAL_GENERATION);
    ck_assert(joined(a) && !joined(c));
    ck_assert_int_eq(c->generation, 2);
}
END_TEST

START_TEST(a_newcomer_interrupts_those_who_wait_for_assignments)
{
    gather();
    sync_group(b);
    ck_assert(sync_group(a));
    join(c);
    expect(a, KAFKA_REBALANCE_IN_PROGRESS);
    expect(b, KAFKA_REBALANCE_IN_PROGRESS);
    membership_release(&group, now_ms, a->generation, KAFKA_NONE);
    ck_assert(!c->wait.answered);
    ck_assert_int_eq(group.state, MEMBERSHIP_PREPARING);
}
END_TEST

START_TEST(only_an_empty_group_takes_commits_from_outside)
{
    struct member_identity outsider = {.generation = -1};
    ck_assert_int_eq(membership_admit_commit(&group, now_ms, outsider), KAFKA_NONE);
    form();
    ck_assert_int_eq(membership_admit_commit(&group, now_ms, outsider), KAFKA_UNKNOWN_MEMBER_ID);
    uint64_t epoch = group.epoch;
    ck_assert_int_eq(membership_leave(&group, now_ms, identity_of(a)), KAFKA_NONE);
    ck_assert_int_eq(membership_leave(&group, now_ms, identity_of(a)), KAFKA_UNKNOWN_MEMBER_ID);
    ck_assert_uint_eq(group.epoch, epoch);
    ck_assert_int_eq(membership_leave(&group, now_ms, identity_of(b)), KAFKA_NONE);
    ck_assert_int_eq(membership_admit_commit(&group, now_ms, outsider), KAFKA_NONE);
    ck_assert_uint_gt(group.epoch, epoch);
    b->generation = -1;
    expect_standing(b, KAFKA_UNKNOWN_MEMBER_ID, KAFKA_UNKNOWN_MEMBER_ID);
    ck_assert_uint_eq(membership_step(&group, now_ms), NEVER);
}
END_TEST

START_TEST(a_silent_member_is_removed_at_its_session_timeout)
{
    form();
    pass_with_heartbeats(SESSION_MS - 1, b);
    expect_standing(b, KAFKA_NONE, KAFKA_NONE);
    pass(1);
    expect_standing(a, KAFKA_UNKNOWN_MEMBER_ID, KAFKA_UNKNOWN_MEMBER_ID);
    join(b);
    ck_assert(joined(b));
    ck_assert_uint_eq(b->wait.member_count, 1);
}
END_TEST

START_TEST(a_member_that_does_not_join_again_is_removed_at_the_rebalance_timeout)
{
    form();
    join(a);
    pass_with_heartbeats(REBALANCE_MS - 1, b);
    ck_assert(!a->wait.answered);
    pass(1);
    ck_assert(joined(a));
    expect_standing(b, KAFKA_UNKNOWN_MEMBER_ID, KAFKA_UNKNOWN_MEMBER_ID);
}
END_TEST

START_TEST(a_leader_that_assigns_nothing_is_replaced)
{
    gather();
    sync_group(b);
    pass_with_heartbeats(REBALANCE_MS, a);
    expect(b, KAFKA_REBALANCE_IN_PROGRESS);
    join(b);
    ck_assert(joined(b));
}
END_TEST

/* A cooperative member gives partitions up after one rebalance, and reports that in the next. */
START_TEST(a_follower_causes_a_rebalance_only_with_new_metadata)
{
    form();
    join(b);
    joined(b);
    ck_assert_int_eq(b->generation, 1);
    sync_group(b);
    expect_assignment(b, "b");
    b->protocols[0].metadata = slice_of_text("fewer");
    join(b);
    expect_standing(a, KAFKA_REBALANCE_IN_PROGRESS, KAFKA_NONE);
    join(a);
    ck_assert(joined(a));
    ck_assert_int_eq(a->generation, 2);
    ck_assert(slice_equal(a->wait.members[1].metadata, slice_of_text("fewer")));
}
END_TEST

START_TEST(a_repeated_join_takes_the_place_of_the_first)
{
    form();
    struct member_wait first = {0};
    struct member_profile profile = profile_of(a);
    membership_join(&group, now_ms, &profile, false, &first);
    join(a);
    ck_assert(first.answered);
    ck_assert_int_eq(first.error, KAFKA_REBALANCE_IN_PROGRESS);
    join(b);
    ck_assert(joined(a));
    arena_free(&first.arena);
}
END_TEST

START_TEST(an_invitation_holds_a_rebalance_up_until_it_is_used_or_expires)
{
    form();
    struct member_profile profile = profile_of(c);
    membership_join(&group, now_ms, &profile, true, fresh_wait(c));
    expect(c, KAFKA_MEMBER_ID_REQUIRED);
    take_id(c);
    expect_standing(a, KAFKA_NONE, KAFKA_NONE);
    join(a);
    join(b);
    pass(SESSION_MS - 1 + (uint64_t)_i);
    ck_assert_int_eq(a->wait.answered, _i);
    join(c);
    expect(c, _i ? KAFKA_UNKNOWN_MEMBER_ID : KAFKA_NONE);
    ck_assert_uint_eq(a->wait.member_count, _i ? 2 : 3);
}
END_TEST

START_TEST(the_common_protocol_that_most_prefer_is_chosen)
{
    speak(a, "range", "sticky");
    speak(b, "sticky", "range");
    speak(c, "roundrobin", NULL);
    gather();
    ck_assert(slice_equal(a->wait.protocol, slice_of_text("range")));
    join(c);
    expect(c, KAFKA_INCONSISTENT_GROUP_PROTOCOL);
    speak(c, "roundrobin", "sticky");
    join(c);
    join(a);
    join(b);
    expect(a, KAFKA_NONE);
    ck_assert(slice_equal(a->wait.protocol, slice_of_text("sticky")));
}
END_TEST

START_TEST(a_join_that_makes_no_sense_is_refused)
{
    join(a);
    struct member_profile profiles[] = {profile_of(b), profile_of(b), profile_of(b), profile_of(b)};
    profiles[0].session_timeout_ms = SESSION_TIMEOUT_LEAST_MS - 1;
    profiles[1].protocol_type = slice_of_text("connect");
    profiles[2].protocol_count = 0;
    profiles[3].id = slice_of_text("stranger");
    enum kafka_error errors[] = {KAFKA_INVALID_SESSION_TIMEOUT, KAFKA_INCONSISTENT_GROUP_PROTOCOL,
                                 KAFKA_INCONSISTENT_GROUP_PROTOCOL, KAFKA_UNKNOWN_MEMBER_ID};
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        membership_join(&group, now_ms, &profiles[i], false, fresh_wait(b));
        expect(b, errors[i]);
    }
    ck_assert_uint_eq(group.members.all.count, 1);
}
END_TEST

START_TEST(a_static_member_restarts_without_a_rebalance_and_fences_its_old_self)
{
    struct client *old = _i ? a : b;
    old->instance = c->instance = "host-1";
    form();
    join(c);
    ck_assert(!joined(c));
    ck_assert_int_eq(c->generation, old->generation);
    sync_group(c);
    expect_assignment(c, old->name);
    expect_standing(_i ? b : a, KAFKA_NONE, KAFKA_NONE);
    expect_standing(old, KAFKA_FENCED_INSTANCE_ID, KAFKA_FENCED_INSTANCE_ID);
    ck_assert_int_eq(membership_leave(&group, now_ms, identity_of(old)), KAFKA_FENCED_INSTANCE_ID);
    join(old);
    expect(old, KAFKA_FENCED_INSTANCE_ID);
    struct member_identity by_instance = {.instance_id = slice_of_text("host-1")};
    ck_assert_int_eq(membership_leave(&group, now_ms, by_instance), KAFKA_NONE);
    expect_standing(c, KAFKA_UNKNOWN_MEMBER_ID, KAFKA_UNKNOWN_MEMBER_ID);
}
END_TEST

/* The leader is assigning partitions to the old id. */
START_TEST(a_static_member_that_restarts_during_a_rebalance_causes_another)
{
    b->instance = c->instance = "host-1";
    gather();
    sync_group(b);
    join(c);
    expect(b, KAFKA_FENCED_INSTANCE_ID);
    ck_assert(!sync_group(a));
    expect(a, KAFKA_REBALANCE_IN_PROGRESS);
}
END_TEST

START_TEST(a_static_member_keeps_its_place_through_a_rebalance_that_it_misses)
{
    a->instance = "host-1";
    form();
    join(c);
    join(b);
    pass_with_heartbeats(REBALANCE_MS, a);
    ck_assert(joined(b));
    ck_assert_uint_eq(b->wait.member_count, 3);
    expect_standing(a, KAFKA_ILLEGAL_GENERATION, KAFKA_ILLEGAL_GENERATION);
}
END_TEST

START_TEST(expelled_members_are_told_and_forgotten)
{
    form();
    uint64_t epoch = group.epoch;
    join(a);
    membership_expel_all(&group, now_ms, KAFKA_NOT_COORDINATOR);
    expect(a, KAFKA_NOT_COORDINATOR);
    expect_standing(b, KAFKA_UNKNOWN_MEMBER_ID, KAFKA_UNKNOWN_MEMBER_ID);
    ck_assert_uint_eq(budget.used_bytes, 0);
    join(c);
    ck_assert_uint_gt(group.epoch, epoch);
}
END_TEST

START_TEST(members_and_their_memory_are_bounded)
{
    gather();
    budget.most_bytes = budget.used_bytes;
    join(c);
    expect(c, KAFKA_COORDINATOR_NOT_AVAILABLE);
    ck_assert(!sync_group(a));
    expect(a, KAFKA_COORDINATOR_NOT_AVAILABLE);
    budget.most_bytes = BUDGET_BYTES;
    struct member_profile profile = profile_of(c);
    for (size_t count = 2; count <= GROUP_MOST_MEMBERS; count++) {
        membership_join(&group, now_ms, &profile, true, fresh_wait(c));
        expect(c, count < GROUP_MOST_MEMBERS ? KAFKA_MEMBER_ID_REQUIRED
                                             : KAFKA_GROUP_MAX_SIZE_REACHED);
    }
    pass(SESSION_MS);
    ck_assert_uint_eq(budget.used_bytes, 0);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, members_that_start_together_share_a_generation);
    tcase_add_test(tests, nobody_gets_an_assignment_before_it_is_released);
    tcase_add_test(tests, each_state_has_kafkas_error_codes);
    tcase_add_test(tests, a_newcomer_interrupts_those_who_wait_for_assignments);
    tcase_add_test(tests, only_an_empty_group_takes_commits_from_outside);
    tcase_add_test(tests, a_silent_member_is_removed_at_its_session_timeout);
    tcase_add_test(tests, a_member_that_does_not_join_again_is_removed_at_the_rebalance_timeout);
    tcase_add_test(tests, a_leader_that_assigns_nothing_is_replaced);
    tcase_add_test(tests, a_follower_causes_a_rebalance_only_with_new_metadata);
    tcase_add_test(tests, a_repeated_join_takes_the_place_of_the_first);
    tcase_add_loop_test(tests, an_invitation_holds_a_rebalance_up_until_it_is_used_or_expires, 0,
                        2);
    tcase_add_test(tests, the_common_protocol_that_most_prefer_is_chosen);
    tcase_add_test(tests, a_join_that_makes_no_sense_is_refused);
    tcase_add_loop_test(tests, a_static_member_restarts_without_a_rebalance_and_fences_its_old_self,
                        0, 2);
    tcase_add_test(tests, a_static_member_that_restarts_during_a_rebalance_causes_another);
    tcase_add_test(tests, a_static_member_keeps_its_place_through_a_rebalance_that_it_misses);
    tcase_add_test(tests, expelled_members_are_told_and_forgotten);
    tcase_add_test(tests, members_and_their_memory_are_bounded);
}
