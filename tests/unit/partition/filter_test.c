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

START_TEST(many_keys_at_once_get_the_answers_that_each_gets_alone)
{
    uint64_t random = suite_seed();
    uint64_t keys[FILTER_QUERIES];
    for (size_t i = 0; i < FILTER_QUERIES; i++)
        keys[i] = random_next(&random);
    struct buffer entry = filter_encode(keys, FILTER_QUERIES / 2);
    struct filter filters[FILTER_PLANES + 1] = {0}; /* by their planes, so the first is none */
    for (size_t planes = 1; planes <= FILTER_PLANES; planes++)
        for (filters[planes] = filter_decode(buffer_slice(&entry));
             filters[planes].planes > planes;)
            filter_thin(&filters[planes]);

    struct filter_query queries[FILTER_QUERIES];
    VECTOR(size_t) expected = {0};
    for (size_t i = 0; i < FILTER_QUERIES; i++) {
        queries[i] =
            (struct filter_query){&filters[i % COUNT_OF(filters)], filter_key_of(keys[i]), i};
        if (i < FILTER_QUERIES / 2 || !queries[i].filter->planes ||
            filter_may_have(queries[i].filter, queries[i].key))
            VECTOR_PUSH(&expected, i);
    }
    ck_assert_uint_lt(expected.count, FILTER_QUERIES * 3 / 4);
    ck_assert_uint_eq(filters_narrow(queries, FILTER_QUERIES), expected.count);
    for (size_t i = 0; i < expected.count; i++)
        ck_assert_uint_eq(queries[i].label, expected.items[i]);
    VECTOR_FREE(&expected);
    for (size_t planes = 1; planes <= FILTER_PLANES; planes++)
        filter_free(&filters[planes]);
    buffer_free(&entry);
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
    tcase_add_test(tests, many_keys_at_once_get_the_answers_that_each_gets_alone);
    tcase_add_loop_test(tests, a_malformed_filter_passes_every_key, 0, 3);
}
