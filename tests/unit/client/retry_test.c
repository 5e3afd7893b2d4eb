/* Finding the owner and retrying: a retry is never a duplicate, and a failure says what is known.
 */
#include "tests/unit/client/script.h"

enum {
    PIPELINED = 3
};

struct pipeline {
    struct client_call *calls[PIPELINED];
    struct sent *sent[PIPELINED];
};

static void expect_all(struct script *script, struct pipeline *pipeline, int node, uint64_t session,
                       uint64_t within_ms)
{
    for (int i = 0; i < PIPELINED; i++) {
        pipeline->sent[i] = EXPECT(script, ENQUEUE, i ? 0 : within_ms);
        const Wire__Request *request = pipeline->sent[i]->request;
        ck_assert_int_eq(pipeline->sent[i]->node, node);
        ck_assert_uint_eq(request->session, session);
        ck_assert_uint_eq(request->number, i + 1);
        ck_assert_int_eq(request->enqueue->keys.data[0], 'a' + i);
    }
}

static struct pipeline start_pipeline(struct script *script)
{
    struct pipeline pipeline;
    for (int i = 0; i < PIPELINED; i++)
        pipeline.calls[i] = start_enqueue(script, (char[]){(char)('a' + i), '\0'});
    expect_all(script, &pipeline, 0, 1, 0);
    return pipeline;
}

static void acknowledge_all(struct script *script, const struct pipeline *pipeline)
{
    for (int i = 0; i < PIPELINED; i++) {
        reply_enqueued(script, pipeline->sent[i], i + 1);
        ck_assert_int_eq(status_of(pipeline->calls[i]), SHARDQ_OK);
    }
}

static void move_owner(struct script *script, int node)
{
    script->owner = node;
    script->term++;
}

START_TEST(calls_share_a_lookup_and_finish_once_each)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    ck_assert_uint_eq(script->lookups, 1);
    ck_assert_ptr_null(client_session_finished(script->session));
    acknowledge_all(script, &pipeline);
    for (int i = 0; i < PIPELINED; i++)
        ck_assert_ptr_eq(client_session_finished(script->session), pipeline.calls[i]);
    ck_assert_ptr_null(client_session_finished(script->session));
    ck_assert_uint_eq(script->deadline, NEVER);
    start_enqueue(script, "d");
    ck_assert_uint_eq(EXPECT(script, ENQUEUE, 0)->request->settled, PIPELINED);
    client_session_destroy(script->session);
    script->session = NULL;
    ck_assert_uint_eq(script->closed_sessions, 1);
    script_end(script);
}
END_TEST

START_TEST(moved_resends_all_in_order_and_old_answers_do_not_count)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script), old = pipeline;
    move_owner(script, 2);
    reply_status(script, old.sent[0], WIRE__STATUS__MOVED, "");
    expect_all(script, &pipeline, 2, 1, 0);
    ck_assert_uint_eq(pipeline.sent[0]->request->term, 2);
    reply_enqueued(script, old.sent[1], 99);
    ck_assert_ptr_null(client_call_result(pipeline.calls[1]));
    acknowledge_all(script, &pipeline);
    script_end(script);
}
END_TEST

START_TEST(the_term_never_goes_down)
{
    struct script *script = script_start(1);
    script->term = 5;
    start_enqueue(script, "a");
    struct sent *sent = EXPECT(script, ENQUEUE, 0);
    script->term = 4;
    script->owner = 1;
    reply_status(script, sent, WIRE__STATUS__MOVED, "");
    sent = EXPECT(script, ENQUEUE, 20);
    ck_assert_uint_eq(sent->request->term, 5);
    ck_assert_int_eq(sent->node, 0);
    script_end(script);
}
END_TEST

START_TEST(a_killed_owner_is_left_for_its_successor)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    script_kill(script, 0);
    expect_all(script, &pipeline, 1, 1, 0);
    ck_assert(pipeline.sent[0]->request->forward);
    for (int i = 0; i < PIPELINED; i++)
        reply_status(script, pipeline.sent[i], WIRE__STATUS__UNAVAILABLE, "n0 is down");
    struct sent *retry = EXPECT(script, ENQUEUE, 20);
    move_owner(script, 2);
    reply_status(script, retry, WIRE__STATUS__MOVED, "");
    for (int i = 0; i < PIPELINED; i++) {
        retry = EXPECT(script, ENQUEUE, 0);
        ck_assert(retry->node == 2 && !retry->request->forward);
        reply_enqueued(script, retry, i + 1);
        ck_assert_int_eq(status_of(pipeline.calls[i]), SHARDQ_OK);
    }
    script_end(script);
}
END_TEST

START_TEST(a_frozen_owner_is_left_though_another_node_is_frozen_too)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    script->nodes[0] = script->nodes[1] = NODE_FROZEN;
    script_run(script, 800);
    move_owner(script, 2);
    expect_all(script, &pipeline, 2, 1, 100);
    acknowledge_all(script, &pipeline);
    script_end(script);
}
END_TEST

START_TEST(an_owner_out_of_reach_is_forwarded_to_until_it_can_be_reached)
{
    struct script *script = script_start(1);
    script->owner = 1;
    script->nodes[1] = _i ? NODE_FROZEN : NODE_DEAD;
    start_enqueue(script, "a");
    struct sent *sent = EXPECT(script, ENQUEUE, _i ? 100 : 0);
    ck_assert(sent->node == 0 && sent->request->forward);
    script->nodes[1] = NODE_UP;
    sent = EXPECT(script, ENQUEUE, 2100);
    ck_assert(sent->node == 1 && !sent->request->forward && sent->request->number == 1);
    script_end(script);
}
END_TEST

START_TEST(busy_resends_in_order_starting_slowly)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    for (int i = 0; i < PIPELINED; i++)
        reply_status(script, pipeline.sent[i], WIRE__STATUS__BUSY, "");
    ck_assert_ptr_null(script_next(script));
    struct sent *first = EXPECT(script, ENQUEUE, 20);
    ck_assert_uint_eq(first->request->number, 1);
    ck_assert_ptr_null(script_next(script));
    reply_enqueued(script, first, 1);
    ck_assert_uint_eq(EXPECT(script, ENQUEUE, 0)->request->number, 2);
    ck_assert_uint_eq(EXPECT(script, ENQUEUE, 0)->request->number, 3);
    script_end(script);
}
END_TEST

START_TEST(a_refusal_fails_later_enqueues_and_ends_the_session)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    struct client_call *unsent = start_enqueue(script, "d");
    reply_status(script, pipeline.sent[1], WIRE__STATUS__FULL, "the disk is full");
    ck_assert_int_eq(status_of(pipeline.calls[1]), SHARDQ_FULL);
    ck_assert_int_eq(status_of(pipeline.calls[2]), SHARDQ_FULL);
    ck_assert_int_eq(status_of(unsent), SHARDQ_FULL);
    ck_assert_str_eq(client_call_result(pipeline.calls[2])->error, "the disk is full");

    start_enqueue(script, "e");
    script_run(script, 10);
    ck_assert_ptr_null(script_next(script));
    reply_enqueued(script, pipeline.sent[0], 1);
    ck_assert_int_eq(status_of(pipeline.calls[0]), SHARDQ_OK);
    const Wire__Request *fresh = EXPECT(script, ENQUEUE, 0)->request;
    ck_assert(fresh->session == 2 && fresh->number == 1);
    script_end(script);
}
END_TEST

START_TEST(no_session_opens_another_if_no_attempt_can_have_run)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    if (_i) {
        script->term++;
        reply_status(script, pipeline.sent[0], WIRE__STATUS__MOVED, "");
        expect_all(script, &pipeline, 0, 1, 0);
    }
    reply_status(script, pipeline.sent[0], WIRE__STATUS__NO_SESSION, "");
    expect_all(script, &pipeline, 0, 2, 0);
    acknowledge_all(script, &pipeline);
    script_end(script);
}
END_TEST

START_TEST(a_lost_session_or_queue_after_a_lost_answer_is_an_unknown_outcome)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    move_owner(script, 1);
    script_kill(script, 0);
    expect_all(script, &pipeline, 1, 1, 0);
    reply_status(script, pipeline.sent[0], _i ? WIRE__STATUS__NO_QUEUE : WIRE__STATUS__NO_SESSION,
                 "");
    for (int i = 0; i < PIPELINED; i++)
        ck_assert_int_eq(status_of(pipeline.calls[i]), SHARDQ_OUTCOME_UNKNOWN);
    ck_assert_ptr_null(script_next(script));
    script_end(script);
}
END_TEST

START_TEST(a_queue_made_again_is_looked_up_afresh_and_order_is_kept)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    script->queue_id = 12800;
    start_enqueue(script, "d");
    reply_status(script, pipeline.sent[0], WIRE__STATUS__NO_QUEUE, "");
    expect_all(script, &pipeline, 0, 2, 20);
    ck_assert_uint_eq(pipeline.sent[0]->request->partition, 12800);
    ck_assert_int_eq(EXPECT(script, ENQUEUE, 0)->request->enqueue->keys.data[0], 'd');
    acknowledge_all(script, &pipeline);
    script_end(script);
}
END_TEST

START_TEST(the_timeout_reports_the_nodes_words_and_whether_it_may_have_run)
{
    struct script *script = script_start(1);
    uint64_t started = script->now;
    struct client_call *call = start_enqueue(script, "a");
    for (; !client_call_result(call); script_run(script, 10))
        for (struct sent *sent; (sent = script_next(script));)
            reply_status(script, sent, _i ? WIRE__STATUS__BUSY : WIRE__STATUS__UNAVAILABLE,
                         "n1 and n2 are missing");
    ck_assert_int_eq(status_of(call), _i ? SHARDQ_UNAVAILABLE : SHARDQ_OUTCOME_UNKNOWN);
    ck_assert_str_eq(client_call_result(call)->error, "n1 and n2 are missing");
    ck_assert_uint_eq(script->now, started + SCRIPT_TIMEOUT_MS);
    script_end(script);
}
END_TEST

START_TEST(a_server_never_reached_is_named_and_nothing_was_done)
{
    struct script *script = script_start(1);
    script->nodes[0] = _i ? NODE_FROZEN : NODE_DEAD;
    struct client_call *call = start_enqueue(script, "a");
    script_run(script, SCRIPT_TIMEOUT_MS);
    ck_assert_int_eq(status_of(call), SHARDQ_UNAVAILABLE);
    ck_assert_ptr_nonnull(strstr(client_call_result(call)->error,
                                 _i ? "n0:1 (no answer)" : "n0:1 (Connection refused)"));
    script_end(script);
}
END_TEST

START_TEST(progress_ahead_in_the_pipeline_puts_off_the_timeout)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    for (int i = 0; i < PIPELINED; i++) {
        script_run(script, SCRIPT_TIMEOUT_MS * 2 / 5);
        reply_enqueued(script, pipeline.sent[i], i + 1);
        ck_assert_int_eq(status_of(pipeline.calls[i]), SHARDQ_OK);
    }
    script_end(script);
}
END_TEST

START_TEST(time_that_the_driver_was_away_is_not_a_timeout)
{
    struct script *script = script_start(1);
    struct pipeline pipeline = start_pipeline(script);
    script->now += 10 * SCRIPT_TIMEOUT_MS;
    script_run(script, 0);
    acknowledge_all(script, &pipeline);
    script_end(script);
}
END_TEST

START_TEST(an_ok_without_its_result_is_an_unknown_outcome)
{
    struct script *script = script_start(1);
    struct client_call *call = start_enqueue(script, "a");
    reply_count(script, EXPECT(script, ENQUEUE, 0), 1);
    ck_assert_int_eq(status_of(call), SHARDQ_OUTCOME_UNKNOWN);
    script_end(script);
}
END_TEST

static struct client_call *start_chained_take(struct script *script)
{
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = 1;
    take.chained = true;
    return start_request(script, REQUEST(TAKE, take, &take));
}

/* In the first run the old owner answers every take with MOVED, and in the second only the first,
 * which the others are chained to. */
START_TEST(takes_that_cannot_have_run_in_the_old_term_get_an_exact_verdict)
{
    struct script *script = script_start(1);
    struct client_call *calls[PIPELINED];
    struct sent *sent[PIPELINED];
    for (int i = 0; i < PIPELINED; i++)
        calls[i] = start_chained_take(script);
    for (int i = 0; i < PIPELINED; i++)
        sent[i] = EXPECT(script, TAKE, 0);
    move_owner(script, 1);
    for (int i = 0; i < (_i ? 1 : PIPELINED); i++)
        reply_status(script, sent[i], WIRE__STATUS__MOVED, "");
    for (int i = 0; i < PIPELINED; i++)
        sent[i] = EXPECT(script, TAKE, 0);
    for (int i = 0; i < PIPELINED; i++)
        reply_status(script, sent[i], _i ? WIRE__STATUS__NO_SESSION : WIRE__STATUS__NO_GROUP, "");
    for (int i = 0; i < PIPELINED; i++) {
        if (_i) {
            struct sent *again = EXPECT(script, TAKE, 0);
            ck_assert(again->request->session == 2 && again->request->number == i + 1U);
            reply_messages(script, again, 1, false);
        }
        ck_assert_int_eq(status_of(calls[i]), _i ? SHARDQ_OK : SHARDQ_NO_GROUP);
    }
    script_end(script);
}
END_TEST

static void start_large_enqueue(struct script *script)
{
    static uint8_t body[256 << 10];
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.n_body_sizes = 1;
    batch.body_sizes = &(uint32_t){sizeof(body)};
    batch.bodies = (ProtobufCBinaryData){sizeof(body), body};
    start_request(script, REQUEST(ENQUEUE, enqueue, &batch));
}

/* Silence behind a large request may be a slow link's, unless a ping went ahead of it. */
START_TEST(a_silent_connection_is_soon_replaced_if_it_was_idle_and_not_if_it_is_loaded)
{
    struct script *script = script_start(1);
    start_enqueue(script, "a");
    reply_enqueued(script, EXPECT(script, ENQUEUE, 0), 1);
    script_run(script, _i ? 0 : 60000);
    uint64_t connection = script->connections[0];
    script->nodes[0] = NODE_FROZEN;
    start_large_enqueue(script);
    script_run(script, 1000);
    ck_assert_int_eq(script->connections[0] == connection, _i);
    script_end(script);
}
END_TEST

START_TEST(the_owners_address_is_not_used_if_it_leads_to_another_cluster)
{
    struct script *script = script_start(1);
    script->owner = 1;
    script->cluster_ids[0] = 7;
    script->cluster_ids[1] = 8;
    start_enqueue(script, "a");
    struct sent *sent = EXPECT(script, ENQUEUE, 0);
    ck_assert(sent->node == 0 && sent->request->forward);
    script_end(script);
}
END_TEST

START_TEST(a_node_that_sits_on_a_request_is_left_for_another)
{
    struct script *script = script_start(1);
    Wire__Empty empty = WIRE__EMPTY__INIT;
    start_request(script, REQUEST(GET_CLUSTER, get_cluster, &empty));
    ck_assert_int_eq(EXPECT(script, GET_CLUSTER, 0)->node, 0);
    ck_assert_int_ne(EXPECT(script, GET_CLUSTER, 5100)->node, 0);
    script_end(script);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, calls_share_a_lookup_and_finish_once_each);
    tcase_add_test(tests, moved_resends_all_in_order_and_old_answers_do_not_count);
    tcase_add_test(tests, the_term_never_goes_down);
    tcase_add_test(tests, a_killed_owner_is_left_for_its_successor);
    tcase_add_test(tests, a_frozen_owner_is_left_though_another_node_is_frozen_too);
    tcase_add_loop_test(tests, an_owner_out_of_reach_is_forwarded_to_until_it_can_be_reached, 0, 2);
    tcase_add_test(tests, busy_resends_in_order_starting_slowly);
    tcase_add_test(tests, a_refusal_fails_later_enqueues_and_ends_the_session);
    tcase_add_loop_test(tests, no_session_opens_another_if_no_attempt_can_have_run, 0, 2);
    tcase_add_loop_test(tests, a_lost_session_or_queue_after_a_lost_answer_is_an_unknown_outcome, 0,
                        2);
    tcase_add_test(tests, a_queue_made_again_is_looked_up_afresh_and_order_is_kept);
    tcase_add_loop_test(tests, the_timeout_reports_the_nodes_words_and_whether_it_may_have_run, 0,
                        2);
    tcase_add_loop_test(tests, a_server_never_reached_is_named_and_nothing_was_done, 0, 2);
    tcase_add_test(tests, progress_ahead_in_the_pipeline_puts_off_the_timeout);
    tcase_add_test(tests, time_that_the_driver_was_away_is_not_a_timeout);
    tcase_add_loop_test(tests, takes_that_cannot_have_run_in_the_old_term_get_an_exact_verdict, 0,
                        2);
    tcase_add_loop_test(
        tests, a_silent_connection_is_soon_replaced_if_it_was_idle_and_not_if_it_is_loaded, 0, 2);
    tcase_add_test(tests, the_owners_address_is_not_used_if_it_leads_to_another_cluster);
    tcase_add_test(tests, a_node_that_sits_on_a_request_is_left_for_another);
    tcase_add_test(tests, an_ok_without_its_result_is_an_unknown_outcome);
}
