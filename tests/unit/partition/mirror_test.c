/* What a copy gets from its source, and what the source keeps for it. */
#include "base/random.h"
#include "tests/unit/partition/mirror_rig.h"

#include <stdio.h>

enum {
    MODEL_SEEDS = 24,
    MODEL_STEPS = 120,
};

/* ---- Single rules */

START_TEST(the_source_keeps_what_the_copy_lacks_and_lets_go_of_the_rest)
{
    begin();
    catch_up(GO_ON);
    for (int i = 0; i < 60; i++) {
        rig_enqueue(source, "x");
        rig_dequeue(source, 1);
    }
    rig_pass(source, 5000);
    rig_take_over(source);
    ck_assert_uint_eq(source->ledger.messages.deleted.count, 0);
    ck_assert_uint_eq(mirror_state()->lag_messages, 60);
    ck_assert_uint_ge(mirror_state()->lag_ms, 4000);
    uint64_t entries = source->ledger.journal.deleted.count;
    catch_up(GO_ON);
    ck_assert_uint_eq(rig_describe(copy)->groups[0]->pointer, 60);
    ck_assert_uint_eq(mirror_state()->lag_ms + mirror_state()->lag_messages, 0);
    rig_dequeue(source, 1);
    rig_pass(source, 1000);
    ck_assert_uint_eq(source->ledger.messages.deleted.count, 60);
    ck_assert_uint_gt(source->ledger.journal.deleted.count, entries + 60);
}

/* With `_i`, the disks fill before the bound is reached. */
START_TEST(a_mirror_that_is_in_the_way_breaks_whoever_owns_the_source)
{
    keep_bytes = _i ? KEEP_BYTES : 20000;
    begin();
    catch_up(GO_ON);
    for (int i = 0; i < 30; i++) {
        rig_enqueue(source, rig_numbered(source, "message-%", 0, 60));
        rig_dequeue(source, 60);
        rig_pass(source, 500);
        rig_take_over(source);
    }
    source->ledger.full_broker = _i ? "n1" : NULL;
    rig_pass(source, 2000);
    ck_assert_int_eq(mirror_state()->broken,
                     _i ? WIRE__BREAK__BREAK_DISK_FULL : WIRE__BREAK__BREAK_KEEP_BYTES);
    rig_dequeue(source, 1);
    rig_pass(source, 1000);
    ck_assert_uint_eq(source->ledger.messages.deleted.count, 1800);
    ck_assert(apply(poll(GO_ON), 0)->broken);
}

START_TEST(a_copy_that_is_promoted_has_no_half_of_a_batch_and_knows_the_ids_that_it_has)
{
    begin();
    catch_up(GO_ON);
    rig_enqueue(source, "a#1 b#2");
    rig_enqueue(source, "c#3 d#4 e#5");
    ck_assert_uint_eq(apply(read_messages(0, 4), 0)->tail, 2);
    promote();
    rig_take_over(copy);
    ck_assert_uint_eq(rig_enqueue(copy, "a#1 b#2 c#3")->n_duplicate_seqs, 2);
    ck_assert_str_eq(rig_dequeue(copy, 9), "a b c");
}

START_TEST(progress_waits_for_its_messages_and_a_gap_is_refused)
{
    begin();
    catch_up(GO_ON);
    rig_enqueue(source, "a");
    rig_enqueue(source, "b");
    rig_dequeue(source, 2);
    uint64_t position = standing()->position;
    struct rig_exchange *changes = rig_send(copy, apply_request(poll(GO_ON), position));
    struct rig_exchange *second = rig_send(copy, apply_request(read_messages(1, 2), 0));
    rig_pass(copy, 1000);
    ck_assert_int_eq(changes->response->status, WIRE__STATUS__EXISTS);
    ck_assert_int_eq(second->response->status, WIRE__STATUS__EXISTS);
    ck_assert(standing()->tail == 0 && standing()->position == position);
}

START_TEST(a_lease_is_counted_once_however_often_it_is_brought)
{
    rig_enqueue(source, "a");
    begin();
    catch_up(GO_ON);
    rig_settle_all(source, rig_receive(source, 1), NACK, 0);
    uint64_t position = standing()->position;
    Wire__Feed *shorter = FOLLOW(POLL, .position = position);
    rig_receive(source, 1);
    Wire__Feed *longer = FOLLOW(POLL, .position = position);
    apply(shorter, position);
    rig_take_over(copy);
    apply(longer, position);
    apply(shorter, position);
    promote();
    ck_assert_uint_eq(rig_receive(copy, 1)->earlier_deliveries[0], 2);
}

START_TEST(the_change_that_gives_a_dead_letter_up_names_where_it_has_arrived)
{
    source->settings = SETTINGS(.max_deliveries = 1, TO_DEAD);
    struct rig *dead = rig_add_dead_letter_queue(source);
    rig_enqueue(dead, "earlier");
    rig_enqueue(source, "a b");
    for (uint64_t seq = 2; seq <= 3; seq++) {
        rig_settle_all(source, rig_receive(source, 1), NACK, 0);
        rig_deliver(source, true);
        if (seq == 2)
            begin();
        copy_messages();
        const Wire__FeedChanges *changes = poll(GO_ON)->changes;
        ck_assert(changes->n_arrivals == 1 && changes->arrivals[0]->queue_id == dead->queue.id);
        ck_assert_uint_eq(changes->arrivals[0]->seq, seq);
        catch_up(GO_ON);
    }
    source->peer = NULL;
    rig_destroy(dead);
}

START_TEST(a_source_stops_only_when_drained_and_still_answers_a_repeat)
{
    begin();
    Wire__Request stored = rig_enqueue_request(source, "a b");
    rig_do(source, stored);
    const Wire__Messages *held = rig_receive(source, 1);
    catch_up(STOP);
    ck_assert(!standing()->ended);
    ck_assert_str_eq(rig_dequeue(source, 1), "");
    rig_settle_all(source, held, ACK, 0);
    poll(STOP);
    rig_take_over(source);
    ck_assert_uint_eq(rig_do(source, stored)->enqueued->first_seq, 1);
    ck_assert_int_eq(rig_ask(source, rig_enqueue_request(source, "c"))->status,
                     WIRE__STATUS__INVALID);
    catch_up(STOP);
    ck_assert(standing()->ended && !standing()->abandoned_leases);
    promote();
    ck_assert_str_eq(rig_dequeue(copy, 9), "b");
}

START_TEST(a_source_whose_mirror_dies_in_a_drain_delivers_again)
{
    begin();
    rig_enqueue(source, "a");
    catch_up(WIRE__FOLLOW__HANDOVER__DRAIN);
    struct rig_exchange *waiting = rig_send(
        source, rig_take_request(source, (Wire__Take)WIRE(take, .max_count = 1, .wait_ms = 20000)));
    rig_settle(source);
    ck_assert(!waiting->response);
    rig_pass(source, 5000);
    ck_assert_str_eq(rig_text(source, waiting->response->messages), "a");
}

START_TEST(a_message_that_the_source_has_lost_holds_the_mirror_until_it_is_skipped)
{
    begin();
    catch_up(GO_ON);
    rig_enqueue(source, "a b#2 c");
    bitmap_add_one(&source->ledger.messages.damaged, 2);
    apply(read_messages(0, 3), 0);
    Wire__Follow rest =
        WIRE(follow, .step = WIRE__FOLLOW__STEP__MESSAGES, .after_seq = 1, .last_seq = 3);
    ck_assert_int_eq(rig_ask(source, follow_request(rest))->status, WIRE__STATUS__DAMAGED);
    Wire__Skip skip = WIRE(skip, .which_case = WIRE__SKIP__WHICH_DAMAGED, .damaged = true);
    rig_do(source, rig_request(source, WIRE__REQUEST__OP_SKIP, &skip));
    apply(read_messages(1, 3), 0);
    apply(read_messages(2, 3), 0);
    promote();
    rig_enqueue(copy, "b#2");
    ck_assert_str_eq(rig_dequeue(copy, 9), "a c b");
}

START_TEST(ids_that_a_purge_forgets_are_forgotten_at_the_copy_and_later_ones_stay)
{
    copy->env.spill_bytes = _i ? 1024 : copy->env.spill_bytes;
    begin();
    rig_enqueue(source, rig_numbered(source, "x#old-%", 0, 50));
    Wire__Purge purge = WIRE(purge, .forget_dedup_ids = true);
    rig_do(source, rig_request(source, WIRE__REQUEST__OP_PURGE, &purge));
    rig_enqueue(source, "x#new");
    catch_up(GO_ON);
    promote();
    rig_take_over(copy);
    ck_assert_uint_eq(rig_enqueue(copy, "x#old-0 x#old-49 x#new")->n_duplicate_seqs, 1);
}

/* ---- Random histories */

/* Each group's messages up to `last`, with their ids, deliveries and reasons. */
static const char *view_of(struct rig *rig, uint64_t last)
{
    struct buffer text = {0};
    for (size_t group = 0; group < 2; group++) {
        rig->group = group ? "second" : "";
        Wire__Peek peek = WIRE(peek, .max_count = 4000);
        const Wire__Messages *found =
            rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_PEEK, &peek))->messages;
        uint64_t seq = 0;
        for (size_t i = 0, failure = 0;
             i < found->n_seq_steps && (seq += found->seq_steps[i]) <= last; i++) {
            bool failed = failure < found->n_failures && found->failures[failure]->index == i;
            ProtobufCBinaryData reason = failed ? found->failures[failure++]->reason
                                                : (ProtobufCBinaryData){0, (uint8_t *)""};
            char line[128];
            int size = snprintf(line, sizeof(line), "%zu/%s/%u/%.*s ", group, rig_id(rig, found, i),
                                found->n_earlier_deliveries ? found->earlier_deliveries[i] : 0,
                                (int)reason.len, (const char *)reason.data);
            buffer_append(&text, line, (size_t)size);
        }
    }
    rig->group = "";
    buffer_append(&text, "", 1);
    const char *kept = memory_must(arena_copy(&rig->arena, text.data, text.size));
    buffer_free(&text);
    return kept;
}

static void act_at_source(uint64_t *random, int step)
{
    source->group = random_below(random, 2) ? "second" : "";
    uint32_t count = 1 + (uint32_t)random_below(random, 5);
    Wire__Seek seek = WIRE(seek, .to_case = WIRE__SEEK__TO_SEQ, .seq = random_below(random, 60));
    uint64_t choice = random_below(random, 12);
    source->reason = random_below(random, 2) ? rig_numbered(source, "why-%", step, 1) : NULL;
    if (choice < 4)
        rig_enqueue(source, rig_numbered(source, "k%:m#id-%", 5 * step, (int)count));
    else if (choice < 6)
        rig_dequeue(source, count);
    else if (choice < 9)
        rig_settle_all(source, rig_receive(source, count), choice == 6 ? ACK : NACK,
                       choice == 8 ? 700 : 0);
    else if (choice == 9)
        rig_do(source, rig_request(source, WIRE__REQUEST__OP_SEEK, &seek));
    else if (choice == 10)
        rig_pass(source, 400);
    else
        rig_take_over(source);
}

/* The first attempt is cut off by a takeover after a few commits. */
static void apply_twice(uint64_t *random, Wire__Feed *feed, uint64_t position)
{
    rig_send(copy, apply_request(feed, position));
    for (uint64_t commits = random_below(random, 3); commits > 0; commits--) {
        log_commit_all(random_below(random, 2) ? &copy->ledger.journal : &copy->ledger.messages);
        rig_step(copy);
    }
    rig_take_over(copy);
    apply(feed, position);
}

START_TEST(after_any_history_the_copy_is_what_the_source_was_when_it_was_polled)
{
    uint64_t random = (uint64_t)_i;
    source->env.spill_bytes = _i % 2 ? 600 : source->env.spill_bytes;
    copy->env.spill_bytes = _i % 3 ? 600 : copy->env.spill_bytes;
    rig_add_group(source, "second");
    rig_add_group(copy, "second");
    for (int step = 0; step < MODEL_STEPS / 4; step++)
        act_at_source(&random, step);
    begin();
    for (int step = MODEL_STEPS / 4; step < MODEL_STEPS;) {
        for (uint64_t acts = random_below(&random, 12); acts > 0; acts--)
            act_at_source(&random, step++);
        uint64_t tail = rig_describe(source)->tail;
        const char *was = view_of(source, tail);
        Wire__CopyState *state = standing();
        Wire__Feed *changes = FOLLOW(POLL, .position = state->position);
        act_at_source(&random, step++);
        if (state->tail < tail && (state->has_cut || state->tail < changes->cut_seq))
            apply_twice(&random, read_messages(state->tail, state->tail + random_below(&random, 9)),
                        0);
        copy_messages();
        apply_twice(&random, changes, state->position);
        rig_pass(copy, 300);
        ck_assert_str_eq(view_of(copy, tail), was);
    }
    catch_up(GO_ON);
    promote();
    const char *all = rig_numbered(source, "m#id-%", 0, 5 * MODEL_STEPS);
    const Wire__Enqueued *known = rig_enqueue(source, all);
    const Wire__Enqueued *copied = rig_enqueue(copy, all);
    ck_assert(copied->first_seq == known->first_seq &&
              copied->n_duplicate_seqs == known->n_duplicate_seqs);
    ck_assert_mem_eq(copied->duplicate_seqs, known->duplicate_seqs,
                     known->n_duplicate_seqs * sizeof(uint64_t));
}

/* While one feed waits for a page of one group, the other takes that change and goes on to a change
 * of the other group. */
START_TEST(two_feeds_of_the_same_changes_keep_the_groups_deliveries_apart)
{
    uint64_t random = (uint64_t)_i;
    copy->env.spill_bytes = 300;
    rig_add_group(source, "second");
    rig_add_group(copy, "second");
    begin();
    rig_enqueue(source, rig_numbered(source, "k%:m", 0, 8));
    catch_up(GO_ON);
    for (int step = 0; step < 40; step++) {
        source->group = random_below(&random, 2) ? "second" : "";
        source->reason = rig_numbered(source, "why-%", step, 1);
        rig_settle_all(source, rig_receive(source, 1 + (uint32_t)random_below(&random, 2)), NACK,
                       0);
    }
    uint64_t position = standing()->position;
    Wire__Feed *changes = poll(GO_ON);
    copy->ledger.journal.cold = true;
    rig_send(copy, apply_request(changes, position));
    apply(changes, position);
    ck_assert_str_eq(view_of(copy, 8), view_of(source, 8));
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_source_keeps_what_the_copy_lacks_and_lets_go_of_the_rest);
    tcase_add_loop_test(tests, a_mirror_that_is_in_the_way_breaks_whoever_owns_the_source, 0, 2);
    tcase_add_test(tests,
                   a_copy_that_is_promoted_has_no_half_of_a_batch_and_knows_the_ids_that_it_has);
    tcase_add_test(tests, progress_waits_for_its_messages_and_a_gap_is_refused);
    tcase_add_test(tests, a_lease_is_counted_once_however_often_it_is_brought);
    tcase_add_test(tests, the_change_that_gives_a_dead_letter_up_names_where_it_has_arrived);
    tcase_add_test(tests, a_source_stops_only_when_drained_and_still_answers_a_repeat);
    tcase_add_test(tests, a_source_whose_mirror_dies_in_a_drain_delivers_again);
    tcase_add_test(tests, a_message_that_the_source_has_lost_holds_the_mirror_until_it_is_skipped);
    tcase_add_loop_test(
        tests, ids_that_a_purge_forgets_are_forgotten_at_the_copy_and_later_ones_stay, 0, 2);
    tcase_add_loop_test(tests, after_any_history_the_copy_is_what_the_source_was_when_it_was_polled,
                        0, MODEL_SEEDS);
    tcase_add_loop_test(tests, two_feeds_of_the_same_changes_keep_the_groups_deliveries_apart, 0,
                        MODEL_SEEDS);
}
