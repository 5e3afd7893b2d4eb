/* What a large backlog may cost: work is counted in bytes of arrays built, and the index in bytes.
 */
#include "tests/unit/partition/rig.h"

static size_t bytes_built;

/* The linker sends every realloc here. */
void *real_realloc(void *memory, size_t size) __asm__("__real_realloc");
void *counted_realloc(void *memory, size_t size) __asm__("__wrap_realloc");

void *counted_realloc(void *memory, size_t size)
{
    bytes_built += size;
    return real_realloc(memory, size);
}

static uint64_t skip_key(struct rig *rig, const char *key)
{
    Wire__Skip skip =
        WIRE(skip, .which_case = WIRE__SKIP__WHICH_KEY, .key = {strlen(key), (uint8_t *)key});
    return rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SKIP, &skip))->count;
}

/* What is done spans four chunks of a bitmap. A pass builds a few copies of the one that changes.
 */
START_TEST(a_trim_pass_does_not_rebuild_what_is_done)
{
    struct rig *rig = rig_create("q", SETTINGS(.retain_ms = _i ? 100 : 0));
    rig->unchecked = true;
    rig_enqueue(rig, rig_numbered(rig, "bad:x k%:x", 0, 100000));
    rig_receive(rig, 1);
    while (*rig_dequeue(rig, 20000))
        continue;
    for (int round = 0; round < 6; round++) {
        rig_enqueue(rig, "bad:x good:y");
        rig_settle_all(rig, rig_receive(rig, 1), ACK, 0);
        bytes_built = 0;
        rig_pass(rig, 1000);
        if (round > 1)
            ck_assert_uint_lt(bytes_built, 4 * (size_t)CHUNK_VALUES / 8);
    }
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_CLOSE_SESSION, NULL));
    rig_pass(rig, 1000);
    ck_assert_uint_eq(rig->ledger.messages.trimmed.count, 100006);
    rig_destroy(rig);
}

START_TEST(an_inspection_leaves_the_index_as_it_was)
{
    struct rig *rig = rig_create("q", SETTINGS(.partitions = 1));
    rig->unchecked = true;
    rig->ledger.messages.cold = _i;
    rig_enqueue(rig, rig_numbered(rig, "bad:x k%:x", 0, 2000));
    rig_receive(rig, 1);
    size_t before = rig->env.index_bytes;
    Wire__ListBlocked list = WIRE__LIST_BLOCKED__INIT;
    const Wire__BlockedKeys *blocked =
        rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_LIST_BLOCKED, &list))->blocked;
    ck_assert(blocked->n_keys == 1 && blocked->keys[0]->waiting == 1999);
    ck_assert_uint_eq(skip_key(rig, "mistyped"), 0);
    ck_assert_uint_eq(skip_key(rig, "k1999"), 1);
    ck_assert_uint_eq(skip_key(rig, "k1999"), 0);
    ck_assert_uint_eq(rig->env.index_bytes, before);
    rig_destroy(rig);
}

START_TEST(without_pages_a_group_that_indexes_all_it_may_leaves_a_share_for_another)
{
    struct rig *rig = rig_create("q", SETTINGS(.partitions = 1));
    rig->unchecked = true;
    rig->env.format = FORMAT_FIRST;
    rig->env.waiting_limit_bytes = 4 << 20;
    rig_add_group(rig, "other");
    rig_enqueue(rig, "bad:x");
    rig->group = "other";
    rig_receive(rig, 1);
    for (int i = 0; i < 300; i++)
        rig_enqueue(rig, "bad:x");
    rig_enqueue(rig, rig_numbered(rig, "k%:x", 0, 10000));
    rig->group = "";
    rig_receive(rig, 1);
    ck_assert_uint_lt(rig_receive(rig, 10000)->n_seq_steps, 10000);
    rig->group = "other";
    ck_assert_uint_eq(rig_receive(rig, 1)->n_seq_steps, 1);
    rig_destroy(rig);
}

static const Wire__Enqueued *enqueue_ids(struct rig *rig, int first, int count)
{
    return rig_enqueue(rig, rig_numbered(rig, "x#id-%", first, count));
}

/* The journal commits once for each step, and the owner changes after `_i` steps of a snapshot. */
START_TEST(many_dedup_ids_are_saved_in_pieces_and_survive_a_takeover_at_any)
{
    const int ids = 3000;
    struct rig *rig = rig_create("q", SETTINGS(.dedup_window_ms = 60000));
    rig->unchecked = true;
    struct log *journal = &rig->ledger.journal;
    for (int first = 0; first < ids; first += 100) {
        enqueue_ids(rig, first, 100);
        rig_dequeue(rig, 100);
    }
    Wire__OpenSession open = WIRE__OPEN_SESSION__INIT;
    uint64_t saved_by = journal->commit;
    for (int pieces = 0; pieces < _i * _i && !bitmap_has(&journal->trimmed, saved_by);) {
        size_t before = journal->entries.count;
        if (pieces)
            rig_step(rig);
        else
            rig_send(rig, rig_request(rig, WIRE__REQUEST__OP_OPEN_SESSION, &open));
        size_t bytes = 0;
        for (size_t i = before; i < journal->entries.count; i++)
            bytes += journal->entries.items[i].bytes.size;
        ck_assert_uint_lt(bytes, 10 * (size_t)ids);
        pieces += pieces || bytes > rig->env.round_bytes;
        log_commit_all(journal);
    }
    for (int takeovers = 0; takeovers < 2; takeovers++) {
        rig_take_over(rig);
        const Wire__Enqueued *again = enqueue_ids(rig, 0, ids);
        ck_assert_uint_eq(again->n_duplicate_seqs, ids);
        for (int i = 0; i < ids; i++)
            ck_assert_uint_eq(again->duplicate_seqs[i], i + 1);
        rig_open_session(rig);
    }
    ck_assert(_i == 0 || bitmap_has(&journal->trimmed, saved_by));
    rig_destroy(rig);
}

/* Each session has dequeued a message, and some go on while the pieces are written. */
START_TEST(many_sessions_are_saved_in_pieces_and_keep_their_answers)
{
    enum {
        SESSIONS = 600
    };
    struct rig *rig = rig_create("q", SETTINGS(.partitions = 1));
    rig->unchecked = true;
    struct log *journal = &rig->ledger.journal;
    rig_enqueue(rig, rig_numbered(rig, "%", 0, 2 * SESSIONS));
    Wire__Request takes[SESSIONS];
    const char *taken[SESSIONS];
    for (int i = 0; i < 2 * SESSIONS; i++) {
        int index = i < SESSIONS ? i : i * 7 % SESSIONS;
        if (i < SESSIONS)
            rig_open_session(rig);
        rig->session = i < SESSIONS ? rig->session : takes[index].session;
        rig->others = i / SESSIONS;
        takes[index] = rig_take_request(rig, (Wire__Take)WIRE(take, .max_count = 1));
        size_t before = journal->entries.count;
        const struct rig_exchange *take = rig_send(rig, takes[index]);
        ck_assert_uint_lt(journal->entries.count - before, 30);
        if (i < SESSIONS || i % 100 == _i)
            rig_settle(rig);
        log_commit_all(journal);
        taken[index] = rig_numbered(rig, "%", i, 1);
        ck_assert(!take->response || take->response->status == WIRE__STATUS__OK);
        if (i >= SESSIONS && i % 290 == _i)
            rig_take_over(rig);
    }
    rig_pass(rig, 1000);
    rig_take_over(rig);
    for (int i = 0; i < SESSIONS; i++)
        ck_assert_str_eq(rig_text(rig, rig_do(rig, takes[i])->messages), taken[i]);
    ck_assert_uint_eq(rig->ledger.messages.deleted.count, SESSIONS);
    rig_destroy(rig);
}

/* The index is full of the one key's backlog while that is leased. With `_i` the lease stays. */
START_TEST(a_backlog_that_flows_is_not_spilled_and_one_that_stops_is_passed)
{
    struct rig *rig = rig_create("q", SETTINGS(.partitions = 1));
    rig->unchecked = true;
    rig->env.spill_bytes = 512 << 10;
    rig_enqueue(rig, rig_numbered(rig, "k:%", 0, 50000));
    rig_enqueue(rig, "free:free");
    rig_settle_all(rig, rig_receive(rig, 1), ACK, 0);
    const Wire__Messages *held = rig_receive(rig, 1);
    Wire__Take take = WIRE(take, .max_count = 1);
    const struct rig_exchange *sent = rig_send(rig, rig_take_request(rig, take));
    rig_settle(rig);
    if (_i)
        rig_pass(rig, 100);
    else
        rig_settle_all(rig, held, ACK, 0);
    ck_assert_str_eq(rig_text(rig, sent->response->messages), _i ? "free" : "2");
    ck_assert_int_eq(log_stored_bytes(&rig->ledger.journal) > 100000, _i);
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, many_dedup_ids_are_saved_in_pieces_and_survive_a_takeover_at_any, 0,
                        12);
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, a_backlog_that_flows_is_not_spilled_and_one_that_stops_is_passed, 0,
                        2);
    tcase_add_loop_test(tests, many_sessions_are_saved_in_pieces_and_keep_their_answers, 0, 3);
    tcase_add_loop_test(tests, a_trim_pass_does_not_rebuild_what_is_done, 0, 2);
    tcase_add_loop_test(tests, an_inspection_leaves_the_index_as_it_was, 0, 2);
    tcase_add_test(tests, without_pages_a_group_that_indexes_all_it_may_leaves_a_share_for_another);
}
