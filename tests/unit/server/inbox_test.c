#include "base/memory.h"
#include "base/random.h"
#include "proto/frame.h"
#include "proto/limits.h"
#include "server/inbox.h"
#include "tests/unit/suite.h"

#include <sys/param.h>
#include <sys/socket.h>

static uint8_t scratch[INBOX_SCRATCH_BYTES];
static struct inbox inbox;
static int sockets[2];

static void connect_sockets(void)
{
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
}

static void arrive(const void *data, size_t size)
{
    bool more;
    ck_assert_int_eq(send(sockets[0], data, size, 0), size);
    ck_assert_int_eq(inbox_read(&inbox, &(struct channel){.socket = sockets[1]}, scratch, &more),
                     size);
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
        size = 1 + random_below(&seed, random_below(&seed, 20) ? 9 : 30000);
        size = MIN(size, stream.size - sent);
        arrive(stream.data + sent, size);
        for (struct slice message; inbox_next(&inbox, &message) == INBOX_FRAME;) {
            const uint8_t *frame = stream.data + checked;
            ck_assert(slice_equal(
                message, (struct slice){frame + FRAME_PREFIX_BYTES, frame_message_size(frame)}));
            checked += FRAME_PREFIX_BYTES + message.size;
        }
    }
    ck_assert_uint_eq(checked, stream.size);
    ck_assert_uint_eq(inbox.unfinished.capacity, 0);
    buffer_free(&stream);
}

START_TEST(a_whole_frame_is_not_copied)
{
    struct slice message;
    arrive("\0\0\0\2hi", 6);
    ck_assert_int_eq(inbox_next(&inbox, &message), INBOX_FRAME);
    ck_assert_ptr_eq(message.data, scratch + FRAME_PREFIX_BYTES);
}

START_TEST(an_announced_size_takes_no_memory_until_the_bytes_arrive)
{
    static const uint8_t piece[1000];
    struct slice message;
    arrive(&(uint32_t){htobe32(LIMIT_FRAME_BYTES)}, FRAME_PREFIX_BYTES);
    for (int pieces = 0; pieces < 100; pieces++) {
        ck_assert_int_eq(inbox_next(&inbox, &message), INBOX_EMPTY);
        ck_assert_uint_le(inbox.unfinished.capacity, 4 * inbox.unfinished.size);
        arrive(piece, sizeof(piece));
    }
    inbox_free(&inbox);
}

START_TEST(a_frame_above_the_limit_is_refused_on_its_prefix)
{
    struct slice message;
    arrive(&(uint32_t){htobe32(_i ? UINT32_MAX : LIMIT_FRAME_BYTES + 1)}, FRAME_PREFIX_BYTES);
    ck_assert_int_eq(inbox_next(&inbox, &message), INBOX_TOO_LARGE);
    inbox_free(&inbox);
}

void suite_fill(TCase *tests)
{
    tcase_add_checked_fixture(tests, connect_sockets, NULL);
    tcase_add_test(tests, frames_come_out_whole_wherever_the_stream_is_cut);
    tcase_add_test(tests, a_whole_frame_is_not_copied);
    tcase_add_test(tests, an_announced_size_takes_no_memory_until_the_bytes_arrive);
    tcase_add_loop_test(tests, a_frame_above_the_limit_is_refused_on_its_prefix, 0, 2);
}
