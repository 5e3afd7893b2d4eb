#include "sequencer/timeline.h"

#include "base/random.h"
#include "base/ranges.h"
#include "tests/unit/suite.h"

#define START_MS UINT64_C(1800000000000)
#define DAY_MS (UINT64_C(24) * 3600 * 1000)

/* What an owner does at each step, and for each message. */
struct timeline_owner {
    struct timeline timeline;
    uint64_t last_stamp_ms;
};

static void step(struct timeline_owner *owner, uint64_t wall_ms)
{
    timeline_withdraw(&owner->timeline, owner->last_stamp_ms, wall_ms);
    timeline_correct(&owner->timeline, owner->last_stamp_ms, wall_ms);
}

static uint64_t enqueue(struct timeline_owner *owner, uint64_t wall_ms)
{
    step(owner, wall_ms);
    owner->last_stamp_ms =
        greater(owner->last_stamp_ms, timeline_stamp_of(&owner->timeline, wall_ms));
    return owner->last_stamp_ms;
}

START_TEST(a_fast_clocks_messages_count_from_the_correction_and_the_others_keep_their_times)
{
    struct timeline_owner owner = {0};
    uint64_t before = enqueue(&owner, START_MS);
    uint64_t fast = enqueue(&owner, START_MS + 30 * DAY_MS);
    step(&owner, START_MS + 5000);
    for (uint64_t day = 1; day < 100; day++) {
        uint64_t later = enqueue(&owner, START_MS + day * DAY_MS);
        ck_assert_uint_eq(timeline_time_of(&owner.timeline, later), START_MS + day * DAY_MS);
        ck_assert_uint_eq(timeline_time_of(&owner.timeline, fast), START_MS + 5000);
        ck_assert_uint_eq(timeline_time_of(&owner.timeline, before), START_MS);
    }
}

START_TEST(a_slow_clocks_messages_get_their_true_times_once_it_is_right)
{
    struct timeline_owner owner = {0};
    uint64_t before = enqueue(&owner, START_MS);
    step(&owner, START_MS - 30 * DAY_MS);
    uint64_t slow = enqueue(&owner, START_MS - 30 * DAY_MS + 9000);
    step(&owner, START_MS + 10000);
    ck_assert_uint_eq(timeline_time_of(&owner.timeline, before), START_MS);
    ck_assert_uint_eq(timeline_time_of(&owner.timeline, slow), START_MS + 9000);
}

START_TEST(a_slow_clock_that_is_put_nearly_right_makes_no_message_older_than_it_is)
{
    struct timeline_owner owner = {0};
    uint64_t before = enqueue(&owner, START_MS);
    step(&owner, START_MS - 30 * DAY_MS);
    uint64_t slow = enqueue(&owner, START_MS - 30 * DAY_MS + 60000);
    step(&owner, START_MS + 50000);
    ck_assert_uint_eq(timeline_time_of(&owner.timeline, before), START_MS);
    ck_assert_uint_eq(timeline_time_of(&owner.timeline, slow), START_MS + 50000);
}

START_TEST(whatever_the_clock_does_times_rise_with_stamps_and_none_is_in_the_future)
{
    uint64_t random = (uint64_t)_i;
    struct timeline_owner owner = {0};
    uint64_t stamps[200];
    uint64_t wall_ms = START_MS;
    for (size_t count = 1; count <= sizeof(stamps) / sizeof(*stamps); count++) {
        uint64_t scale_ms = random_below(&random, 2) ? 5000 : 30 * DAY_MS;
        wall_ms += random_below(&random, 2 * scale_ms) - scale_ms;
        stamps[count - 1] = enqueue(&owner, wall_ms);
        uint64_t newest_ms = timeline_time_of(&owner.timeline, stamps[count - 1]);
        ck_assert(newest_ms >= wall_ms && newest_ms <= wall_ms + CLOCK_TOLERANCE_MS);

        uint64_t goal_ms = wall_ms - random_below(&random, scale_ms);
        uint64_t goal_stamp_ms = timeline_stamp_of(&owner.timeline, goal_ms);
        bool sound = true;
        for (size_t i = 0; i < count; i++) {
            uint64_t time_ms = timeline_time_of(&owner.timeline, stamps[i]);
            sound &= !i || timeline_time_of(&owner.timeline, stamps[i - 1]) <= time_ms;
            sound &= (time_ms <= goal_ms) == (stamps[i] <= goal_stamp_ms);
        }
        ck_assert(sound);
    }
}

void suite_fill(TCase *tests)
{
    tcase_add_test(
        tests, a_fast_clocks_messages_count_from_the_correction_and_the_others_keep_their_times);
    tcase_add_test(tests, a_slow_clocks_messages_get_their_true_times_once_it_is_right);
    tcase_add_test(tests, a_slow_clock_that_is_put_nearly_right_makes_no_message_older_than_it_is);
    tcase_add_loop_test(
        tests, whatever_the_clock_does_times_rise_with_stamps_and_none_is_in_the_future, 0, 30);
}
