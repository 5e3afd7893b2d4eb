/* Leases, order per key, groups, time and dead letters. */
#include "tests/unit/partition/rig.h"

static void enqueue_many(struct rig *rig, const char *word, size_t count)
{
    rig_enqueue(rig, rig_numbered(rig, word, 0, (int)count));
}

START_TEST(a_receipt_cannot_touch_a_later_delivery)
{
    struct rig *rig = rig_create("q", SETTINGS(.lease_ms = 1000));
    rig_enqueue(rig, "a");
    const Wire__Messages *old = rig_receive(rig, 1);
    rig_pass(rig, 1000);
    ck_assert_uint_eq(rig_settle_all(rig, old, EXTEND, 0), 1);
    const Wire__Messages *new = rig_receive(rig, 1);
    ck_assert_uint_eq(new->earlier_deliveries[0], 1);
    rig_take_over(rig);
    for (Wire__Settle__Action action = ACK; action <= EXTEND; action++)
        ck_assert_uint_eq(rig_settle_all(rig, old, action, 0), 1);
    rig_pass(rig, 1000);
    ck_assert_uint_eq(rig_settle_all(rig, new, ACK, 0), 0);
    ck_assert_uint_eq(rig_settle_all(rig, new, ACK, 0), 0);
    ck_assert_str_eq(rig_peek(rig), "");
    rig_destroy(rig);
}

/* If `paged`, other leases push the delivery into the pages before each settle. */
static size_t settle_late(struct rig *rig, int paged, const Wire__Messages *messages,
                          Wire__Settle__Action action, uint32_t duration_ms)
{
    if (paged) {
        Wire__Take take = WIRE(take, .max_count = 1, .lease = true, .lease_ms = 3600000);
        for (int i = 0; i < 20; i++) {
            rig_enqueue(rig, "other");
            rig_do(rig, rig_take_request(rig, take));
        }
    }
    return rig_settle_all(rig, messages, action, duration_ms);
}

START_TEST(any_receipt_will_do_on_request_where_no_order_is_at_stake)
{
    struct rig *rig = rig_create("q", SETTINGS(.lease_ms = 1000, .unordered = true));
    rig->any_delivery = true;
    rig->env.spill_bytes = 1024;
    rig_enqueue(rig, "a");
    const Wire__Messages *old = rig_receive(rig, 1);
    rig_pass(rig, 1000);
    rig_receive(rig, 1);
    ck_assert_uint_eq(settle_late(rig, _i, old, EXTEND, 2000), 0);
    rig_pass(rig, 1999);
    ck_assert_str_eq(rig_receive_text(rig, 1), "");
    rig_pass(rig, 1);
    ck_assert_uint_eq(rig_settle_all(rig, old, EXTEND, 5000), 0);
    rig_take_over(rig);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->leased, 1 + 20 * (size_t)_i);
    ck_assert_uint_eq(settle_late(rig, _i, old, NACK, 0), 0);
    ck_assert_uint_eq(rig_receive(rig, 1)->earlier_deliveries[0], 2);
    ck_assert_uint_eq(settle_late(rig, _i, old, ACK, 0), 0);
    ck_assert_uint_eq(rig_settle_all(rig, old, EXTEND, 0), 1);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->pointer, 1);
    rig_destroy(rig);
}

START_TEST(an_ordered_queue_takes_only_the_latest_receipt)
{
    struct rig *rig = rig_create("q", SETTINGS(.lease_ms = 1000));
    rig->any_delivery = true;
    rig_enqueue(rig, "a");
    const Wire__Messages *old = rig_receive(rig, 1);
    rig_pass(rig, 1000);
    ck_assert_uint_eq(rig_settle_all(rig, old, EXTEND, 0), 1);
    rig_receive(rig, 1);
    ck_assert_uint_eq(rig_settle_all(rig, old, ACK, 0), 1);
    rig_destroy(rig);
}

START_TEST(a_take_that_goes_key_by_key_leaves_the_other_keys_free)
{
    struct rig *rig = rig_create("q", SETTINGS(.partitions = 1));
    rig->ledger.messages.cold = _i;
    rig_enqueue(rig, "a:a1 b:b1 a:a2 c:c1 b:b2 a:a3 a:a4");
    Wire__Take take = WIRE(take, .max_count = 3, .lease = true, .key_by_key = true);
    ck_assert_str_eq(rig_text(rig, rig_do(rig, rig_take_request(rig, take))->messages), "a1 a2 a3");
    ck_assert_str_eq(rig_text(rig, rig_do(rig, rig_take_request(rig, take))->messages), "b1 c1 b2");
    rig_destroy(rig);
}

START_TEST(a_lease_restarts_at_full_length_on_takeover)
{
    struct rig *rig = rig_create("q", SETTINGS(.lease_ms = 1000));
    rig_enqueue(rig, "a b");
    rig_settle_all(rig, rig_receive(rig, 1), EXTEND, 5000);
    rig_pass(rig, 4000);
    rig_take_over(rig);
    rig_pass(rig, 4999);
    ck_assert_str_eq(rig_receive_text(rig, 9), "");
    rig_pass(rig, 1);
    ck_assert_str_eq(rig_receive_text(rig, 9), "a b");
    rig_destroy(rig);
}

START_TEST(a_wall_clock_that_jumps_back_does_not_lengthen_a_delay)
{
    struct rig *rig = rig_create("q", SETTINGS(.delay_ms = 2000));
    rig_enqueue(rig, "a");
    rig->now.wall_ms -= 3600000;
    struct rig_exchange *waiter = rig_send(
        rig, rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = 1, .wait_ms = 9000)));
    rig_pass(rig, 1999);
    ck_assert(!waiter->response);
    rig_pass(rig, 1);
    ck_assert_str_eq(rig_text(rig, waiter->response->messages), "a");
    rig_destroy(rig);
}

START_TEST(a_million_behind_one_key_do_not_hold_up_another)
{
    struct rig *rig = rig_create("q", SETTINGS(.max_deliveries = 1));
    enqueue_many(rig, "bad:x", 1000000);
    rig_settle_all(rig, rig_receive(rig, 1), NACK, 0);
    rig_enqueue(rig, "good:y");
    ck_assert_str_eq(rig_receive_text(rig, 9), "y");
    ck_assert_uint_lt(rig->env.index_bytes, 32 << 20);
    uint64_t reads = rig->ledger.messages.reads;
    rig_enqueue(rig, "other:z");
    ck_assert_str_eq(rig_receive_text(rig, 9), "z");
    ck_assert_uint_lt(rig->ledger.messages.reads - reads, 9);
    const Wire__BlockedKeys *blocked = rig_list_blocked(rig);
    ck_assert(blocked->n_keys == 1 && blocked->keys[0]->waiting == 999999);
    rig_destroy(rig);
}

START_TEST(a_backlog_without_keys_is_not_read_behind_a_lease)
{
    struct rig *rig = rig_create("q", SETTINGS(.lease_ms = 1000));
    enqueue_many(rig, "x", 10000);
    rig_receive(rig, 1);
    ck_assert_str_eq(rig_receive_text(rig, 9), "");
    const Wire__BlockedKey *blocked = rig_list_blocked(rig)->keys[0];
    ck_assert(blocked->waiting == 9999 && blocked->free_in_ms == 1000);
    ck_assert_mem_eq(blocked->holder.data, "worker", blocked->holder.len);
    ck_assert_uint_lt(rig->ledger.messages.reads, 9);
    rig_destroy(rig);
}

START_TEST(a_spent_index_budget_slows_a_queue_but_never_stops_it)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true));
    rig->env.waiting_limit_bytes = 0;
    enqueue_many(rig, "x", 2000);
    size_t taken = 0;
    for (const Wire__Messages *messages; (messages = rig_receive(rig, 2000))->n_seq_steps;) {
        ck_assert_uint_lt(messages->n_seq_steps, 1000);
        taken += messages->n_seq_steps;
        rig_settle_all(rig, messages, ACK, 0);
    }
    ck_assert_uint_eq(taken, 2000);
    rig_destroy(rig);
}

START_TEST(the_journal_levels_off_under_endless_nacks)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true));
    enqueue_many(rig, "x", 1000);
    for (int round = 0; round < 500; round++) {
        rig_settle_all(rig, rig_receive(rig, 1000), NACK, 0);
        ck_assert_uint_lt(log_stored_bytes(&rig->ledger.journal), 16384);
    }
    rig_take_over(rig);
    ck_assert_uint_eq(rig_receive(rig, 1)->earlier_deliveries[0], 500);
    rig_destroy(rig);
}

START_TEST(what_is_done_is_trimmed_around_a_message_that_is_not)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true));
    enqueue_many(rig, "x", 100);
    rig_receive(rig, 1);
    rig_dequeue(rig, 100);
    rig_dequeue(rig, 1);
    rig_pass(rig, 1000);
    rig_take_over(rig);
    ck_assert_uint_eq(rig->ledger.messages.trimmed.count, 99);
    ck_assert_str_eq(rig_peek(rig), "x");
    rig_destroy(rig);
}

START_TEST(a_take_whose_messages_are_skipped_while_it_reads_chooses_again)
{
    struct rig *rig = rig_create("q", SETTINGS(.partitions = 1));
    rig_enqueue(rig, "c d");
    rig_settle_all(rig, rig_receive(rig, 2), NACK, 0);
    rig->ledger.messages.cold = true;
    Wire__Request waiting = rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = 2));
    struct rig_exchange *take = rig_send(rig, waiting);
    Wire__Skip skip = WIRE(skip, .which_case = WIRE__SKIP__WHICH_SEQ, .seq = 1);
    Wire__Request skipping = rig_request(rig, WIRE__REQUEST__OP_SKIP, &skip);
    skipping.settled = waiting.settled;
    ck_assert_uint_eq(rig_do(rig, skipping)->count, 1);
    ck_assert_str_eq(rig_text(rig, take->response->messages), "d");
    rig_destroy(rig);
}

START_TEST(retention_keeps_messages_for_a_seek_by_time)
{
    struct rig *rig = rig_create("q", SETTINGS(.retain_ms = 10000));
    rig->ledger.messages.cold = true;
    uint64_t start_ms = rig->now.wall_ms;
    for (char word[] = "a"; word[0] <= 'h'; word[0]++) {
        rig_enqueue(rig, word);
        rig_dequeue(rig, 1);
        rig_pass(rig, 1000);
    }
    Wire__Seek seek = WIRE(seek, .to_case = WIRE__SEEK__TO_TIME_MS, .time_ms = start_ms + 5000);
    ck_assert_uint_eq(rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SEEK, &seek))->count, 3);
    ck_assert_str_eq(rig_dequeue(rig, 9), "f g h");
    rig_pass(rig, 3900);
    ck_assert(bitmap_covers(&rig->ledger.messages.trimmed, 1, 2));
    seek.time_ms = 0;
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SEEK, &seek));
    ck_assert_str_eq(rig_dequeue(rig, 9), "c d e f g h");
    rig_destroy(rig);
}

START_TEST(a_group_that_has_never_read_still_keeps_its_messages)
{
    struct rig *rig = rig_create("q", SETTINGS(.partitions = 1));
    rig_enqueue(rig, "gone a");
    rig_dequeue(rig, 1);
    rig_add_group(rig, "audit");
    rig_dequeue(rig, 1);
    rig_dequeue(rig, 1);
    rig_take_over(rig);
    rig_pass(rig, 1000);
    rig->group = "audit";
    ck_assert_str_eq(rig_peek(rig), "a");
    rig->queue.n_groups = 1;
    rig_reconfigure(rig);
    rig_pass(rig, 1000);
    ck_assert(bitmap_covers(&rig->ledger.messages.trimmed, 1, 2));
    ck_assert_int_eq(rig_ask(rig, rig_take_request(rig, (Wire__Take)WIRE__TAKE__INIT))->status,
                     WIRE__STATUS__NO_GROUP);
    rig_destroy(rig);
}

START_TEST(expiry_counts_messages_and_lets_a_lease_run)
{
    struct rig *rig = rig_create("q", SETTINGS(.ttl_ms = 1000));
    rig_enqueue(rig, "a b c");
    const Wire__Messages *held = rig_receive(rig, 1);
    rig_pass(rig, 999);
    rig_enqueue(rig, "d");
    rig_pass(rig, 1);
    ck_assert_str_eq(rig_peek(rig), "a d");
    rig_settle_all(rig, held, NACK, 0);
    rig_take_over(rig);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->expired, 3);
    ck_assert_str_eq(rig_dequeue(rig, 9), "d");
    rig_destroy(rig);
}

START_TEST(what_expires_during_a_slow_search_for_expired_messages_is_not_handed_out)
{
    struct rig *rig = rig_create("q", SETTINGS(.ttl_ms = 1000));
    rig_enqueue(rig, "a");
    rig_pass(rig, 500);
    rig_enqueue(rig, "b");
    rig_pass(rig, 499);
    rig_enqueue(rig, "c");
    /* The search begins when only "a" has expired, and its read takes until "b" has too. */
    rig->ledger.messages.cold = true;
    rig->now.steady_ms += 1;
    rig->now.wall_ms += 1;
    rig_step(rig);
    rig->now.steady_ms += 600;
    rig->now.wall_ms += 600;
    rig->ledger.messages.cold = false;
    ck_assert_str_eq(_i ? rig_peek(rig) : rig_dequeue(rig, 9), "c");
    rig_destroy(rig);
}

START_TEST(a_late_nack_delays_a_message_that_a_take_is_reading)
{
    struct rig *rig = rig_create("q", SETTINGS(.lease_ms = 1000));
    rig_enqueue(rig, "a");
    const Wire__Messages *held = rig_receive(rig, 1);
    rig_pass(rig, 1000);
    rig->ledger.messages.cold = true;
    struct rig_exchange *take =
        rig_send(rig, rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = 1)));
    rig_step(rig);
    uint64_t seq = 1, token = held->delivery;
    Wire__Settle nack = WIRE(settle, .action = NACK, .duration_ms = 500, .group_id = held->group_id,
                             .n_seqs = 1, .seqs = &seq, .n_deliveries = 1, .deliveries = &token);
    const Wire__Response *nacked = rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SETTLE, &nack));
    ck_assert_uint_eq(nacked->settled->n_stale_indexes, 0);
    ck_assert_str_eq(rig_text(rig, take->response->messages), "");
    rig_pass(rig, 500);
    ck_assert_str_eq(rig_dequeue(rig, 1), "a");
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, a_receipt_cannot_touch_a_later_delivery);
    tcase_add_loop_test(tests, any_receipt_will_do_on_request_where_no_order_is_at_stake, 0, 2);
    tcase_add_test(tests, an_ordered_queue_takes_only_the_latest_receipt);
    tcase_add_loop_test(tests, a_take_that_goes_key_by_key_leaves_the_other_keys_free, 0, 2);
    tcase_add_test(tests, a_lease_restarts_at_full_length_on_takeover);
    tcase_add_test(tests, a_wall_clock_that_jumps_back_does_not_lengthen_a_delay);
    tcase_add_test(tests, a_million_behind_one_key_do_not_hold_up_another);
    tcase_add_test(tests, a_backlog_without_keys_is_not_read_behind_a_lease);
    tcase_add_test(tests, a_spent_index_budget_slows_a_queue_but_never_stops_it);
    tcase_add_test(tests, the_journal_levels_off_under_endless_nacks);
    tcase_add_test(tests, what_is_done_is_trimmed_around_a_message_that_is_not);
    tcase_add_test(tests, a_take_whose_messages_are_skipped_while_it_reads_chooses_again);
    tcase_add_test(tests, retention_keeps_messages_for_a_seek_by_time);
    tcase_add_test(tests, a_group_that_has_never_read_still_keeps_its_messages);
    tcase_add_test(tests, expiry_counts_messages_and_lets_a_lease_run);
    tcase_add_loop_test(
        tests, what_expires_during_a_slow_search_for_expired_messages_is_not_handed_out, 0, 2);
    tcase_add_test(tests, a_late_nack_delays_a_message_that_a_take_is_reading);
}
