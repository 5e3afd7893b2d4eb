/* The filters of pages. */
#include "journal/pages/filter.h"
#include "tests/unit/suite.h"

enum {
    TRIALS = 100000
};

START_TEST(a_filter_passes_its_keys_and_each_plane_halves_the_others)
{
    static const size_t counts[] = {1, 56, 57, 1000, 16384};
    size_t count = counts[_i];
    uint64_t random = suite_seed();
    uint64_t *keys = memory_zeroed(count, sizeof(*keys));
    for (size_t i = 0; i < count; i++)
        keys[i] = random_next(&random);
    struct buffer entry = filter_encode(keys, count);
    struct filter filter = filter_decode(buffer_slice(&entry));
    for (;; filter_thin(&filter)) {
        size_t own = 0;
        size_t others = 0;
        for (size_t i = 0; i < count; i++)
            own += filter_may_have(&filter, filter_key_of(keys[i]));
        for (size_t i = 0; i < TRIALS; i++)
            others += filter_may_have(&filter, filter_key_of(random_next(&random)));
        ck_assert_uint_eq(own, count);
        /* Now and then a stretch has too many keys, and passes any. */
        ck_assert_uint_lt(others, (TRIALS >> filter.planes) * 3 / 2 + TRIALS / 100);
        if (filter.planes == 1)
            break;
    }
    filter_free(&filter);
    buffer_free(&entry);
    free(keys);
}

START_TEST(a_malformed_filter_passes_every_key)
{
    struct buffer entry = filter_encode(&(uint64_t){1}, 1);
    struct filter filter = filter_decode((struct slice){entry.data, (size_t)_i * 7});
    for (uint64_t key = 0; key < 100; key++)
        ck_assert(filter_may_have(&filter, filter_key_of(key)));
    filter_free(&filter);
    buffer_free(&entry);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, a_filter_passes_its_keys_and_each_plane_halves_the_others, 0, 5);
    tcase_add_loop_test(tests, a_malformed_filter_passes_every_key, 0, 3);
}
