/* What only the etcd store has to get right: failover, sharing, the watch's life and the login. */
#include "tests/unit/metadata/etcd_cluster.h"
#include "tests/unit/metadata/probe.h"
#include "tests/unit/suite.h"

#define PROPOSALS "etcd_server_proposals_committed_total"
#define RANGE_CALLS "grpc_server_started_total{grpc_method=\"Range\""
#define TXN_CALLS "grpc_server_started_total{grpc_method=\"Txn\""

static void open_on(struct probe *probe, const struct etcd_cluster *etcd)
{
    ck_assert(probe_open_etcd(probe, (struct metadata_etcd_config){.endpoints = etcd->endpoints}));
}

static void assert_unknown(const struct answer *answer, const char *reason)
{
    ck_assert_int_eq(answer->outcome, METADATA_UNKNOWN);
    ck_assert_msg(strstr(answer->error, reason), "%s", answer->error);
}

/* A busy etcd may leave any outcome unknown, which is not the same. */
static bool is_refused(const struct answer *answer)
{
    return answer->outcome == METADATA_UNKNOWN && !strstr(answer->error, "etcd is unavailable");
}

/* The member in use is a follower or the leader, and is killed or frozen. */
START_TEST(swaps_and_the_watch_outlive_the_member_in_use)
{
    bool leader = _i & 1, frozen = _i & 2;
    struct etcd_cluster etcd;
    struct probe probe;
    etcd_cluster_start(&etcd, 3);
    size_t victim = (etcd_cluster_leader(&etcd) + !leader) % 3;
    etcd_cluster_prefer(&etcd, victim);
    open_on(&probe, &etcd);
    uint64_t revision = probe_insist(&probe, "term", 0, "1");
    probe_await_watch(&probe, &probe);

    if (frozen)
        etcd_member_freeze(&etcd, victim);
    else
        etcd_member_kill(&etcd, victim);
    if (!leader)
        ck_assert_int_ne(probe_swap(&probe, "term", revision, "2")->outcome, METADATA_UNKNOWN);
    probe_insist(&probe, "term", revision, "2");
    ck_assert_int_eq(probe_swap(&probe, "term", revision, "stale")->outcome, METADATA_CONFLICT);
    ck_assert_str_eq(ITEMS(probe_get(&probe, "term")), "term=2");
    probe_await_watch(&probe, &probe);
    probe_close(&probe);
    etcd_cluster_stop(&etcd);
}

START_TEST(without_a_quorum_nothing_is_answered_until_it_is_back)
{
    struct etcd_cluster etcd;
    struct probe probe;
    etcd_cluster_start(&etcd, 3);
    open_on(&probe, &etcd);
    uint64_t revision = probe_insist(&probe, "term", 0, "1");
    etcd_member_kill(&etcd, 0);
    etcd_member_kill(&etcd, 1);

    size_t first = probe.answers.count;
    for (size_t i = 0; i < 20; i++) {
        probe_submit_swap(&probe, "term", revision, "2");
        probe_submit(&probe,
                     (struct metadata_request){.op = METADATA_LIST, .after_revision = revision});
    }
    probe_get(&probe, "term");
    for (size_t i = first; i < probe.answers.count; i++)
        assert_unknown(probe.answers.items[i], "etcd is unavailable");
    while (!strstr(VECTOR_LAST(&probe.answers)->error, "no leader"))
        assert_unknown(probe_get(&probe, "term"), "etcd is unavailable");

    etcd_member_start(&etcd, 0);
    probe_insist(&probe, "term", revision, "2");
    probe_await_watch(&probe, &probe);
    probe_close(&probe);
    etcd_cluster_stop(&etcd);
}

START_TEST(a_crowd_of_swaps_shares_transactions)
{
    enum {
        SWAPS = 1000
    };
    struct etcd_cluster etcd;
    struct probe probe;
    etcd_cluster_start(&etcd, 1);
    open_on(&probe, &etcd);
    uint64_t ring = probe_insist(&probe, "ring", 0, "1");
    double proposals = etcd_cluster_metric(&etcd, PROPOSALS);
    for (size_t i = 0; i < SWAPS; i++) {
        struct metadata_item items[] = {{TEXT("partition/%zu", i), slice_of_text("mine"), 0},
                                        {.key = "ring", .revision = ring}};
        probe_submit(&probe, (struct metadata_request){.op = METADATA_SWAP,
                                                       .checks = items,
                                                       .check_count = 2,
                                                       .writes = items,
                                                       .write_count = 1});
    }
    probe_settle(&probe);
    VECTOR_EACH (answer, &probe.answers)
        ck_assert(!is_refused(*answer));
    ck_assert_double_lt(etcd_cluster_metric(&etcd, PROPOSALS) - proposals, SWAPS / 25.0);
    probe_close(&probe);
    etcd_cluster_stop(&etcd);
}

START_TEST(a_listing_of_no_news_is_one_read_and_passes_raft_unless_it_may_lag)
{
    bool may_lag = _i;
    struct etcd_cluster etcd;
    struct probe probe;
    etcd_cluster_start(&etcd, 1);
    open_on(&probe, &etcd);
    uint64_t revision = probe_insist(&probe, "ring", 0, "1");
    double proposals = etcd_cluster_metric(&etcd, PROPOSALS);
    double pages = etcd_cluster_metric(&etcd, RANGE_CALLS);
    double reads = etcd_cluster_metric(&etcd, TXN_CALLS);
    struct metadata_request request = {
        .op = METADATA_LIST, .after_revision = revision, .may_lag = may_lag};
    ck_assert_int_eq(probe_ask(&probe, request)->outcome, METADATA_DONE);
    ck_assert_double_eq(etcd_cluster_metric(&etcd, RANGE_CALLS), pages);
    ck_assert_double_eq(etcd_cluster_metric(&etcd, TXN_CALLS), reads + 1);
    ck_assert_double_eq(etcd_cluster_metric(&etcd, PROPOSALS), proposals + !may_lag);
    probe_close(&probe);
    etcd_cluster_stop(&etcd);
}

START_TEST(large_swaps_are_kept_within_etcds_limit_and_one_past_it_fails_alone)
{
    struct etcd_cluster etcd;
    struct probe probe;
    etcd_cluster_start(&etcd, 1);
    open_on(&probe, &etcd);
    static char huge[1700000];
    memset(huge, 'x', sizeof huge - 1);
    for (size_t i = 0; i < 9; i++)
        probe_submit_swap(&probe, TEXT("%zu", i), 0, i == 4 ? huge : huge + 1400000);
    probe_settle(&probe);
    for (size_t i = 0; i < 9; i++)
        ck_assert(i == 4 || !is_refused(probe.answers.items[i]));
    const struct answer *too_large = probe.answers.items[4];
    while (too_large->outcome == METADATA_UNKNOWN && !is_refused(too_large))
        too_large = probe_swap(&probe, "4", 0, huge);
    assert_unknown(too_large, "request is too large");
    probe_close(&probe);
    etcd_cluster_stop(&etcd);
}

/* Small records come first, so that a page has grown long when it meets the large ones. */
START_TEST(replies_of_any_size_arrive_in_parts)
{
    enum {
        SMALL = 300,
        LARGE = 24
    };
    struct etcd_cluster etcd;
    struct probe watcher, probe;
    etcd_cluster_start(&etcd, 1);
    open_on(&watcher, &etcd);
    open_on(&probe, &etcd);
    probe_await_watch(&watcher, &probe);
    uint64_t start = probe_insist(&probe, "a", 0, "1");
    etcd_member_kill(&etcd, 0);
    etcd_member_start(&etcd, 0);
    static char large[800000];
    memset(large, 'x', sizeof large - 1);
    for (size_t i = 0; i < SMALL; i++)
        probe_insist(&probe, TEXT("nodes/%zu", i), 0, "1");
    for (size_t i = 0; i < LARGE; i++)
        probe_insist(&probe, TEXT("rings/%zu", i), 0, large);

    const struct answer *listing;
    do {
        listing = probe_list(&probe, start);
        ck_assert_msg(!is_refused(listing), "%s", listing->error);
    } while (listing->outcome != METADATA_DONE);
    ck_assert_uint_eq(listing->items.list.count, SMALL + LARGE);

    size_t first = probe.answers.count;
    for (size_t i = 0; i < LARGE; i++) {
        struct metadata_item check = {.key = TEXT("rings/%zu", i)};
        probe_submit(&probe, (struct metadata_request){
                                 .op = METADATA_GET, .checks = &check, .check_count = 1});
    }
    probe_settle(&probe);
    for (size_t i = first; i < probe.answers.count; i++)
        ck_assert(!is_refused(probe.answers.items[i]));

    probe_await_watch(&watcher, &probe);
    for (size_t i = 0; i < LARGE; i++)
        ck_assert_ptr_nonnull(probe_hint(&watcher, TEXT("rings/%zu", i)));
    probe_close(&watcher);
    probe_close(&probe);
    etcd_cluster_stop(&etcd);
}

/* What it missed is still there, or has been compacted away. */
START_TEST(a_watch_resumes_after_a_restart)
{
    bool compacted = _i;
    struct etcd_cluster etcd;
    struct probe watcher, writer;
    etcd_cluster_start(&etcd, 1);
    open_on(&watcher, &etcd);
    open_on(&writer, &etcd);
    probe_await_watch(&watcher, &writer);
    etcd_member_kill(&etcd, 0);
    etcd_member_start(&etcd, 0);

    uint64_t revision = probe_insist(&writer, "missed", 0, "1");
    revision = probe_insist(&writer, "missed", revision, "2");
    if (compacted)
        etcd_cluster_ask(&etcd, "/v3/kv/compaction",
                         JSON("{s:o}", "revision", etcd_json_number(revision)));
    probe_await_watch(&watcher, &writer);
    ck_assert(compacted == !probe_hint(&watcher, "missed"));
    probe_close(&watcher);
    probe_close(&writer);
    etcd_cluster_stop(&etcd);
}

START_TEST(clusters_on_one_etcd_do_not_see_each_other)
{
    struct etcd_cluster etcd;
    etcd_cluster_start(&etcd, 1);
    const char *names[] = {"a", "a0", "a.b"};
    struct probe probes[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct metadata_etcd_config config = {.endpoints = etcd.endpoints, .cluster = names[i]};
        ck_assert(probe_open_etcd(&probes[i], config));
        ck_assert_int_eq(probe_swap(&probes[i], "name", 0, names[i])->outcome, METADATA_DONE);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ck_assert_str_eq(ITEMS(probe_list(&probes[i], 0)), TEXT("name=%s", names[i]));
        probe_close(&probes[i]);
    }
    etcd_cluster_stop(&etcd);
}

START_TEST(an_endpoint_of_another_etcd_cluster_is_not_believed)
{
    struct etcd_cluster ours, other;
    struct probe probe;
    etcd_cluster_start(&ours, 1);
    etcd_cluster_start(&other, 1);
    const char *both = TEXT("%s,%s", ours.endpoints, other.endpoints);
    etcd_member_freeze(&other, 0);
    ck_assert(probe_open_etcd(&probe, (struct metadata_etcd_config){.endpoints = both}));
    probe_insist(&probe, "term", 0, "1");
    etcd_member_kill(&ours, 0);
    etcd_member_kill(&other, 0);
    etcd_member_start(&other, 0);
    etcd_member_await(&other, 0);
    assert_unknown(probe_get(&probe, "term"), "another etcd cluster");
    probe_close(&probe);
    etcd_cluster_stop(&ours);
    etcd_cluster_stop(&other);
}

START_TEST(a_login_is_made_again_when_etcd_forgets_it_and_a_wrong_one_is_named)
{
    struct etcd_cluster etcd;
    struct probe probe;
    etcd_cluster_start(&etcd, 1);
    etcd_cluster_ask(&etcd, "/v3/auth/user/add",
                     JSON("{s:s, s:s}", "name", "root", "password", "a\"b"));
    etcd_cluster_ask(&etcd, "/v3/auth/user/grant",
                     JSON("{s:s, s:s}", "user", "root", "role", "root"));
    etcd_cluster_ask(&etcd, "/v3/auth/enable", JSON("{}"));

    struct metadata_etcd_config config = {
        .endpoints = etcd.endpoints, .user = "root", .password = "no"};
    ck_assert(probe_open_etcd(&probe, config));
    assert_unknown(probe_get(&probe, "term"), "refused the login");
    probe_close(&probe);

    config.password = "a\"b";
    ck_assert(probe_open_etcd(&probe, config));
    ck_assert_int_eq(probe_swap(&probe, "term", 0, "1")->outcome, METADATA_DONE);
    probe_await_watch(&probe, &probe);
    etcd_member_kill(&etcd, 0);
    etcd_member_start(&etcd, 0);
    probe_await_watch(&probe, &probe);
    probe_close(&probe);
    etcd_cluster_stop(&etcd);
}

START_TEST(endpoints_are_read_as_people_type_them_and_no_proxy_is_used)
{
    struct etcd_cluster etcd;
    etcd_cluster_start(&etcd, 1);
    const char *address = etcd.endpoints + strlen("http://");
    setenv("http_proxy", etcd.members[0].peer_url, 1);
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    const char *spellings[] = {address, TEXT("HTTP://%s/", address),
                               TEXT(" %s, %s,\r\n", etcd.members[0].peer_url, address)};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct probe probe;
        ck_assert(
            probe_open_etcd(&probe, (struct metadata_etcd_config){.endpoints = spellings[i]}));
        ck_assert_int_eq(probe_get(&probe, "term")->outcome, METADATA_DONE);
        probe_close(&probe);
    }
    etcd_cluster_stop(&etcd);
}

START_TEST(bad_settings_are_refused_with_the_reason)
{
    struct etcd_cluster etcd;
    etcd_cluster_start(&etcd, 1);
    const char *good = etcd.endpoints, *address = good + strlen("http://");
    const struct {
        struct metadata_etcd_config config;
        const char *reason;
    } cases[] = {
        {{.endpoints = " , "}, "no etcd endpoint"},
        {{.endpoints = TEXT("ftp://%s", address)}, "is not an etcd endpoint"},
        {{.endpoints = TEXT("%s,%s/v3", good, good)}, "/v3\" is not an etcd endpoint"},
        {{.endpoints = TEXT("%s0000", good)}, "is not an etcd endpoint"},
        {{.endpoints = TEXT("http://me:secret@%s", address)}, "cannot hold a login"},
        {{.endpoints = good, .cluster = "a/b"}, "a cluster's name is"},
        {{.endpoints = good, .user = "me"}, "both a user and a password"},
        {{.endpoints = good, .ca_file = TEXT("%s/absent.pem", etcd.folder)}, "absent.pem"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct probe probe;
        ck_assert(!probe_open_etcd(&probe, cases[i].config));
        ck_assert_msg(strstr(probe.error.text, cases[i].reason), "%s", probe.error.text);
    }
    etcd_cluster_stop(&etcd);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, swaps_and_the_watch_outlive_the_member_in_use, 0, 4);
    tcase_add_test(tests, without_a_quorum_nothing_is_answered_until_it_is_back);
    tcase_add_test(tests, a_crowd_of_swaps_shares_transactions);
    tcase_add_loop_test(tests, a_listing_of_no_news_is_one_read_and_passes_raft_unless_it_may_lag,
                        0, 2);
    tcase_add_test(tests, large_swaps_are_kept_within_etcds_limit_and_one_past_it_fails_alone);
    tcase_add_test(tests, replies_of_any_size_arrive_in_parts);
    tcase_add_loop_test(tests, a_watch_resumes_after_a_restart, 0, 2);
    tcase_add_test(tests, clusters_on_one_etcd_do_not_see_each_other);
    tcase_add_test(tests, an_endpoint_of_another_etcd_cluster_is_not_believed);
    tcase_add_test(tests, a_login_is_made_again_when_etcd_forgets_it_and_a_wrong_one_is_named);
    tcase_add_test(tests, endpoints_are_read_as_people_type_them_and_no_proxy_is_used);
    tcase_add_test(tests, bad_settings_are_refused_with_the_reason);
}
