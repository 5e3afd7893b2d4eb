/* What an owner makes of a partition that has lost entries, or that a newer shardq has written. */
#include "base/random.h"
#include "tests/unit/partition/rig.h"

#include <stdio.h>

static void cut(struct log *log, uint64_t end)
{
    while (log->entries.count > end)
        free((void *)log->entries.items[--log->entries.count].bytes.data);
    log->commit = end;
    bitmap_remove(&log->deleted, end + 1, INT64_MAX);
    bitmap_remove(&log->damaged, end + 1, INT64_MAX);
    /* A new owner knows nothing of the trims, and finds those entries missing. */
    bitmap_unite(&log->damaged, &log->deleted);
    bitmap_free(&log->deleted);
}

static void begin_owner(struct rig *rig, struct accepted_loss loss)
{
    if (rig->coordinator)
        coordinator_destroy(rig->coordinator);
    ledger_depose(&rig->ledger);
    rig->coordinator = coordinator_create(&rig->env, &rig->ledger, rig->queue.id, &rig->queue);
    coordinator_salvage(rig->coordinator, loss);
}

static struct accepted_loss lose(struct rig *rig, uint64_t messages_end, uint64_t journal_end)
{
    coordinator_destroy(rig->coordinator);
    rig->coordinator = NULL;
    cut(&rig->ledger.messages, messages_end);
    cut(&rig->ledger.journal, journal_end);
    return (struct accepted_loss){true, messages_end, journal_end, 1};
}

static void salvage(struct rig *rig, struct accepted_loss loss)
{
    begin_owner(rig, loss);
    rig_settle(rig);
    ck_assert_msg(coordinator_ready(rig->coordinator), "%s", coordinator_problem(rig->coordinator));
    rig_open_session(rig);
}

START_TEST(seq_ids_that_the_journal_names_are_not_given_again_but_their_dedup_ids_are)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    rig_enqueue(rig, "a#1 b#2");
    rig_enqueue(rig, "c#3 d#4");
    ck_assert_str_eq(rig_text(rig, rig_receive(rig, 3)), "a b c");
    struct accepted_loss loss = lose(rig, 2, rig->ledger.journal.commit);
    /* The first owners die on the way, each a step further. */
    for (int steps = 1; steps <= _i; steps++) {
        begin_owner(rig, loss);
        for (int step = 0; step < steps; step++) {
            log_commit_all(&rig->ledger.messages);
            rig_step(rig);
        }
    }
    salvage(rig, loss);
    ck_assert_uint_eq(rig_describe(rig)->n_damaged, 0);
    ck_assert_uint_eq(rig_enqueue(rig, "again#2")->n_duplicate_seqs, 1);
    ck_assert_uint_eq(rig_enqueue(rig, "c#3")->first_seq, 5);
    salvage(rig, loss);
    rig_pass(rig, 60000);
    ck_assert_str_eq(rig_dequeue(rig, 9), "a b c");
    rig_destroy(rig);
}

START_TEST(dead_letters_arrive_although_the_journal_has_forgotten_earlier_ones)
{
    struct rig *dead = rig_create("dead", (Wire__Settings)WIRE__SETTINGS__INIT);
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE(settings, .max_deliveries = 1,
                                                           .dead_letter = {4, (uint8_t *)"dead"}));
    rig->peer = dead;
    rig_enqueue(rig, "a");
    uint64_t journal_end = rig->ledger.journal.commit;
    const Wire__Messages *before = rig_receive(rig, 1);
    rig_settle_all(rig, before, NACK, 0);
    rig_deliver(rig, true);
    salvage(rig, lose(rig, 1, journal_end));

    const Wire__Messages *after = rig_receive(rig, 1);
    ck_assert_uint_eq(rig_settle_all(rig, before, ACK, 0), 1);
    rig_settle_all(rig, after, NACK, 0);
    rig_deliver(rig, true);
    ck_assert_str_eq(rig_dequeue(dead, 9), "a a");
    rig_destroy(rig);
    rig_destroy(dead);
}

enum {
    MESSAGES = 60
};

/* Returns a bit for each message that was acked. */
static uint64_t work(struct rig *rig, uint64_t *random)
{
    uint64_t acked = 0;
    for (int seq = 1; seq <= MESSAGES; seq++) {
        char word[32];
        snprintf(word, sizeof(word), "k%d:m#d%d", (int)random_below(random, 5), seq);
        rig_enqueue(rig, word);
        const Wire__Messages *messages = rig_receive(rig, 1);
        uint64_t choice = random_below(random, 4);
        if (messages->n_seq_steps && choice < 3)
            rig_settle_all(rig, messages, choice ? ACK : NACK, 0);
        if (messages->n_seq_steps && (choice == 1 || choice == 2))
            acked |= UINT64_C(1) << messages->seq_steps[0];
        rig_pass(rig, random_below(random, 300));
    }
    return acked;
}

START_TEST(whatever_the_journal_has_lost_each_stored_message_that_was_not_acked_is_delivered)
{
    uint64_t random = (uint64_t)_i;
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    uint64_t acked = work(rig, &random);
    struct log *journal = &rig->ledger.journal;
    for (uint64_t holes = random_below(&random, 6); holes > 0; holes--) {
        uint64_t first = 1 + random_below(&random, journal->commit);
        bitmap_add(&journal->damaged, first, first + random_below(&random, 10));
    }
    uint64_t messages_end = MESSAGES - random_below(&random, 20);
    struct accepted_loss loss =
        lose(rig, messages_end, journal->commit - random_below(&random, 40));
    journal->cold = rig->ledger.messages.cold = _i % 2;
    salvage(rig, loss);
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SKIP,
                            &(Wire__Skip)WIRE(skip, .which_case = WIRE__SKIP__WHICH_DAMAGED,
                                              .damaged = true)));
    rig_pass(rig, 60000);
    salvage(rig, loss);

    uint64_t delivered = 0;
    for (const Wire__Messages *messages; (messages = rig_receive(rig, 1))->n_seq_steps;) {
        delivered |= UINT64_C(1) << messages->seq_steps[0];
        rig_settle_all(rig, messages, ACK, 0);
    }
    uint64_t stored = (UINT64_C(2) << messages_end) - 2;
    ck_assert_uint_eq(stored & ~acked & ~delivered, 0);
    ck_assert_uint_eq(delivered & ~stored, 0);
    ck_assert_uint_eq(rig_describe(rig)->groups[0]->depth, 0);
    rig_destroy(rig);
}

START_TEST(an_owner_that_finds_its_journal_damaged_leaves_its_successor_a_snapshot)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    rig_enqueue(rig, "a b");
    ck_assert_str_eq(rig_dequeue(rig, 1), "a");
    bitmap_add(&rig->ledger.journal.damaged, rig->ledger.journal.commit,
               rig->ledger.journal.commit);
    rig_settle(rig);
    rig_take_over(rig);
    ck_assert(coordinator_ready(rig->coordinator));
    ck_assert_str_eq(rig_dequeue(rig, 9), "b");
    rig_destroy(rig);
}

START_TEST(a_damaged_message_that_is_skipped_can_be_sent_again_under_its_dedup_id)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    rig_enqueue(rig, "a#1 b#2");
    rig_pass(rig, 1000);
    bitmap_add(&rig->ledger.messages.damaged, 2, 2);
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_SKIP,
                            &(Wire__Skip)WIRE(skip, .which_case = WIRE__SKIP__WHICH_DAMAGED,
                                              .damaged = true)));
    rig_take_over(rig);
    rig_enqueue(rig, "a#1 b#2");
    ck_assert_str_eq(rig_dequeue(rig, 9), "a b");
    rig_destroy(rig);
}

START_TEST(a_message_with_a_later_formats_flag_is_no_damage)
{
    static const uint8_t message[] = {0x80, 1, 0, 0, 0, 0, 0, 0, 0x80, 'x'};
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    memcpy(log_append(&rig->ledger.messages, sizeof(message), true), message, sizeof(message));
    log_commit_all(&rig->ledger.messages);
    rig_take_over(rig);
    ck_assert(coordinator_too_old(rig->coordinator));
    ck_assert_ptr_nonnull(strstr(coordinator_problem(rig->coordinator), "upgrade"));
    rig_destroy(rig);
}

START_TEST(a_journal_of_a_later_format_is_not_salvaged_away)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    static const uint8_t format_99[] = {0x08, 1, 0x20, 99};
    struct log *journal = &rig->ledger.journal;
    memcpy(log_append(journal, sizeof(format_99), true), format_99, sizeof(format_99));
    log_commit_all(journal);
    uint64_t end = journal->commit;
    begin_owner(rig, lose(rig, 0, end));
    rig_settle(rig);
    ck_assert(coordinator_too_old(rig->coordinator));
    ck_assert_uint_eq(log_tail(journal), end);
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(
        tests, seq_ids_that_the_journal_names_are_not_given_again_but_their_dedup_ids_are, 0, 3);
    tcase_add_test(tests, dead_letters_arrive_although_the_journal_has_forgotten_earlier_ones);
    tcase_add_loop_test(
        tests, whatever_the_journal_has_lost_each_stored_message_that_was_not_acked_is_delivered, 0,
        100);
    tcase_add_test(tests, an_owner_that_finds_its_journal_damaged_leaves_its_successor_a_snapshot);
    tcase_add_test(tests, a_damaged_message_that_is_skipped_can_be_sent_again_under_its_dedup_id);
    tcase_add_test(tests, a_message_with_a_later_formats_flag_is_no_damage);
    tcase_add_test(tests, a_journal_of_a_later_format_is_not_salvaged_away);
}
