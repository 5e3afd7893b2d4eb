/* An arena hands out separate, aligned memory, and bounds what decoding can take. */
#include "proto/arena.h"

#include "base/memory.h"
#include "base/random.h"
#include "proto/client.pb-c.h"
#include "tests/unit/suite.h"

#include <stdalign.h>
#include <string.h>

START_TEST(allocations_are_aligned_and_never_overlap)
{
    uint64_t random = suite_seed();
    struct arena arena = {0};
    uint8_t *blocks[200];
    size_t sizes[200];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        sizes[i] = random_below(&random, i % 10 ? 100 : 5000);
        blocks[i] = arena_allocate(&arena, sizes[i]);
        ck_assert_ptr_nonnull(blocks[i]);
        ck_assert_uint_eq((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        memset(blocks[i], (int)i, sizes[i]);
    }
    uint8_t expected[5000];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        ck_assert_mem_eq(blocks[i], memset(expected, (int)i, sizes[i]), sizes[i]);
    arena_free(&arena);
    ck_assert_uint_eq(arena.used_bytes, 0);
}

START_TEST(the_cap_refuses_only_what_would_pass_it)
{
    struct arena arena = {.cap_bytes = 128};
    ck_assert_ptr_nonnull(arena_allocate(&arena, 64));
    ck_assert_ptr_null(arena_allocate(&arena, 65));
    ck_assert_ptr_nonnull(arena_allocate(&arena, 64));
    ck_assert_ptr_null(arena_allocate(&arena, 1));
    arena_free(&arena);
}

START_TEST(a_truncated_message_is_refused)
{
    static const uint8_t label[] = {0x0a, 3, 'a', 'b', 'c'};
    struct arena arena = {0};
    for (size_t size = 1; size < sizeof(label); size++)
        ck_assert_ptr_null(arena_decode(&arena, &wire__label__descriptor, label, size));
    const Wire__Label *whole = arena_decode(&arena, &wire__label__descriptor, label, sizeof(label));
    ck_assert_uint_eq(whole->name.len, 3);
    ck_assert_mem_eq(whole->name.data, "abc", 3);
    arena_free(&arena);
}

START_TEST(the_densest_honest_batch_is_decoded)
{
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.n_body_sizes = batch.n_key_sizes = batch.n_delays_ms = 1 << 20;
    batch.body_sizes = batch.key_sizes = batch.delays_ms = memory_zeroed(1 << 20, sizeof(uint32_t));
    uint8_t *bytes = memory_zeroed(wire__batch__get_packed_size(&batch), 1);
    size_t size = wire__batch__pack(&batch, bytes);
    struct arena arena = {0};
    const Wire__Batch *decoded = arena_decode(&arena, &wire__batch__descriptor, bytes, size);
    ck_assert_ptr_nonnull(decoded);
    ck_assert_uint_eq(decoded->n_delays_ms, 1 << 20);
    arena_free(&arena);
    free(bytes);
    free(batch.body_sizes);
}

START_TEST(a_message_of_countless_empty_fields_is_stopped_by_the_cap)
{
    size_t size = 1 << 20;
    uint8_t *bytes = memory_zeroed(size, 1);
    for (size_t i = 0; i < size; i += 2)
        bytes[i] = 12 << 3 | 2; /* Settings.labels, of length 0 */
    struct arena arena = {0};
    ck_assert_ptr_nonnull(arena_decode(&arena, &wire__settings__descriptor, bytes, 100));
    ck_assert_ptr_null(arena_decode(&arena, &wire__settings__descriptor, bytes, size));
    ck_assert_uint_lt(arena.used_bytes, 16 * size);
    ck_assert_ptr_nonnull(arena_allocate(&arena, 16 * size));
    arena_free(&arena);
    free(bytes);
}

/* An unknown field, with a tag that is padded to two bytes, lies at each depth in turn. */
START_TEST(a_field_numbered_zero_is_refused_at_any_depth)
{
    const ProtobufCMessageDescriptor *types[] = {
        &wire__put_queue__descriptor, &wire__settings__descriptor, &wire__label__descriptor};
    for (size_t depth = 0; depth < COUNT_OF(types); depth++) {
        uint8_t bytes[] = {2 << 3 | 2, 5, 12 << 3 | 2, 3, 0x80, 1, 7};
        size_t outside = 2 * depth;
        size_t size = sizeof(bytes) - outside;
        struct arena arena = {0};
        ck_assert_ptr_nonnull(arena_decode(&arena, types[depth], bytes + outside, size));
        bytes[5] = 0; /* field 16 becomes field 0 */
        ck_assert_ptr_null(arena_decode(&arena, types[depth], bytes + outside, size));
        arena_free(&arena);
    }
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, allocations_are_aligned_and_never_overlap);
    tcase_add_test(tests, the_cap_refuses_only_what_would_pass_it);
    tcase_add_test(tests, a_truncated_message_is_refused);
    tcase_add_test(tests, the_densest_honest_batch_is_decoded);
    tcase_add_test(tests, a_message_of_countless_empty_fields_is_stopped_by_the_cap);
    tcase_add_test(tests, a_field_numbered_zero_is_refused_at_any_depth);
}
