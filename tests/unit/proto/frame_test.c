/* The bytes of a frame, which clients in other languages rely on. */
#include "proto/frame.h"

#include "proto/client.pb-c.h"
#include "tests/unit/suite.h"

#include <stdlib.h>

static void expect_frame(const Wire__Request *request, const char *bytes, size_t size)
{
    struct frame *frame = frame_encode(&request->base);
    ck_assert_uint_eq(frame->size, size);
    ck_assert_mem_eq(frame->data, bytes, size);
    ck_assert_uint_eq(frame_message_size(frame->data), size - FRAME_PREFIX_BYTES);
    free(frame);
}

START_TEST(a_frame_is_a_length_and_then_the_message)
{
    Wire__Request request = WIRE__REQUEST__INIT;
    expect_frame(&request, "\0\0\0\0", 4);

    Wire__Hello hello = WIRE__HELLO__INIT;
    hello.version = 1;
    request.id = 7;
    request.op_case = WIRE__REQUEST__OP_HELLO;
    request.hello = &hello;
    expect_frame(&request, "\0\0\0\x07\x08\x07\x82\x01\x02\x08\x01", 11);
}

START_TEST(the_length_is_big_endian_and_unsigned_at_any_alignment)
{
    static const uint8_t bytes[] = {0x01, 0xff, 0x02, 0x03, 0x04};
    ck_assert_uint_eq(frame_message_size(bytes), 0x01ff0203);
    ck_assert_uint_eq(frame_message_size(bytes + 1), 0xff020304);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_frame_is_a_length_and_then_the_message);
    tcase_add_test(tests, the_length_is_big_endian_and_unsigned_at_any_alignment);
}
