#include "cluster/catalog/metadata_client.h"
#include "tests/unit/cluster/fixture.h"

static void round_trip(struct metadata_client *client, struct metadata_result result)
{
    struct txn *txn = txn_create(TXN_REFRESH, METADATA_LIST);
    txn_send(client, txn);
    result.ticket = txn->ticket;
    ck_assert_ptr_eq(txn_finish(client, &result), txn);
    ck_assert_ptr_null(txn_finish(client, &result));
    txn_free(txn);
}

START_TEST(each_kind_of_trouble_is_logged_once_until_the_store_returns)
{
    struct fixture *fixture = fixture_create();
    struct metadata_client client = {.env = &fixture->env, .catalog = &fixture->catalog};
    const struct metadata_result silent = {.outcome = METADATA_UNKNOWN, .error = "refused"};
    round_trip(&client, silent);
    round_trip(&client, (struct metadata_result){.read_only = true, .error = "no space"});
    round_trip(&client, silent);
    ck_assert(client.down);
    ck_assert_str_eq(client.error, "refused");
    ck_assert_uint_eq(fixture->logged, 2);

    round_trip(&client, (struct metadata_result){.outcome = METADATA_DONE});
    ck_assert(!client.down);
    round_trip(&client, silent);
    ck_assert_uint_eq(fixture->logged, 4);
    fixture_destroy(fixture);
}

START_TEST(one_poll_is_under_way_at_a_time_and_its_silence_counts_as_trouble)
{
    struct fixture *fixture = fixture_create();
    struct metadata_client client = {.env = &fixture->env, .catalog = &fixture->catalog};
    fixture->catalog.listed_revision = 5;
    metadata_client_step(&client);
    metadata_client_poll_soon(&client);
    ck_assert(!client.down);
    ck_assert_uint_eq(fixture->last_metadata_request.after_revision, 5);

    fixture->env.now.steady_ms = fixture->env.wake_at_ms;
    metadata_client_step(&client);
    ck_assert(client.down);
    ck_assert_uint_eq(fixture->metadata_requests, 1);
    txn_free(txn_finish(&client, &(struct metadata_result){.ticket = client.tickets}));
    fixture_destroy(fixture);
}

START_TEST(a_swap_of_the_cluster_checks_its_record_and_that_no_later_ring_exists)
{
    struct fixture *fixture = fixture_create();
    Wire__ClusterRecord record = WIRE__CLUSTER_RECORD__INIT;
    record.format = FORMAT_NEWEST;
    fixture_apply(fixture, KEY_OF_CLUSTER, &record.base, 9);
    fixture_add_ring(fixture, 3);
    struct txn *txn = txn_swap_cluster(&fixture->catalog, TXN_PLAN, &record);
    struct metadata_key next_ring = key_of_ring(4);
    ck_assert_str_eq(txn->checks.items[0].key, "cluster");
    ck_assert_uint_eq(txn->checks.items[0].revision, 9);
    ck_assert_str_eq(txn->checks.items[1].key, next_ring.text);
    ck_assert_uint_eq(txn->checks.items[1].revision, 0);
    txn_free(txn);
    fixture_destroy(fixture);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, each_kind_of_trouble_is_logged_once_until_the_store_returns);
    tcase_add_test(tests, one_poll_is_under_way_at_a_time_and_its_silence_counts_as_trouble);
    tcase_add_test(tests, a_swap_of_the_cluster_checks_its_record_and_that_no_later_ring_exists);
}
