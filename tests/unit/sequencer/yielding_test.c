/* A ledger that keeps the brokers' commits short for others. */
#include "tests/unit/sequencer/rig.h"

START_TEST(a_long_batch_goes_a_few_rounds_at_a_time_and_commits_whole)
{
    static const char letters[] = "abcdefghijklmnopqrst";
    struct log_rig *rig = rig_create();
    struct owner *owner = owner_open(rig, EVERYONE);
    ledger_yield(owner->ledger, true);
    owner_append(owner, letters);
    owner_run(owner, A);
    ck_assert_str_eq(rig_held(rig, A), "abcdefgh");
    EXPECT_COMMIT(owner, 0);
    owner_run(owner, A | B);
    EXPECT_COMMIT(owner, 20);
    owner_run(owner, EVERYONE);
    ck_assert_str_eq(rig_held(rig, C), letters);
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_long_batch_goes_a_few_rounds_at_a_time_and_commits_whole);
}
