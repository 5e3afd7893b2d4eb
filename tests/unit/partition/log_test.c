/* A partition as a log: reads, producers that number their messages, commits and rejects. */
#include "base/random.h"
#include "tests/unit/partition/rig.h"

#define VERDICT(name) WIRE__PRODUCED__VERDICT__##name
#define EXPECT_STORED(produced, seq) ck_assert_uint_eq((produced)->first_seq, seq)

enum {
    LAST_SEQUENCE = 0x7fffffff,
    HOUR_MS = 3600 * 1000,
};

static struct rig *rig;

static void set_up(void)
{
    rig = rig_create("q", SETTINGS(.retain_ms = HOUR_MS));
}

static void tear_down(void)
{
    rig_destroy(rig);
}

static Wire__Request produce_request(uint32_t epoch, uint32_t sequence, const char *words)
{
    Wire__Batch *batch = rig_enqueue_request(rig, words).enqueue;
    rig->enqueues--;
    batch->n_dedup_id_sizes = 0;
    Wire__Produce produce =
        WIRE(produce, .batch = batch, .producer = 7, .epoch = epoch, .sequence = sequence);
    Wire__Request request = rig_request(rig, WIRE__REQUEST__OP_PRODUCE, &produce);
    request.session = 0;
    return request;
}

static const Wire__Produced *produce(uint32_t epoch, uint32_t sequence, const char *words)
{
    const struct rig_exchange *sent = rig_send(rig, produce_request(epoch, sequence, words));
    rig_settle(rig);
    if (!sent->response)
        rig_pass(rig, 500);
    ck_assert_int_eq(sent->response->status, WIRE__STATUS__OK);
    return sent->response->produced;
}

static const Wire__Messages *read_log(Wire__Read read)
{
    return rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_READ, &read))->messages;
}

#define READ(...) read_log((Wire__Read)WIRE(read, __VA_ARGS__))

static uint64_t commit(bool claim, uint64_t generation, uint64_t next_seq)
{
    Wire__Position position =
        WIRE(position, .next_seq = next_seq, .metadata = {4, (uint8_t *)"meta"});
    Wire__Commit asked = WIRE(commit, .claim = claim, .generation = generation,
                              .position = next_seq ? &position : NULL);
    return rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_COMMIT, &asked))->count;
}

/* Enough changes that the journal is replaced by a snapshot, and then a takeover. */
static void snapshot_and_take_over(void)
{
    for (uint64_t before = rig->ledger.journal.commit;
         !bitmap_has(&rig->ledger.journal.deleted, before);) {
        rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_CLOSE_SESSION, NULL));
        rig_open_session(rig);
    }
    rig_take_over(rig);
}

/* The owner changes after `_i` commits of the first attempt. */
START_TEST(a_batch_is_stored_once_wherever_a_takeover_falls)
{
    for (uint32_t sequence = 0; sequence < 20; sequence += 2) {
        rig_send(rig, produce_request(0, sequence, "a b"));
        for (int i = 0; i < _i; i++) {
            log_commit_all(i % 2 ? &rig->ledger.journal : &rig->ledger.messages);
            rig_step(rig);
        }
        rig_take_over(rig);
        EXPECT_STORED(produce(0, sequence, "a b"), sequence + 1);
    }
    snapshot_and_take_over();
    for (uint32_t sequence = 10; sequence < 20; sequence += 2)
        EXPECT_STORED(produce(0, sequence, "a b"), sequence + 1);
    ck_assert_int_eq(produce(0, 8, "a b")->verdict, VERDICT(FORGOTTEN));
    ck_assert_int_eq(produce(0, 19, "b")->verdict, VERDICT(FORGOTTEN));
    ck_assert_uint_eq(rig_describe(rig)->tail, 20);
}

START_TEST(a_lost_batch_does_not_count_as_stored_however_many_were_in_flight)
{
    produce(0, 0, "a");
    rig_send(rig, produce_request(0, 1, "b"));
    rig_step(rig);
    log_commit_all(&rig->ledger.messages);
    for (uint32_t sequence = 2; sequence < 10; sequence++)
        rig_send(rig, produce_request(0, sequence, "lost"));
    for (int i = 0; i < 3; i++) {
        rig->now.steady_ms += 200;
        rig_step(rig);
        log_commit_all(&rig->ledger.journal);
    }
    rig_take_over(rig);
    EXPECT_STORED(produce(0, 2, "c"), 3);
}

START_TEST(producers_leave_room_for_other_sessions)
{
    rig->env.session_limit_bytes = rig->env.session_bytes + (16 << 10);
    Wire__Status status = WIRE__STATUS__OK;
    for (uint64_t id = 1; !status; id++) {
        Wire__Request request = produce_request(0, 0, "a");
        request.produce->producer = id;
        status = rig_ask(rig, request)->status;
    }
    ck_assert_int_eq(status, WIRE__STATUS__FULL);
    rig_open_session(rig);
    ck_assert_str_eq(rig_dequeue(rig, 1), "a");
}

START_TEST(no_batch_overtakes_a_first_one_that_was_refused)
{
    rig->ledger.full_broker = "n1";
    ck_assert_int_eq(rig_ask(rig, produce_request(0, 0, "a"))->status, WIRE__STATUS__FULL);
    rig->ledger.full_broker = NULL;
    ck_assert_int_eq(produce(0, 1, "b")->verdict, VERDICT(OUT_OF_ORDER));
    const struct rig_exchange *early = rig_send(rig, produce_request(0, 1, "b"));
    EXPECT_STORED(produce(0, 0, "a"), 1);
    EXPECT_STORED(early->response->produced, 2);
}

START_TEST(a_batch_waits_for_as_long_as_the_one_before_it_is_held_back)
{
    rig->env.spill_bytes = 2048;
    rig_enqueue(rig, rig_numbered(rig, "x#id-%", 0, 100));
    EXPECT_STORED(produce(0, 0, "a"), 101);
    rig_share_the_node(rig, true);
    const char *large = rig_numbered(rig, "%", 0, 200);
    rig_send(rig, produce_request(0, 1, large));
    rig_send(rig, produce_request(0, 201, large));
    const struct rig_exchange *last = rig_send(rig, produce_request(0, 401, "z"));
    rig->now.steady_ms += 900;
    rig_step(rig);
    rig_settle(rig);
    EXPECT_STORED(last->response->produced, 502);
}

START_TEST(sequences_wrap_and_a_new_epoch_ends_the_old)
{
    EXPECT_STORED(produce(3, LAST_SEQUENCE, "a b"), 1);
    EXPECT_STORED(produce(3, 1, "c"), 3);
    EXPECT_STORED(produce(3, LAST_SEQUENCE, "a b"), 1);
    ck_assert_int_eq(produce(4, 2, "x")->verdict, VERDICT(OUT_OF_ORDER));
    EXPECT_STORED(produce(4, 0, "d"), 4);
    rig_take_over(rig);
    ck_assert_int_eq(produce(3, 2, "x")->verdict, VERDICT(OLD_EPOCH));
}

START_TEST(a_producer_is_remembered_for_a_day)
{
    produce(0, 0, "a");
    rig_pass(rig, 23 * (uint64_t)HOUR_MS);
    EXPECT_STORED(produce(0, 0, "a"), 1);
    rig_pass(rig, 25 * (uint64_t)HOUR_MS);
    ck_assert_uint_eq(rig->env.session_bytes, 0);
}

START_TEST(a_read_gives_what_is_retained_and_changes_nothing)
{
    rig_enqueue(rig, "a b");
    rig_pass(rig, HOUR_MS / 2);
    rig_open_session(rig);
    rig_enqueue(rig, "c d e");
    rig_dequeue(rig, 4);
    rig->ledger.messages.cold = _i;
    ck_assert_str_eq(rig_text(rig, READ(.first_seq = 2, .max_count = 2)), "b c");
    ck_assert_uint_eq(READ(.first_seq = 2, .max_bytes = 1)->through, 2);
    rig_pass(rig, HOUR_MS / 2 + 1000);
    const Wire__Messages *rest = READ(.first_seq = 1);
    ck_assert_str_eq(rig_text(rig, rest), "c d e");
    ck_assert(rest->oldest_stored == 3 && rest->tail == 5 && rest->through == 5);
    ck_assert_uint_eq(READ(.first_seq = UINT64_MAX, .wait_ms = 1000)->n_seq_steps, 0);
    ck_assert_str_eq(rig_peek(rig), "e");
}

START_TEST(a_read_at_the_end_waits_and_says_empty_only_behind_a_fence)
{
    Wire__Read read = WIRE(read, .first_seq = 1, .wait_ms = 1000);
    const struct rig_exchange *waiting =
        rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_READ, &read));
    read.wait_ms = 0;
    const struct rig_exchange *empty =
        rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_READ, &read));
    rig_step(rig);
    ck_assert(!waiting->response && !empty->response);
    rig_enqueue(rig, "a");
    ck_assert_str_eq(rig_text(rig, waiting->response->messages), "a");
    ck_assert_uint_eq(empty->response->messages->n_seq_steps, 0);
}

/* The first messages have no timestamps, nor have some later ones. With `_i`, the buckets are
 * joined. */
START_TEST(a_read_by_time_begins_at_the_first_message_that_is_so_late)
{
    enum {
        BATCH = 500
    };
    size_t count = (_i ? 2200 : 12) * (size_t)BATCH;
    uint64_t *times_ms = memory_zeroed(count, sizeof(*times_ms));
    uint64_t random = suite_seed();
    uint64_t began_ms = rig->now.wall_ms;
    rig->unchecked = true;
    const char *words = rig_numbered(rig, "x", 0, BATCH);
    Wire__Request request = rig_enqueue_request(rig, words);
    for (size_t first = 0; first < count; first += BATCH, rig_pass(rig, 10)) {
        int64_t steps[BATCH];
        bool stamped = first >= 5 * (size_t)BATCH && random_below(&random, 4);
        for (size_t i = 0; i < BATCH; i++) {
            times_ms[first + i] =
                rig->now.wall_ms + (stamped ? random_below(&random, 120) - 100 : 0);
            steps[i] = (int64_t)(times_ms[first + i] - (i ? times_ms[first + i - 1] : 0));
        }
        request.enqueue->timestamp_steps = steps;
        request.enqueue->n_timestamp_steps = stamped ? BATCH : 0;
        request.settled = first / BATCH;
        request.number = rig->enqueues = request.settled + 1;
        rig_do(rig, request);
    }
    for (int trial = 0; trial < 40; trial++) {
        uint64_t time_ms = began_ms + random_below(&random, rig->now.wall_ms + 30 - began_ms);
        size_t index = 0;
        while (index < count && times_ms[index] < time_ms)
            index++;
        const Wire__Messages *found = READ(.from_time_ms = time_ms, .max_count = 1);
        ck_assert_uint_eq(found->n_seq_steps ? found->seq_steps[0] : count + 1, index + 1);
        if (trial == 10)
            rig_take_over(rig);
        if (trial == 20)
            snapshot_and_take_over();
    }
    free(times_ms);
}

START_TEST(only_the_latest_generation_moves_the_pointer)
{
    rig_enqueue(rig, "a b c d");
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->committed->next_seq, 1);
    ck_assert_uint_eq(commit(false, 0, 2), 0);
    uint64_t old = commit(true, 0, 0);
    ck_assert_uint_eq(commit(false, old, 4), old);
    ck_assert_str_eq(rig_peek(rig), "d");
    uint64_t new = commit(true, 0, 0);
    snapshot_and_take_over();
    ck_assert_uint_eq(commit(false, old, 5), 0);
    const Wire__Position *position = rig_describe(rig)->groups[0]->committed;
    ck_assert(position->next_seq == 4 && position->metadata.len == 4);
    ck_assert_uint_eq(commit(false, new, 2), new);
    ck_assert_str_eq(rig_dequeue(rig, 1), "b");
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->committed->next_seq, 3);
    commit(false, new, 99);
    rig_enqueue(rig, "e");
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->committed->next_seq, 99);
}

START_TEST(a_claim_does_not_hold_in_a_queue_that_is_made_anew)
{
    uint64_t old = commit(true, 0, 0);
    tear_down();
    set_up();
    rig_pass(rig, 1000);
    commit(true, 0, 0);
    ck_assert_uint_eq(commit(false, old, 1), 0);
}

START_TEST(a_rejected_message_becomes_a_dead_letter_or_is_given_up)
{
    struct rig *dead = rig_add_dead_letter_queue(rig);
    rig->settings.dead_letter.data = dead->queue.name.data;
    rig->settings.dead_letter.len = _i ? dead->queue.name.len : 0;
    rig_reconfigure(rig);
    rig_enqueue(rig, "k:a k:b");
    const Wire__Messages *first = rig_receive(rig, 1);
    for (int attempt = 0; attempt < 2; attempt++) {
        ck_assert_uint_eq(rig_settle_all(rig, first, WIRE__SETTLE__ACTION__REJECT, 0), 0);
        snapshot_and_take_over();
    }
    if (_i)
        rig_deliver(rig, true);
    ck_assert_str_eq(rig_receive_text(rig, 9), "b");
    ck_assert_str_eq(rig_peek(dead), _i ? "a" : "");
    rig_destroy(dead);
    rig->peer = NULL;
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, a_batch_is_stored_once_wherever_a_takeover_falls, 0, 5);
    tcase_add_test(tests, a_lost_batch_does_not_count_as_stored_however_many_were_in_flight);
    tcase_add_test(tests, producers_leave_room_for_other_sessions);
    tcase_add_test(tests, no_batch_overtakes_a_first_one_that_was_refused);
    tcase_add_test(tests, a_batch_waits_for_as_long_as_the_one_before_it_is_held_back);
    tcase_add_test(tests, sequences_wrap_and_a_new_epoch_ends_the_old);
    tcase_add_test(tests, a_producer_is_remembered_for_a_day);
    tcase_add_loop_test(tests, a_read_gives_what_is_retained_and_changes_nothing, 0, 2);
    tcase_add_test(tests, a_read_at_the_end_waits_and_says_empty_only_behind_a_fence);
    tcase_add_loop_test(tests, a_read_by_time_begins_at_the_first_message_that_is_so_late, 0, 2);
    tcase_add_test(tests, only_the_latest_generation_moves_the_pointer);
    tcase_add_test(tests, a_claim_does_not_hold_in_a_queue_that_is_made_anew);
    tcase_add_loop_test(tests, a_rejected_message_becomes_a_dead_letter_or_is_given_up, 0, 2);
}
