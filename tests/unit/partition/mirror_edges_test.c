/* What is under way when a source is handed over, and requests that no sound mirror would send. */
#include "proto/limits.h"
#include "tests/unit/partition/mirror_rig.h"

#define STOP_NOW WIRE__FOLLOW__HANDOVER__STOP_NOW

/* ---- The handover */

/* Another attempt might be accepted, and the message would then be in both queues of the new site.
 * With `_i`, the source has a new owner after it has stopped. */
START_TEST(a_dead_letter_that_stays_in_a_switch_is_not_sent_again)
{
    source->settings = SETTINGS(.max_deliveries = 1, TO_DEAD);
    struct rig *dead = rig_add_dead_letter_queue(source);
    begin();
    rig_enqueue(source, "a");
    rig_settle_all(source, rig_receive(source, 1), NACK, 0);
    coordinator_transferred(source->coordinator, source->transfer->number, WIRE__STATUS__FULL, 0);
    rig_pass(source, 600);
    source->transfer = NULL; /* The second attempt is on its way. */
    catch_up(STOP);
    ck_assert(!mirror_state()->handed_over);
    rig_pass(source, 600);
    catch_up(STOP);
    ck_assert(mirror_state()->handed_over);
    if (_i)
        rig_take_over(source);
    rig_pass(source, 5000);
    ck_assert(!source->transfer);

    Wire__Unmirror take_back = WIRE(unmirror, .take_back = true);
    rig_do(source, rig_request(source, WIRE__REQUEST__OP_UNMIRROR, &take_back));
    rig_deliver(source, true);
    ck_assert_str_eq(rig_dequeue(dead, 9), "a");
    source->peer = NULL;
    rig_destroy(dead);
}

static Wire__Status ack(const Wire__Messages *message)
{
    Wire__Settle settle = WIRE(settle, .action = ACK, .group_id = message->group_id, .n_seqs = 1,
                               .seqs = message->seq_steps, .n_deliveries = 1,
                               .deliveries = (uint64_t[]){message->delivery});
    return rig_ask(source, rig_request(source, WIRE__REQUEST__OP_SETTLE, &settle))->status;
}

START_TEST(a_source_that_has_stopped_confirms_an_ack_that_counted_and_refuses_a_new_one)
{
    begin();
    rig_enqueue(source, "x:a y:b");
    const Wire__Messages *first = rig_receive(source, 1), *second = rig_receive(source, 1);
    ck_assert_int_eq(ack(first), WIRE__STATUS__OK);
    catch_up(STOP_NOW);
    ck_assert_int_eq(ack(first), WIRE__STATUS__OK);
    ck_assert_int_eq(ack(second), WIRE__STATUS__INVALID);
    ck_assert_uint_eq(rig_describe(source)->groups[0]->depth, 1);
}

/* The journal saves the producers' state while a later batch is on its way, and a takeover cuts
 * that batch. */
START_TEST(a_batch_that_is_applied_again_after_a_takeover_keeps_its_times)
{
    begin();
    catch_up(GO_ON);
    for (int i = 0; i < 3; i++) {
        rig_enqueue(source, "x");
        rig_pass(source, 1000);
    }
    apply(read_messages(0, 1), 0);
    rig_send(copy, apply_request(read_messages(1, 3), 0));
    ck_assert_uint_eq(copy->ledger.messages.entries.count, 3);
    copy->now.steady_ms += 1000;
    rig_step(copy);
    log_commit_all(&copy->ledger.journal);
    rig_take_over(copy);
    ck_assert_uint_eq(copy->ledger.messages.entries.count, 1);
    catch_up(GO_ON);

    Wire__Read read = WIRE(read, .first_seq = 1);
    const Wire__Messages *own =
        rig_do(copy, rig_request(copy, WIRE__REQUEST__OP_READ, &read))->messages;
    ck_assert_uint_eq(own->n_time_steps, 3);
    ck_assert_uint_eq(own->time_steps[1], 1000);
    ck_assert_uint_eq(own->time_steps[2], 1000);
}

/* It still drops what is done, and its clients still open sessions. */
START_TEST(a_source_whose_copy_has_ended_has_no_lag_and_keeps_nothing_for_it)
{
    keep_bytes = 4000;
    begin();
    rig_enqueue(source, "a");
    rig_dequeue(source, 1);
    catch_up(STOP);
    catch_up(STOP);
    ck_assert(standing()->ended);
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < 200; i++)
            rig_open_session(source);
        rig_pass(source, 5000);
        const Wire__MirrorState *state = mirror_state();
        ck_assert(state->handed_over && !state->broken);
        ck_assert_uint_eq(state->lag_ms + state->kept_bytes, 0);
        rig_take_over(source);
    }
    ck_assert_uint_gt(source->ledger.journal.deleted.count, 200);
}

/* ---- Unsound requests */

START_TEST(a_read_for_a_mirror_that_has_begun_anew_is_outdated)
{
    begin();
    rig_enqueue(source, "a b");
    ck_assert_str_eq(rig_dequeue(source, 2), "a b");
    rig_dequeue(source, 1); /* It settles the answer that has them. */
    source->ledger.messages.cold = true;
    Wire__Follow read = WIRE(follow, .step = WIRE__FOLLOW__STEP__MESSAGES, .last_seq = 2);
    struct rig_exchange *reading = rig_send(source, follow_request(read));
    /* These two run in one step. */
    Wire__Request unmirror =
        rig_request(source, WIRE__REQUEST__OP_UNMIRROR, &(Wire__Unmirror)WIRE__UNMIRROR__INIT);
    struct rig_exchange forgetting = {.call.request = &unmirror};
    coordinator_call(source->coordinator, source->now, &forgetting.call);
    rig_send(source, follow_request((Wire__Follow)WIRE(follow, .step = WIRE__FOLLOW__STEP__BEGIN)));
    /* The messages are trimmed while the read waits for the disk. */
    for (int i = 0; i < 10; i++) {
        rig_step(source);
        log_commit_all(&source->ledger.journal);
        source->now.steady_ms += 100;
    }
    ck_assert_uint_eq(source->ledger.messages.deleted.count, 2);
    rig_settle(source);
    ck_assert_int_eq(reading->response->status, WIRE__STATUS__EXISTS);
}

/* Asks to begin for another copy at the same site. */
static const Wire__Feed *begin_other_copy(uint64_t replaces)
{
    Wire__Request request = follow_request((Wire__Follow)WIRE(
        follow, .step = WIRE__FOLLOW__STEP__BEGIN, .site = 1, .replaces = replaces));
    request.follow->copy_id++;
    return rig_do(source, request)->feed;
}

START_TEST(a_late_request_for_a_deleted_copy_leaves_its_successor_alone)
{
    rig_enqueue(source, "a b");
    begin();
    ck_assert_uint_eq(begin_other_copy(0)->in_the_way, copy->queue.id);
    catch_up(GO_ON);
    ck_assert(standing()->whole && !standing()->broken && standing()->tail == 2);
    ck_assert_uint_gt(begin_other_copy(copy->queue.id)->began, 0);
    ck_assert_uint_eq(rig_describe(source)->n_mirrors, 1);
    ck_assert_uint_eq(mirror_state()->copy_id, copy->queue.id + 1);
}

START_TEST(a_copy_counts_no_more_dead_letters_than_it_has_finished)
{
    source->settings = SETTINGS(.max_deliveries = 1, TO_DEAD);
    struct rig *dead = rig_add_dead_letter_queue(source);
    begin();
    rig_enqueue(source, "k1:a k2:b");
    rig_settle_all(source, rig_receive(source, 2), NACK, 0);
    Wire__Skip skip = WIRE(skip, .which_case = WIRE__SKIP__WHICH_SEQ, .seq = 1);
    rig_do(source, rig_request(source, WIRE__REQUEST__OP_SKIP, &skip));
    rig_deliver(source, true);
    catch_up(GO_ON);
    Wire__GroupStats stats = WIRE__GROUP_STATS__INIT;
    coordinator_stats(copy->coordinator, copy->groups[0].id, copy->now, &copy->arena, &stats);
    ck_assert_uint_eq(stats.done, 2);
    ck_assert_uint_eq(stats.dead_lettered, 1);
    rig_destroy(dead);
}

START_TEST(a_copy_begins_again_if_the_source_forgets_a_cut_that_it_never_heard_of)
{
    rig_enqueue(source, "a b");
    make_copy();
    (void)FOLLOW(BEGIN, .site = 1);
    rig_do(source,
           rig_request(source, WIRE__REQUEST__OP_UNMIRROR, &(Wire__Unmirror)WIRE__UNMIRROR__INIT));
    Wire__Feed *forgotten = poll(GO_ON);
    ck_assert_int_eq(forgotten->mirror->broken, WIRE__BREAK__BREAK_FORGOTTEN);
    ck_assert_int_eq(rig_ask(copy, apply_request(forgotten, 0))->status, WIRE__STATUS__EXISTS);
    begin();
    catch_up(GO_ON);
    ck_assert(standing()->whole && !standing()->broken && standing()->tail == 2);
}

START_TEST(a_batch_that_never_ends_is_not_staged_without_bound)
{
    begin();
    catch_up(GO_ON);
    Wire__StoredMessages stored = WIRE__STORED_MESSAGES__INIT;
    Wire__FeedMessages part = WIRE(feed_messages, .stored = &stored);
    Wire__Feed feed = WIRE(feed, .began = standing()->began, .mirror = poll(GO_ON)->mirror,
                           .kind_case = WIRE__FEED__KIND_MESSAGES, .messages = &part);
    Wire__Status status = WIRE__STATUS__OK;
    for (; !status && part.after_seq <= LIMIT_BATCH_MESSAGES; part.after_seq = stored.through) {
        stored.through += LIMIT_ANSWER_MESSAGES;
        status = rig_ask(copy, apply_request(&feed, 0))->status;
    }
    ck_assert_int_eq(status, WIRE__STATUS__INVALID);
    ck_assert_uint_lt(copy->env.index_bytes, 1 << 20);
}

START_TEST(only_the_start_of_a_long_name_is_stored)
{
    static uint8_t name[2 * KEEP_BYTES];
    memset(name, 'x', sizeof(name));
    (void)FOLLOW(BEGIN, .name = {sizeof(name), name});
    ck_assert(!mirror_state()->broken && mirror_state()->name.len == LIMIT_NAME_BYTES);
    ck_assert_uint_lt(log_stored_bytes(&source->ledger.journal), 4000);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_dead_letter_that_stays_in_a_switch_is_not_sent_again, 0, 2);
    tcase_add_test(tests,
                   a_source_that_has_stopped_confirms_an_ack_that_counted_and_refuses_a_new_one);
    tcase_add_test(tests, a_batch_that_is_applied_again_after_a_takeover_keeps_its_times);
    tcase_add_test(tests, a_source_whose_copy_has_ended_has_no_lag_and_keeps_nothing_for_it);
    tcase_add_test(tests, a_read_for_a_mirror_that_has_begun_anew_is_outdated);
    tcase_add_test(tests, a_late_request_for_a_deleted_copy_leaves_its_successor_alone);
    tcase_add_test(tests, a_copy_counts_no_more_dead_letters_than_it_has_finished);
    tcase_add_test(tests, a_copy_begins_again_if_the_source_forgets_a_cut_that_it_never_heard_of);
    tcase_add_test(tests, a_batch_that_never_ends_is_not_staged_without_bound);
    tcase_add_test(tests, only_the_start_of_a_long_name_is_stored);
}
