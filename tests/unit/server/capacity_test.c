#include "base/memory.h"
#include "server/disk/capacity.h"
#include "tests/unit/suite.h"

/* In MiB, on a file system of 10,000. */
static const struct {
    uint64_t max_disk, system_free, used, file;
    bool was_full;
    Wire__Fullness expected;
} cases[] = {
    {0, 5000, 4000, 4000, false, WIRE__FULLNESS__ROOMY},
    /* A quarter of a small limit is kept, and 64 MiB of a large one. */
    {64, 5000, 48, 48, false, WIRE__FULLNESS__ROOMY},
    {64, 5000, 49, 49, false, WIRE__FULLNESS__AT_MAX_DISK},
    {1000, 5000, 936, 936, false, WIRE__FULLNESS__ROOMY},
    {1000, 5000, 937, 937, false, WIRE__FULLNESS__AT_MAX_DISK},
    /* Draining a little ends it, though the file stays as large. */
    {64, 5000, 47, 60, true, WIRE__FULLNESS__AT_MAX_DISK},
    {64, 5000, 46, 60, true, WIRE__FULLNESS__ROOMY},
    {0, 255, 4000, 4000, false, WIRE__FULLNESS__FILE_SYSTEM_FULL},
    {0, 250, 3950, 4000, true, WIRE__FULLNESS__ROOMY},
    /* With the file system all but full, scattered free pages are not relied on. */
    {0, 10, 3000, 4000, true, WIRE__FULLNESS__FILE_SYSTEM_FULL},
    {0, 10, 1000, 4000, true, WIRE__FULLNESS__ROOMY},
    /* A drained file is used again, unless it is too small to be of use. */
    {0, 0, 1, 100, true, WIRE__FULLNESS__ROOMY},
    {0, 0, 26, 100, false, WIRE__FULLNESS__FILE_SYSTEM_FULL},
    {0, 0, 0, 3, false, WIRE__FULLNESS__FILE_SYSTEM_FULL},
};

START_TEST(a_store_is_full_while_there_is_still_room_to_drain_it)
{
    struct capacity capacity = {cases[_i].max_disk << 20, 10000ULL << 20,
                                cases[_i].system_free << 20, 0};
    struct lmdb_usage usage = {cases[_i].used << 20, cases[_i].file << 20, 1ULL << 40, 0};
    ck_assert_int_eq(capacity_judge(capacity, usage, cases[_i].was_full), cases[_i].expected);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, a_store_is_full_while_there_is_still_room_to_drain_it, 0,
                        COUNT_OF(cases));
}
