/* Calls that take more than one request: waits, partitions, and changes that owners must confirm.
 */
#include "tests/unit/client/script.h"

#include "proto/binary.h"

START_TEST(a_long_wait_is_repeated_and_does_not_time_out)
{
    struct script *script = script_start(1);
    struct client_call *call = start_take(script, 1, LIMIT_WAIT_MS + 5000);
    struct sent *sent = EXPECT(script, TAKE, 0);
    ck_assert_uint_eq(sent->request->take->wait_ms, LIMIT_WAIT_MS);
    script_run(script, LIMIT_WAIT_MS);
    ck_assert_ptr_null(script_next(script));
    ck_assert_uint_gt(script->pings, 0);
    reply_messages(script, sent, 0, false);
    sent = EXPECT(script, TAKE, 0);
    ck_assert(sent->request->take->wait_ms == 5000 && sent->request->number == 2);
    script_run(script, 5000);
    reply_messages(script, sent, 0, false);
    ck_assert_int_eq(status_of(call), SHARDQ_OK);
    ck_assert_uint_eq(messages_taken(call), 0);
    script_end(script);
}
END_TEST

START_TEST(a_wait_cut_short_repeats_its_number_and_keeps_what_was_taken)
{
    struct script *script = script_start(1);
    struct client_call *call = start_take(script, 5, 20000);
    EXPECT(script, TAKE, 0);
    client_call_cut_short(call);
    struct sent *repeat = EXPECT(script, TAKE, 0);
    ck_assert(repeat->request->number == 1 && repeat->request->take->wait_ms == 0);
    reply_messages(script, repeat, _i, _i);
    ck_assert_int_eq(status_of(call), _i ? SHARDQ_OK : SHARDQ_INTERRUPTED);
    ck_assert_uint_eq(messages_taken(call), _i);
    script_end(script);
}
END_TEST

START_TEST(a_wait_goes_on_at_the_next_owner)
{
    struct script *script = script_start(1);
    start_take(script, 1, 50000);
    EXPECT(script, TAKE, 0);
    script_run(script, 30000);
    script->owner = 1;
    script->term++;
    script->nodes[0] = NODE_FROZEN;
    struct sent *repeat = EXPECT(script, TAKE, 600);
    ck_assert(repeat->node == 1 && repeat->request->number == 1);
    reply_messages(script, repeat, 0, false);
    ck_assert_uint_gt(EXPECT(script, TAKE, 0)->request->take->wait_ms, 19000);
    script_end(script);
}
END_TEST

START_TEST(a_long_wait_does_not_hold_back_the_sessions_numbers)
{
    struct script *script = script_start(1);
    start_take(script, 1, LIMIT_WAIT_MS);
    EXPECT(script, TAKE, 0);
    for (int i = 0; i < LIMIT_UNSETTLED + 10; i++) {
        struct client_call *call = start_take(script, 1, 0);
        script_run(script, 0);
        for (struct sent *sent; (sent = script_next(script));) {
            ck_assert_uint_le(sent->request->number, sent->request->settled + LIMIT_UNSETTLED);
            if (!sent->request->take->wait_ms)
                reply_messages(script, sent, 0, false);
        }
        ck_assert_int_eq(status_of(call), SHARDQ_OK);
        client_call_free(call);
    }
    script_end(script);
}
END_TEST

/* Each partition has a message with that seq_id, and all but one of them are not meant. */
START_TEST(a_selectors_seq_id_changes_nothing_in_a_queue_of_several_partitions)
{
    struct script *script = script_start(2);
    Wire__Selector selector = WIRE__SELECTOR__INIT;
    selector.seq = 7;
    Wire__RedriveSelected redrive = WIRE__REDRIVE_SELECTED__INIT;
    redrive.selector = &selector;
    struct client_call *call =
        start_request(script, _i ? REQUEST(REDRIVE_SELECTED, redrive_selected, &redrive)
                                 : REQUEST(SKIP_SELECTED, skip_selected, &selector));
    script_run(script, 0);
    ck_assert_ptr_null(script_next(script));
    ck_assert_int_eq(status_of(call), SHARDQ_INVALID);
    script_end(script);
}
END_TEST

START_TEST(more_is_followed_up_without_a_wait_or_going_past_the_count)
{
    struct script *script = script_start(1);
    struct client_call *call = start_take(script, 5, 1000);
    reply_messages(script, EXPECT(script, TAKE, 0), 3, true);
    struct sent *sent = EXPECT(script, TAKE, 0);
    ck_assert(sent->request->take->max_count == 2 && sent->request->take->wait_ms == 0);
    reply_messages(script, sent, 2, true);
    ck_assert_int_eq(status_of(call), SHARDQ_OK);
    ck_assert_uint_eq(messages_taken(call), 5);
    script_end(script);
}
END_TEST

/* Unchained, the repeat of a take whose empty answer was lost would get later messages than the
 * take behind it did. `settled` lets it run, whatever became of the number before it. */
START_TEST(the_first_take_of_a_pipeline_is_chained_too)
{
    struct script *script = script_start(1);
    Wire__Purge purging = WIRE__PURGE__INIT;
    if (_i == 1) {
        start_take(script, 1, 0);
        reply_status(script, EXPECT(script, TAKE, 0), WIRE__STATUS__NO_GROUP, "");
    } else if (_i == 2) {
        start_request(script, REQUEST(PURGE, purge, &purging));
        reply_count(script, EXPECT(script, PURGE, 0), 0);
    }
    Wire__Take take = WIRE__TAKE__INIT;
    take.chained = true;
    start_request(script, REQUEST(TAKE, take, &take));
    start_request(script, REQUEST(TAKE, take, &take));
    const Wire__Request *first = EXPECT(script, TAKE, 0)->request;
    ck_assert(first->take->chained && first->settled == first->number - 1);
    ck_assert(EXPECT(script, TAKE, 0)->request->take->chained);

    script->owner = 1;
    script->term++;
    script_kill(script, 0);
    const Wire__Request *repeat = EXPECT(script, TAKE, 600)->request;
    ck_assert(repeat->take->chained && repeat->number == first->number &&
              repeat->settled == first->settled);
    script_end(script);
}
END_TEST

/* Plays partitions that have messages if their bit is in `stocked`, and are silent if it is in
 * `silent`. Returns the partition that served a take of one. */
static uint32_t draw_one(struct script *script, unsigned stocked, unsigned silent)
{
    struct client_call *call = start_take(script, 1, 0);
    for (script_run(script, 0); !client_call_result(call); script_run(script, 10)) {
        for (struct sent *sent; (sent = script_next(script));) {
            unsigned bit = 1U << (sent->request->partition - script->queue_id);
            if (silent & bit)
                continue;
            if (sent->request->op_case == WIRE__REQUEST__OP_AWAIT)
                reply_count(script, sent, (stocked & bit) != 0);
            else
                reply_messages(script, sent, (stocked & bit) != 0, false);
        }
    }
    ck_assert_uint_eq(messages_taken(call), 1);
    return client_call_result(call)->answers->partition;
}

START_TEST(partitions_with_messages_are_served_in_turn)
{
    struct script *script = script_start(4);
    unsigned served[4] = {0};
    for (int i = 0; i < 30; i++)
        served[draw_one(script, 0xd, _i ? 0x2 : 0)]++;
    ck_assert(served[0] == 10 && served[1] == 0 && served[2] == 10 && served[3] == 10);
    script_end(script);
}
END_TEST

START_TEST(empty_needs_the_word_of_every_partition)
{
    struct script *script = script_start(2);
    struct client_call *call = start_take(script, 1, 0);
    reply_count(script, EXPECT(script, AWAIT, 0), 0);
    script_run(script, SCRIPT_TIMEOUT_MS);
    ck_assert_int_eq(status_of(call), SHARDQ_UNAVAILABLE);
    script_end(script);
}
END_TEST

START_TEST(a_wait_on_several_partitions_takes_from_the_one_that_wakes)
{
    struct script *script = script_start(2);
    struct client_call *call = start_take(script, 3, 5000);
    reply_count(script, EXPECT(script, AWAIT, 0), 0);
    reply_count(script, EXPECT(script, AWAIT, 0), 0);
    ck_assert_uint_gt(EXPECT(script, AWAIT, 0)->request->await->wait_ms, 0);
    struct sent *woken = EXPECT(script, AWAIT, 0);
    reply_count(script, woken, 1);
    struct sent *take = EXPECT(script, TAKE, 0);
    ck_assert_uint_eq(take->request->partition, woken->request->partition);
    ck_assert_uint_eq(take->request->take->wait_ms, 0);
    reply_messages(script, take, 1, false);
    ck_assert_int_eq(status_of(call), SHARDQ_OK);
    script_end(script);
}
END_TEST

START_TEST(keys_place_batches_and_the_rest_are_spread)
{
    struct script *script = script_start(4);
    start_enqueue(script, " a");
    ck_assert_uint_eq(EXPECT(script, ENQUEUE, 0)->request->partition,
                      script->queue_id + key_partition((const uint8_t *)"a", 1, 4));
    unsigned reached = 0;
    for (int i = 0; i < 4; i++) {
        start_enqueue(script, "  ");
        reached |= 1U << (EXPECT(script, ENQUEUE, 0)->request->partition - script->queue_id);
    }
    ck_assert_uint_eq(reached, 0xf);
    struct client_call *mixed = start_enqueue(script, "abcdefg");
    script_run(script, 0);
    ck_assert_int_eq(status_of(mixed), SHARDQ_INVALID);
    ck_assert_ptr_null(script_next(script));
    script_end(script);
}
END_TEST

START_TEST(a_purge_that_some_partitions_refuse_is_not_reported_as_refused)
{
    struct script *script = script_start(2);
    Wire__Purge purging = WIRE__PURGE__INIT;
    struct client_call *call = start_request(script, REQUEST(PURGE, purge, &purging));
    reply_count(script, EXPECT(script, PURGE, 0), 7);
    reply_status(script, EXPECT(script, PURGE, 0), WIRE__STATUS__FULL, "full");
    ck_assert_int_eq(status_of(call), SHARDQ_OUTCOME_UNKNOWN);
    script_end(script);
}
END_TEST

START_TEST(an_update_finishes_once_every_owner_has_its_version)
{
    struct script *script = script_start(2);
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = binary_of(slice_of_text("q"));
    struct client_call *call = start_request(script, REQUEST(UPDATE_QUEUE, update_queue, &put));
    script->version = 9;
    reply_queue(script, EXPECT(script, UPDATE_QUEUE, 0));
    for (int i = 0; i < 2; i++) {
        ck_assert_ptr_null(client_call_result(call));
        struct sent *sent = EXPECT(script, DESCRIBE, 0);
        ck_assert_uint_eq(sent->request->version, 9);
        reply_described(script, sent);
    }
    ck_assert_int_eq(status_of(call), SHARDQ_OK);
    script_end(script);
}
END_TEST

START_TEST(a_delete_survives_a_lost_answer_and_waits_for_the_owner)
{
    struct script *script = script_start(1);
    script->owner = 1;
    Wire__DeleteQueue deletion = WIRE__DELETE_QUEUE__INIT;
    deletion.name = binary_of(slice_of_text("q"));
    struct client_call *call =
        start_request(script, REQUEST(DELETE_QUEUE, delete_queue, &deletion));
    EXPECT(script, DELETE_QUEUE, 0);
    script_kill(script, 0);
    struct sent *repeat = EXPECT(script, DELETE_QUEUE, 0);
    ck_assert_uint_eq(repeat->request->delete_queue->id, script->queue_id);
    reply_status(script, repeat, WIRE__STATUS__NO_QUEUE, "");
    reply_described(script, EXPECT(script, DESCRIBE, 0));
    ck_assert_ptr_null(client_call_result(call));
    reply_status(script, EXPECT(script, DESCRIBE, 20), WIRE__STATUS__NO_QUEUE, "");
    ck_assert_int_eq(status_of(call), SHARDQ_OK);
    script_end(script);
}
END_TEST

START_TEST(a_receipt_of_another_queue_is_stale_and_is_never_sent)
{
    struct script *script = script_start(1);
    Wire__Settle settle = WIRE__SETTLE__INIT;
    Wire__Request request = REQUEST(SETTLE, settle, &settle);
    request.partition = script->queue_id + 1;
    struct client_call *call = start_request(script, request);
    script_run(script, 0);
    ck_assert_int_eq(status_of(call), SHARDQ_STALE);
    ck_assert_ptr_null(script_next(script));

    request.partition = script->queue_id = 12800;
    start_request(script, request);
    ck_assert_uint_eq(EXPECT(script, SETTLE, 0)->request->partition, 12800);
    script_end(script);
}
END_TEST

START_TEST(no_enqueue_overtakes_one_that_is_still_looking_for_the_queue)
{
    struct script *script = script_start(1);
    script->holds_lookups = true;
    start_enqueue(script, "a");
    start_enqueue(script, "b");
    const struct sent *slow = EXPECT(script, LOOKUP, 100);
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = (ProtobufCBinaryData){1, (uint8_t *)"q"};
    start_request(script, REQUEST(LOOKUP, lookup, &lookup));
    reply_queue(script, EXPECT(script, LOOKUP, 100));
    script_run(script, 10);
    reply_queue(script, slow);
    ck_assert_int_eq(EXPECT(script, ENQUEUE, 100)->request->enqueue->keys.data[0], 'a');
    script_end(script);
}

START_TEST(receipts_survive_as_text_and_other_text_is_refused)
{
    shardq_receipt receipt = {UINT64_MAX, UINT64_MAX - 1, UINT64_MAX - 2, UINT32_MAX}, parsed;
    char text[SHARDQ_RECEIPT_TEXT_BYTES];
    shardq_receipt_format(&receipt, text);
    ck_assert(shardq_receipt_parse(text, &parsed));
    ck_assert(parsed.partition_id == receipt.partition_id && parsed.seq == receipt.seq &&
              parsed.delivery == receipt.delivery && parsed.group_id == receipt.group_id);
    const char *others[] = {"",          "1-2-3",    "1-2-3-4-5",      "1-2--4",
                            "0x1-2-3-4", "1-2-3-4g", "1-100000000-3-4"};
    for (size_t i = 0; i < sizeof(others) / sizeof(*others); i++)
        ck_assert_msg(!shardq_receipt_parse(others[i], &parsed), "%s", others[i]);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_long_wait_is_repeated_and_does_not_time_out);
    tcase_add_loop_test(tests, a_wait_cut_short_repeats_its_number_and_keeps_what_was_taken, 0, 2);
    tcase_add_test(tests, a_wait_goes_on_at_the_next_owner);
    tcase_add_test(tests, a_long_wait_does_not_hold_back_the_sessions_numbers);
    tcase_add_loop_test(tests, a_selectors_seq_id_changes_nothing_in_a_queue_of_several_partitions,
                        0, 2);
    tcase_add_test(tests, more_is_followed_up_without_a_wait_or_going_past_the_count);
    tcase_add_loop_test(tests, the_first_take_of_a_pipeline_is_chained_too, 0, 3);
    tcase_add_loop_test(tests, partitions_with_messages_are_served_in_turn, 0, 2);
    tcase_add_test(tests, empty_needs_the_word_of_every_partition);
    tcase_add_test(tests, a_wait_on_several_partitions_takes_from_the_one_that_wakes);
    tcase_add_test(tests, keys_place_batches_and_the_rest_are_spread);
    tcase_add_test(tests, a_purge_that_some_partitions_refuse_is_not_reported_as_refused);
    tcase_add_test(tests, an_update_finishes_once_every_owner_has_its_version);
    tcase_add_test(tests, a_delete_survives_a_lost_answer_and_waits_for_the_owner);
    tcase_add_test(tests, a_receipt_of_another_queue_is_stale_and_is_never_sent);
    tcase_add_test(tests, no_enqueue_overtakes_one_that_is_still_looking_for_the_queue);
    tcase_add_test(tests, receipts_survive_as_text_and_other_text_is_refused);
}
