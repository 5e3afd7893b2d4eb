/* A message that was redriven for one group counts in no figure of another. */
#include "tests/unit/partition/rig.h"

#include "sequencer/message.h"

enum {
    DEFAULT_GROUP_ID = 1,
    LATE = 1, /* the index of the group that each test adds */
};

/* Sends the queue a message as a redrive for its first group does. */
static void redrive_into(struct rig *rig, uint64_t number)
{
    struct stored_message message = {
        .body = slice_of_text("again"), .for_one_group = true, .only_group = DEFAULT_GROUP_ID};
    uint8_t encoded[64];
    ProtobufCBinaryData letter = {message_size(&message), encoded};
    message_write(&message, encoded);
    Wire__Transfer transfer =
        WIRE(transfer, .source = 'd', .number = number, .n_messages = 1, .messages = &letter);
    rig_do(rig, rig_request(rig, WIRE__REQUEST__OP_TRANSFER, &transfer));
}

/* Messages 1 and 3 are the first group's alone. Messages 2 and 4 are a minute younger than 1. */
static struct rig *rig_with_redriven(bool cold)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE(settings, .retain_ms = 3600000));
    rig->ledger.messages.cold = cold;
    redrive_into(rig, 1);
    rig_pass(rig, 60000);
    rig_enqueue(rig, "a");
    redrive_into(rig, 2);
    rig_enqueue(rig, "b");
    rig_pass(rig, 5000);
    return rig;
}

static void check_late_group(struct rig *rig)
{
    const Wire__PartitionState *state = rig_describe(rig);
    ck_assert_uint_eq(state->groups[0]->depth, 4);
    ck_assert_uint_eq(state->groups[LATE]->depth, 2);
    ck_assert_uint_eq(state->groups[LATE]->oldest_age_ms, 5000);
    Wire__GroupStats stats = WIRE__GROUP_STATS__INIT;
    coordinator_stats(rig->coordinator, rig->groups[LATE].id, rig->now, &rig->arena, &stats);
    ck_assert_uint_eq(stats.depth, 2);
    ck_assert_uint_eq(stats.oldest_age_ms, 5000);
    ck_assert_uint_eq(stats.done, 0);
}

static Wire__Request seek_late_group_to_start(struct rig *rig)
{
    rig->group = "late";
    Wire__Seek seek = WIRE(seek, .to_case = WIRE__SEEK__TO_SEQ, .seq = 1);
    return rig_request(rig, WIRE__REQUEST__OP_SEEK, &seek);
}

START_TEST(a_new_group_does_not_count_what_was_redriven_for_another)
{
    struct rig *rig = rig_with_redriven(_i);
    rig_add_group(rig, "late");
    check_late_group(rig);
    rig_take_over(rig);
    check_late_group(rig);
    rig->group = "late";
    ck_assert_str_eq(rig_dequeue(rig, 9), "a b");
    rig_destroy(rig);
}

START_TEST(a_seek_does_not_bring_back_what_was_redriven_for_another)
{
    struct rig *rig = rig_with_redriven(_i);
    rig_add_group(rig, "late");
    ck_assert_uint_eq(rig_do(rig, seek_late_group_to_start(rig))->count, 2);
    check_late_group(rig);
    rig_take_over(rig);
    check_late_group(rig);
    rig_destroy(rig);
}

START_TEST(a_seek_does_not_wait_long_for_slow_reads_and_the_depth_follows)
{
    struct rig *rig = rig_with_redriven(true);
    rig_add_group(rig, "late");
    bitmap_free(&rig->ledger.messages.fetched);
    const struct rig_exchange *seek = rig_send(rig, seek_late_group_to_start(rig));
    ck_assert_uint_le(rig->wake_ms, rig->now.steady_ms + 2000);
    rig->now.steady_ms += 2000;
    rig_step(rig);
    log_commit_all(&rig->ledger.journal);
    rig_step(rig);
    ck_assert(seek->response && seek->response->status == WIRE__STATUS__OK);
    check_late_group(rig);
    rig_destroy(rig);
}

START_TEST(a_damaged_message_does_not_end_the_search)
{
    struct rig *rig = rig_with_redriven(false);
    bitmap_add(&rig->ledger.messages.damaged, 2, 2);
    rig_add_group(rig, "late");
    ck_assert_uint_eq(rig_describe(rig)->groups[LATE]->depth, 2);
    rig_destroy(rig);
}

START_TEST(a_backlog_that_no_redrive_has_reached_is_not_searched)
{
    struct rig *rig = rig_create("q", (Wire__Settings)WIRE__SETTINGS__INIT);
    for (int i = 0; i < 100; i++)
        rig_enqueue(rig, "a b c");
    uint64_t reads = rig->ledger.messages.reads;
    rig_add_group(rig, "late");
    ck_assert_uint_eq(rig_do(rig, seek_late_group_to_start(rig))->count, 300);
    ck_assert_uint_le(rig->ledger.messages.reads - reads, 2); /* for the oldest one's age */
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, a_new_group_does_not_count_what_was_redriven_for_another, 0, 2);
    tcase_add_loop_test(tests, a_seek_does_not_bring_back_what_was_redriven_for_another, 0, 2);
    tcase_add_test(tests, a_seek_does_not_wait_long_for_slow_reads_and_the_depth_follows);
    tcase_add_test(tests, a_damaged_message_does_not_end_the_search);
    tcase_add_test(tests, a_backlog_that_no_redrive_has_reached_is_not_searched);
}
