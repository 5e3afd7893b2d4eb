/* Finding one message, learning why it failed, and freeing it. */
#include "proto/limits.h"
#include "tests/unit/partition/rig.h"

#define TEXT(literal)                             \
    {                                             \
        sizeof(literal) - 1, (uint8_t *)(literal) \
    }
#define BY_KEY(literal) .keyed_case = WIRE__SELECTOR__KEYED_KEY, .key = TEXT(literal)
#define SELECTOR(...) (&(Wire__Selector)WIRE(selector, __VA_ARGS__))

static struct rig *rig, *dead;

static void set_up(void)
{
    rig = rig_create("q", SETTINGS(.max_deliveries = 2, TO_DEAD));
    dead = rig_add_dead_letter_queue(rig);
}

static void tear_down(void)
{
    rig_destroy(dead);
    rig_destroy(rig);
}

static void assert_text(ProtobufCBinaryData bytes, const char *text)
{
    ck_assert_msg(slice_equal(binary_slice(bytes), slice_of_text(text)), "'%.*s' is not '%s'",
                  (int)bytes.len, bytes.len ? (const char *)bytes.data : "", text);
}

static const Wire__Messages *find_page(struct rig *in, Wire__Selector *selector, uint32_t count,
                                       uint64_t after_seq)
{
    Wire__Find find = WIRE(find, .selector = selector, .max_count = count, .after_seq = after_seq);
    return rig_do(in, rig_request(in, WIRE__REQUEST__OP_FIND, &find))->messages;
}

static const char *find(struct rig *in, Wire__Selector *selector)
{
    return rig_text(in, find_page(in, selector, 100, 0));
}

static void fail_next(uint32_t count, const char *reason, uint32_t delay_ms)
{
    rig->reason = reason;
    rig_settle_all(rig, rig_receive(rig, count), NACK, delay_ms);
}

static uint64_t redrive(Wire__Selector *selector)
{
    Wire__RedriveSelected asked = WIRE(redrive_selected, .selector = selector);
    return rig_do(dead, rig_request(dead, WIRE__REQUEST__OP_REDRIVE_SELECTED, &asked))->count;
}

START_TEST(a_selector_matches_what_meets_all_of_its_conditions)
{
    rig_enqueue(rig, "a:gone a:apple b:pear plum a:peach#fruit-5");
    rig_dequeue(rig, 1);
    ck_assert_str_eq(find(rig, NULL), "apple pear plum peach");
    ck_assert_str_eq(find(rig, SELECTOR(BY_KEY("a"))), "apple peach");
    ck_assert_str_eq(find(rig, SELECTOR(BY_KEY(""))), "plum");
    ck_assert_str_eq(find(rig, SELECTOR(.text = TEXT("pea"))), "pear peach");
    ck_assert_str_eq(find(rig, SELECTOR(.text = TEXT("pea"), BY_KEY("b"))), "pear");
    ck_assert_str_eq(find(rig, SELECTOR(.text = TEXT("fruit"))), "peach");
    ck_assert_str_eq(find(rig, SELECTOR(.seq = 3)), "pear");
    ck_assert_str_eq(find(rig, SELECTOR(.seq = 1)), "");
    ck_assert_str_eq(find(rig, SELECTOR(.seq = UINT64_MAX)), "");
    const char *id = rig_id(rig, find_page(rig, SELECTOR(.seq = 4), 1, 0), 0);
    ck_assert_str_eq(find(rig, SELECTOR(.text = {strlen(id), (uint8_t *)id})), "plum");
}

START_TEST(the_pages_of_a_find_have_each_match_once)
{
    rig_enqueue(rig, rig_numbered(rig, "a:a% b:b%", 0, 3));
    const Wire__Messages *first = find_page(rig, SELECTOR(BY_KEY("a")), 2, 0);
    ck_assert_str_eq(rig_text(rig, first), "a0 a1");
    ck_assert(first->more);
    const Wire__Messages *second = find_page(rig, SELECTOR(BY_KEY("a")), 2, first->through);
    ck_assert_str_eq(rig_text(rig, second), "a2");
    ck_assert(!second->more);
}

START_TEST(a_long_search_answers_in_stretches)
{
    rig->unchecked = true;
    for (int i = 0; i < 8; i++)
        rig_enqueue(rig, rig_numbered(rig, "x", 0, 10000));
    rig_enqueue(rig, "k:needle");
    Wire__Find asked = WIRE(find, .selector = SELECTOR(BY_KEY("k")));
    struct rig_exchange *slow = rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_FIND, &asked));
    rig->now.steady_ms += 1000;
    rig_settle(rig);
    const Wire__Messages *stretch = slow->response->messages;
    ck_assert(!stretch->n_seq_steps && stretch->more && stretch->through > 0);
    ck_assert_str_eq(rig_text(rig, find_page(rig, asked.selector, 1, stretch->through)), "needle");
}

START_TEST(a_reason_lasts_through_later_leases_and_owners)
{
    rig->settings.max_deliveries = 0;
    rig_reconfigure(rig);
    rig_enqueue(rig, "k:a k:b");
    fail_next(1, "declined", 0);
    fail_next(1, NULL, 0);
    rig_receive(rig, 1);
    for (int i = 0; i < 60; i++) {
        rig_enqueue(rig, "other:x");
        rig_dequeue(rig, 1);
    }
    rig_pass(rig, 1000);
    ck_assert_uint_gt(rig->ledger.journal.deleted.count, 0);
    rig_take_over(rig);
    const Wire__Messages *found = find_page(rig, NULL, 9, 0);
    ck_assert(found->n_failures == 1 && found->failures[0]->index == 0);
    assert_text(found->failures[0]->reason, "declined");
    assert_text(rig_list_blocked(rig)->keys[0]->failure, "declined");
}

START_TEST(a_nack_that_comes_after_its_lease_still_gives_its_reason)
{
    rig_enqueue(rig, "a");
    const Wire__Messages *slow = rig_receive(rig, 1);
    rig_pass(rig, 60000);
    rig->reason = "timed out";
    ck_assert_uint_eq(rig_settle_all(rig, slow, NACK, 0), 0);
    assert_text(find_page(rig, NULL, 1, 0)->failures[0]->reason, "timed out");
}

START_TEST(a_nack_whose_reason_is_too_late_for_the_dead_letter_is_stale)
{
    rig_enqueue(rig, "a");
    fail_next(1, "first", 0);
    const Wire__Messages *slow = rig_receive(rig, 1);
    rig_pass(rig, 60000);
    ck_assert_ptr_nonnull(rig->transfer);
    ck_assert_uint_eq(rig_settle_all(rig, slow, NACK, 0), 0);
    rig->reason = "too late";
    ck_assert_uint_eq(rig_settle_all(rig, slow, NACK, 0), 1);
    rig_take_over(rig);
    rig_deliver(rig, true);
    assert_text(find_page(dead, NULL, 1, 0)->origins[0]->failure, "first");
}

/* With `_i`, it is a find. */
START_TEST(reasons_that_come_while_a_peek_waits_do_not_swell_its_answer)
{
    enum {
        MOST = 2 * LIMIT_ANSWER_BYTES / LIMIT_REASON_BYTES,
        COUNT = MOST + 100,
    };
    rig->unchecked = true;
    rig_enqueue(rig, rig_numbered(rig, "k:x", 0, COUNT));
    const Wire__Messages *leased = rig_receive(rig, COUNT);
    Wire__Peek peek = WIRE(peek, .max_count = COUNT);
    Wire__Find search = WIRE(find, .max_count = COUNT);
    /* A find gathers its matches before it asks for room, and a peek chooses before it reads. */
    rig->ledger.messages.cold = !_i;
    size_t limit_bytes = rig->env.reply_limit_bytes;
    rig->env.reply_bytes += _i * (limit_bytes + 1);
    struct rig_exchange *waiting =
        rig_send(rig, _i ? rig_request(rig, WIRE__REQUEST__OP_FIND, &search)
                         : rig_request(rig, WIRE__REQUEST__OP_PEEK, &peek));
    rig_step(rig);
    rig_step(rig);
    rig->reason = "declined";
    rig_settle_all(rig, leased, NACK, 0);
    rig->env.reply_bytes -= _i * (limit_bytes + 1);
    rig_pass(rig, 100);
    const Wire__Messages *shown = waiting->response->messages;
    ck_assert_uint_eq(shown->n_failures, MOST);
    ck_assert(shown->more && (!_i || shown->through == MOST));
}

/* With `_i`, the deliveries are in pages when the letters leave. */
START_TEST(a_dead_letter_names_its_group_its_deliveries_and_the_last_reason)
{
    rig->env.spill_bytes = _i ? 1024 : rig->env.spill_bytes;
    rig_add_group(rig, "mail");
    rig->group = "mail";
    rig_enqueue(rig, rig_numbered(rig, "k%:m%", 0, 40));
    for (int i = 0; i < 40; i++)
        fail_next(1, "first", 1000);
    rig_pass(rig, 1000);
    for (int i = 0; i < 40; i++)
        fail_next(1, rig_numbered(rig, "why-%", i, 1), 0);
    rig->ledger.journal.cold = true;
    rig_take_over(rig);
    while (rig->transfer)
        rig_deliver(rig, true);
    const Wire__Messages *letters = find_page(dead, NULL, 100, 0);
    ck_assert_uint_eq(letters->n_origins, 40);
    for (size_t i = 0; i < letters->n_origins; i++) {
        const Wire__Origin *origin = letters->origins[i];
        assert_text(origin->group, "mail");
        ck_assert_uint_eq(origin->deliveries, 2);
        assert_text(origin->failure, rig_numbered(rig, "why-%", (int)origin->seq - 1, 1));
    }
    ck_assert_str_eq(find(dead, SELECTOR(.text = TEXT("why-17"))), "m17");
}

START_TEST(the_first_format_drops_a_reason_with_a_warning_and_still_knows_the_group)
{
    rig->env.format = FORMAT_FIRST;
    rig_enqueue(rig, "a");
    fail_next(1, "declined", 0);
    uint64_t seq = 1;
    uint64_t delivery = rig_receive(rig, 1)->delivery;
    Wire__Settle nack = WIRE(settle, .action = NACK, .group_id = 1, .reason = TEXT("declined"),
                             .n_seqs = 1, .seqs = &seq, .n_deliveries = 1, .deliveries = &delivery);
    ck_assert_uint_eq(rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SETTLE, &nack))->n_warnings,
                      1);
    rig_deliver(rig, true);
    const Wire__Messages *letters =
        find_page(dead, SELECTOR(.origin_group = TEXT("default")), 9, 0);
    ck_assert(letters->n_origins == 1 && !letters->origins[0]->group.len);
}

START_TEST(a_redrive_takes_one_message_a_key_or_a_group)
{
    rig_add_group(rig, "mail");
    rig_enqueue(rig, "a:a1 a:a2 b:b1 c:c1");
    for (int i = 0; i < 4; i++) {
        rig->group = i < 2 ? "default" : "mail";
        fail_next(9, NULL, 0);
        while (rig->transfer)
            rig_deliver(rig, true);
    }
    rig->group = "default";
    ck_assert_uint_eq(redrive(SELECTOR(BY_KEY("none"))), 0);
    ck_assert_uint_eq(rig_describe(dead)->groups[0]->n_redrives, 0);
    ck_assert_uint_eq(redrive(SELECTOR(.seq = 3)), 1);
    rig_deliver(dead, true);
    ck_assert_str_eq(rig_dequeue(rig, 9), "b1");
    ck_assert_uint_eq(redrive(SELECTOR(.origin_group = TEXT("mail"))), 4);
    rig_deliver(dead, true);
    ck_assert_str_eq(rig_dequeue(rig, 9), "");
    ck_assert_uint_eq(redrive(SELECTOR(BY_KEY("a"))), 2);
    rig_deliver(dead, true);
    ck_assert_str_eq(rig_dequeue(rig, 9), "a1 a2");
    ck_assert_str_eq(rig_peek(dead), "c1");
}

START_TEST(a_skip_of_a_key_is_done_once_and_frees_the_key)
{
    rig->env.spill_bytes = _i ? 1024 : rig->env.spill_bytes;
    rig_enqueue(rig, rig_numbered(rig, "bad:x k%:y", 0, 50));
    fail_next(1, NULL, 60000);
    for (int i = 0; i < 49; i++)
        rig_dequeue(rig, 1);
    Wire__Request skip = rig_request(rig, WIRE__REQUEST__OP_SKIP_SELECTED, SELECTOR(BY_KEY("bad")));
    ck_assert_uint_eq(rig_do(rig, skip)->count, 50);
    rig_enqueue(rig, "bad:new");
    rig_take_over(rig);
    ck_assert_uint_eq(rig_do(rig, skip)->count, 50);
    ck_assert_str_eq(rig_dequeue(rig, 1), "y");
    ck_assert_str_eq(rig_dequeue(rig, 9), "new");
}

START_TEST(a_paused_group_gets_nothing_while_the_others_go_on)
{
    rig_add_group(rig, "mail");
    rig_enqueue(rig, "a");
    rig->groups[1].paused = true;
    rig_reconfigure(rig);
    ck_assert_str_eq(rig_dequeue(rig, 1), "a");
    rig->group = "mail";
    ck_assert_str_eq(rig_dequeue(rig, 1), "");
    struct rig_exchange *waiting = rig_send(
        rig, rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = 1, .wait_ms = 9000)));
    rig_settle(rig);
    rig->groups[1].paused = false;
    rig_reconfigure(rig);
    rig_settle(rig);
    ck_assert_str_eq(rig_text(rig, waiting->response->messages), "a");
}

START_TEST(the_worst_keys_are_the_stuck_then_the_failing_then_the_busy)
{
    rig->settings.dead_letter.len = 0;
    rig_reconfigure(rig);
    rig_enqueue(rig, rig_numbered(rig, "busy%:x", 0, 20));
    rig_receive(rig, 20);
    rig_enqueue(rig, "failing:x");
    fail_next(1, NULL, 9000);
    rig_enqueue(rig, "stuck:x");
    fail_next(1, NULL, 0);
    fail_next(1, NULL, 0);
    rig_enqueue(rig, rig_numbered(rig, "busy%:y failing:y", 0, 20));
    Wire__ListBlocked asked = WIRE(list_blocked, .max_count = 3, .worst_first = true);
    const Wire__BlockedKeys *worst =
        rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_LIST_BLOCKED, &asked))->blocked;
    ck_assert(worst->n_keys == 3 && worst->more);
    assert_text(worst->keys[0]->key, "stuck");
    assert_text(worst->keys[1]->key, "failing");
    assert_text(worst->keys[2]->key, "busy0");
}

START_TEST(reasons_count_towards_the_size_of_a_transfer)
{
    static char reason[LIMIT_REASON_BYTES + 1];
    rig->reason = memset(reason, 'r', LIMIT_REASON_BYTES);
    dead->settings.max_bytes = 16 * 8 * LIMIT_REASON_BYTES; /* A transfer may fill a sixteenth. */
    rig_reconfigure(dead);
    rig_enqueue(rig, rig_numbered(rig, "m%", 0, 40));
    for (int i = 0; i < 2; i++)
        rig_settle_all(rig, rig_receive(rig, 40), NACK, 0);
    ck_assert_uint_eq(rig->transfer->n_messages, 8);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_selector_matches_what_meets_all_of_its_conditions);
    tcase_add_test(tests, the_pages_of_a_find_have_each_match_once);
    tcase_add_test(tests, a_long_search_answers_in_stretches);
    tcase_add_test(tests, a_reason_lasts_through_later_leases_and_owners);
    tcase_add_test(tests, a_nack_that_comes_after_its_lease_still_gives_its_reason);
    tcase_add_test(tests, a_nack_whose_reason_is_too_late_for_the_dead_letter_is_stale);
    tcase_add_loop_test(tests, reasons_that_come_while_a_peek_waits_do_not_swell_its_answer, 0, 2);
    tcase_add_loop_test(tests, a_dead_letter_names_its_group_its_deliveries_and_the_last_reason, 0,
                        2);
    tcase_add_test(tests, the_first_format_drops_a_reason_with_a_warning_and_still_knows_the_group);
    tcase_add_test(tests, reasons_count_towards_the_size_of_a_transfer);
    tcase_add_test(tests, a_redrive_takes_one_message_a_key_or_a_group);
    tcase_add_loop_test(tests, a_skip_of_a_key_is_done_once_and_frees_the_key, 0, 2);
    tcase_add_test(tests, a_paused_group_gets_nothing_while_the_others_go_on);
    tcase_add_test(tests, the_worst_keys_are_the_stuck_then_the_failing_then_the_busy);
}
