#include "base/memory.h"
#include "server/capacity.h"
#include "tests/unit/suite.h"

/* In MiB, on a file system of 10,000. */
static const struct {
    uint64_t max_disk, system_free, used, file;
    bool was_full;
    enum fullness expected;
} cases[] = {
    {0, 5000, 4000, 4000, false, FULLNESS_NONE},
    /* A quarter of a small limit is kept, and 64 MiB of a large one. */
    {64, 5000, 48, 48, false, FULLNESS_NONE},
    {64, 5000, 49, 49, false, FULLNESS_LIMIT},
    {1000, 5000, 936, 936, false, FULLNESS_NONE},
    {1000, 5000, 937, 937, false, FULLNESS_LIMIT},
    /* Draining a little ends it, though the file stays as large. */
    {64, 5000, 47, 60, true, FULLNESS_LIMIT},
    {64, 5000, 46, 60, true, FULLNESS_NONE},
    {0, 255, 4000, 4000, false, FULLNESS_SYSTEM},
    {0, 250, 3950, 4000, true, FULLNESS_NONE},
    /* With the file system all but full, scattered free pages are not relied on. */
    {0, 10, 3000, 4000, true, FULLNESS_SYSTEM},
    {0, 10, 1000, 4000, true, FULLNESS_NONE},
    {0, 10, 1, 100, false, FULLNESS_SYSTEM},
};

START_TEST(a_store_is_full_while_there_is_still_room_to_drain_it)
{
    struct capacity capacity = {cases[_i].max_disk << 20, 10000ULL << 20,
                                cases[_i].system_free << 20};
    struct lmdb_usage usage = {cases[_i].used << 20, cases[_i].file << 20, 1ULL << 40};
    ck_assert_int_eq(capacity_judge(capacity, usage, cases[_i].was_full), cases[_i].expected);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, a_store_is_full_while_there_is_still_room_to_drain_it, 0,
                        COUNT_OF(cases));
}
