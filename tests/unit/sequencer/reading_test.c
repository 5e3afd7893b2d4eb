/* Reading an entry back from the brokers. A is the replica that a read asks first. */
#include "tests/unit/sequencer/rig.h"

static struct log_rig *rig;
static struct owner *owner;

/* "a" is on A, B and C, and two terms old, so that the owner does not have it in memory. */
static void set_up(void)
{
    rig = rig_create();
    owner = owner_open(rig, EVERYONE);
    owner_append(owner, "a");
    owner_run(owner, EVERYONE);
    owner_open(rig, EVERYONE);
    owner = owner_open(rig, EVERYONE);
}

static void tear_down(void)
{
    rig_destroy(rig);
}

static bool readable_from(unsigned brokers)
{
    struct log_entry entry;
    ck_assert(!log_read(owner->log, 1, LOG_SINGLE, &entry));
    owner_run(owner, brokers);
    return log_read(owner->log, 1, LOG_SINGLE, &entry) && entry.bytes.data[0] == 'a';
}

static bool called_damaged(void)
{
    return bitmap_has(log_damaged(owner->log), 1);
}

START_TEST(a_damaged_copy_is_passed_over)
{
    rig_damage(rig, A);
    ck_assert(readable_from(A | B | C));
}

START_TEST(a_source_that_is_up_but_silent_is_passed_over)
{
    ck_assert(readable_from(B));
}

START_TEST(a_silent_replica_may_still_have_the_good_copy)
{
    rig_damage(rig, B);
    rig_damage(rig, C);
    ck_assert(!readable_from(B | C));
    ck_assert(!called_damaged());
    ck_assert(readable_from(A));
}

START_TEST(a_replica_that_is_down_may_have_the_good_copy_until_it_is_given_up)
{
    rig_damage(rig, B);
    rig_damage(rig, C);
    struct link *a = &owner->links[0];
    a->up = false;
    a->generation++;
    ledger_links_changed(owner->ledger);
    ck_assert(!readable_from(B | C));
    ck_assert(!called_damaged());
    a->given_up = true;
    ck_assert(!readable_from(B | C));
    ck_assert(called_damaged());
}

START_TEST(a_read_gets_its_turn_although_others_keep_the_budget_in_use)
{
    owner->env.fetch_bytes = owner->env.fetch_limit_bytes;
    ck_assert(!readable_from(A | B | C));
    ck_assert(readable_from(A | B | C));
    ck_assert_uint_eq(owner->env.overdue_fetches, 0);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_read_gets_its_turn_although_others_keep_the_budget_in_use);
    tcase_add_test(tests, a_damaged_copy_is_passed_over);
    tcase_add_test(tests, a_source_that_is_up_but_silent_is_passed_over);
    tcase_add_test(tests, a_silent_replica_may_still_have_the_good_copy);
    tcase_add_test(tests, a_replica_that_is_down_may_have_the_good_copy_until_it_is_given_up);
}
