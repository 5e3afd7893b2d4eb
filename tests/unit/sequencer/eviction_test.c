/* Which copies of a log the brokers are told to drop from their page caches. */
#include "broker/keys.h"
#include "proto/formats.h"
#include "tests/unit/sequencer/rig.h"

enum {
    PIECE = 256, /* entries */
};

static struct log_rig *rig;
static struct owner *owner;
static struct bitmap evicted[RIG_BROKERS];

static void note_eviction(struct store_txn *txn, struct slice first, struct slice last)
{
    for (size_t i = 0; i < RIG_BROKERS; i++)
        if (txn == &rig->stores[i]->txn)
            bitmap_add(&evicted[i], key_place(first).first, key_place(last).first);
}

/* B is the owner's own broker. */
static void set_up(void)
{
    rig = rig_create();
    for (size_t i = 0; i < RIG_BROKERS; i++)
        rig->stores[i]->txn.evict = note_eviction;
    owner = owner_open(rig, EVERYONE);
    owner->links[1].local = true;
    owner->env.format = FORMAT_OF_EVICTIONS;
    ledger_expect_waiting(owner->ledger, true);
}

static void tear_down(void)
{
    for (size_t i = 0; i < RIG_BROKERS; i++)
        bitmap_free(&evicted[i]);
    rig_destroy(rig);
}

static void append_pieces(int count)
{
    char letters[PIECE + 1] = "";
    memset(letters, 'x', PIECE);
    for (int i = 0; i < count; i++) {
        owner_append(owner, letters);
        owner_run(owner, EVERYONE);
    }
}

START_TEST(the_copies_that_the_owner_does_not_read_are_evicted_but_for_their_newest_pieces)
{
    append_pieces(6);
    for (size_t i = 0; i < 3; i++) {
        ck_assert_uint_eq(evicted[i].count, i == 1 ? 0 : 2 * PIECE);
        ck_assert(i == 1 || bitmap_last(&evicted[i]) == (uint64_t)2 * PIECE);
    }
}

START_TEST(an_owner_without_a_copy_keeps_the_one_that_it_would_read)
{
    owner->links[1].local = false;
    append_pieces(5);
    for (size_t i = 0; i < 3; i++)
        ck_assert_uint_eq(evicted[i].count, i == 0 ? 0 : PIECE);
}

START_TEST(requests_do_not_pile_up_at_a_disk_that_hangs)
{
    owner->links[0].disk_hung = true;
    append_pieces(5);
    ck_assert_uint_eq(evicted[0].count, 0);
    ck_assert_uint_eq(evicted[2].count, PIECE);
}

START_TEST(what_is_trimmed_in_time_is_not_evicted)
{
    append_pieces(4);
    rig_trim(owner->log, 1, PIECE + 10);
    append_pieces(2);
    ck_assert_uint_eq(bitmap_next(&evicted[0], 0), PIECE + 11);
}

START_TEST(nothing_is_evicted_where_little_waits_or_a_broker_may_not_know_the_request)
{
    if (_i)
        owner->env.format = FORMAT_FIRST;
    else
        ledger_expect_waiting(owner->ledger, false);
    append_pieces(6);
    ck_assert_uint_eq(evicted[0].count, 0);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests,
                   the_copies_that_the_owner_does_not_read_are_evicted_but_for_their_newest_pieces);
    tcase_add_test(tests, an_owner_without_a_copy_keeps_the_one_that_it_would_read);
    tcase_add_test(tests, requests_do_not_pile_up_at_a_disk_that_hangs);
    tcase_add_test(tests, what_is_trimmed_in_time_is_not_evicted);
    tcase_add_loop_test(
        tests, nothing_is_evicted_where_little_waits_or_a_broker_may_not_know_the_request, 0, 2);
}
