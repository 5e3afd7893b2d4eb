#include "base/memory.h"
#include "base/units.h"
#include "tests/unit/suite.h"

struct unit_reading {
    const char *text;
    uint64_t value;
};

static const struct unit_reading durations[] = {
    {"500ms", 500}, {"2s", 2000}, {"5m", 300000}, {"1h", 3600000}, {"4d", 345600000},
    {"7", 7000},    {"0", 0},     {"1.5s", 1500}, {"0.001", 1},    {"10 MIN", 600000},
};

START_TEST(a_duration_is_read_in_milliseconds)
{
    uint64_t ms = 1;
    ck_assert(parse_duration(durations[_i].text, &ms));
    ck_assert_uint_eq(ms, durations[_i].value);
}

static const struct unit_reading sizes[] = {
    {"4096", 4096},        {"64KiB", 65536},    {"64 kib", 65536},
    {"10GB", 10000000000}, {"1.5MiB", 3 << 19}, {"2TiB", 2ULL << 40},
};

START_TEST(a_size_is_read_in_bytes)
{
    uint64_t bytes = 0;
    ck_assert(parse_size(sizes[_i].text, &bytes));
    ck_assert_uint_eq(bytes, sizes[_i].value);
}

static const char *const nonsense[] = {
    "",     "-1",    "s",   ".",       "1e3",
    "0x10", "1,5",   "inf", "10G",     "1h30m",
    "1w",   "1.2.3", " 1",  "0.00001", "99999999999999999999999",
};

START_TEST(nonsense_is_no_quantity)
{
    uint64_t value = 0;
    ck_assert(!parse_number(nonsense[_i], &value));
    ck_assert(!parse_duration(nonsense[_i], &value));
    ck_assert(!parse_size(nonsense[_i], &value));
}

#define NOW_MS 1738314000000U

static const struct unit_reading times[] = {
    {"2025-01-31T09:00:00Z", NOW_MS},
    {"2025-01-31 10:30:00+01:30", NOW_MS},
    {"2025-01-31t09:00:00.25z", NOW_MS + 250},
    {"2025-01-31T04:00:00.123456-05:00", NOW_MS + 123},
    {"1969-07-20T20:17:40Z", 0},
    {"2016-12-31T23:59:60Z", 1483228800000},
    {"2h ago", NOW_MS - 7200000},
    {"99999d ago", 0},
};

START_TEST(a_time_has_a_zone_or_is_an_age)
{
    uint64_t ms = 1;
    ck_assert(parse_time(times[_i].text, NOW_MS, &ms));
    ck_assert_uint_eq(ms, times[_i].value);
    ck_assert(parse_time(format_time(ms).text, NOW_MS, &ms));
    ck_assert_uint_eq(ms, times[_i].value);
}

static const char *const unclear_times[] = {
    "2025-01-31T09:00:00", "2025-01-31", "01/02/2025", "2025-02-30T00:00:00Z", "2h", "soon ago", "",
};

START_TEST(an_unclear_time_is_not_guessed)
{
    uint64_t ms = 0;
    ck_assert(!parse_time(unclear_times[_i], NOW_MS, &ms));
}

START_TEST(quantities_are_printed_in_their_largest_unit)
{
    ck_assert(strcmp(format_duration(0).text, "0s") == 0);
    ck_assert(strcmp(format_duration(999).text, "999ms") == 0);
    ck_assert(strcmp(format_duration(90000).text, "1.5m") == 0);
    ck_assert(strcmp(format_size(0).text, "0B") == 0);
    ck_assert(strcmp(format_size(3 << 29).text, "1.5GiB") == 0);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, a_duration_is_read_in_milliseconds, 0, COUNT_OF(durations));
    tcase_add_loop_test(tests, a_size_is_read_in_bytes, 0, COUNT_OF(sizes));
    tcase_add_loop_test(tests, nonsense_is_no_quantity, 0, COUNT_OF(nonsense));
    tcase_add_loop_test(tests, a_time_has_a_zone_or_is_an_age, 0, COUNT_OF(times));
    tcase_add_loop_test(tests, an_unclear_time_is_not_guessed, 0, COUNT_OF(unclear_times));
    tcase_add_test(tests, quantities_are_printed_in_their_largest_unit);
}
