#include "base/heap.h"
#include "base/random.h"
#include "base/ranges.h"
#include "tests/unit/suite.h"

enum {
    VALUES = 200
};

static void expect_same(const struct ranges *set, const bool *model)
{
    uint64_t size = 0;
    for (uint64_t value = 0; value < VALUES; value++) {
        uint64_t gap = value;
        while (gap < VALUES && model[gap])
            gap++;
        if (ranges_has(set, value) != model[value] || ranges_gap(set, value).first != gap)
            ck_abort_msg("the set and its model differ at %d", (int)value);
        size += model[value];
    }
    ck_assert_uint_eq(ranges_size(set), size);
    for (size_t i = 1; i < set->count; i++)
        if (set->items[i].first <= set->items[i - 1].last + 1)
            ck_abort_msg("two ranges touch");
}

START_TEST(ranges_agree_with_a_bitmap)
{
    uint64_t random = suite_seed();
    struct ranges set = {0};
    bool model[VALUES] = {0};
    for (int step = 0; step < 3000; step++) {
        uint64_t first = random_below(&random, VALUES);
        uint64_t last = lesser(VALUES - 1, first + random_below(&random, step % 50 ? 3 : 60));
        bool add = random_below(&random, 2);
        (add ? ranges_add : ranges_remove)(&set, first, last);
        for (uint64_t value = first; value <= last; value++)
            model[value] = add;
        expect_same(&set, model);
    }
    ranges_free(&set);
}
END_TEST

START_TEST(a_heap_gives_the_least_after_any_moves_and_removals)
{
    uint64_t random = suite_seed();
    struct heap heap = {0};
    struct heap_node nodes[VALUES] = {0};
    for (int step = 0; step < 3000; step++) {
        struct heap_node *node = &nodes[random_below(&random, VALUES)];
        if (random_below(&random, 3))
            heap_set(&heap, node, random_below(&random, 1000));
        else
            heap_remove(&heap, step % 2 && heap.count ? heap_top(&heap) : node);
        uint64_t least = UINT64_MAX;
        for (size_t i = 0; i < VALUES; i++)
            least = nodes[i].position ? lesser(least, nodes[i].key) : least;
        ck_assert_uint_eq(heap.count ? heap_top(&heap)->key : UINT64_MAX, least);
    }
    VECTOR_FREE(&heap);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, ranges_agree_with_a_bitmap);
    tcase_add_test(tests, a_heap_gives_the_least_after_any_moves_and_removals);
}
