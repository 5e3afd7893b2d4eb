#include "tests/unit/cluster/fixture.h"

static bool take(struct fixture *fixture, struct peer *peer, uint64_t incarnation, uint64_t number,
                 uint32_t damage_found)
{
    Wire__Report report = WIRE__REPORT__INIT;
    report.incarnation = incarnation;
    report.number = number;
    report.damage_found = damage_found;
    return peers_take_report(&fixture->peers, peer, &report, &(struct arena){0});
}

START_TEST(peers_are_in_the_order_of_their_ids_however_they_came)
{
    struct fixture *fixture = fixture_create();
    peers_ensure(&fixture->peers, "c");
    peers_ensure(&fixture->peers, "0");
    peers_ensure(&fixture->peers, "b");
    peers_ensure(&fixture->peers, "c");
    const char *expected = "0abc";
    EACH_PEER (peer, &fixture->peers)
        ck_assert_int_eq(*peer->link.id, *expected++);
    ck_assert_int_eq(*expected, 0);
    fixture_destroy(fixture);
}

START_TEST(losing_a_peer_starts_a_new_generation_and_raises_every_flag)
{
    struct fixture *fixture = fixture_create();
    struct peers *peers = &fixture->peers;
    struct peer *peer = fixture_add_broker(fixture, "b");
    uint64_t generation = peer->link.generation;
    peers->links_changed = peers->view_changed = peers->report_urgent = false;
    peers_mark_down(peers, peer);
    ck_assert_uint_gt(peer->link.generation, generation);
    ck_assert(peers->links_changed && peers->view_changed && peers->report_urgent);

    peers->links_changed = peers->view_changed = peers->report_urgent = false;
    peers_mark_down(peers, peer);
    ck_assert(!peers->links_changed && !peers->view_changed && !peers->report_urgent);
    fixture_destroy(fixture);
}

START_TEST(the_wait_before_a_dial_doubles_up_to_a_bound)
{
    static const uint64_t waits_ms[] = {0, 20, 40, 80, 160, 320, 500, 500};
    struct fixture *fixture = fixture_create();
    struct peer *peer = fixture_add_broker(fixture, "b");
    for (size_t i = 0; i < COUNT_OF(waits_ms); i++) {
        peers_mark_down(&fixture->peers, peer);
        ck_assert_uint_eq(peer->dial_at_ms - fixture->env.now.steady_ms, waits_ms[i]);
    }
    peers_redial_soon(&fixture->peers, peer);
    ck_assert_uint_eq(peer->dial_at_ms - fixture->env.now.steady_ms, 20);
    fixture_destroy(fixture);
}

START_TEST(with_keys_nothing_reaches_a_peer_that_has_not_proved_itself)
{
    struct fixture *fixture = fixture_create();
    fixture->env.keys = &(struct access_keys){0};
    struct peer *peer = peers_ensure(&fixture->peers, "b");
    peer->connection = 1;
    peers_send(&fixture->peers, peer, &PEER_FRAME(HUNG_UP, hung_up, 1));
    peers_mark_down(&fixture->peers, peer);
    peer->connection = 2;
    peers_send(&fixture->peers, peer, &PEER_FRAME(HUNG_UP, hung_up, 2));
    ck_assert_uint_eq(fixture->sent.count, 0);

    peers_mark_established(&fixture->peers, peer);
    ck_assert_uint_eq(fixture->sent.count, 1);
    const Wire__PeerFrame *frame = fixture_last_sent(fixture, &wire__peer_frame__descriptor);
    ck_assert_uint_eq(frame->hung_up, 2);
    fixture_destroy(fixture);
}

START_TEST(an_overtaken_report_is_dropped_but_a_restart_counts_anew)
{
    struct fixture *fixture = fixture_create();
    struct peer *peer = fixture_add_broker(fixture, "b");
    ck_assert(take(fixture, peer, 1, 5, 0));
    ck_assert(!take(fixture, peer, 1, 4, 0));
    ck_assert(take(fixture, peer, 2, 1, 0));
    ck_assert(!take(fixture, peer, 1, 6, 0));
    fixture_destroy(fixture);
}

START_TEST(only_new_damage_makes_a_link_suspect)
{
    struct fixture *fixture = fixture_create();
    struct peer *peer = fixture_add_broker(fixture, "b");
    take(fixture, peer, 1, 1, 3);
    take(fixture, peer, 1, 2, 3);
    ck_assert_uint_eq(peer->link.suspicions, 1);
    take(fixture, peer, 2, 1, 1);
    ck_assert_uint_eq(peer->link.suspicions, 2);
    fixture_destroy(fixture);
}

START_TEST(one_bad_link_does_not_make_the_brokers_agree_that_a_node_is_down)
{
    struct fixture *fixture = fixture_create();
    struct peer *self = fixture_add_broker(fixture, "a");
    struct peer *witness = fixture_add_broker(fixture, "b");
    struct peer *suspect = fixture_add_broker(fixture, "c");
    char *silent[] = {"c"};
    peers_mark_down(&fixture->peers, suspect);
    self->report.silent = witness->report.silent = silent;
    self->report.n_silent = 1;
    ck_assert(!peers_agree_down(&fixture->peers, suspect));
    witness->report.n_silent = 1;
    ck_assert(peers_agree_down(&fixture->peers, suspect));
    fixture_destroy(fixture);
}

START_TEST(a_ring_of_three_replicas_has_a_quorum_until_two_are_down)
{
    struct fixture *fixture = fixture_create();
    struct peer *first = fixture_add_broker(fixture, "b");
    struct peer *second = fixture_add_broker(fixture, "c");
    fixture_add_ring(fixture, 1);
    peers_mark_down(&fixture->peers, first);
    ck_assert(!peers_short_of_quorum(&fixture->catalog.ring->placement));
    peers_mark_down(&fixture->peers, second);
    ck_assert(peers_short_of_quorum(&fixture->catalog.ring->placement));
    fixture_destroy(fixture);
}

static void count_for(struct fixture *fixture, struct peer *peer, int seconds, uint64_t rate)
{
    for (int tenths = 0; tenths < 10 * seconds; tenths++) {
        fixture->peers.env->now.steady_ms += 100;
        peer->report.requests += rate / 10;
        peers_count_requests(&fixture->peers);
    }
}

START_TEST(recent_requests_are_a_minutes_whenever_the_peer_started)
{
    struct fixture *fixture = fixture_create();
    struct peer *peer = fixture_add_broker(fixture, "b");
    peer->report.incarnation = 7;
    peer->report.requests = 1000000000;
    count_for(fixture, peer, 1, 0);
    ck_assert_double_eq(peer->requests.recent, 0);
    count_for(fixture, peer, 600, 100);
    ck_assert_double_eq_tol(peer->requests.recent, 6000, 10);

    peer->report.incarnation++;
    peer->report.requests = 0;
    count_for(fixture, peer, 1, 100);
    ck_assert_double_eq_tol(peer->requests.recent, 6000, 20);
    count_for(fixture, peer, 600, 0);
    ck_assert_double_lt(peer->requests.recent, 1);
    fixture_destroy(fixture);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, recent_requests_are_a_minutes_whenever_the_peer_started);
    tcase_add_test(tests, peers_are_in_the_order_of_their_ids_however_they_came);
    tcase_add_test(tests, losing_a_peer_starts_a_new_generation_and_raises_every_flag);
    tcase_add_test(tests, the_wait_before_a_dial_doubles_up_to_a_bound);
    tcase_add_test(tests, with_keys_nothing_reaches_a_peer_that_has_not_proved_itself);
    tcase_add_test(tests, an_overtaken_report_is_dropped_but_a_restart_counts_anew);
    tcase_add_test(tests, only_new_damage_makes_a_link_suspect);
    tcase_add_test(tests, one_bad_link_does_not_make_the_brokers_agree_that_a_node_is_down);
    tcase_add_test(tests, a_ring_of_three_replicas_has_a_quorum_until_two_are_down);
}
