#include "base/memory.h"
#include "sequencer/message.h"
#include "tests/unit/suite.h"

static struct buffer with_every_part(void)
{
    static const uint8_t header_sizes[] = {1, 0, 0, 0, 2, 0, 0, 0};
    static const uint8_t duplicates[DUPLICATE_BYTES] = {1};
    struct stored_message message = {
        .time_ms = 1700000000123,
        .key = slice_of_text("key"),
        .dedup_id = slice_of_text("id"),
        .delay_ms = 9,
        .header_count = 1,
        .header_sizes = header_sizes,
        .headers = slice_of_text("nvv"),
        .for_one_group = true,
        .only_group = 7,
        .has_origin = true,
        .origin = {slice_of_text("jobs"), 11, 12, 13, 1, slice_of_text("mail"), 5,
                   slice_of_text("timed out")},
        .has_trailer = true,
        .trailer = {21, 22, {duplicates, sizeof(duplicates)}, 23, true},
    };
    struct buffer stored = {0};
    message_write(&message, buffer_extend(&stored, message_size(&message)));
    return stored;
}

START_TEST(every_part_comes_back)
{
    struct buffer stored = with_every_part();
    buffer_append(&stored, "body", 4);
    struct stored_message message;
    ck_assert(message_parse(buffer_slice(&stored), &message));
    ck_assert(slice_equal(message.body, slice_of_text("body")));
    ck_assert(slice_equal(message.headers, slice_of_text("nvv")));
    ck_assert(message.time_ms == 1700000000123 && message.origin.seq == 12);
    ck_assert(slice_equal(message.origin.failure, slice_of_text("timed out")));
    struct buffer again = {0};
    message_write(&message, buffer_extend(&again, message_size(&message)));
    ck_assert(slice_equal(buffer_slice(&again), buffer_slice(&stored)));
    buffer_free(&again);
    buffer_free(&stored);
}

START_TEST(a_message_cut_short_is_refused)
{
    struct buffer stored = with_every_part();
    struct stored_message message;
    for (size_t size = 0; size < stored.size; size++) {
        uint8_t *cut = memory_copy(stored.data, size);
        ck_assert(!message_parse((struct slice){cut, size}, &message));
        free(cut);
    }
    buffer_free(&stored);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, every_part_comes_back);
    tcase_add_test(tests, a_message_cut_short_is_refused);
}
