/* What commits, what the next owner finds of it, and what the last one can still do. */
#include "proto/formats.h"
#include "tests/unit/sequencer/rig.h"

/* More than one frame takes. */
#define LONG_BATCH "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"

static struct log_rig *rig;
static struct owner *first;

static void set_up(void)
{
    rig = rig_create();
    first = owner_open(rig, EVERYONE);
}

static void tear_down(void)
{
    rig_destroy(rig);
}

static void store_on(unsigned brokers, struct owner *owner, const char *letters)
{
    owner_append(owner, letters);
    owner_run(owner, brokers);
}

/* "a" was acknowledged by A and B, and now only B can say so. */
static void expect_takeover_to_wait_for_b(void)
{
    struct owner *second = owner_start(rig);
    owner_run(second, A | C | METADATA);
    EXPECT_PHASE(second, SEALING);
    owner_run(second, B | C | METADATA);
    EXPECT_PHASE(second, OPEN);
    ck_assert_str_eq(owner_read(second), "a");
}

START_TEST(an_entry_commits_on_two_replicas_of_three)
{
    store_on(A, first, "a");
    EXPECT_COMMIT(first, 0);
    owner_run(first, C);
    EXPECT_COMMIT(first, 1);
}

START_TEST(a_batch_commits_whole)
{
    owner_append(first, LONG_BATCH);
    owner_deliver(first, B);
    rig_store(rig, B)->failing = true;
    owner_run(first, A | B);
    ck_assert_str_ne(rig_held(rig, B), "");
    EXPECT_COMMIT(first, 0);
    owner_run(first, C);
    EXPECT_COMMIT(first, strlen(LONG_BATCH));
}

START_TEST(every_start_takes_a_new_term)
{
    ck_assert_uint_eq(ledger_term(first->ledger), 1);
    ck_assert_uint_eq(ledger_term(owner_open(rig, EVERYONE)->ledger), 2);
    ck_assert_uint_eq(rig_record(rig)->term, 2);
}

START_TEST(of_two_that_claim_one_term_the_later_is_deposed)
{
    struct owner *late = owner_start(rig);
    struct owner *second = owner_open(rig, EVERYONE);
    owner_run(late, EVERYONE);
    EXPECT_PHASE(late, DEPOSED);
    ck_assert_uint_eq(rig_record(rig)->incarnation, second->env.incarnation);
}

START_TEST(a_deposed_owner_commits_nothing)
{
    owner_open(rig, B | C);
    store_on(A | B | C, first, "a");
    EXPECT_COMMIT(first, 0);
    EXPECT_PHASE(first, DEPOSED);
}

START_TEST(one_replica_cannot_call_an_entry_absent)
{
    store_on(A | B, first, "a");
    struct owner *second = owner_start(rig);
    owner_run(second, C | METADATA);
    EXPECT_PHASE(second, SEALING);
    owner_run(second, B | C | METADATA);
    ck_assert_str_eq(owner_read(second), "a");
}

START_TEST(a_damaged_entry_is_unknown_not_absent)
{
    store_on(A | B, first, "a");
    rig_damage(rig, A);
    expect_takeover_to_wait_for_b();
}

START_TEST(a_key_that_is_not_found_is_unknown_not_absent)
{
    store_on(A | B, first, "a");
    struct memory_item *block = &VECTOR_LAST(&rig_store(rig, A)->items);
    block->key[block->key_size - 1] ^= 0x40;
    expect_takeover_to_wait_for_b();
}

START_TEST(a_failing_disk_is_unknown_not_absent)
{
    store_on(A | B, first, "a");
    rig_store(rig, A)->failing = true;
    expect_takeover_to_wait_for_b();
}

START_TEST(a_wiped_disk_is_unknown_not_absent)
{
    store_on(A | B, first, "a");
    rig_wipe(rig, A);
    expect_takeover_to_wait_for_b();
}

START_TEST(a_trimmed_entry_is_not_absent)
{
    store_on(A | B, first, "ab");
    rig_trim(first->log, 1, 2);
    ledger_loaded(first->ledger);
    owner_run(first, A);
    ck_assert_str_eq(rig_held(rig, A), "");
    EXPECT_COMMIT(owner_open(rig, A | C), 2);
}

/* Only A hears of the trim, and the next owner has only A's word for how the log ends. */
START_TEST(an_entry_that_a_rewrite_has_dropped_is_neither_absent_nor_copied_back)
{
    first->env.format = _i ? FORMAT_FIRST : FORMAT_OF_REWRITES;
    store_on(A | B, first, "ab");
    store_on(A | B, first, "cd");
    rig_trim(first->log, 3, 3);
    ledger_loaded(first->ledger);
    owner_run(first, A);
    const char *kept = _i ? "abcd" : "abd";
    ck_assert_str_eq(rig_held(rig, A), kept);
    struct owner *second = owner_open(rig, A | C);
    EXPECT_COMMIT(second, 4);
    rig_trim(second->log, 3, 3);
    ledger_loaded(second->ledger);
    owner_run(second, EVERYONE);
    ck_assert_str_eq(rig_held(rig, A), kept);
    ck_assert_ptr_nonnull(strchr(rig_held(rig, C), 'd'));
    ck_assert_uint_eq(log_damaged(second->log)->count, 0);
}

START_TEST(the_walk_starts_at_the_highest_commit_point)
{
    store_on(A | B, first, "a");
    store_on(A | B, first, "b");
    ck_assert_str_eq(owner_read(owner_open(rig, B | C)), "ab");
}

START_TEST(a_term_that_wrote_nothing_ends_where_it_began)
{
    store_on(A | B, first, "a");
    owner_open(rig, A | B);
    ck_assert_str_eq(owner_read(owner_open(rig, A | B)), "a");
}

START_TEST(what_is_recovered_is_on_a_quorum_before_the_term_opens)
{
    store_on(A, first, "a");
    struct owner *second = owner_start(rig);
    owner_run(second, C | METADATA);
    owner_run(second, A | METADATA);
    EXPECT_PHASE(second, RECOVERING);
    owner_run(second, C | METADATA);
    EXPECT_PHASE(second, OPEN);
    rig_wipe(rig, A);
    ck_assert_str_eq(owner_read(owner_open(rig, B | C)), "a");
}

START_TEST(what_a_dead_term_left_is_never_read)
{
    store_on(A | B | C, first, "a");
    store_on(A, first, "b");
    store_on(B | C, owner_open(rig, B | C), "x");
    ck_assert_str_eq(rig_held(rig, A), "ab");
    ck_assert_str_eq(owner_read(owner_open(rig, A | B)), "ax");
}

START_TEST(what_a_dead_term_left_is_deleted_although_the_log_is_empty)
{
    store_on(A, first, "a");
    struct owner *second = owner_open(rig, B | C);
    EXPECT_COMMIT(second, 0);
    ledger_loaded(second->ledger);
    owner_run(second, EVERYONE);
    ck_assert_str_eq(rig_held(rig, A), "");
}

START_TEST(a_takeover_cuts_back_to_a_whole_batch_even_within_a_round)
{
    *log_append(first->log, 1, true) = 'a';
    owner_append(first, LONG_BATCH);
    owner_deliver(first, A);
    owner_deliver(first, B);
    ck_assert_mem_eq(rig_held(rig, A), "abb", 3);
    struct owner *second = owner_open(rig, A | B);
    EXPECT_COMMIT(second, 1);
    store_on(A | B, second, "x");
    store_on(A | B, second, "y");
    ck_assert_str_eq(owner_read(owner_open(rig, A | B)), "axy");
}

START_TEST(a_deposed_owner_confirms_no_read)
{
    owner_open(rig, B | C);
    uint64_t ticket = ledger_fence(first->ledger);
    owner_run(first, A);
    owner_run(first, B | C);
    ck_assert(!ledger_confirmed(first->ledger, ticket));
    EXPECT_PHASE(first, DEPOSED);
}

START_TEST(a_confirmation_counts_only_for_reads_that_came_before_it_left)
{
    uint64_t early = ledger_fence(first->ledger);
    owner_deliver(first, A);
    store_on(A | B, owner_open(rig, A | B), "x");
    uint64_t late = ledger_fence(first->ledger);
    owner_run(first, C);
    owner_run(first, A);
    ck_assert(ledger_confirmed(first->ledger, early));
    ck_assert(!ledger_confirmed(first->ledger, late));
}

#define FAR (UINT64_C(1) << 40)

static char letter_at(struct owner *owner, uint64_t seq)
{
    struct log_entry entry;
    if (!log_read(owner->log, seq, LOG_SINGLE, &entry))
        owner_run(owner, EVERYONE);
    ck_assert(log_read(owner->log, seq, LOG_SINGLE, &entry));
    return (char)entry.bytes.data[0];
}

/* No broker has been told the commit point, so the walk itself must find the far side. */
START_TEST(a_takeover_follows_a_skip)
{
    uint64_t last = _i ? FAR : 5;
    log_skip(first->log, last, false);
    owner_append(first, "a");
    owner_deliver(first, A);
    owner_deliver(first, B);
    struct owner *second = owner_open(rig, B | C);
    EXPECT_COMMIT(second, last + 1);
    ck_assert_int_eq(letter_at(second, last + 1), 'a');
}

START_TEST(a_skip_can_end_the_log)
{
    log_skip(first->log, FAR, true);
    owner_run(first, A | B);
    EXPECT_COMMIT(first, FAR);
    rig_trim(first->log, 1, FAR);
    owner_run(first, A | B);
    struct owner *second = owner_open(rig, B | C);
    store_on(B | C, second, "a");
    ck_assert_int_eq(letter_at(second, FAR + 1), 'a');
}

START_TEST(a_skip_in_an_unfinished_batch_is_undone)
{
    store_on(EVERYONE, first, "a");
    log_skip(first->log, FAR, false);
    owner_append(first, LONG_BATCH);
    owner_deliver(first, A);
    owner_deliver(first, B);
    struct owner *second = owner_open(rig, A | B);
    store_on(EVERYONE, second, "x");
    ck_assert_str_eq(owner_read(second), "ax");
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, an_entry_commits_on_two_replicas_of_three);
    tcase_add_test(tests, a_batch_commits_whole);
    tcase_add_test(tests, every_start_takes_a_new_term);
    tcase_add_test(tests, of_two_that_claim_one_term_the_later_is_deposed);
    tcase_add_test(tests, a_deposed_owner_commits_nothing);
    tcase_add_test(tests, one_replica_cannot_call_an_entry_absent);
    tcase_add_test(tests, a_damaged_entry_is_unknown_not_absent);
    tcase_add_test(tests, a_key_that_is_not_found_is_unknown_not_absent);
    tcase_add_test(tests, a_failing_disk_is_unknown_not_absent);
    tcase_add_test(tests, a_wiped_disk_is_unknown_not_absent);
    tcase_add_test(tests, a_trimmed_entry_is_not_absent);
    tcase_add_loop_test(
        tests, an_entry_that_a_rewrite_has_dropped_is_neither_absent_nor_copied_back, 0, 2);
    tcase_add_test(tests, the_walk_starts_at_the_highest_commit_point);
    tcase_add_test(tests, a_term_that_wrote_nothing_ends_where_it_began);
    tcase_add_test(tests, what_is_recovered_is_on_a_quorum_before_the_term_opens);
    tcase_add_test(tests, what_a_dead_term_left_is_never_read);
    tcase_add_test(tests, what_a_dead_term_left_is_deleted_although_the_log_is_empty);
    tcase_add_test(tests, a_takeover_cuts_back_to_a_whole_batch_even_within_a_round);
    tcase_add_loop_test(tests, a_takeover_follows_a_skip, 0, 2);
    tcase_add_test(tests, a_skip_can_end_the_log);
    tcase_add_test(tests, a_skip_in_an_unfinished_batch_is_undone);
    tcase_add_test(tests, a_deposed_owner_confirms_no_read);
    tcase_add_test(tests, a_confirmation_counts_only_for_reads_that_came_before_it_left);
}
