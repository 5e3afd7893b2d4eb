#include "proto/mirroring.h"
#include "tests/unit/suite.h"

START_TEST(a_copy_is_as_bad_as_its_worst_partition)
{
    Wire__Copy record = WIRE__COPY__INIT;
    struct mirroring sum = {0};
    Wire__CopyState part = {.whole = true, .lag_messages = 3, .lag_ms = FAR_BEHIND_MS - 1};
    mirroring_add(&sum, &part, NULL, 0);
    mirroring_add(&sum, &part, NULL, 0);
    ck_assert_uint_eq(sum.copy.lag_messages, 6);
    ck_assert_int_eq(mirror_status_at_copy(&record, &sum.copy), MIRROR_FOLLOWING);
    mirroring_add(&sum, &(Wire__CopyState){.whole = true, .lag_ms = FAR_BEHIND_MS}, NULL, 0);
    ck_assert_int_eq(mirror_status_at_copy(&record, &sum.copy), MIRROR_BEHIND);
    mirroring_add(&sum, NULL, NULL, 0);
    mirroring_add(&sum, &part, NULL, 0);
    ck_assert_int_eq(mirror_status_at_copy(&record, &sum.copy), MIRROR_FILLING);
    record.state = WIRE__COPY__STATE__ASKED;
    ck_assert_int_eq(mirror_status_at_copy(&record, &sum.copy), MIRROR_SWITCHING);
    mirroring_add(&sum, &(Wire__CopyState){.silent_ms = 6000}, NULL, 0);
    ck_assert_int_eq(mirror_status_at_copy(&record, &sum.copy), MIRROR_SILENT);
}
END_TEST

START_TEST(mirrors_are_summed_by_their_copies_and_show_their_fullest_partition)
{
    Wire__MirrorState idle = {.copy_id = 1, .keep_bytes = 100};
    Wire__MirrorState busy = {
        .copy_id = 1, .kept_bytes = 90, .keep_bytes = 100, .lag_ms = FAR_BEHIND_MS};
    Wire__MirrorState other = {.copy_id = 2, .keep_bytes = 100};
    struct mirroring sum = {0};
    mirroring_add(&sum, NULL, (Wire__MirrorState *[]){&busy, &other}, 2);
    mirroring_add(&sum, NULL, (Wire__MirrorState *[]){&other, &idle}, 2);
    ck_assert_uint_eq(sum.mirror_count, 2);
    ck_assert_uint_eq(sum.mirrors[0].state.keep_bytes, 200);
    ck_assert_uint_eq(sum.mirrors[0].fullest_percent, 90);
    ck_assert_int_eq(mirror_status_at_source(&sum.mirrors[0].state), MIRROR_BEHIND);
    ck_assert_int_eq(mirror_status_at_source(&sum.mirrors[1].state), MIRROR_FOLLOWING);

    for (other.copy_id = 3; other.copy_id < 100; other.copy_id++)
        mirroring_add(&sum, NULL, (Wire__MirrorState *[]){&other}, 1);
    ck_assert_uint_eq(sum.mirror_count, MOST_SUMMED_MIRRORS);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_copy_is_as_bad_as_its_worst_partition);
    tcase_add_test(tests, mirrors_are_summed_by_their_copies_and_show_their_fullest_partition);
}
