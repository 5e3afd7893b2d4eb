/* Retries, and what an answer waits for. */
#include "proto/journal.pb-c.h"
#include "proto/limits.h"
#include "tests/unit/partition/rig.h"

static struct rig *plain_rig(void)
{
    return rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
}

static Wire__Request waiting_take(struct rig *rig, uint32_t wait_ms)
{
    return rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = 1, .wait_ms = wait_ms));
}

START_TEST(nothing_is_answered_or_shown_before_it_is_committed)
{
    struct rig *rig = plain_rig();
    struct rig_exchange *enqueue = rig_send(rig, rig_enqueue_request(rig, "a"));
    struct rig_exchange *take = rig_send(rig, waiting_take(rig, 1000));
    log_commit_all(&rig->ledger.journal);
    ledger_confirm_all(&rig->ledger);
    rig_step(rig);
    ck_assert(!enqueue->response && !take->response);
    log_commit_all(&rig->ledger.messages);
    rig_step(rig);
    ck_assert(enqueue->response && !take->response);
    log_commit_all(&rig->ledger.journal);
    rig_step(rig);
    ck_assert_str_eq(rig_text(rig, take->response->messages), "a");
    rig_destroy(rig);
}

START_TEST(an_empty_answer_waits_for_the_journal_it_saw_and_for_a_fence)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "a");
    rig_send(rig, waiting_take(rig, 0));
    Wire__Peek peek = WIRE(peek, .max_count = 1);
    struct rig_exchange *first = rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_PEEK, &peek));
    ledger_confirm_all(&rig->ledger);
    rig_step(rig);
    ck_assert(!first->response);
    log_commit_all(&rig->ledger.journal);
    struct rig_exchange *second = rig_send(rig, waiting_take(rig, 0));
    log_commit_all(&rig->ledger.journal);
    rig_step(rig);
    ck_assert(first->response && !second->response);
    rig_take_over(rig);
    ck_assert_int_eq(second->response->status, WIRE__STATUS__MOVED);
    rig_destroy(rig);
}

START_TEST(a_repeated_enqueue_gets_its_first_answer_from_any_owner)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "p1#1");
    Wire__Request request = rig_enqueue_request(rig, "p1#1 p2#2 again#2 p3#3");
    for (int attempt = 0; attempt < 5; attempt++) {
        const Wire__Enqueued *enqueued = rig_do(rig, request)->enqueued;
        ck_assert_uint_eq(enqueued->first_seq, 2);
        ck_assert_uint_eq(enqueued->n_duplicate_seqs, 2);
        ck_assert(enqueued->duplicate_indexes[1] == 2 && enqueued->duplicate_seqs[1] == 2);
        if (attempt == 2)
            rig_pass(rig, 1000);
        if (attempt)
            rig_take_over(rig);
    }
    ck_assert_str_eq(rig_dequeue(rig, 9), "p1 p2 p3");
    rig_destroy(rig);
}

START_TEST(a_batch_of_duplicates_is_answered_again_after_a_later_one)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "a#1");
    Wire__Request duplicates = rig_enqueue_request(rig, "a#1");
    Wire__Request later = rig_enqueue_request(rig, "b");
    later.settled = 1;
    rig_do(rig, duplicates);
    rig_do(rig, later);
    rig_take_over(rig);
    ck_assert_uint_eq(rig_do(rig, duplicates)->enqueued->duplicate_seqs[0], 1);
    rig_destroy(rig);
}

START_TEST(enqueues_run_in_order_and_none_overtakes_a_refusal)
{
    struct rig *rig = plain_rig();
    Wire__Request first = rig_enqueue_request(rig, "a");
    Wire__Request second = rig_enqueue_request(rig, "b");
    second.settled = 0;
    ck_assert_int_eq(rig_ask(rig, second)->status, WIRE__STATUS__BUSY);
    rig->ledger.crowded = true;
    ck_assert_int_eq(rig_ask(rig, first)->status, WIRE__STATUS__BUSY);
    rig->ledger.crowded = false;
    rig->ledger.full_broker = "n2";
    ck_assert_ptr_nonnull(strstr(rig_ask(rig, first)->error, "n2 is full"));
    rig->ledger.full_broker = NULL;
    ck_assert_int_eq(rig_ask(rig, first)->status, WIRE__STATUS__FULL);
    ck_assert_int_eq(rig_ask(rig, second)->status, WIRE__STATUS__FULL);
    rig_open_session(rig);
    ck_assert_uint_eq(rig_enqueue(rig, "a")->first_seq, 1);
    rig_destroy(rig);
}

START_TEST(a_dequeue_can_be_repeated_until_it_is_settled_and_is_then_trimmed)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "a b c");
    Wire__Request take = rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = 2));
    rig_do(rig, take);
    rig_pass(rig, 5000);
    rig_take_over(rig);
    ck_assert_str_eq(rig_text(rig, rig_do(rig, take)->messages), "a b");
    ck_assert_str_eq(rig_dequeue(rig, 9), "c");
    rig_pass(rig, 1000);
    ck_assert(bitmap_covers(&rig->ledger.messages.trimmed, 1, 2));
    ck_assert_int_eq(rig_ask(rig, take)->status, WIRE__STATUS__NO_SESSION);
    rig_destroy(rig);
}

START_TEST(a_session_closes_though_its_client_has_hung_up)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "a");
    rig_dequeue(rig, 1);
    Wire__Request request = rig_request(rig, WIRE__REQUEST__OP_CLOSE_SESSION, NULL);
    struct rig_exchange closing = {.call = {.request = &request, .abandoned = true}};
    coordinator_call(rig->coordinator, rig->now, &closing.call);
    rig_settle(rig);
    rig_pass(rig, 1000);
    ck_assert(bitmap_has(&rig->ledger.messages.trimmed, 1));
    rig_destroy(rig);
}

START_TEST(an_expired_session_is_unknown_to_every_later_owner)
{
    struct rig *rig = plain_rig();
    Wire__Request request = rig_enqueue_request(rig, "a");
    rig_do(rig, request);
    rig_pass(rig, SESSION_IDLE_MS + 1000);
    ck_assert_uint_eq(rig->wake_ms, NEVER);
    uint64_t journal_tail = log_tail(&rig->ledger.journal);
    rig_take_over(rig);
    rig_pass(rig, 1000);
    ck_assert_uint_eq(log_tail(&rig->ledger.journal), journal_tail);
    ck_assert_uint_eq(rig->wake_ms, NEVER);
    ck_assert_int_eq(rig_ask(rig, request)->status, WIRE__STATUS__NO_SESSION);
    ck_assert_str_eq(rig_peek(rig), "a");
    rig_destroy(rig);
}

START_TEST(a_wait_that_was_cut_short_or_abandoned_takes_nothing)
{
    struct rig *rig = plain_rig();
    Wire__Request request = waiting_take(rig, 5000);
    struct rig_exchange *cut = rig_send(rig, request);
    request.take->wait_ms = 0;
    ck_assert_str_eq(rig_text(rig, rig_do(rig, request)->messages), "");
    ck_assert_str_eq(rig_text(rig, cut->response->messages), "");
    struct rig_exchange *abandoned = rig_send(rig, waiting_take(rig, 5000));
    abandoned->call.abandoned = true;
    rig_enqueue(rig, "a");
    ck_assert(abandoned->response);
    ck_assert_str_eq(rig_peek(rig), "a");
    rig_destroy(rig);
}

START_TEST(a_peek_that_waited_for_its_reads_does_not_invite_a_second_page)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "a b");
    rig_pass(rig, 1000);
    rig->ledger.messages.cold = true;
    Wire__Peek peek = WIRE(peek, .max_count = 9);
    struct rig_exchange *waiting = rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_PEEK, &peek));
    rig_send(rig, rig_enqueue_request(rig, "c"));
    log_commit_all(&rig->ledger.messages);
    rig_settle(rig);
    ck_assert_str_eq(rig_text(rig, waiting->response->messages), "a b");
    ck_assert(!waiting->response->messages->more);
    peek.max_count = 2;
    ck_assert(rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_PEEK, &peek))->messages->more);
    rig_destroy(rig);
}

START_TEST(chained_takes_get_messages_in_the_order_of_their_numbers)
{
    struct rig *rig = plain_rig();
    Wire__Take take = WIRE(take, .max_count = 1, .wait_ms = 1000, .chained = true);
    Wire__Request first = rig_take_request(rig, take);
    Wire__Request second = rig_take_request(rig, take);
    second.settled = 0;
    ck_assert_int_eq(rig_ask(rig, second)->status, WIRE__STATUS__BUSY);
    struct rig_exchange *exchanges[] = {rig_send(rig, first), rig_send(rig, second)};
    rig_enqueue(rig, "a b");
    ck_assert_str_eq(rig_text(rig, exchanges[0]->response->messages), "a");
    ck_assert_str_eq(rig_text(rig, exchanges[1]->response->messages), "b");
    rig_destroy(rig);
}

START_TEST(a_dedup_id_outlives_its_message_but_not_its_window)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE(settings, .dedup_window_ms = 60000));
    rig_enqueue(rig, "a#p1");
    for (int i = 0; i < 50; i++) {
        rig_enqueue(rig, "filler");
        rig_dequeue(rig, 9);
    }
    rig_pass(rig, 59000);
    ck_assert(bitmap_has(&rig->ledger.messages.trimmed, 1));
    ck_assert(bitmap_has(&rig->ledger.journal.trimmed, 1));
    rig_take_over(rig);
    ck_assert_uint_eq(rig_enqueue(rig, "a#p1")->duplicate_seqs[0], 1);
    rig_pass(rig, 1000);
    ck_assert_uint_eq(rig_enqueue(rig, "a#p1")->first_seq, 52);
    rig_destroy(rig);
}

START_TEST(a_snapshot_holds_nothing_of_an_uncommitted_enqueue)
{
    struct rig *rig = plain_rig();
    Wire__Request request = rig_enqueue_request(rig, "a#p1");
    rig_send(rig, request);
    Wire__OpenSession open = WIRE__OPEN_SESSION__INIT;
    while (!rig->ledger.journal.trimmed.count) {
        rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_OPEN_SESSION, &open));
        log_commit_all(&rig->ledger.journal);
    }
    rig_take_over(rig);
    ck_assert_uint_eq(rig_do(rig, request)->enqueued->n_duplicate_seqs, 0);
    ck_assert_str_eq(rig_peek(rig), "a");
    rig_destroy(rig);
}

/* The leases make a snapshot several entries long, and the sessions bring one about. The takeover
 * comes after any number of the batches that follow have committed. */
START_TEST(a_snapshot_counts_only_once_it_is_whole)
{
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    settings.unordered = true;
    struct rig *rig = rig_create("q", settings);
    for (int i = 0; i < 60; i++) {
        rig_enqueue(rig, "a");
        rig_receive(rig, 1);
    }
    Wire__OpenSession open = WIRE__OPEN_SESSION__INIT;
    for (int i = 0; i < 120; i++)
        rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_OPEN_SESSION, &open));
    struct log *journal = &rig->ledger.journal;
    for (int batches = 0; batches < 2 * _i;)
        batches += journal->entries.items[journal->commit++].ends_batch;
    rig_take_over(rig);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->leased, 60);
    rig_destroy(rig);
}

START_TEST(without_pages_a_full_dedup_table_refuses_rather_than_forgets)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "a#p1");
    rig->env.format = FORMAT_FIRST;
    rig->env.waiting_limit_bytes = rig->env.dedup_bytes * 2;
    ck_assert_uint_eq(rig_enqueue(rig, "a#p1")->duplicate_seqs[0], 1);
    ck_assert_int_eq(rig_ask(rig, rig_enqueue_request(rig, "b#p2 c#p3"))->status,
                     WIRE__STATUS__FULL);
    ck_assert_str_eq(rig_dequeue(rig, 9), "a");
    rig_destroy(rig);
}

START_TEST(damage_is_named_and_never_skipped_unasked)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "a b c d");
    rig_pass(rig, 1000);
    bitmap_add(&rig->ledger.messages.damaged, 2, 3);
    ck_assert_str_eq(rig_dequeue(rig, 9), "a");
    const Wire__Response *refusal = rig_ask(rig, waiting_take(rig, 0));
    ck_assert_int_eq(refusal->status, WIRE__STATUS__DAMAGED);
    ck_assert(strstr(refusal->error, "2 to 3") && strstr(refusal->error, "skip q --damaged"));
    ck_assert_uint_eq(rig_describe(rig)->damaged[0]->last, 3);
    Wire__Skip skip = WIRE(skip, .which_case = WIRE__SKIP__WHICH_DAMAGED, .damaged = true);
    ck_assert_uint_eq(rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SKIP, &skip))->count, 2);
    ck_assert_str_eq(rig_dequeue(rig, 9), "d");
    ck_assert_uint_eq(rig_describe(rig)->n_damaged, 0);
    rig_destroy(rig);
}

START_TEST(an_enqueue_whose_record_is_damaged_has_an_unknown_outcome)
{
    struct rig *rig = plain_rig();
    Wire__Request request = rig_enqueue_request(rig, "a b");
    rig_do(rig, request);
    bitmap_add(&rig->ledger.messages.damaged, 2, 2);
    rig_take_over(rig);
    ck_assert_int_eq(rig_ask(rig, request)->status, WIRE__STATUS__NO_SESSION);
    rig_destroy(rig);
}

START_TEST(a_damaged_journal_stops_the_partition)
{
    struct rig *rig = plain_rig();
    bitmap_add(&rig->ledger.journal.damaged, 1, 1);
    rig_take_over(rig);
    ck_assert(!coordinator_ready(rig->coordinator));
    ck_assert_ptr_nonnull(strstr(coordinator_problem(rig->coordinator), "damaged"));
    rig_destroy(rig);
}

static void expect_entry_to_stop_partition(struct rig *rig, Journal__Entry entry, const char *why)
{
    struct log *journal = &rig->ledger.journal;
    entry.snapshot = 1;
    journal__entry__pack(&entry,
                         log_append(journal, journal__entry__get_packed_size(&entry), true));
    log_commit_all(journal);
    rig_take_over(rig);
    ck_assert(!coordinator_ready(rig->coordinator));
    ck_assert_ptr_nonnull(strstr(coordinator_problem(rig->coordinator), why));
    rig_destroy(rig);
}

START_TEST(a_journal_of_a_newer_format_stops_the_partition)
{
    Journal__Entry entry = JOURNAL__ENTRY__INIT;
    entry.format = 99;
    expect_entry_to_stop_partition(plain_rig(), entry, "has format 99");
}

/* For a log of two messages. */
static const struct {
    Journal__Change__Kind kind;
    uint64_t steps[4];
} misfits[] = {
    {JOURNAL__CHANGE__KIND__LEASED, {2, 0, 98, 0}},
    {JOURNAL__CHANGE__KIND__LEASED, {0, 0, 2, 0}},
    {JOURNAL__CHANGE__KIND__DONE, {1, 0, 2, 0}},
    {JOURNAL__CHANGE__KIND__DROPPED, {1, 0, 2, UINT64_MAX - 1}},
    {JOURNAL__CHANGE__KIND__TRANSFER_BEGUN, {1, 0, 2, 0}},
};

START_TEST(a_journal_that_names_messages_outside_the_log_stops_the_partition)
{
    struct rig *rig = plain_rig();
    rig_enqueue(rig, "a b");
    Journal__Change change = JOURNAL__CHANGE__INIT;
    change.kind = misfits[_i].kind;
    change.group = rig->groups[0].id;
    change.seqs = (uint64_t *)misfits[_i].steps;
    change.n_seqs = COUNT_OF(misfits[_i].steps);
    Journal__Entry entry = JOURNAL__ENTRY__INIT;
    entry.changes = &(Journal__Change *){&change};
    entry.n_changes = 1;
    expect_entry_to_stop_partition(rig, entry, "does not have");
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_peek_that_waited_for_its_reads_does_not_invite_a_second_page);
    tcase_add_test(tests, nothing_is_answered_or_shown_before_it_is_committed);
    tcase_add_test(tests, an_empty_answer_waits_for_the_journal_it_saw_and_for_a_fence);
    tcase_add_test(tests, a_repeated_enqueue_gets_its_first_answer_from_any_owner);
    tcase_add_test(tests, a_batch_of_duplicates_is_answered_again_after_a_later_one);
    tcase_add_test(tests, enqueues_run_in_order_and_none_overtakes_a_refusal);
    tcase_add_test(tests, a_dequeue_can_be_repeated_until_it_is_settled_and_is_then_trimmed);
    tcase_add_test(tests, a_session_closes_though_its_client_has_hung_up);
    tcase_add_test(tests, an_expired_session_is_unknown_to_every_later_owner);
    tcase_add_test(tests, a_wait_that_was_cut_short_or_abandoned_takes_nothing);
    tcase_add_test(tests, chained_takes_get_messages_in_the_order_of_their_numbers);
    tcase_add_test(tests, a_dedup_id_outlives_its_message_but_not_its_window);
    tcase_add_test(tests, a_snapshot_holds_nothing_of_an_uncommitted_enqueue);
    tcase_add_loop_test(tests, a_snapshot_counts_only_once_it_is_whole, 0, 60);
    tcase_add_test(tests, without_pages_a_full_dedup_table_refuses_rather_than_forgets);
    tcase_add_test(tests, damage_is_named_and_never_skipped_unasked);
    tcase_add_test(tests, an_enqueue_whose_record_is_damaged_has_an_unknown_outcome);
    tcase_add_test(tests, a_damaged_journal_stops_the_partition);
    tcase_add_test(tests, a_journal_of_a_newer_format_stops_the_partition);
    tcase_add_loop_test(tests, a_journal_that_names_messages_outside_the_log_stops_the_partition, 0,
                        COUNT_OF(misfits));
}
