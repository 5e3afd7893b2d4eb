/* The table of dedup ids, beside a plain array. */
#include "base/random.h"
#include "proto/limits.h"
#include "sequencer/dedup.h"
#include "tests/unit/suite.h"

enum {
    NAMES = 3000,
    STEPS = 30000,
};

/* A use's time is its seq_id. */
struct dedup_model {
    uint64_t seqs[NAMES];
    uint64_t expired;
};

/* Of many sizes, up to the longest. */
static struct slice name_of(size_t number)
{
    static uint8_t bytes[LIMIT_KEY_BYTES];
    store_le(bytes, 2, number);
    return (struct slice){bytes, number % 97 ? 2 + number % 40 : LIMIT_KEY_BYTES};
}

static uint64_t expected_seq(const struct dedup_model *model, size_t number)
{
    return model->seqs[number] > model->expired ? model->seqs[number] : 0;
}

static void compare(const struct dedup *dedup, const struct dedup_model *model)
{
    size_t bytes = 0;
    bool same = true;
    for (size_t number = 0; number < NAMES; number++) {
        same &= dedup_find(dedup, name_of(number)) == expected_seq(model, number);
        bytes += expected_seq(model, number) ? dedup_cost(name_of(number)) : 0;
    }
    ck_assert_uint_eq(*dedup->used_bytes, bytes);
    uint64_t last = 0;
    uint64_t place = 0;
    for (const struct dedup_id *id; (id = dedup_next(dedup, &place, UINT64_MAX)); last = id->seq) {
        struct slice name = {id->bytes, id->size};
        same &= id->seq > last && id->seq == expected_seq(model, load_le(id->bytes, 2)) &&
                dedup_place_after(dedup, name, id->seq) == place;
        bytes -= dedup_cost(name);
    }
    ck_assert(same);
    ck_assert_uint_eq(bytes, 0);
}

START_TEST(it_holds_each_id_s_last_use_in_order_until_that_expires)
{
    uint64_t random = suite_seed() + (uint64_t)_i;
    _Atomic size_t used_bytes = 0;
    uint64_t start = _i ? ((uint64_t)1 << 32) - 1024 : 0; /* where the index's places wrap */
    struct dedup dedup = {
        .first = start, .end = start, .first_chunk = start / 128, .used_bytes = &used_bytes};
    struct dedup_model model = {0};
    for (uint64_t seq = 1; seq <= STEPS; seq++) {
        size_t number = random_below(&random, NAMES);
        dedup_add(&dedup, name_of(number), seq, seq);
        model.seqs[number] = seq;
        if (random_below(&random, 500))
            continue;
        uint64_t live = seq - model.expired;
        model.expired += random_below(&random, 8) ? random_below(&random, live) : live;
        dedup_expire(&dedup, model.expired);
        compare(&dedup, &model);
    }
    dedup_expire(&dedup, UINT64_MAX);
    ck_assert_uint_eq(used_bytes, 0);
}

START_TEST(ids_of_any_size_are_charged_for_the_room_that_they_take)
{
    for (size_t size = 2; size <= LIMIT_KEY_BYTES; size++) {
        _Atomic size_t used_bytes = 0;
        struct dedup dedup = {.used_bytes = &used_bytes};
        uint8_t bytes[LIMIT_KEY_BYTES] = {0};
        for (uint64_t seq = 1; seq <= 100; seq++) {
            store_le(bytes, 2, seq);
            dedup_add(&dedup, (struct slice){bytes, size}, seq, seq);
        }
        ck_assert_uint_ge(used_bytes, 8 * (dedup.end - dedup.first));
        dedup_expire(&dedup, UINT64_MAX);
    }
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, ids_of_any_size_are_charged_for_the_room_that_they_take);
    tcase_add_loop_test(tests, it_holds_each_id_s_last_use_in_order_until_that_expires, 0, 3);
}
