/* Messages that leave for a dead-letter queue, and that come back from one. */
#include "tests/unit/partition/rig.h"

START_TEST(a_group_has_no_oldest_message_once_its_last_has_left)
{
    struct rig *rig = rig_create("q", SETTINGS(.max_deliveries = 1, TO_DEAD));
    struct rig *dead = rig_add_dead_letter_queue(rig);
    rig_enqueue(rig, "a");
    rig_pass(rig, 2000);
    rig_settle_all(rig, rig_receive(rig, 1), NACK, 0);
    coordinator_transferred(rig->coordinator, rig->transfer->number, WIRE__STATUS__OK, 0);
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
    struct rig *dead = rig_add_dead_letter_queue(rig);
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
    ck_assert_str_eq(rig_receive_text(rig, 9), "b");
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
    struct rig *dead = rig_add_dead_letter_queue(rig);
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
    struct rig *dead = rig_add_dead_letter_queue(rig);
    rig_enqueue(rig, "a");
    rig_settle_all(rig, rig_receive(rig, 1), NACK, 0);
    rig->peer = NULL;
    coordinator_transferred(rig->coordinator, rig->transfer->number, WIRE__STATUS__NO_QUEUE, 0);
    rig->transfer = NULL;
    rig_pass(rig, 5000);
    ck_assert(!rig->transfer);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->depth, 1);
    ck_assert_int_eq(rig_list_blocked(rig)->keys[0]->reason,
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
    struct rig *dead = rig_add_dead_letter_queue(rig);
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
        const Wire__BlockedKeys *blocked = rig_list_blocked(rig);
        ck_assert_uint_eq(blocked->n_keys, 2);
        ck_assert_int_eq(blocked->keys[0]->reason,
                         WIRE__BLOCKED_KEY__REASON__DEAD_LETTER_QUEUE_MISSING);
        ck_assert(blocked->keys[1]->seq == 2 && blocked->keys[1]->waiting == 1);
        ck_assert_str_eq(rig_receive_text(rig, 9), "");
    }
    Wire__Skip skips[] = {
        WIRE(skip, .which_case = WIRE__SKIP__WHICH_SEQ, .seq = 2),
        WIRE(skip, .which_case = WIRE__SKIP__WHICH_KEY, .key = {1, (uint8_t *)"k"})};
    if (_i < 2) {
        rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SKIP, &skips[_i]));
    } else if (_i == 2) {
        rig_add_dead_letter_queue(rig);
        rig_pass(rig, 500);
        rig_deliver(rig, true);
        rig_destroy(rig->peer);
        rig->peer = NULL;
    } else {
        rig->settings.dead_letter.len = 0;
        rig_reconfigure(rig);
    }
    ck_assert_str_eq(rig_receive_text(rig, 9), "new");
    ck_assert_uint_eq(rig_list_blocked(rig)->n_keys, _i < 2);
    rig_destroy(rig);
}

START_TEST(a_redrive_is_fresh_and_only_for_the_group_that_failed)
{
    struct rig *rig = rig_create("q", SETTINGS(.max_deliveries = 1, TO_DEAD));
    struct rig *dead = rig_add_dead_letter_queue(rig);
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

START_TEST(a_dead_letter_keeps_its_ids_there_and_back_and_makes_no_duplicate)
{
    struct rig *rig =
        rig_create("q", SETTINGS(.max_deliveries = 1, .dedup_window_ms = 10, TO_DEAD));
    struct rig *dead = rig_add_dead_letter_queue(rig);
    rig_enqueue(dead, "first");
    rig_dequeue(dead, 1);
    rig_enqueue(rig, "a#pay-1");
    const Wire__Messages *first = rig_receive(rig, 1);
    rig_settle_all(rig, first, NACK, 0);
    rig_pass(rig, 100);
    rig_deliver(rig, true);
    rig_take_over(dead);
    const Wire__Messages *letter = rig_receive(dead, 1);
    rig_settle_all(dead, letter, NACK, 0);
    ck_assert_uint_eq(rig_enqueue(dead, "other#pay-1")->n_duplicate_seqs, 0);
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    rig_do(dead, rig_request(dead, WIRE__REQUEST__OP_REDRIVE, &redrive));
    rig_deliver(dead, true);
    const Wire__Messages *copies[] = {letter, rig_receive(rig, 1)};
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        ck_assert_uint_eq(copies[i]->seq_steps[0], 2);
        ck_assert_str_eq(rig_id(rig, copies[i], 0), rig_id(rig, first, 0));
        ck_assert_uint_eq(copies[i]->batch->dedup_ids.len, strlen("pay-1"));
    }
    rig_destroy(dead);
    rig_destroy(rig);
}

/* With `_i`, so many follow it that the owner no longer knows of each whether it moved. */
START_TEST(an_ack_is_not_told_that_it_has_deleted_a_dead_letter)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true, .max_deliveries = 1, TO_DEAD));
    struct rig *dead = rig_add_dead_letter_queue(rig);
    rig->unchecked = dead->unchecked = true;
    rig_enqueue(rig, "a");
    const Wire__Messages *failed = rig_receive(rig, 1);
    rig_settle_all(rig, failed, NACK, 0);
    rig_deliver(rig, true);
    for (int round = 0; round < 40 * _i; round++) {
        rig_enqueue(rig, rig_numbered(rig, "x", 0, 1001));
        rig_dequeue(rig, 1);
        rig_settle_all(rig, rig_receive(rig, 1000), NACK, 0);
        rig_deliver(rig, true);
    }
    rig_enqueue(rig, "b");
    const Wire__Messages *acked = rig_receive(rig, 1);
    for (int term = 0; term < 2; term++) {
        ck_assert_uint_eq(rig_settle_all(rig, failed, ACK, 0), 1);
        ck_assert_uint_eq(rig_settle_all(rig, acked, ACK, 0), 0);
        rig_take_over(rig);
    }
    rig_destroy(dead);
    rig_destroy(rig);
}

START_TEST(dead_letters_wait_while_their_queue_is_at_its_max_bytes)
{
    struct rig *rig = rig_create("q", SETTINGS(.unordered = true, .ttl_ms = 1000, TO_DEAD));
    struct rig *dead = rig_add_dead_letter_queue(rig);
    dead->settings.max_bytes = 4096;
    rig_reconfigure(dead);
    rig_enqueue(rig, rig_numbered(rig, "letter-%", 0, 300));
    size_t refusals = 0;
    for (; rig_describe(rig)->groups[0]->depth; rig_pass(rig, 1000)) {
        const Wire__Transfer *sent = rig->transfer;
        if (!sent)
            continue;
        Wire__Status status =
            rig_ask(dead, rig_request(dead, WIRE__REQUEST__OP_TRANSFER, sent))->status;
        rig->transfer = NULL;
        coordinator_transferred(rig->coordinator, sent->number, status, 0);
        ck_assert_uint_le(rig_describe(dead)->stored_bytes, 4096);
        if (status == WIRE__STATUS__FULL) {
            ck_assert(rig_describe(rig)->holds & 1 << WIRE__HOLD__HOLD_DEAD_LETTER_FULL);
            rig_dequeue(dead, 300);
            refusals++;
        }
    }
    ck_assert_uint_ge(refusals, 3);
    ck_assert_uint_eq(rig_describe(dead)->tail, 300);
    rig_destroy(dead);
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, a_group_has_no_oldest_message_once_its_last_has_left);
    tcase_add_test(tests, a_dead_letter_moves_once_though_both_owners_change);
    tcase_add_test(tests, a_move_is_not_sent_before_it_is_durable);
    tcase_add_test(tests, dead_letters_stay_while_their_queue_is_deleted);
    tcase_add_loop_test(tests, expired_messages_do_not_leave_before_a_leased_one_of_their_key, 0,
                        4);
    tcase_add_loop_test(
        tests, a_key_that_waits_for_a_missing_dead_letter_queue_is_listed_and_can_be_freed, 0, 4);
    tcase_add_test(tests, a_redrive_is_fresh_and_only_for_the_group_that_failed);
    tcase_add_test(tests, a_dead_letter_keeps_its_ids_there_and_back_and_makes_no_duplicate);
    tcase_add_loop_test(tests, an_ack_is_not_told_that_it_has_deleted_a_dead_letter, 0, 2);
    tcase_add_test(tests, dead_letters_wait_while_their_queue_is_at_its_max_bytes);
}
