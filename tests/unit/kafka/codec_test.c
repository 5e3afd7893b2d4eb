#include "gateway/kafka/codec/codec.h"

#include "gateway/kafka/names.h"
#include "tests/unit/suite.h"

struct inner {
    int16_t number;
};
LAYOUT(inner, FIELD(inner, number));

struct outer {
    struct slice name;
    KAFKA_ARRAY(struct inner) list;
    int32_t epoch;
    struct inner *maybe;
    int8_t extra;
};
LAYOUT(outer, FIELD(outer, name, .nullable = true),
       ARRAY(outer, list, .of = &inner_layout, .nullable = true, .most = 2),
       FIELD(outer, epoch, .before = 1, .absent = -1),
       FIELD(outer, maybe, .since = 1, .of = &inner_layout, .nullable = true),
       FIELD(outer, extra, .since = 1, .tagged = true, .tag = 3, .absent = 7));

#define BYTES(text) ((struct slice){(const uint8_t *)(text), sizeof(text) - 1})

static const struct kafka_version fixed = {0, false}, flexible = {1, true};

static const struct outer *decode(struct arena *arena, struct kafka_version version,
                                  struct slice bytes)
{
    struct wire_reader reader = wire_reader_of(bytes);
    return kafka_decode(&reader, &outer_layout, version, arena);
}

static const struct outer *round_trip(struct arena *arena, struct kafka_version version,
                                      struct slice bytes)
{
    const struct outer *message = decode(arena, version, bytes);
    ck_assert_ptr_nonnull(message);
    struct buffer again = {0};
    kafka_encode(&again, &outer_layout, version, message);
    ck_assert(slice_equal(buffer_slice(&again), bytes));
    buffer_free(&again);
    for (size_t size = 0; size < bytes.size; size++)
        ck_assert_ptr_null(decode(arena, version, (struct slice){bytes.data, size}));
    return message;
}

START_TEST(one_table_reads_and_writes_both_encodings)
{
    struct arena arena = {0};
    const struct outer *old = round_trip(&arena, fixed, BYTES("\0\1x\0\0\0\1\377\376\0\0\0\5"));
    ck_assert_str_eq((const char *)old->name.data, "x");
    ck_assert(old->list.items[0].number == -2 && old->epoch == 5 && old->extra == 7);
    const struct outer *new = round_trip(&arena, flexible, BYTES("\2x\2\0\4\0\1\0\6\0\1\3\1\0"));
    ck_assert(new->list.items[0].number == 4 && new->maybe->number == 6);
    ck_assert(new->epoch == -1 && new->extra == 0);
    arena_free(&arena);
}
END_TEST

START_TEST(null_is_not_empty)
{
    struct arena arena = {0};
    const struct outer *null = round_trip(&arena, flexible, BYTES("\0\0\377\0"));
    ck_assert(!null->name.data && !null->list.items && !null->maybe);
    const struct outer *empty = round_trip(&arena, flexible, BYTES("\1\1\377\0"));
    ck_assert(empty->name.data && empty->list.items && !empty->list.count);
    arena_free(&arena);
}
END_TEST

START_TEST(unknown_tags_are_passed_over_and_bounds_hold)
{
    struct arena arena = {0};
    ck_assert_int_eq(decode(&arena, flexible, BYTES("\0\0\377\2\1\2xy\3\1\4"))->extra, 4);
    ck_assert_ptr_null(decode(&arena, flexible, BYTES("\0\0\377\2\3\1\4\3\1\4")));
    ck_assert_ptr_null(decode(&arena, fixed, BYTES("\0\0\0\0\0\3\0\1\0\2\0\3\0\0\0\0")));
    ck_assert_ptr_null(decode(&arena, fixed, BYTES("\377\376\0\0\0\0\0\0\0\0")));
    arena_free(&arena);
}
END_TEST

START_TEST(no_two_group_ids_share_a_name)
{
    static const char *const pairs[][2] = {
        {"plain_1.x-y", "plain_1.x-y"}, {"a b", "a_-20b"}, {"a_-20b", "a_-5f-20b"}};
    struct native_name name, other;
    for (size_t i = 0; i < sizeof(pairs) / sizeof(*pairs); i++) {
        ck_assert(kafka_group_name(slice_of_text(pairs[i][0]), &name));
        ck_assert_str_eq(name.text, pairs[i][1]);
        struct slice id = kafka_group_id(slice_of_text(name.text), &other);
        ck_assert(slice_equal(id, slice_of_text(pairs[i][0])));
    }
    uint8_t long_id[100];
    memset(long_id, 'g', sizeof(long_id));
    kafka_group_name((struct slice){long_id, 100}, &name);
    kafka_group_name((struct slice){long_id, 99}, &other);
    ck_assert_str_ne(name.text, other.text);
    kafka_group_name(slice_of_text(name.text), &other);
    ck_assert_str_ne(name.text, other.text);
    ck_assert(!kafka_group_name(slice_of_text(""), &name));
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, one_table_reads_and_writes_both_encodings);
    tcase_add_test(tests, null_is_not_empty);
    tcase_add_test(tests, unknown_tags_are_passed_over_and_bounds_hold);
    tcase_add_test(tests, no_two_group_ids_share_a_name);
}
