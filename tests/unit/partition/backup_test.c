/* Exports and imports, with a takeover wherever one could fall. */
#include "proto/part.h"
#include "tests/unit/partition/rig.h"

enum {
    EXPORT_ID = 7,
    ARCHIVE = 9,
    EXPORT_TIMEOUT_MS = 10000,
};

static struct rig *source;
static struct rig *target;

static void set_up(void)
{
    source = rig_create("source", (Wire__Settings)WIRE__SETTINGS__INIT);
    target = rig_create("target", (Wire__Settings)WIRE__SETTINGS__INIT);
}

static void tear_down(void)
{
    rig_destroy(source);
    rig_destroy(target);
}

static Wire__Request export_request(Wire__Export__Step step, Wire__ExportCursor *cursor)
{
    Wire__Export asked =
        WIRE(export, .step = step, .id = EXPORT_ID, .patience_ms = EXPORT_TIMEOUT_MS,
             .hold_moves = true, .cursor = cursor);
    return rig_request(source, WIRE__REQUEST__OP_EXPORT_PARTITION, &asked);
}

#define EXPORT_STEP(name) rig_do(source, export_request(WIRE__EXPORT__STEP__##name, NULL))

static uint64_t cut(void)
{
    EXPORT_STEP(BEGIN);
    return EXPORT_STEP(CUT)->count;
}

static Wire__Request import_request(uint64_t number, Wire__Part *part)
{
    Wire__Import asked = WIRE(import, .archive = ARCHIVE, .number = number, .part = part);
    return rig_request(target, WIRE__REQUEST__OP_IMPORT_PARTITION, &asked);
}

static void set_importing(bool importing)
{
    target->queue.archive = ARCHIVE;
    target->queue.importing = importing;
    rig_reconfigure(target);
}

/* The first attempt at each part is cut off by a takeover, after so many commits. */
static void copy_cut(int commits)
{
    set_importing(true);
    Wire__ExportCursor *cursor = NULL;
    for (uint64_t number = 1;; number++) {
        rig_take_over(source);
        const Wire__Exported *exported =
            rig_do(source, export_request(WIRE__EXPORT__STEP__READ, cursor))->exported;
        cursor = exported->next;
        rig_send(target, import_request(number, exported->part));
        for (int i = 0; i < commits; i++) {
            log_commit_all(&target->ledger.journal);
            log_commit_all(&target->ledger.messages);
            rig_step(target);
        }
        rig_take_over(target);
        ck_assert_uint_eq(rig_do(target, import_request(number, exported->part))->count, number);
        if (exported->part->kind_case == WIRE__PART__KIND_END)
            break;
    }
    set_importing(false);
}

static void skip(uint64_t seq)
{
    Wire__Skip which = WIRE(skip, .which_case = WIRE__SKIP__WHICH_SEQ, .seq = seq);
    rig_do(source, rig_request(source, WIRE__REQUEST__OP_SKIP, &which));
}

/* Enough changes that the journal is replaced by a snapshot. */
static void churn(void)
{
    for (int i = 0; i < 40; i++) {
        rig_enqueue(source, "later");
        rig_dequeue(source, 100);
    }
    rig_dequeue(source, 1);
    rig_pass(source, 1000);
    ck_assert_uint_gt(source->ledger.journal.deleted.count, 0);
}

/* With `_i`, the deliveries are in pages at the cut. */
START_TEST(the_reasons_of_nacks_are_exported)
{
    source->env.spill_bytes = _i ? 1024 : source->env.spill_bytes;
    rig_enqueue(source, rig_numbered(source, "k%:m%", 0, 40));
    for (int i = 0; i < 40; i++) {
        source->reason = i % 3 ? rig_numbered(source, "why-%", i, 1) : NULL;
        rig_settle_all(source, rig_receive(source, 1), NACK, 60000);
    }
    cut();
    copy_cut(0);
    Wire__Peek peek = WIRE(peek, .max_count = 40);
    const Wire__Messages *copied =
        rig_do(target, rig_request(target, WIRE__REQUEST__OP_PEEK, &peek))->messages;
    ck_assert_uint_eq(copied->n_failures, 26);
    for (size_t i = 0; i < copied->n_failures; i++)
        ck_assert(slice_equal(
            binary_slice(copied->failures[i]->reason),
            slice_of_text(rig_numbered(target, "why-%", (int)copied->failures[i]->index, 1))));
}

START_TEST(an_import_is_the_partition_as_it_was_cut)
{
    rig_enqueue(source, "a#1 b c#3 d e f");
    ck_assert_str_eq(rig_dequeue(source, 1), "a");
    rig_settle_all(source, rig_receive(source, 1), NACK, 0);
    skip(4);
    skip(6);
    ck_assert_uint_eq(cut(), 3);
    churn();
    source->ledger.messages.cold = true;
    copy_cut(_i);

    const Wire__PartitionState *state = rig_describe(target);
    ck_assert_uint_eq(state->tail, 6);
    ck_assert_uint_eq(state->groups[0]->pointer, 1);
    const Wire__Enqueued *enqueued = rig_enqueue(target, "again#1 again#3 g");
    ck_assert_uint_eq(enqueued->n_duplicate_seqs, 2);
    ck_assert_uint_eq(enqueued->duplicate_seqs[1], 3);
    ck_assert_uint_eq(enqueued->first_seq, 7);
    const Wire__Messages *messages = rig_receive(target, 9);
    ck_assert_str_eq(rig_text(target, messages), "b c e g");
    ck_assert_uint_eq(messages->earlier_deliveries[0], 1);
}

START_TEST(state_too_large_for_one_part_arrives_whole)
{
    enum {
        COUNT = 2 * LIMIT_PART_ROWS + 10
    };
    const char *words = rig_numbered(source, "m#%", 0, COUNT);
    rig_enqueue(source, words);
    const Wire__Messages *all = rig_receive(source, COUNT);
    uint64_t *steps = memory_zeroed(COUNT / 2, sizeof(*steps));
    for (int i = 0; i < COUNT / 2; i++)
        steps[i] = 2;
    Wire__Messages even = *all;
    even.seq_steps = steps;
    even.n_seq_steps = COUNT / 2;
    rig_settle_all(source, &even, ACK, 0);
    ck_assert_uint_eq(cut(), COUNT / 2);
    copy_cut(3);

    ck_assert_uint_eq(rig_enqueue(target, words)->n_duplicate_seqs, COUNT);
    const Wire__Messages *odd = rig_receive(target, COUNT);
    ck_assert_uint_eq(odd->n_earlier_deliveries, COUNT / 2);
    for (int i = 1; i < COUNT / 2; i++)
        ck_assert(odd->seq_steps[i] == 2 && odd->earlier_deliveries[i] == 1);
    free(steps);
}

/* Some deliveries are in pages twice, and some are in pages and in memory. */
START_TEST(what_is_in_pages_arrives_too)
{
    source->env.spill_bytes = target->env.spill_bytes = 2048;
    const char *words = rig_numbered(source, "k%:m#%", 0, 300);
    rig_enqueue(source, words);
    for (uint32_t count = 300; count >= 100; count -= 100) {
        const Wire__Messages *taken[300];
        for (uint32_t i = 0; i < count; i++)
            taken[i] = rig_receive(source, 1);
        for (uint32_t i = 0; i < count; i++)
            rig_settle_all(source, taken[i], NACK, i < count - 100 ? 0 : 5000);
    }
    cut();
    source->ledger.journal.cold = true;
    rig_do(source, rig_request(source, WIRE__REQUEST__OP_PURGE, NULL));
    copy_cut(_i);

    ck_assert_uint_eq(rig_enqueue(target, words)->n_duplicate_seqs, 300);
    ck_assert_uint_eq(rig_describe(target)->groups[0]->delayed, 300);
    rig_pass(target, 5000);
    size_t deliveries = 0;
    for (int i = 0; i < 300; i++) {
        const Wire__Messages *one = rig_receive(target, 1);
        ck_assert_uint_eq(one->earlier_deliveries[0], 3 - (one->seq_steps[0] - 1) / 100);
        deliveries += one->earlier_deliveries[0];
    }
    ck_assert_uint_eq(deliveries, 600);
}

START_TEST(a_message_keeps_its_id_and_a_seq_id_that_comes_again_has_another)
{
    rig_enqueue(source, "a b");
    rig_pass(source, 10);
    rig_enqueue(source, "c");
    skip(2);
    cut();
    rig_enqueue(source, "lost");
    const Wire__Messages *before = rig_receive(source, 9);
    copy_cut(_i);
    rig_enqueue(target, "new");
    const Wire__Messages *after = rig_receive(target, 9);
    ck_assert_str_eq(rig_text(target, after), "a c new");
    for (size_t i = 0; i < 2; i++)
        ck_assert_str_eq(rig_id(target, after, i), rig_id(source, before, i));
    ck_assert_str_ne(rig_id(target, after, 2), rig_id(source, before, 2));
}

START_TEST(timestamps_extras_and_commits_arrive)
{
    Wire__Request request = rig_enqueue_request(source, "a b c");
    request.enqueue->timestamp_steps = (int64_t[]){5000, -4000, 8000};
    request.enqueue->extra_sizes = (uint32_t[]){0, 2, 0};
    request.enqueue->n_timestamp_steps = request.enqueue->n_extra_sizes = 3;
    request.enqueue->extras = (ProtobufCBinaryData){2, (uint8_t *)"xy"};
    rig_do(source, request);
    Wire__Position position = WIRE(position, .next_seq = 2, .metadata = {4, (uint8_t *)"meta"});
    Wire__Commit commit = WIRE(commit, .claim = true, .position = &position);
    rig_do(source, rig_request(source, WIRE__REQUEST__OP_COMMIT, &commit));
    cut();
    copy_cut(1);

    const Wire__Position *kept = rig_describe(target)->groups[0]->committed;
    ck_assert(kept->next_seq == 2 && kept->metadata.len == 4);
    const Wire__Batch *batch = rig_receive(target, 9)->batch;
    ck_assert(batch->timestamp_steps[0] == 1000 && batch->extra_sizes[0] == 2);
    Wire__Read read = WIRE(read, .from_time_ms = 1001);
    ck_assert_str_eq(
        rig_text(target,
                 rig_do(target, rig_request(target, WIRE__REQUEST__OP_READ, &read))->messages),
        "c");
}

START_TEST(a_pin_ends_with_its_client_s_silence)
{
    rig_enqueue(source, "a b");
    cut();
    churn();
    for (int i = 0; i < 3; i++) {
        EXPORT_STEP(KEEP);
        rig_pass(source, EXPORT_TIMEOUT_MS - 1);
    }
    rig_take_over(source);
    ck_assert(!bitmap_has(&source->ledger.messages.deleted, 1));
    rig_pass(source, EXPORT_TIMEOUT_MS + 1000);
    ck_assert_uint_eq(log_stored_bytes(&source->ledger.messages), 0);
    ck_assert_int_eq(rig_ask(source, export_request(WIRE__EXPORT__STEP__READ, NULL))->status,
                     WIRE__STATUS__INVALID);
}

/* A deposed owner may hold a cut that is not the one that the client was told of. */
START_TEST(nothing_is_read_of_a_cut_that_is_not_committed)
{
    rig_enqueue(source, "a b");
    EXPORT_STEP(BEGIN);
    rig_send(source, export_request(WIRE__EXPORT__STEP__CUT, NULL));
    struct rig_exchange *read = rig_send(source, export_request(WIRE__EXPORT__STEP__READ, NULL));
    rig_step(source);
    ck_assert_ptr_null(read->response);
    rig_settle(source);
    ck_assert_str_eq(rig_text(source, read->response->exported->part->messages->messages), "a b");
}

START_TEST(what_an_export_has_read_is_trimmed)
{
    rig_enqueue(source, "a b");
    cut();
    churn();
    Wire__ExportCursor *next = EXPORT_STEP(READ)->exported->next;
    rig_pass(source, 1000);
    ck_assert_uint_gt(log_stored_bytes(&source->ledger.messages), 0);
    rig_do(source, export_request(WIRE__EXPORT__STEP__READ, next));
    rig_pass(source, 1000);
    rig_take_over(source);
    ck_assert_uint_eq(log_stored_bytes(&source->ledger.messages), 0);
}

START_TEST(dead_letters_stand_still_around_a_cut)
{
    source->peer = target;
    source->settings.max_deliveries = 1;
    source->settings.dead_letter = target->queue.name;
    rig_reconfigure(source);
    rig_enqueue(source, "x:a y:b");
    const Wire__Messages *first = rig_receive(source, 1);
    const Wire__Messages *second = rig_receive(source, 1);
    rig_settle_all(source, first, NACK, 0);
    struct rig_exchange *begin = rig_send(source, export_request(WIRE__EXPORT__STEP__BEGIN, NULL));
    rig_settle_all(source, second, NACK, 0);
    ck_assert_ptr_null(begin->response);
    rig_deliver(source, true);
    ck_assert_int_eq(begin->response->status, WIRE__STATUS__OK);

    ck_assert_uint_eq(EXPORT_STEP(CUT)->count, 1);
    rig_take_over(source);
    rig_pass(source, 2000);
    ck_assert_ptr_null(source->transfer);
    EXPORT_STEP(RESUME);
    rig_deliver(source, true);
    ck_assert_str_eq(rig_peek(target), "a b");
}

START_TEST(a_partition_without_its_last_part_serves_nobody)
{
    rig_enqueue(source, "a b");
    cut();
    set_importing(true);
    Wire__Part *part = EXPORT_STEP(READ)->exported->part;
    ck_assert_int_eq(rig_ask(target, import_request(2, part))->status, WIRE__STATUS__INVALID);
    rig_do(target, import_request(1, part));
    set_importing(false);
    Wire__Take take = WIRE(take, .max_count = 1);
    ck_assert_int_eq(rig_ask(target, rig_take_request(target, take))->status, WIRE__STATUS__BUSY);
    ck_assert_int_eq(rig_ask(target, rig_enqueue_request(target, "c"))->status, WIRE__STATUS__BUSY);
}

START_TEST(a_part_with_messages_and_no_seq_ids_is_refused)
{
    rig_enqueue(source, "a b");
    cut();
    set_importing(true);
    Wire__Part *part = EXPORT_STEP(READ)->exported->part;
    part->messages->messages->n_seq_steps = 0;
    ck_assert_int_eq(rig_ask(target, import_request(1, part))->status, WIRE__STATUS__INVALID);
}

START_TEST(a_part_never_enters_an_ordinary_queue)
{
    rig_enqueue(source, "a");
    cut();
    Wire__Part *part = EXPORT_STEP(READ)->exported->part;
    ck_assert_int_eq(rig_ask(target, import_request(1, part))->status, WIRE__STATUS__EXISTS);
    ck_assert_uint_eq(rig_describe(target)->tail, 0);
}

START_TEST(an_export_stops_at_a_damaged_message)
{
    rig_enqueue(source, "a b c");
    cut();
    bitmap_add(&source->ledger.messages.damaged, 2, 2);
    ck_assert_int_eq(rig_ask(source, export_request(WIRE__EXPORT__STEP__READ, NULL))->status,
                     WIRE__STATUS__DAMAGED);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, an_import_is_the_partition_as_it_was_cut, 0, 4);
    tcase_add_test(tests, state_too_large_for_one_part_arrives_whole);
    tcase_add_loop_test(tests, what_is_in_pages_arrives_too, 0, 2);
    tcase_add_loop_test(tests, a_message_keeps_its_id_and_a_seq_id_that_comes_again_has_another, 0,
                        2);
    tcase_add_test(tests, timestamps_extras_and_commits_arrive);
    tcase_add_test(tests, a_pin_ends_with_its_client_s_silence);
    tcase_add_test(tests, nothing_is_read_of_a_cut_that_is_not_committed);
    tcase_add_test(tests, what_an_export_has_read_is_trimmed);
    tcase_add_test(tests, dead_letters_stand_still_around_a_cut);
    tcase_add_test(tests, a_partition_without_its_last_part_serves_nobody);
    tcase_add_test(tests, a_part_with_messages_and_no_seq_ids_is_refused);
    tcase_add_test(tests, a_part_never_enters_an_ordinary_queue);
    tcase_add_test(tests, an_export_stops_at_a_damaged_message);
    tcase_add_loop_test(tests, the_reasons_of_nacks_are_exported, 0, 2);
}
