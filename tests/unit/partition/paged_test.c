/* Dedup ids, leases and keys that have left memory for the journal's pages. */
#include "journal/pages/filter.h"
#include "journal/pages/search.h"
#include "tests/unit/partition/rig.h"

enum {
    IDS = 2000,
    WINDOW_MS = 60000,
};

static struct rig *rig;

static void set_up(void)
{
    rig = rig_create("q", SETTINGS(.dedup_window_ms = WINDOW_MS));
    rig->env.spill_bytes = 2048;
    rig->unchecked = true;
}

static void tear_down(void)
{
    rig_destroy(rig);
}

static const char *with_ids(int first, int count)
{
    return rig_numbered(rig, "x#id-%", first, count);
}

static void enqueue_ids(void)
{
    for (int first = 0; first < IDS; first += 50) {
        rig_enqueue(rig, with_ids(first, 50));
        rig_dequeue(rig, 50);
    }
    ck_assert_uint_lt(rig->env.dedup_bytes, 2 * rig->env.spill_bytes);
}

static void assert_ids_are_known(void)
{
    const Wire__Enqueued *again = rig_enqueue(rig, with_ids(0, IDS));
    ck_assert_uint_eq(again->n_duplicate_seqs, IDS);
    for (size_t i = 0; i < IDS; i++)
        ck_assert_uint_eq(again->duplicate_seqs[i], i + 1);
}

static struct bitmap stored_pages(void)
{
    const struct log *journal = &rig->ledger.journal;
    struct bitmap pages = {0};
    for (uint64_t seq = 1; seq <= journal->commit; seq++)
        if (!bitmap_has(&journal->deleted, seq) &&
            entry_is_page(journal->entries.items[seq - 1].bytes))
            bitmap_add_one(&pages, seq);
    return pages;
}

static uint64_t count_stored_pages(void)
{
    struct bitmap pages = stored_pages();
    uint64_t count = pages.count;
    bitmap_free(&pages);
    return count;
}

/* A new owner, which has no summary in memory, finds that no page has an intact copy. */
static void damage_pages(void)
{
    struct bitmap pages = stored_pages();
    ck_assert_uint_gt(pages.count, 0);
    bitmap_unite(&rig->ledger.journal.damaged, &pages);
    bitmap_free(&pages);
    rig_take_over(rig);
}

static void skip_damaged(void)
{
    Wire__Skip skip = WIRE(skip, .which_case = WIRE__SKIP__WHICH_DAMAGED, .damaged = true);
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SKIP, &skip));
}

/* The owner changes while the spills and merges of every batch are `_i` commits along. */
START_TEST(ids_outlive_a_takeover_in_the_middle_of_a_spill_or_a_merge)
{
    for (int first = 0; first < IDS; first += 50) {
        Wire__Request request = rig_enqueue_request(rig, with_ids(first, 50));
        rig_send(rig, request);
        log_commit_all(&rig->ledger.messages);
        rig_step(rig);
        for (int commits = 0; commits < _i; commits++) {
            log_commit_all(&rig->ledger.journal);
            rig_step(rig);
        }
        rig_take_over(rig);
        ck_assert_uint_eq(rig_do(rig, request)->enqueued->first_seq, first + 1);
    }
    rig->ledger.journal.cold = true;
    assert_ids_are_known();
}

START_TEST(a_new_owner_reads_no_page_and_a_new_id_hardly_any)
{
    enqueue_ids();
    struct log *journal = &rig->ledger.journal;
    uint64_t reads = journal->reads;
    rig_take_over(rig);
    ck_assert_uint_lt(journal->reads - reads, (journal->commit - journal->deleted.count) / 4);
    assert_ids_are_known();
    rig->env.spill_bytes = 1 << 20;
    reads = journal->reads;
    ck_assert_uint_eq(rig_enqueue(rig, with_ids(IDS, 1000))->n_duplicate_seqs, 0);
    ck_assert_uint_lt(journal->reads - reads, 100);
}

/* Every step tries again each id that waits for a page, and other queues wait for the step. An id
 * asks for two pages at most. */
START_TEST(beside_another_queue_only_a_few_ids_of_a_batch_wait_for_pages)
{
    enqueue_ids();
    rig_take_over(rig);
    rig_share_the_node(rig, _i);
    struct log *journal = &rig->ledger.journal;
    journal->cold = true;
    journal->most_prefetched = 0;
    assert_ids_are_known();
    ck_assert_int_eq(journal->most_prefetched <= 128, _i);
}

/* The cache has room for only one of the two. */
START_TEST(a_file_s_fences_and_filter_need_not_be_in_the_cache_together)
{
    enqueue_ids();
    rig_take_over(rig);
    struct log *journal = &rig->ledger.journal;
    journal->cold = true;
    const struct rig_exchange *again = rig_send(rig, rig_enqueue_request(rig, "x#id-7"));
    for (int steps = 0; steps < 1000 && !again->response; steps++) {
        bitmap_remove(&journal->wanted, bitmap_next(&journal->wanted, 0) + 1, journal->commit);
        log_fetch_all(journal);
        ledger_confirm_all(&rig->ledger);
        rig_step(rig);
    }
    ck_assert_ptr_nonnull(again->response);
    ck_assert_uint_eq(again->response->enqueued->duplicate_seqs[0], 8);
}

START_TEST(a_batch_that_waits_for_a_page_is_not_overtaken_in_its_session)
{
    enqueue_ids();
    rig->ledger.journal.cold = true;
    Wire__Request first = rig_enqueue_request(rig, "old#id-7 first");
    Wire__Request second = rig_enqueue_request(rig, "second");
    second.settled = first.settled;
    const struct rig_exchange *waiting[] = {rig_send(rig, first), rig_send(rig, second)};
    ck_assert_uint_eq(rig->ledger.messages.entries.count, IDS);
    rig_settle(rig);
    ck_assert_uint_eq(waiting[0]->response->enqueued->duplicate_seqs[0], 8);
    ck_assert_int_eq(waiting[1]->response->status, WIRE__STATUS__OK);
    ck_assert_str_eq(rig_dequeue(rig, 9), "first second");
}

START_TEST(an_id_whose_page_is_damaged_is_refused_and_never_taken_for_new)
{
    enqueue_ids();
    damage_pages();
    ck_assert_int_eq(rig_ask(rig, rig_enqueue_request(rig, "x#id-7"))->status,
                     WIRE__STATUS__DAMAGED);
    ck_assert(rig_describe(rig)->holds & 1 << WIRE__HOLD__HOLD_DAMAGE);
    rig_open_session(rig);
    ck_assert_uint_eq(rig_enqueue(rig, "plain")->first_seq, IDS + 1);
    skip_damaged();
    ck_assert_uint_eq(rig_enqueue(rig, "x#id-7")->first_seq, IDS + 2);
}

START_TEST(paged_ids_end_with_their_window_and_give_the_disk_back)
{
    enqueue_ids();
    rig_pass(rig, WINDOW_MS - 1);
    assert_ids_are_known();
    rig_pass(rig, 1);
    ck_assert_uint_eq(rig_enqueue(rig, "x#id-7")->n_duplicate_seqs, 0);
    rig_pass(rig, 5000);
    ck_assert_uint_lt(log_stored_bytes(&rig->ledger.journal), 8 * (size_t)rig->env.round_bytes);
}

START_TEST(a_queue_at_rest_gives_back_the_pages_that_a_merge_has_replaced)
{
    rig->settings.dedup_window_ms = 60 * WINDOW_MS;
    rig_reconfigure(rig);
    uint64_t given_back = 0;
    for (int first = 0; first < IDS; first += 50) {
        rig_enqueue(rig, with_ids(first, 50));
        rig_dequeue(rig, 50);
        rig_pass(rig, 1000);
        uint64_t before = count_stored_pages();
        rig_pass(rig, 10000);
        given_back += before - count_stored_pages();
    }
    ck_assert_uint_gt(given_back, 0);
    uint64_t commit = rig->ledger.journal.commit;
    rig_pass(rig, 20000);
    ck_assert_uint_eq(rig->ledger.journal.commit, commit);
    rig_take_over(rig);
    assert_ids_are_known();
}

/* In a small cache, pages that are read ahead push each other out, and are asked for again. */
START_TEST(a_page_that_is_needed_is_fetched_however_many_are_read_ahead)
{
    enqueue_ids();
    struct log *log = &rig->ledger.journal;
    log->cold = true;
    struct pages pages = {.journal = &(struct journal){.log = log}};
    struct bitmap stored = stored_pages();
    uint64_t needed = bitmap_last(&stored);
    bitmap_free(&stored);
    const struct page_file earlier = {.first_page = 1, .pages = 200};
    for (uint64_t seq = 1; seq < earlier.pages; seq++)
        table_read_ahead(&pages, &earlier, seq);
    ck_assert_int_eq(table_read_page(&pages, &(struct table){0}, needed, &(struct page){0}),
                     READ_WAITING);
    pages_fetch(&pages);
    ck_assert(bitmap_has(&log->wanted, needed) && bitmap_has(&log->wanted, 2));
}

START_TEST(a_purge_forgets_the_ids_only_on_request)
{
    rig->env.spill_bytes = _i ? 2048 : 1 << 20;
    rig_enqueue(rig, with_ids(0, IDS));
    for (int forget = 0; forget < 2; forget++) {
        Wire__Purge purge = WIRE(purge, .forget_dedup_ids = forget);
        rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_PURGE, &purge));
        rig_take_over(rig);
        ck_assert_uint_eq(rig_enqueue(rig, with_ids(0, IDS))->n_duplicate_seqs, forget ? 0 : IDS);
    }
    ck_assert_uint_eq(rig_enqueue(rig, with_ids(0, IDS))->duplicate_seqs[0], IDS + 1);
}

START_TEST(a_retried_attempt_gets_its_messages_from_the_pages)
{
    rig_enqueue(rig, rig_numbered(rig, "k%:m%", 0, 100));
    Wire__Take take = WIRE(take, .max_count = 2, .lease = true, .attempt = 77);
    const Wire__Messages *first = rig_do(rig, rig_take_request(rig, take))->messages;
    while (rig_receive(rig, 10)->n_seq_steps)
        continue;
    rig_take_over(rig);
    rig->ledger.journal.cold = true;
    const Wire__Messages *again = rig_do(rig, rig_take_request(rig, take))->messages;
    ck_assert_str_eq(rig_text(rig, again), "m0 m1");
    ck_assert_uint_eq(again->delivery, first->delivery);
}

START_TEST(a_damaged_index_is_built_again_from_the_messages)
{
    rig_enqueue(rig, "stuck:first");
    Wire__Request request = rig_enqueue_request(rig, "stuck:late");
    request.enqueue->delays_ms = &(uint32_t){5000};
    request.enqueue->n_delays_ms = 1;
    rig_do(rig, request);
    rig_enqueue(rig, rig_numbered(rig, "stuck:%", 0, 500));
    rig_enqueue(rig, "free:free");
    ck_assert_str_eq(rig_dequeue(rig, 1), "first");
    ck_assert_str_eq(rig_dequeue(rig, 1), "free");
    damage_pages();
    rig_pass(rig, 5000);
    ck_assert_str_eq(rig_dequeue(rig, 1), "late");
    for (int i = 0; i < 500; i++)
        ck_assert_str_eq(rig_dequeue(rig, 1), rig_numbered(rig, "%", i, 1));
}

/* Each of 200 tenants has one message leased and one that waits for that lease. */
static void put_tenants_at_their_limit(void)
{
    rig->settings.tenant_leases = 1;
    rig->settings.lease_ms = 3600 * 1000;
    rig_reconfigure(rig);
    rig_enqueue(rig, rig_numbered(rig, "t%/a:first t%/b:second", 0, 200));
    size_t leased = 0;
    for (size_t count; (count = rig_receive(rig, 10)->n_seq_steps);)
        leased += count;
    ck_assert_uint_eq(leased, 200);
}

START_TEST(a_long_poll_on_a_paused_queue_lets_the_owner_rest)
{
    put_tenants_at_their_limit();
    rig->settings.paused = true;
    rig_reconfigure(rig);
    Wire__Take take = WIRE(take, .max_count = 1, .lease = true, .wait_ms = 20000);
    rig_send(rig, rig_take_request(rig, take));
    for (int i = 0; i < 1000; i++) {
        rig_step(rig);
        log_commit_all(&rig->ledger.journal);
    }
    ck_assert_uint_gt(rig->wake_ms, rig->now.steady_ms);
}

START_TEST(acks_go_on_while_a_paused_queue_is_polled)
{
    enum {
        LEASES = 100
    };
    rig->settings.lease_ms = 3600 * 1000;
    rig_reconfigure(rig);
    rig_enqueue(rig, rig_numbered(rig, "k%:m%", 0, LEASES));
    const Wire__Messages *held[LEASES];
    for (int i = 0; i < LEASES; i++)
        held[i] = rig_receive(rig, 1);
    rig->settings.paused = true;
    rig_reconfigure(rig);
    rig_pass(rig, 1000);
    /* The scan goes ahead by itself, and is waiting for a read when a long poll arrives. */
    rig->ledger.messages.cold = rig->ledger.journal.cold = true;
    rig_send(rig, rig_enqueue_request(rig, "k0:behind"));
    log_commit_all(&rig->ledger.messages);
    rig_step(rig);
    Wire__Take take = WIRE(take, .max_count = 1, .lease = true, .wait_ms = 20000);
    if (_i)
        rig_send(rig, rig_take_request(rig, take));
    rig_settle(rig);
    for (int i = 0; i < LEASES; i++) {
        Wire__Settle settle = WIRE(settle, .action = EXTEND, .group_id = held[i]->group_id,
                                   .n_seqs = 1, .seqs = held[i]->seq_steps, .n_deliveries = 1,
                                   .deliveries = (uint64_t *)&held[i]->delivery);
        const struct rig_exchange *sent =
            rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_SETTLE, &settle));
        rig_settle(rig);
        if (!sent->response)
            rig_pass(rig, 15000);
        ck_assert_msg(sent->response, "settle %d has no answer after 15 s", i);
    }
}

/* Only the oldest page of ids is damaged, and every id in it has long expired. */
START_TEST(skipping_damage_forgets_no_id_that_is_intact)
{
    enqueue_ids();
    struct log *journal = &rig->ledger.journal;
    uint64_t seq = 1;
    while (bitmap_has(&journal->deleted, seq) ||
           !entry_is_page(journal->entries.items[seq - 1].bytes))
        seq++;
    bitmap_add_one(&journal->damaged, seq);
    rig_take_over(rig);
    ck_assert_int_eq(rig_ask(rig, rig_enqueue_request(rig, "x#id-0"))->status,
                     WIRE__STATUS__DAMAGED);
    rig_open_session(rig);
    for (int round = 1; round <= 4; round++) {
        rig_pass(rig, WINDOW_MS / 2);
        rig_enqueue(rig, with_ids(IDS * round, 200));
    }
    bool named = rig_describe(rig)->holds & 1 << WIRE__HOLD__HOLD_DAMAGE;
    skip_damaged();
    size_t known = rig_enqueue(rig, with_ids(IDS * 4, 200))->n_duplicate_seqs;
    ck_assert_msg(!named && known == 200, "damage named: %d, ids known: %zu of 200", named, known);
}

START_TEST(a_close_does_not_overtake_an_enqueue_that_waits_for_a_page)
{
    enqueue_ids();
    rig->ledger.journal.cold = true;
    const struct rig_exchange *sent = rig_send(rig, rig_enqueue_request(rig, "old#id-7 new"));
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_CLOSE_SESSION, NULL));
    ck_assert_int_eq(sent->response->status, WIRE__STATUS__OK);
}

/* The budget has room for two bits for each message. */
START_TEST(an_export_of_a_scattered_backlog_locks_no_session_out)
{
    enum {
        PAIRS = 100000
    };
    rig->env.spill_bytes = 1 << 20;
    rig->env.round_bytes = 65536;
    rig->env.session_limit_bytes = 2 * PAIRS / 4;
    rig_enqueue(rig, "stuck:first");
    rig_receive(rig, 1);
    for (int i = 0; i < PAIRS; i += 1000) {
        rig_enqueue(rig, rig_numbered(rig, "stuck:s free:f", 0, 1000));
        while (*rig_dequeue(rig, 1000))
            continue;
    }
    Wire__Export asked = WIRE(export, .step = WIRE__EXPORT__STEP__BEGIN, .id = 1);
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_EXPORT_PARTITION, &asked));
    size_t before = rig->env.index_bytes;
    asked.step = WIRE__EXPORT__STEP__CUT;
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_EXPORT_PARTITION, &asked));
    Wire__OpenSession open = WIRE__OPEN_SESSION__INIT;
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_OPEN_SESSION, &open));
    ck_assert_uint_lt(rig->env.index_bytes, before + 2 * PAIRS / 4);
}

/* With `_i`, one filter has no intact copy. No id is lost by that. */
START_TEST(a_damaged_filter_does_not_stop_the_merges_for_good)
{
    enqueue_ids();
    struct log *journal = &rig->ledger.journal;
    for (uint64_t seq = journal->commit; _i && !journal->damaged.count; seq--) {
        struct slice bytes = journal->entries.items[seq - 1].bytes;
        if (!bitmap_has(&journal->deleted, seq) && entry_is_page(bytes) &&
            bytes.data[1] == FILTER_PLANES)
            bitmap_add_one(&journal->damaged, seq);
    }
    rig_take_over(rig);
    assert_ids_are_known();
    size_t bytes[2];
    for (int round = 1; round <= 40; round++) {
        rig_pass(rig, WINDOW_MS / 2);
        rig_enqueue(rig, with_ids(IDS * round, 200));
        rig_dequeue(rig, 200);
        bytes[round > 5] = log_stored_bytes(journal);
    }
    ck_assert_uint_lt(bytes[1], 2 * bytes[0]);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, an_export_of_a_scattered_backlog_locks_no_session_out);
    tcase_add_test(tests, a_long_poll_on_a_paused_queue_lets_the_owner_rest);
    tcase_add_loop_test(tests, acks_go_on_while_a_paused_queue_is_polled, 0, 2);
    tcase_add_test(tests, skipping_damage_forgets_no_id_that_is_intact);
    tcase_add_loop_test(tests, a_damaged_filter_does_not_stop_the_merges_for_good, 0, 2);
    tcase_add_test(tests, a_close_does_not_overtake_an_enqueue_that_waits_for_a_page);
    tcase_add_loop_test(tests, ids_outlive_a_takeover_in_the_middle_of_a_spill_or_a_merge, 0, 4);
    tcase_add_test(tests, a_new_owner_reads_no_page_and_a_new_id_hardly_any);
    tcase_add_test(tests, a_batch_that_waits_for_a_page_is_not_overtaken_in_its_session);
    tcase_add_test(tests, an_id_whose_page_is_damaged_is_refused_and_never_taken_for_new);
    tcase_add_test(tests, paged_ids_end_with_their_window_and_give_the_disk_back);
    tcase_add_loop_test(tests, beside_another_queue_only_a_few_ids_of_a_batch_wait_for_pages, 0, 2);
    tcase_add_test(tests, a_file_s_fences_and_filter_need_not_be_in_the_cache_together);
    tcase_add_test(tests, a_page_that_is_needed_is_fetched_however_many_are_read_ahead);
    tcase_add_test(tests, a_queue_at_rest_gives_back_the_pages_that_a_merge_has_replaced);
    tcase_add_loop_test(tests, a_purge_forgets_the_ids_only_on_request, 0, 2);
    tcase_add_test(tests, a_retried_attempt_gets_its_messages_from_the_pages);
    tcase_add_test(tests, a_damaged_index_is_built_again_from_the_messages);
}
