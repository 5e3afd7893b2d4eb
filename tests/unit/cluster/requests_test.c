#include "cluster/requests/requests.h"
#include "tests/unit/cluster/fixture.h"

enum {
    REQUEST_ID = 42
};

static struct request *take_on(struct requests *table, uint64_t connection, uint32_t wait_ms,
                               const Wire__Forwarded *via)
{
    Wire__Take take = WIRE__TAKE__INIT;
    take.wait_ms = wait_ms;
    Wire__Request message = WIRE__REQUEST__INIT;
    message.id = REQUEST_ID;
    message.op_case = WIRE__REQUEST__OP_TAKE;
    message.take = &take;
    struct frame *frame = frame_encode(&message.base);
    struct request *request =
        request_create(table, inbound_ensure(table, connection), via, frame_message(frame), NULL);
    free(frame);
    return request_admit(request) ? request : NULL;
}

static void finish(struct fixture *fixture, struct requests *table)
{
    while (table->connections) {
        while (table->connections->requests)
            request_free(table->connections->requests);
        inbound_free(table, table->connections);
    }
    ck_assert_uint_eq(table->count, 0);
    ck_assert_uint_eq(table->bytes, 0);
    fixture_destroy(fixture);
}

START_TEST(a_request_is_answered_once_and_charged_until_its_holder_frees_it)
{
    struct fixture *fixture = fixture_create();
    struct requests table = {.env = &fixture->env};
    struct request *request = take_on(&table, 1, 0, NULL);
    request_respond(request, &FAILURE(WIRE__STATUS__UNAVAILABLE, "stalled"));
    ck_assert(request->call.abandoned);
    ck_assert_uint_gt(table.bytes, 0);
    request_answer(request, &RESPONSE(COUNT, count, 1));

    ck_assert_uint_eq(fixture->sent.count, 1);
    const Wire__Response *response = fixture_last_sent(fixture, &wire__response__descriptor);
    ck_assert_uint_eq(response->id, REQUEST_ID);
    ck_assert_str_eq(response->error, "stalled");
    ck_assert_uint_eq(fixture->env.counters.requests[WIRE__REQUEST__OP_TAKE], 1);
    finish(fixture, &table);
}

START_TEST(an_abandoned_request_outlives_its_connection)
{
    struct fixture *fixture = fixture_create();
    struct requests table = {.env = &fixture->env};
    struct request *request = take_on(&table, 1, 0, NULL);
    request_abandon(request);
    inbound_free(&table, inbound_find(&table, 1));
    request_answer(request, &RESPONSE(COUNT, count, 1));
    ck_assert_uint_eq(fixture->sent.count, 0);
    finish(fixture, &table);
}

START_TEST(a_forwarded_request_keeps_its_key_and_its_answer_names_its_client)
{
    struct fixture *fixture = fixture_create();
    struct requests table = {.env = &fixture->env};
    Wire__Forwarded via = WIRE__FORWARDED__INIT;
    via.client = 9;
    via.access_key = 77;
    struct request *request = take_on(&table, 1, 0, &via);
    ck_assert_uint_eq(request->call.access_key, 77);
    request_answer(request, &RESPONSE(COUNT, count, 1));
    const Wire__PeerFrame *frame = fixture_last_sent(fixture, &wire__peer_frame__descriptor);
    ck_assert_int_eq(frame->kind_case, WIRE__PEER_FRAME__KIND_RESPONSE);
    ck_assert_uint_eq(frame->response->client, 9);
    finish(fixture, &table);
}

START_TEST(a_malformed_request_leaves_nothing_behind)
{
    struct fixture *fixture = fixture_create();
    struct requests table = {.env = &fixture->env};
    ck_assert_ptr_null(
        request_create(&table, inbound_ensure(&table, 1), NULL, slice_of_text("\xff"), NULL));
    finish(fixture, &table);
}

START_TEST(one_connection_cannot_shut_the_others_out)
{
    struct fixture *fixture = fixture_create();
    fixture->env.config.max_memory_bytes = 1;
    struct requests table = {.env = &fixture->env};
    while (take_on(&table, 1, 0, NULL))
        ck_assert_uint_lt(table.count, 1000);
    const Wire__Response *refusal = fixture_last_sent(fixture, &wire__response__descriptor);
    ck_assert_int_eq(refusal->status, WIRE__STATUS__BUSY);
    ck_assert_ptr_nonnull(take_on(&table, 2, 0, NULL));
    finish(fixture, &table);
}

START_TEST(long_polls_cannot_shut_out_requests_that_do_not_wait)
{
    struct fixture *fixture = fixture_create();
    fixture->env.config.max_memory_bytes = 1;
    struct requests table = {.env = &fixture->env};
    uint64_t connection = 1;
    while (take_on(&table, connection, 1000, NULL))
        ck_assert_uint_lt(++connection, 1000);
    ck_assert_ptr_nonnull(take_on(&table, connection, 0, NULL));
    finish(fixture, &table);
}

START_TEST(a_parallel_answer_is_sent_under_the_lock_and_releases_it)
{
    struct fixture *fixture = fixture_create();
    struct requests table = {.env = &fixture->env};
    struct request *request = take_on(&table, 1, 0, NULL);
    fixture->env.parallel = true;
    request_answer(request, &RESPONSE(COUNT, count, 1));
    ck_assert_uint_eq(fixture->sent_under_lock, 1);
    ck_assert_int_eq(pthread_mutex_trylock(&fixture->env.lock.mutex), 0);
    env_unlock(&fixture->env);
    finish(fixture, &table);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_request_is_answered_once_and_charged_until_its_holder_frees_it);
    tcase_add_test(tests, an_abandoned_request_outlives_its_connection);
    tcase_add_test(tests, a_forwarded_request_keeps_its_key_and_its_answer_names_its_client);
    tcase_add_test(tests, a_malformed_request_leaves_nothing_behind);
    tcase_add_test(tests, one_connection_cannot_shut_the_others_out);
    tcase_add_test(tests, long_polls_cannot_shut_out_requests_that_do_not_wait);
    tcase_add_test(tests, a_parallel_answer_is_sent_under_the_lock_and_releases_it);
}
