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

START_TEST(an_audit_keeps_a_reader_for_only_a_few_rounds)
{
    struct log_rig *rig = rig_create();
    struct owner *owner = owner_open(rig, EVERYONE);
    ledger_loaded(owner->ledger);
    owner_append(owner, "abcd");
    owner_run(owner, EVERYONE);
    ledger_yield(owner->ledger, true);
    owner->links[0].suspicions++;
    owner_run(owner, B | C);
    ck_assert_uint_eq(owner->channels[0].requests.count, 1);
    const Wire__BrokerRequest *audit = owner->channels[0].requests.items[0];
    ck_assert_int_eq(audit->op, WIRE__BROKER_REQUEST__OP__AUDIT);
    ck_assert_uint_le(audit->budget_bytes, 4 * (uint64_t)owner->env.round_bytes);
    rig_destroy(rig);
}

/* With `_i`, the broker has missed the log's start, and copying that must not wait. */
START_TEST(an_audit_rests_for_twice_as_long_as_it_took_unless_something_is_missing)
{
    struct log_rig *rig = rig_create();
    struct owner *owner = owner_open(rig, EVERYONE);
    ledger_loaded(owner->ledger);
    owner_append(owner, "abcdefghijklmnop");
    owner_run(owner, _i ? B | C : EVERYONE);
    owner = owner_open(rig, EVERYONE);
    ledger_yield(owner->ledger, true);
    ledger_loaded(owner->ledger);
    const struct rig_channel *channel = &owner->channels[0];
    while (!channel->replies.count ||
           channel->replies.items[0]->op != WIRE__BROKER_REQUEST__OP__AUDIT ||
           channel->replies.items[0]->log != LOG_MESSAGES) {
        if (channel->replies.count)
            owner_carry(owner, A);
        owner_deliver(owner, A);
    }
    owner->env.now_ms += 5;
    owner_carry(owner, A);
    owner->env.now_ms += 9;
    ck_assert_int_eq(owner_carry(owner, A), _i);
    owner->env.now_ms += 1;
    ck_assert(_i || owner_carry(owner, A));
    rig_destroy(rig);
}

START_TEST(a_new_owner_s_first_trim_which_cannot_yield_names_no_entries)
{
    struct log_rig *rig = rig_create();
    struct owner *owner = owner_open(rig, EVERYONE);
    owner_append(owner, "abcdef");
    owner_run(owner, EVERYONE);
    owner = owner_open(rig, EVERYONE);
    rig_trim(owner->log, 1, 4);
    ledger_loaded(owner->ledger);
    owner_deliver(owner, A);
    ck_assert_int_eq(owner->channels[0].replies.items[0]->op, WIRE__BROKER_REQUEST__OP__TRIM);
    ck_assert_str_eq(rig_held(rig, A), "abcdef");
    owner_run(owner, EVERYONE);
    ck_assert_str_eq(rig_held(rig, A), "ef");
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_new_owner_s_first_trim_which_cannot_yield_names_no_entries);
    tcase_add_loop_test(
        tests, an_audit_rests_for_twice_as_long_as_it_took_unless_something_is_missing, 0, 2);
    tcase_add_test(tests, an_audit_keeps_a_reader_for_only_a_few_rounds);
    tcase_add_test(tests, a_long_batch_goes_a_few_rounds_at_a_time_and_commits_whole);
}
