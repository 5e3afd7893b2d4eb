/* What must be in the journal, or in a snapshot, before a coordinator relies on it. */
#include "tests/unit/partition/rig.h"

/* The new owner has nothing from before this call but what a snapshot holds. */
static void take_over_from_snapshot(struct rig *rig)
{
    rig_pass(rig, 1000);
    struct log *journal = &rig->ledger.journal;
    uint64_t last = log_tail(journal);
    while (!bitmap_has(&journal->trimmed, last))
        rig_open_session(rig);
    rig_take_over(rig);
}

static struct rig *rig_with_dead_letter_queue(void)
{
    struct rig *rig =
        rig_create("q", SETTINGS(.max_deliveries = 1, .dead_letter = {4, (uint8_t *)"dead"}));
    rig->peer = rig_create("dead", (Wire__Settings)WIRE__SETTINGS__INIT);
    return rig;
}

static void fail_message(struct rig *rig, const char *body)
{
    rig_enqueue(rig, body);
    rig_settle_all(rig, rig_receive(rig, 1), NACK, 0);
}

static void expect_dead_letters_and_destroy(struct rig *rig, const char *bodies)
{
    ck_assert_str_eq(rig_peek(rig->peer), bodies);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->depth, 0);
    rig_destroy(rig->peer);
    rig_destroy(rig);
}

START_TEST(a_message_is_not_trimmed_before_its_removal_has_committed)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    rig_enqueue(rig, "a");
    rig_pass(rig, 1000);
    rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_PURGE, NULL));
    for (int second = 0; second < 3; second++) {
        rig->now.steady_ms += 1000;
        rig_step(rig);
    }
    ck_assert_uint_eq(rig->ledger.messages.deleted.count, 0);
    rig_take_over(rig);
    ck_assert_str_eq(rig_peek(rig), "a");
    rig_destroy(rig);
}

START_TEST(a_transfer_that_is_repeated_after_the_targets_snapshot_adds_nothing)
{
    struct rig *rig = rig_with_dead_letter_queue();
    fail_message(rig, "a");
    rig_deliver(rig, false);
    take_over_from_snapshot(rig->peer);
    rig_pass(rig, 1000);
    rig_deliver(rig, true);
    expect_dead_letters_and_destroy(rig, "a");
}

START_TEST(a_transfer_after_the_sources_snapshot_is_not_taken_for_a_repeat)
{
    struct rig *rig = rig_with_dead_letter_queue();
    fail_message(rig, "a");
    rig_deliver(rig, true);
    take_over_from_snapshot(rig);
    fail_message(rig, "b");
    rig_deliver(rig, true);
    expect_dead_letters_and_destroy(rig, "a b");
}

START_TEST(a_receipt_from_before_a_snapshot_cannot_touch_a_delivery_after_it)
{
    struct rig *rig = rig_create("q", SETTINGS(.retain_ms = 3600000));
    rig_enqueue(rig, "a");
    const Wire__Messages *first = rig_receive(rig, 1);
    /* The seek voids the lease, so that no delivery in the snapshot has its number. */
    Wire__Seek seek = WIRE(seek, .to_case = WIRE__SEEK__TO_SEQ, .seq = 1);
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SEEK, &seek));
    take_over_from_snapshot(rig);
    ck_assert_str_eq(rig_text(rig, rig_receive(rig, 1)), "a");
    ck_assert_uint_eq(rig_settle_all(rig, first, ACK, 0), 1);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->depth, 1);
    rig_destroy(rig);
}

START_TEST(a_refused_request_stays_refused_once_its_cause_has_gone)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    rig_enqueue(rig, "a");
    rig->group = "late";
    Wire__Request take = rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = 1));
    ck_assert_int_eq(rig_ask(rig, take)->status, WIRE__STATUS__NO_GROUP);
    rig_add_group(rig, "late");
    ck_assert_int_eq(rig_ask(rig, take)->status, WIRE__STATUS__NO_GROUP);
    ck_assert_str_eq(rig_peek(rig), "a");
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, a_message_is_not_trimmed_before_its_removal_has_committed);
    tcase_add_test(tests, a_transfer_that_is_repeated_after_the_targets_snapshot_adds_nothing);
    tcase_add_test(tests, a_transfer_after_the_sources_snapshot_is_not_taken_for_a_repeat);
    tcase_add_test(tests, a_receipt_from_before_a_snapshot_cannot_touch_a_delivery_after_it);
    tcase_add_test(tests, a_refused_request_stays_refused_once_its_cause_has_gone);
}
