/* Sorting rows, and packing them into pages. */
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

/* Values that lie within so many bits of each other, anywhere in the range. */
static uint64_t value_near(uint64_t *random, uint64_t anchor, unsigned bits)
{
    uint64_t mask = bits < 64 ? (UINT64_C(1) << bits) - 1 : UINT64_MAX;
    return (anchor & ~mask) | (random_next(random) & mask);
}

static struct places random_places(uint64_t *random)
{
    unsigned key_bits = (unsigned)random_below(random, 65);
    unsigned number_bits = (unsigned)random_below(random, 65);
    uint64_t anchor = random_next(random);
    struct places places = {0};
    for (size_t count = 1 + random_below(random, 600); places.count < count;)
        VECTOR_PUSH(&places, (struct place){value_near(random, anchor, key_bits),
                                            value_near(random, anchor, number_bits)});
    places_sort(&places);
    return places;
}

static struct slice data_of(struct place place, bool has_data)
{
    return (struct slice){(const uint8_t *)"some data", has_data ? place.number % 10 : 0};
}

/* The copy has just the page's size, so that the sanitizer sees a read beyond it. */
static struct buffer pack(const struct places *places, bool has_data)
{
    struct page_builder builder = {0};
    VECTOR_EACH (place, places)
        page_builder_add(&builder, &(struct row){*place, data_of(*place, has_data)});
    struct buffer page = page_builder_finish(&builder);
    page_builder_free(&builder);
    page.data = memory_resize(page.data, page.capacity = page.size);
    return page;
}

START_TEST(a_page_gives_back_its_rows_and_finds_each)
{
    uint64_t random = suite_seed();
    for (int trial = 0; trial < 300; trial++) {
        struct places places = random_places(&random);
        struct buffer bytes = pack(&places, _i);
        struct page page;
        ck_assert(page_open(buffer_slice(&bytes), &page));
        ck_assert_uint_eq(page.count, places.count);
        size_t wrong = 0;
        for (size_t i = 0, first_equal = 0; i < places.count; i++) {
            struct row row = page_row(&page, i);
            first_equal = compare(&places.items[first_equal], &places.items[i]) ? i : first_equal;
            wrong += compare(&row.place, &places.items[i]) ||
                     !slice_equal(row.data, data_of(row.place, _i)) ||
                     page_search(&page, row.place) != first_equal;
        }
        ck_assert_uint_eq(wrong, 0);
        buffer_free(&bytes);
        VECTOR_FREE(&places);
    }
}

START_TEST(a_row_of_a_key_s_line_takes_four_bytes)
{
    struct places places = {0};
    for (uint64_t i = 0; i < 256; i++)
        VECTOR_PUSH(&places, (struct place){i / 100 << 62, (UINT64_C(1) << 40) + i % 100 * 1000});
    struct buffer bytes = pack(&places, false);
    ck_assert_uint_le(bytes.size, 4 * places.count + 70);
    buffer_free(&bytes);
    VECTOR_FREE(&places);
}

START_TEST(a_page_that_is_cut_or_changed_is_refused_or_read_within_its_bytes)
{
    uint64_t random = suite_seed();
    size_t refused = 0;
    size_t outside = 0;
    for (int trial = 0; trial < 2000; trial++) {
        struct places places = random_places(&random);
        struct buffer bytes = pack(&places, true);
        if (trial % 2)
            bytes.data =
                memory_resize(bytes.data, bytes.size = 1 + random_below(&random, bytes.size));
        else
            bytes.data[random_below(&random, trial % 4 ? 16 : bytes.size)] =
                (uint8_t)random_next(&random);
        struct page page;
        bool opened = page_open(buffer_slice(&bytes), &page);
        refused += !opened;
        for (size_t i = 0; opened && i < page.count; i++) {
            struct row row = page_row(&page, i);
            outside += page_search(&page, row.place) > page.count ||
                       (row.data.size && row.data.data + row.data.size > bytes.data + bytes.size);
        }
        buffer_free(&bytes);
        VECTOR_FREE(&places);
    }
    ck_assert_uint_gt(refused, 0);
    ck_assert_uint_eq(outside, 0);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, places_are_sorted_however_their_keys_are_spread, 0, 4);
    tcase_add_loop_test(tests, a_page_gives_back_its_rows_and_finds_each, 0, 2);
    tcase_add_test(tests, a_row_of_a_key_s_line_takes_four_bytes);
    tcase_add_test(tests, a_page_that_is_cut_or_changed_is_refused_or_read_within_its_bytes);
}
