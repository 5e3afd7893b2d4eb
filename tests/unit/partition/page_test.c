/* Sorting the rows of pages. */
#include "base/random.h"
#include "journal/pages/page.h"
#include "tests/unit/suite.h"

static int compare(const void *a, const void *b)
{
    const struct place *left = a, *right = b;
    return place_before(*right, *left) - place_before(*left, *right);
}

/* The keys are alike, close together, spread over all values, or close but for the extremes. */
START_TEST(places_are_sorted_however_their_keys_are_spread)
{
    static const uint64_t masks[] = {0, 0xff, UINT64_MAX, 0xff};
    uint64_t random = suite_seed();
    for (size_t count = 1; count < 5000; count = 2 * count + random_below(&random, 2)) {
        struct places places = {0};
        for (size_t i = 0; i < count; i++)
            VECTOR_PUSH(
                &places,
                (struct place){_i == 3 && i == 1 ? UINT64_MAX : random_next(&random) & masks[_i],
                               random_below(&random, 100)});
        struct place *expected = memory_copy(places.items, count * sizeof(*expected));
        qsort(expected, count, sizeof(*expected), compare);
        places_sort(&places);
        ck_assert_uint_eq(places.count, count);
        ck_assert_mem_eq(places.items, expected, count * sizeof(*expected));
        free(expected);
        VECTOR_FREE(&places);
    }
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, places_are_sorted_however_their_keys_are_spread, 0, 4);
}
