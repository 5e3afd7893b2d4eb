/* A bitmap against an array of bools, over a few chunks that are made sparse, dense and full. */
#include "base/bitmap.h"
#include "base/random.h"
#include "tests/unit/suite.h"

enum {
    SPAN = 5 * CHUNK_VALUES
};

struct pair {
    struct bitmap set;
    bool members[SPAN];
};

static void change(struct pair *pair, uint64_t first, uint64_t last, bool member)
{
    last = lesser(last, SPAN - 1);
    (member ? bitmap_add : bitmap_remove)(&pair->set, first, last);
    memset(pair->members + first, member, last - first + 1);
}

static struct pair *random_pair(uint64_t *random)
{
    struct pair *pair = NEW(struct pair);
    for (int bursts = 0; bursts < 8; bursts++) {
        uint64_t start = random_below(random, SPAN);
        bool member = random_below(random, 3);
        if (random_below(random, 2))
            change(pair, start, start + random_below(random, (uint64_t)3 * CHUNK_VALUES), member);
        for (uint64_t count = (uint64_t)1 << random_below(random, 13); count; count--) {
            uint64_t first = (start + random_below(random, CHUNK_VALUES)) % SPAN;
            change(pair, first, first + random_below(random, 3), !member);
        }
    }
    return pair;
}

static void check_equal(const struct bitmap *set, const bool *members)
{
    bool *listed = memory_zeroed(SPAN, sizeof(bool));
    uint64_t count = 0;
    uint64_t last = 0;
    BITMAP_EACH (value, set) {
        listed[last = value] = true;
        count++;
    }
    ck_assert(memcmp(listed, members, SPAN) == 0);
    ck_assert(set->count == count && bitmap_last(set) == last);
    free(listed);
}

static void check_looks(const struct pair *pair, uint64_t first, uint64_t last)
{
    uint64_t count = 0;
    for (uint64_t value = first; value <= last; value++)
        count += pair->members[value];
    ck_assert_uint_eq(bitmap_count_within(&pair->set, first, last), count);
    ck_assert(bitmap_has(&pair->set, first) == pair->members[first]);
    ck_assert(bitmap_covers(&pair->set, first, last) == (count == last - first + 1));
    if (pair->members[first]) {
        struct range run = bitmap_run_around(&pair->set, first);
        ck_assert(!memchr(pair->members + run.first, false, run.last - run.first + 1));
        ck_assert((!run.first || !pair->members[run.first - 1]) &&
                  (run.last == SPAN - 1 || !pair->members[run.last + 1]));
    }
}

START_TEST(it_agrees_with_one_member_at_a_time)
{
    uint64_t random = suite_seed() * 100 + (uint64_t)_i;
    struct pair *a = random_pair(&random);
    struct pair *b = random_pair(&random);
    check_equal(&a->set, a->members);
    for (int i = 0; i < 20; i++) {
        uint64_t first = random_below(&random, SPAN);
        check_looks(a, first, first + random_below(&random, SPAN - first));
    }
    struct bitmap decoded = {0};
    for (uint64_t first = 0; first < BITMAP_END;) {
        struct buffer piece = {0};
        bitmap_encode(&a->set, &first, 1, &piece);
        ck_assert(bitmap_decode(&decoded, buffer_slice(&piece)));
        buffer_free(&piece);
    }
    check_equal(&decoded, a->members);

    int operation = _i % 3;
    uint64_t common = bitmap_count_common(&a->set, &b->set);
    (operation == 0   ? bitmap_unite
     : operation == 1 ? bitmap_subtract
                      : bitmap_intersect)(&a->set, &b->set);
    for (size_t value = 0; value < SPAN; value++) {
        bool ours = a->members[value];
        bool theirs = b->members[value];
        common -= ours && theirs;
        a->members[value] = operation == 0 ? ours || theirs : ours && theirs == (operation == 2);
    }
    ck_assert_uint_eq(common, 0);
    check_equal(&a->set, a->members);
    bitmap_free(&decoded);
    bitmap_free(&a->set);
    bitmap_free(&b->set);
    free(a);
    free(b);
}

START_TEST(a_run_of_any_length_is_cheap)
{
    const uint64_t far = UINT64_C(1) << 62;
    struct bitmap set = bitmap_of(5, far);
    bitmap_remove_one(&set, far / 2);
    ck_assert(set.count == far - 5 && set.chunks.count == 3);
    ck_assert_uint_eq(bitmap_next_absent(&set, 5), far / 2);
    ck_assert_uint_eq(bitmap_run_around(&set, far).first, far / 2 + 1);
    bitmap_remove(&set, 0, UINT64_MAX);
    ck_assert(!set.count && !set.chunks.items && !set.full.items);
}

START_TEST(an_encoding_that_is_cut_short_is_refused)
{
    struct bitmap set = bitmap_of(1, 9);
    struct buffer encoded = {0};
    bitmap_encode(&set, &(uint64_t){0}, SIZE_MAX, &encoded);
    for (size_t size = 1; size < encoded.size; size++)
        ck_assert(!bitmap_decode(&set, (struct slice){encoded.data, size}));
    buffer_free(&encoded);
    bitmap_free(&set);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, it_agrees_with_one_member_at_a_time, 0, 45);
    tcase_add_test(tests, a_run_of_any_length_is_cheap);
    tcase_add_test(tests, an_encoding_that_is_cut_short_is_refused);
}
