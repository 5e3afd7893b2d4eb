/* Leases, order per key, groups, time and dead letters. */
#include "tests/unit/partition/rig.h"

#define SETTINGS(...) ((Wire__Settings)WIRE(settings, __VA_ARGS__))
#define TO_DEAD .dead_letter = {4, (uint8_t *)"dead"}

static const char *receive_text(struct rig *rig, uint32_t count)
{
    return rig_text(rig, rig_receive(rig, count));
}

static void enqueue_many(struct rig *rig, const char *word, size_t count)
{
    struct buffer words = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append(&words, word, strlen(word));
        buffer_append(&words, i + 1 < count ? " " : "", 1);
    }
    rig_enqueue(rig, (const char *)words.data);
    buffer_free(&words);
}

static const Wire__BlockedKeys *list_blocked(struct rig *rig)
{
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    return rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_LIST_BLOCKED, &list))->blocked;
}

static struct rig *add_dead_letter_queue(struct rig *rig)
{
    rig->peer = rig_create("dead", SETTINGS(.partitions = 1));
    rig->peer->peer = rig;
    return rig->peer;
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

START_TEST(a_lease_restarts_at_full_length_on_takeover)
{
    struct rig *rig = rig_create("q", SETTINGS(.lease_ms = 1000));
    rig_enqueue(rig, "a b");
    rig_settle_all(rig, rig_receive(rig, 1), EXTEND, 5000);
    rig_pass(rig, 4000);
    rig_take_over(rig);
    rig_pass(rig, 4999);
    ck_assert_str_eq(receive_text(rig, 9), "");
    rig_pass(rig, 1);
    ck_assert_str_eq(receive_text(rig, 9), "a b");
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
    ck_assert_str_eq(receive_text(rig, 9), "y");
    ck_assert_uint_lt(rig->env.index_bytes, 32 << 20);
    uint64_t reads = rig->ledger.messages.reads;
    rig_enqueue(rig, "other:z");
    ck_assert_str_eq(receive_text(rig, 9), "z");
    ck_assert_uint_lt(rig->ledger.messages.reads - reads, 9);
    const Wire__BlockedKeys *blocked = list_blocked(rig);
    ck_assert(blocked->n_keys == 1 && blocked->keys[0]->waiting == 999999);
    rig_destroy(rig);
}

START_TEST(a_backlog_without_keys_is_not_read_behind_a_lease)
{
    struct rig *rig = rig_create("q", SETTINGS(.lease_ms = 1000));
    enqueue_many(rig, "x", 10000);
    rig_receive(rig, 1);
    ck_assert_str_eq(receive_text(rig, 9), "");
    const Wire__BlockedKey *blocked = list_blocked(rig)->keys[0];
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

START_TEST(a_group_has_no_oldest_message_once_its_last_has_left)
{
    struct rig *rig = rig_create("q", SETTINGS(.max_deliveries = 1, TO_DEAD));
    struct rig *dead = add_dead_letter_queue(rig);
    rig_enqueue(rig, "a");
    rig_pass(rig, 2000);
    rig_settle_all(rig, rig_receive(rig, 1), NACK, 0);
    coordinator_transferred(rig->coordinator, rig->transfer->number, WIRE__STATUS__OK);
    Wire__GroupStats stats = WIRE__GROUP_STATS__INIT;
    coordinator_stats(rig->coordinator, rig->groups[0].id, rig->now, &rig->arena, &stats);
    ck_assert_uint_eq(stats.depth, 0);
    ck_assert_uint_eq(stats.oldest_age_ms, 0);
    rig_destroy(rig);
    rig_destroy(dead);
}

START_TEST(a_dead_letter_moves_once_though_both_owners_change)
{
    struct rig *rig = rig_create("q", SETTINGS(.max_deliveries = 1, TO_DEAD));
    struct rig *dead = add_dead_letter_queue(rig);
    rig_enqueue(rig, "g:a g:b");
    const Wire__Messages *failed = rig_receive(rig, 1);
    rig_settle_all(rig, failed, NACK, 0);
    ck_assert_uint_eq(rig_settle_all(rig, failed, ACK, 0), 1);
    for (int attempt = 0; attempt < 3; attempt++) {
        rig_deliver(rig, false);
        dead->ledger.full_broker = "n1"; /* a repeat needs no room */
        rig_pass(dead, (uint64_t)attempt * 1000);
        rig_take_over(dead);
        rig_take_over(rig);
    }
    rig_deliver(rig, true);
    ck_assert_str_eq(receive_text(rig, 9), "b");
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->dead_lettered, 1);
    const Wire__Messages *letters = rig_receive(dead, 9);
    ck_assert_str_eq(rig_text(dead, letters), "a");
    ck_assert(letters->origins[0]->seq == 1 && letters->origins[0]->partition == rig->queue.id);
    rig_destroy(dead);
    rig_destroy(rig);
}

START_TEST(a_move_is_not_sent_before_it_is_durable)
{
    struct rig *rig = rig_create("q", SETTINGS(.ttl_ms = 1000, TO_DEAD));
    struct rig *dead = add_dead_letter_queue(rig);
    rig_enqueue(rig, "a b");
    rig->now.wall_ms += 1000;
    rig_step(rig);
    rig_step(rig);
    ck_assert(!rig->transfer);
    rig_settle(rig);
    rig_deliver(rig, true);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->expired, 2);
    ck_assert_int_eq(rig_receive(dead, 1)->origins[0]->reason, WIRE__ORIGIN__REASON__EXPIRED);
    rig_destroy(dead);
    rig_destroy(rig);
}

START_TEST(dead_letters_stay_while_their_queue_is_deleted)
{
    struct rig *rig = rig_create("q", SETTINGS(.max_deliveries = 1, TO_DEAD));
    struct rig *dead = add_dead_letter_queue(rig);
    rig_enqueue(rig, "a");
    rig_settle_all(rig, rig_receive(rig, 1), NACK, 0);
    rig->peer = NULL;
    coordinator_transferred(rig->coordinator, rig->transfer->number, WIRE__STATUS__NO_QUEUE);
    rig->transfer = NULL;
    rig_pass(rig, 5000);
    ck_assert(!rig->transfer);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->depth, 1);
    ck_assert_int_eq(list_blocked(rig)->keys[0]->reason,
                     WIRE__BLOCKED_KEY__REASON__DEAD_LETTER_QUEUE_MISSING);
    rig->peer = dead;
    rig_pass(rig, 1000);
    rig_deliver(rig, true);
    ck_assert_str_eq(rig_peek(dead), "a");
    rig_destroy(dead);
    rig_destroy(rig);
}

START_TEST(expired_messages_do_not_leave_before_a_leased_one_of_their_key)
{
    struct rig *rig = rig_create("q", SETTINGS(.ttl_ms = 1000, TO_DEAD));
    struct rig *dead = add_dead_letter_queue(rig);
    bool acked = _i & 1;
    rig_enqueue(rig, "k:a k:b other:x k:c");
    const Wire__Messages *held = rig_receive(rig, 1);
    if (_i & 2)
        rig_take_over(rig);
    rig_pass(rig, 2000);
    rig_deliver(rig, true);
    ck_assert_str_eq(rig_peek(dead), "x");
    ck_assert(!rig->transfer);
    uint64_t reads = rig->ledger.messages.reads;
    rig_pass(rig, 2000);
    rig_settle(rig);
    ck_assert_uint_eq(rig->ledger.messages.reads, reads);
    rig_settle_all(rig, held, acked ? ACK : NACK, 0);
    rig_deliver(rig, true);
    ck_assert_str_eq(rig_peek(dead), acked ? "x b c" : "x a b c");
    rig_destroy(dead);
    rig_destroy(rig);
}

START_TEST(a_key_that_waits_for_a_missing_dead_letter_queue_is_listed_and_can_be_freed)
{
    struct rig *rig = rig_create("q", SETTINGS(.ttl_ms = 1000, TO_DEAD));
    rig_enqueue(rig, "j:old k:old");
    rig_pass(rig, 1000);
    rig_enqueue(rig, "k:new");
    for (int indexed = 0; indexed < 2; indexed++) {
        const Wire__BlockedKeys *blocked = list_blocked(rig);
        ck_assert_uint_eq(blocked->n_keys, 2);
        ck_assert_int_eq(blocked->keys[0]->reason,
                         WIRE__BLOCKED_KEY__REASON__DEAD_LETTER_QUEUE_MISSING);
        ck_assert(blocked->keys[1]->seq == 2 && blocked->keys[1]->waiting == 1);
        ck_assert_str_eq(receive_text(rig, 9), "");
    }
    Wire__Skip skips[] = {
        WIRE(skip, .which_case = WIRE__SKIP__WHICH_SEQ, .seq = 2),
        WIRE(skip, .which_case = WIRE__SKIP__WHICH_KEY, .key = {1, (uint8_t *)"k"})};
    if (_i < 2) {
        rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SKIP, &skips[_i]));
    } else if (_i == 2) {
        add_dead_letter_queue(rig);
        rig_pass(rig, 500);
        rig_deliver(rig, true);
        rig_destroy(rig->peer);
        rig->peer = NULL;
    } else {
        rig->settings.dead_letter.len = 0;
        rig_reconfigure(rig);
    }
    ck_assert_str_eq(receive_text(rig, 9), "new");
    ck_assert_uint_eq(list_blocked(rig)->n_keys, _i < 2);
    rig_destroy(rig);
}

START_TEST(a_redrive_is_fresh_and_only_for_the_group_that_failed)
{
    struct rig *rig = rig_create("q", SETTINGS(.max_deliveries = 1, TO_DEAD));
    struct rig *dead = add_dead_letter_queue(rig);
    rig_add_group(rig, "audit");
    rig_enqueue(rig, "a b");
    rig_settle_all(rig, rig_receive(rig, 2), NACK, 0);
    rig_deliver(rig, true);
    rig_enqueue(dead, "native");
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    ck_assert_uint_eq(rig_do(dead, rig_request(dead, WIRE__REQUEST__OP_REDRIVE, &redrive))->count,
                      2);
    rig_take_over(dead);
    rig_deliver(dead, true);
    ck_assert_str_eq(rig_peek(dead), "native");
    const Wire__Messages *again = rig_receive(rig, 9);
    ck_assert_str_eq(rig_text(rig, again), "a b");
    ck_assert(!again->n_earlier_deliveries && !again->n_origins);
    ck_assert_uint_eq(rig_describe(rig)->groups[1]->depth, 2);
    rig->group = "audit";
    Wire__Seek seek = WIRE(seek, .to_case = WIRE__SEEK__TO_SEQ, .seq = 1);
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SEEK, &seek));
    ck_assert_str_eq(rig_dequeue(rig, 9), "a b");
    rig_destroy(dead);
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_group_has_no_oldest_message_once_its_last_has_left);
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, a_receipt_cannot_touch_a_later_delivery);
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
    tcase_add_test(tests, a_dead_letter_moves_once_though_both_owners_change);
    tcase_add_test(tests, a_move_is_not_sent_before_it_is_durable);
    tcase_add_test(tests, dead_letters_stay_while_their_queue_is_deleted);
    tcase_add_loop_test(tests, expired_messages_do_not_leave_before_a_leased_one_of_their_key, 0,
                        4);
    tcase_add_loop_test(
        tests, a_key_that_waits_for_a_missing_dead_letter_queue_is_listed_and_can_be_freed, 0, 4);
    tcase_add_test(tests, a_redrive_is_fresh_and_only_for_the_group_that_failed);
}
