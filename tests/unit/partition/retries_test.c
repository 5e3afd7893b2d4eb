/* What a coordinator remembers of a receive and of a redrive, whoever asks and whoever owns. */
#include "tests/unit/partition/rig.h"

static Wire__Request attempt_request(struct rig *rig, uint64_t attempt, uint32_t count)
{
    rig_open_session(rig);
    return rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = count, .lease = true,
                                                  .attempt = attempt, .first_deliveries = true));
}

static const Wire__Messages *receive_as(struct rig *rig, uint64_t attempt, uint32_t count)
{
    return rig_do(rig, attempt_request(rig, attempt, count))->messages;
}

/* From the journal's own entries, or after so many more that they are in a snapshot. */
static void take_over(struct rig *rig, bool from_snapshot)
{
    for (int i = 0; from_snapshot && i < 2000; i++) {
        rig_open_session(rig);
        rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_CLOSE_SESSION, NULL));
    }
    ck_assert(!from_snapshot || rig->ledger.journal.trimmed.count);
    rig_take_over(rig);
    rig_open_session(rig);
}

START_TEST(a_retried_attempt_gets_what_it_still_holds)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true, .lease_ms = 1000));
    rig_enqueue(rig, "a");
    uint64_t first_at_ms = rig->now.wall_ms;
    rig_receive(rig, 1);
    rig_pass(rig, 1000);
    rig_enqueue(rig, "b c d");
    const Wire__Messages *first = receive_as(rig, 7, 3);
    take_over(rig, _i);
    rig_pass(rig, 900);

    const Wire__Messages *again = receive_as(rig, 7, 3);
    ck_assert_str_eq(rig_text(rig, again), "a b c");
    ck_assert_uint_eq(again->delivery, first->delivery);
    ck_assert(again->earlier_deliveries[0] == 1 && again->earlier_deliveries[1] == 0);
    ck_assert_uint_eq(again->first_deliveries_ms[0], first_at_ms);
    ck_assert_uint_eq(again->first_deliveries_ms[1], first->first_deliveries_ms[1]);
    ck_assert_uint_ge(again->first_deliveries_ms[1], first_at_ms + 1000);

    rig_pass(rig, 900);
    ck_assert_uint_eq(rig_settle_all(rig, receive_as(rig, 7, 1), ACK, 0), 0);
    ck_assert_str_eq(rig_text(rig, receive_as(rig, 8, 3)), "d");
    ck_assert_str_eq(rig_text(rig, receive_as(rig, 7, 3)), "b c");
    rig_destroy(rig);
}

START_TEST(an_attempt_whose_lease_is_over_is_a_new_receive)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true, .lease_ms = 1000));
    rig_enqueue(rig, "a b");
    const Wire__Messages *old = receive_as(rig, 7, 2);
    rig_pass(rig, 1000);
    const Wire__Messages *new = receive_as(rig, 7, 1);
    ck_assert_uint_gt(new->delivery, old->delivery);
    take_over(rig, _i);
    ck_assert_str_eq(rig_text(rig, receive_as(rig, 7, 2)), "a");
    rig_destroy(rig);
}

START_TEST(a_retry_does_not_get_what_was_acked_while_it_read)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true));
    rig_enqueue(rig, "a b");
    uint64_t seq = 1, delivery = receive_as(rig, 7, 2)->delivery;
    Wire__Request request = attempt_request(rig, 7, 2);
    rig->ledger.messages.cold = true;
    const struct rig_exchange *retry = rig_send(rig, request);
    Wire__Settle ack = WIRE(settle, .group_id = rig->groups[0].id, .n_seqs = 1, .seqs = &seq,
                            .n_deliveries = 1, .deliveries = &delivery);
    rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_SETTLE, &ack));
    rig_settle(rig);
    ck_assert_str_eq(rig_text(rig, retry->response->messages), "b");
    rig_destroy(rig);
}

START_TEST(a_redrive_keeps_its_destination_and_its_count_under_a_new_owner)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true));
    rig->peer = rig_create("to", SETTINGS(.partitions = 1));
    rig_enqueue(rig, "held a b");
    rig_receive(rig, 1);
    Wire__Redrive redrive = WIRE(redrive, .id = 9, .destination = {2, (uint8_t *)"to"}, .rate = 1);
    ck_assert_uint_eq(rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_REDRIVE, &redrive))->count, 2);
    rig_deliver(rig, true);
    ck_assert_str_eq(rig_peek(rig->peer), "a");
    Wire__Redrive cancel_another = WIRE(redrive, .id = 8, .cancel = true);
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_REDRIVE, &cancel_another));
    take_over(rig, _i);
    rig_deliver(rig, true);

    const Wire__GroupState *group = rig_describe(rig)->groups[0];
    ck_assert_uint_eq(group->n_redrives, 1);
    const Wire__RedriveRun *run = group->redrives[0];
    ck_assert(run->id == 9 && run->count == 2 && run->moved == 2);
    ck_assert(!run->running && !run->cancelled && !run->failed && !group->dead_lettered);
    const Wire__Messages *arrived = rig_receive(rig->peer, 9);
    ck_assert_str_eq(rig_text(rig, arrived), "a b");
    ck_assert_uint_eq(arrived->n_origins, 0);
    rig_destroy(rig->peer);
    rig_destroy(rig);
}

START_TEST(only_the_last_ten_redrives_are_remembered)
{
    struct rig *rig = rig_create("q", SETTINGS(.partitions = 1));
    for (uint64_t id = 1; id <= 12; id++)
        rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_REDRIVE,
                                &(Wire__Redrive)WIRE(redrive, .id = id)));
    const Wire__GroupState *group = rig_describe(rig)->groups[0];
    ck_assert(group->n_redrives == 10 && group->redrives[0]->id == 3);
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, a_retried_attempt_gets_what_it_still_holds, 0, 2);
    tcase_add_loop_test(tests, an_attempt_whose_lease_is_over_is_a_new_receive, 0, 2);
    tcase_add_test(tests, a_retry_does_not_get_what_was_acked_while_it_read);
    tcase_add_loop_test(tests, a_redrive_keeps_its_destination_and_its_count_under_a_new_owner, 0,
                        2);
    tcase_add_test(tests, only_the_last_ten_redrives_are_remembered);
}
