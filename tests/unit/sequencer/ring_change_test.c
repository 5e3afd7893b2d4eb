/* A roll to a new epoch, the copying that follows, and the switch. */
#include "tests/unit/sequencer/rig.h"

static struct log_rig *rig;
static struct owner *owner;

static void set_up(void)
{
    rig = rig_create();
    owner = owner_open(rig, EVERYONE);
}

static void tear_down(void)
{
    rig_destroy(rig);
}

static void commit_everywhere(const char *letters)
{
    ledger_loaded(owner->ledger);
    owner_append(owner, letters);
    owner_run(owner, EVERYONE);
}

static uint64_t epoch_of_oldest_segment(void)
{
    return rig_record(rig)->messages[0]->epoch;
}

static size_t copies_on(unsigned brokers)
{
    size_t copies = 0;
    for (unsigned broker = A; broker <= D; broker <<= 1)
        copies += brokers & broker ? strlen(rig_held(rig, broker)) : 0;
    return copies;
}

START_TEST(after_a_roll_only_the_new_replicas_count)
{
    owner_append(owner, "a");
    rig_change_ring(rig, B | C | D);
    owner_run(owner, A | B | METADATA);
    ck_assert_uint_eq(epoch_of_oldest_segment(), 2);
    EXPECT_COMMIT(owner, 0);
    owner_run(owner, D);
    EXPECT_COMMIT(owner, 1);
    ck_assert_str_eq(owner_read(owner_open(rig, C | D)), "a");
}

/* The loop's index says whether the swap was applied, here and in the next test. */
START_TEST(nothing_commits_while_a_roll_is_unknown)
{
    owner_append(owner, "a");
    rig_change_ring(rig, B | C | D);
    owner_lose_swap(owner, _i);
    owner_run(owner, A | B | C | D);
    EXPECT_COMMIT(owner, 0);
    owner_run(owner, EVERYONE);
    EXPECT_PHASE(owner, OPEN);
    EXPECT_COMMIT(owner, 1);
    ck_assert_str_eq(rig_held(rig, D), "a");
}

START_TEST(no_read_is_confirmed_while_a_roll_is_unknown)
{
    rig_change_ring(rig, B | C | D);
    owner_lose_swap(owner, _i);
    uint64_t ticket = ledger_fence(owner->ledger);
    owner_run(owner, A | B | C | D);
    ck_assert(!ledger_confirmed(owner->ledger, ticket));
    owner_run(owner, EVERYONE);
    ck_assert(ledger_confirmed(owner->ledger, ticket));
}

START_TEST(a_segment_switches_only_once_its_new_replicas_hold_it)
{
    commit_everywhere("abcde");
    rig_change_ring(rig, B | C | D);
    owner_run(owner, A | B | C | METADATA);
    ck_assert_uint_eq(epoch_of_oldest_segment(), 1);
    owner_run(owner, EVERYONE);
    ck_assert_uint_eq(epoch_of_oldest_segment(), 2);
    ck_assert_str_eq(rig_held(rig, D), "abcde");
}

START_TEST(a_copy_is_read_back_before_the_switch)
{
    commit_everywhere("ab");
    rig_change_ring(rig, B | C | D);
    owner_run(owner, A | B | C | METADATA);
    while (!copies_on(D))
        ck_assert(owner_carry(owner, D));
    rig_damage(rig, D);
    ck_assert_str_eq(rig_held(rig, D), "a");
    owner_run(owner, EVERYONE);
    ck_assert_uint_eq(epoch_of_oldest_segment(), 2);
    ck_assert_str_eq(rig_held(rig, D), "ab");
}

START_TEST(old_copies_go_only_after_the_switch)
{
    const char letters[] = "abcdefghijklmnop";
    commit_everywhere(letters);
    rig_change_ring(rig, A | B | C | D);
    owner_run(owner, A | B | C | METADATA);
    ck_assert_uint_eq(copies_on(A | B | C), 3 * strlen(letters));
    owner_run(owner, EVERYONE);
    ck_assert_uint_gt(copies_on(D), 0);
    ck_assert_uint_eq(copies_on(A | B | C | D), 3 * strlen(letters));
    ck_assert_str_eq(owner_read(owner_open(rig, EVERYONE)), letters);
}

/* A journal lies in one shard, so a ring of four leaves one broker out. The loop tries each. */
START_TEST(a_broker_that_leaves_an_empty_log_s_stripe_deletes_what_a_dead_term_left)
{
    unsigned broker = A << _i;
    ledger_loaded(owner->ledger);
    owner->log = ledger_journal(owner->ledger);
    owner_append(owner, "a");
    owner_run(owner, broker);
    ck_assert_str_eq(rig_held(rig, broker), "a");

    struct owner *next = owner_open(rig, (A | B | C) & ~broker);
    rig_change_ring(rig, A | B | C | D);
    owner_run(next, EVERYONE & ~broker);
    ledger_loaded(next->ledger);
    owner_run(next, EVERYONE);
    ck_assert_str_eq(rig_held(rig, broker), "");
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, after_a_roll_only_the_new_replicas_count);
    tcase_add_loop_test(tests, nothing_commits_while_a_roll_is_unknown, 0, 2);
    tcase_add_loop_test(tests, no_read_is_confirmed_while_a_roll_is_unknown, 0, 2);
    tcase_add_test(tests, a_segment_switches_only_once_its_new_replicas_hold_it);
    tcase_add_test(tests, a_copy_is_read_back_before_the_switch);
    tcase_add_test(tests, old_copies_go_only_after_the_switch);
    tcase_add_loop_test(
        tests, a_broker_that_leaves_an_empty_log_s_stripe_deletes_what_a_dead_term_left, 0, 3);
}
