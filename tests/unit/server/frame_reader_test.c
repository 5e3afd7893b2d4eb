#include "base/memory.h"
#include "base/random.h"
#include "proto/frame.h"
#include "proto/limits.h"
#include "server/net/frame_reader.h"
#include "tests/unit/suite.h"

#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    POOL_BYTES = 2 << 20
};

static struct reader_pool pool = {.codec = &native_codec, .limit_bytes = POOL_BYTES};
static struct frame_reader reader = {.pool = &pool, .max_message_bytes = LIMIT_FRAME_BYTES};
static int sockets[2];

static void connect_sockets(void)
{
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
}

static void arrive(const void *data, size_t size)
{
    bool more;
    ck_assert_int_eq(send(sockets[0], data, size, 0), size);
    struct channel channel = {.socket = sockets[1]};
    ck_assert(frame_reader_make_room(&reader, &channel));
    ck_assert_int_eq(frame_reader_read(&reader, &channel, &more), size);
}

START_TEST(frames_come_out_whole_wherever_the_stream_is_cut)
{
    uint64_t seed = suite_seed();
    struct buffer stream = {0};
    for (int i = 0; i < 2000; i++) {
        uint32_t size = (uint32_t)random_below(&seed, i % 200 ? 40 : 600000);
        buffer_append(&stream, &(uint32_t){htobe32(size)}, FRAME_PREFIX_BYTES);
        for (uint32_t at = 0; at < size; at++)
            *buffer_extend(&stream, 1) = (uint8_t)random_next(&seed);
    }
    size_t checked = 0;
    for (size_t sent = 0, size; sent < stream.size; sent += size) {
        size = 1 + random_below(&seed, random_below(&seed, 20) ? 9 : CHANNEL_RECORD_BYTES);
        size = MIN(size, stream.size - sent);
        arrive(stream.data + sent, size);
        for (struct slice message; frame_reader_next(&reader, &message) == READER_FRAME;) {
            const uint8_t *frame = stream.data + checked;
            ck_assert(slice_equal(
                message, (struct slice){frame + FRAME_PREFIX_BYTES, frame_message_size(frame)}));
            checked += FRAME_PREFIX_BYTES + message.size;
        }
    }
    ck_assert_uint_eq(checked, stream.size);
    ck_assert(!reader.unfinished.capacity && !pool.held_bytes);
    buffer_free(&stream);
}

START_TEST(a_whole_frame_is_not_copied)
{
    struct slice message;
    arrive("\0\0\0\2hi", 6);
    ck_assert_int_eq(frame_reader_next(&reader, &message), READER_FRAME);
    ck_assert_ptr_eq(message.data, pool.scratch + FRAME_PREFIX_BYTES);
}

START_TEST(a_size_past_half_the_pool_takes_no_memory_until_the_bytes_arrive)
{
    static const uint8_t piece[1000];
    struct slice message;
    arrive(&(uint32_t){htobe32(LIMIT_FRAME_BYTES)}, FRAME_PREFIX_BYTES);
    for (int pieces = 0; pieces < 100; pieces++) {
        ck_assert_int_eq(frame_reader_next(&reader, &message), READER_EMPTY);
        ck_assert_uint_le(reader.unfinished.capacity, 4 * reader.unfinished.size);
        arrive(piece, sizeof(piece));
    }
    frame_reader_free(&reader);
}

START_TEST(a_frame_that_has_room_is_allocated_once)
{
    static const uint8_t piece[1000];
    struct slice message;
    arrive(&(uint32_t){htobe32(1000 * sizeof(piece))}, FRAME_PREFIX_BYTES);
    for (int pieces = 0; pieces < 1000; pieces++) {
        ck_assert_int_eq(frame_reader_next(&reader, &message), READER_EMPTY);
        arrive(piece, sizeof(piece));
        ck_assert(!reader.unread.size &&
                  pool.held_bytes == FRAME_PREFIX_BYTES + 1000 * sizeof(piece));
    }
    ck_assert_int_eq(frame_reader_next(&reader, &message), READER_FRAME);
    frame_reader_free(&reader);
}

/* Sends the start of a frame, and reads for as long as there is room. */
static enum reader_result arrive_at(struct frame_reader *own, uint32_t announced, size_t size)
{
    static const uint8_t zeros[100000];
    *own = (struct frame_reader){.pool = &pool, .max_message_bytes = LIMIT_FRAME_BYTES};
    connect_sockets();
    send(sockets[0], &(uint32_t){htobe32(announced)}, FRAME_PREFIX_BYTES, 0);
    ck_assert_int_eq(send(sockets[0], zeros, size, 0), size);
    close(sockets[0]);
    struct channel channel = {.socket = sockets[1]};
    enum reader_result result = READER_EMPTY;
    bool more;
    while (result == READER_EMPTY && frame_reader_make_room(own, &channel) &&
           frame_reader_read(own, &channel, &more) > 0)
        result = frame_reader_next(own, &(struct slice){0});
    close(sockets[1]);
    return result;
}

START_TEST(half_sent_frames_keep_to_the_pool_and_one_that_has_arrived_passes_them)
{
    static struct frame_reader halves[500];
    for (size_t i = 0; i < COUNT_OF(halves); i++)
        ck_assert_int_eq(arrive_at(&halves[i], 300000, 100000), READER_EMPTY);
    size_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(halves); i++)
        bytes += halves[i].unfinished.capacity;
    ck_assert_uint_le(bytes, POOL_BYTES + READER_SCRATCH_BYTES + 300004 +
                                 COUNT_OF(halves) * READER_SMALL_READ_BYTES);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(arrive_at(&reader, 50000, 50000), READER_FRAME);
        frame_reader_free(&reader);
    }
    for (size_t i = 0; i < COUNT_OF(halves); i++)
        frame_reader_free(&halves[i]);
    ck_assert(!pool.held_bytes && !pool.overdraft && !pool.overdraft_arrived);
}

START_TEST(a_frame_above_the_limit_is_refused_on_its_prefix)
{
    struct slice message;
    arrive(&(uint32_t){htobe32(_i ? UINT32_MAX : LIMIT_FRAME_BYTES + 1)}, FRAME_PREFIX_BYTES);
    ck_assert_int_eq(frame_reader_next(&reader, &message), READER_TOO_LARGE);
    frame_reader_free(&reader);
}

static size_t first_byte(const uint8_t *prefix)
{
    return prefix[0];
}

START_TEST(the_codec_decides_where_frames_end)
{
    static const struct codec one_byte = {.prefix_bytes = 1, .message_size = first_byte};
    pool.codec = &one_byte;
    struct slice message;
    arrive("\2hi\5th", 6);
    ck_assert_int_eq(frame_reader_next(&reader, &message), READER_FRAME);
    ck_assert(slice_equal(message, slice_of_text("hi")));
    ck_assert_int_eq(frame_reader_next(&reader, &message), READER_EMPTY);
    arrive("ere", 3);
    ck_assert_int_eq(frame_reader_next(&reader, &message), READER_FRAME);
    ck_assert(slice_equal(message, slice_of_text("there")));
    frame_reader_free(&reader);
    pool.codec = &native_codec;
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, connect_sockets, NULL);
    tcase_add_test(tests, frames_come_out_whole_wherever_the_stream_is_cut);
    tcase_add_test(tests, a_whole_frame_is_not_copied);
    tcase_add_test(tests, the_codec_decides_where_frames_end);
    tcase_add_test(tests, a_size_past_half_the_pool_takes_no_memory_until_the_bytes_arrive);
    tcase_add_test(tests, a_frame_that_has_room_is_allocated_once);
    tcase_add_test(tests, half_sent_frames_keep_to_the_pool_and_one_that_has_arrived_passes_them);
    tcase_add_loop_test(tests, a_frame_above_the_limit_is_refused_on_its_prefix, 0, 2);
}
