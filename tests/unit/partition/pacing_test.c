/* How much a partition with pages does at once, alone and beside another queue. A round has 256
 * bytes here. */
#include "proto/limits.h"
#include "tests/unit/partition/rig.h"

enum {
    KEYS = 20,
    BEHIND = 4000,
};

static struct rig *rig;
static const Wire__Messages *leased;

/* Messages wait behind leased keys, and have been spilled. */
static void set_up(void)
{
    rig = rig_create("q", SETTINGS(.partitions = 1));
    rig->unchecked = true;
    rig->env.spill_bytes = 16 << 10;
    for (int i = 0; i <= BEHIND / KEYS; i++)
        rig_enqueue(rig, rig_numbered(rig, "k%:x", 0, KEYS));
    leased = rig_receive(rig, KEYS);
    ck_assert_str_eq(rig_dequeue(rig, 1), "");
}

static void tear_down(void)
{
    rig_destroy(rig);
}

static size_t dequeue_count(uint32_t most)
{
    Wire__Take take = WIRE(take, .max_count = most);
    return rig_do(rig, rig_take_request(rig, take))->messages->n_seq_steps;
}

/* Sends a batch from a session of its own, and says whether it was appended at once. */
static bool is_appended_at_once(uint64_t session, const char *words)
{
    size_t before = rig->ledger.messages.entries.count;
    rig->session = session;
    rig->enqueues = 0;
    rig_send(rig, rig_enqueue_request(rig, words));
    return rig->ledger.messages.entries.count > before;
}

START_TEST(beside_another_queue_a_large_batch_waits_for_the_last_and_a_small_one_does_not)
{
    uint64_t sessions[3];
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        rig_open_session(rig);
        sessions[i] = rig->session;
    }
    rig_share_the_node(rig, _i);
    const char *large = rig_numbered(rig, "k0:%", 0, 200);
    size_t before = rig->ledger.messages.entries.count;
    ck_assert(is_appended_at_once(sessions[0], large));
    ck_assert_int_eq(is_appended_at_once(sessions[1], large), !_i);
    ck_assert(is_appended_at_once(sessions[2], "k0:small"));
    ck_assert_int_eq(rig->ledger.yielding, _i);
    rig_settle(rig);
    ck_assert_uint_eq(rig->ledger.messages.commit, before + 401);
}

START_TEST(beside_another_queue_takes_are_smaller_and_still_get_everything)
{
    rig_share_the_node(rig, _i);
    rig_settle_all(rig, leased, ACK, 0);
    size_t largest = 0;
    size_t all = 0;
    /* The last take may find the rest in memory, and then the queue has no reason to yield. */
    for (size_t count; (count = dequeue_count(100)); all += count)
        if (all + count < BEHIND || rig->ledger.yielding)
            largest = greater(largest, count);
    ck_assert_uint_eq(all, BEHIND);
    ck_assert_uint_eq(largest, _i ? 16 : 100);
}

START_TEST(a_queue_without_pages_does_not_yield)
{
    struct rig *plain = rig_create("plain", SETTINGS(.partitions = 1));
    rig_share_the_node(plain, true);
    rig_enqueue(plain, rig_numbered(plain, "%", 0, 100));
    ck_assert_uint_eq(rig_receive(plain, 100)->n_seq_steps, 100);
    rig_enqueue(plain, "next");
    rig_take_over(plain);
    rig_pass(plain, 500);
    ck_assert_uint_eq(plain->ledger.yielding_steps, 0);
    ck_assert(!plain->ledger.much_waits);
    rig_destroy(plain);
}

/* It may be idle, and still have merges, trims and audits to do. */
START_TEST(it_yields_to_another_queue_s_work_and_not_to_its_own)
{
    struct active_queue own = {rig->queue.id / LIMIT_PARTITIONS, NEVER};
    struct active_queue other = {own.queue + 1, NEVER};
    struct active_queue gone = {own.queue + 1, 1};
    const struct active_queue cases[][2] = {{other, {0}}, {own, other}, {own, {0}}, {own, gone}};
    memcpy(rig->env.active, cases[_i], sizeof(rig->env.active));
    rig_describe(rig);
    ck_assert_int_eq(rig->ledger.yielding, _i < 2);
    ck_assert(rig->ledger.much_waits);
}

START_TEST(a_queue_yields_while_it_scans_past_what_waits_and_before_it_has_pages)
{
    struct rig *young = rig_create("young", SETTINGS(.partitions = 1));
    young->unchecked = true;
    young->env.round_bytes = 64 << 10;
    young->env.spill_bytes = young->env.waiting_limit_bytes = 64 << 20;
    rig_share_the_node(young, true);
    rig_enqueue(young, "k:first");
    rig_receive(young, 1);
    rig_enqueue(young, rig_numbered(young, "k:%", 0, 40000));
    ck_assert_uint_eq(young->ledger.yielding_steps, 0);
    rig_pass(young, 200);
    ck_assert_uint_gt(young->ledger.yielding_steps, 0);
    rig_describe(young);
    ck_assert(!young->ledger.yielding);
    rig_destroy(young);
}

/* With a search of the pages for every load, it takes 2,200 reads. */
START_TEST(keys_that_drain_side_by_side_do_not_read_a_page_for_each_load)
{
    struct rig *deep = rig_create("deep", SETTINGS(.partitions = 1));
    deep->unchecked = true;
    deep->env.round_bytes = 64 << 10;
    deep->env.spill_bytes = 8 << 20;
    for (int i = 0; i <= 1000; i++)
        rig_enqueue(deep, rig_numbered(deep, "k%:x", 0, KEYS));
    const Wire__Messages *first = rig_receive(deep, KEYS);
    deep->env.spill_bytes = 256 << 10;
    ck_assert_str_eq(rig_dequeue(deep, 1), "");
    deep->env.spill_bytes = 32 << 10;
    ck_assert_str_eq(rig_dequeue(deep, 1), "");
    rig_settle_all(deep, first, ACK, 0);
    uint64_t reads = deep->ledger.journal.reads;
    while (*rig_dequeue(deep, 1000))
        continue;
    ck_assert_uint_eq(rig_describe(deep)->groups[0]->depth, 0);
    ck_assert_uint_lt(deep->ledger.journal.reads - reads, 1600);
    rig_destroy(deep);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(
        tests, beside_another_queue_a_large_batch_waits_for_the_last_and_a_small_one_does_not, 0,
        2);
    tcase_add_loop_test(tests, beside_another_queue_takes_are_smaller_and_still_get_everything, 0,
                        2);
    tcase_add_test(tests, a_queue_without_pages_does_not_yield);
    tcase_add_loop_test(tests, it_yields_to_another_queue_s_work_and_not_to_its_own, 0, 4);
    tcase_add_test(tests, a_queue_yields_while_it_scans_past_what_waits_and_before_it_has_pages);
    tcase_add_test(tests, keys_that_drain_side_by_side_do_not_read_a_page_for_each_load);
}
