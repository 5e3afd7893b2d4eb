/* Frames that share payloads, and messages that borrow from one, against those that are copied. */
#include "base/random.h"
#include "proto/binary.h"
#include "proto/borrowing.h"
#include "proto/client.pb-c.h"
#include "proto/frame.h"
#include "proto/peer.pb-c.h"
#include "tests/unit/suite.h"

enum {
    BLOCKS = 5
};

static struct payload *random_payload(uint64_t *seed, size_t size)
{
    struct buffer bytes = {malloc(size + 1), size, size};
    ck_assert_ptr_nonnull(bytes.data);
    for (size_t i = 0; i < size; i++)
        bytes.data[i] = (uint8_t)random_next(seed);
    return payload_adopt(&bytes);
}

/* An append of blocks with these sizes, encoded in both ways. */
static struct frame *encode_append(uint64_t *seed, const size_t sizes[BLOCKS], struct frame **flat)
{
    struct payload *payloads[BLOCKS];
    ProtobufCBinaryData blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        payloads[i] = random_payload(seed, sizes[i]);
        blocks[i] = (ProtobufCBinaryData){sizes[i], payloads[i]->bytes.data};
    }
    Wire__BrokerRequest request = WIRE__BROKER_REQUEST__INIT;
    request.partition = 7;
    request.blocks = blocks;
    request.n_blocks = BLOCKS;
    request.sender_writes = random_below(seed, 2); /* it comes after the blocks */
    Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
    frame.kind_case = WIRE__PEER_FRAME__KIND_BROKER_REQUEST;
    frame.broker_request = &request;
    *flat = frame_encode(&frame.base);
    struct frame *shared =
        frame_encode_sharing(&frame.base, &(struct payloads){payloads, BLOCKS, BLOCKS});
    for (size_t i = 0; i < BLOCKS; i++)
        payload_release(payloads[i]);
    return shared;
}

START_TEST(a_frame_with_segments_has_the_same_bytes_from_wherever_it_is_resumed)
{
    uint64_t seed = suite_seed();
    for (int round = 0; round < 50; round++) {
        size_t sizes[BLOCKS], large = 0;
        for (size_t i = 0; i < BLOCKS; i++) {
            sizes[i] = random_below(&seed, 2) ? 5000 : random_below(&seed, 30);
            large += sizes[i] == 5000;
        }
        struct frame *flat;
        struct frame *shared = encode_append(&seed, sizes, &flat);
        ck_assert(shared->size == flat->size && shared->segment_count == large);
        for (size_t skip = 0; skip < flat->size; skip += 1 + random_below(&seed, 700)) {
            struct iovec parts[2 * BLOCKS + 1];
            size_t at = skip, count = frame_parts(shared, skip, parts, 2 * BLOCKS + 1);
            for (size_t i = 0; i < count; at += parts[i++].iov_len)
                ck_assert_int_eq(memcmp(parts[i].iov_base, flat->data + at, parts[i].iov_len), 0);
            ck_assert_uint_eq(at, flat->size);
        }
        shared = frame_flatten(shared);
        ck_assert(slice_equal(frame_message(shared), frame_message(flat)));
        frame_free(shared);
        frame_free(flat);
    }
}

/* The answer has every kind of field, at three levels, and bodies that are parts of payloads. */
START_TEST(a_large_message_is_encoded_as_protobuf_c_encodes_it)
{
    uint64_t seed = suite_seed();
    size_t segments = 0;
    for (int round = 0; round < 200; round++) {
        struct payload *payloads[BLOCKS];
        ProtobufCBinaryData parts[BLOCKS];
        uint32_t sizes[BLOCKS];
        for (size_t i = 0; i < BLOCKS; i++) {
            size_t size = random_below(&seed, 12000), skipped = random_below(&seed, size + 1);
            payloads[i] = random_payload(&seed, size);
            parts[i] = (ProtobufCBinaryData){size - skipped, payloads[i]->bytes.data + skipped};
            sizes[i] = (uint32_t)random_next(&seed);
        }
        uint8_t text[5000] = {1};
        Wire__Batch batch = WIRE__BATCH__INIT;
        batch.body_parts = parts;
        batch.body_sizes = sizes;
        batch.n_body_parts = batch.n_body_sizes = random_below(&seed, BLOCKS + 1);
        batch.keys = (ProtobufCBinaryData){random_below(&seed, 2) * sizeof(text), text};
        ProtobufCMessageUnknownField unknown = {99, PROTOBUF_C_WIRE_TYPE_VARINT, 1, text};
        batch.base.unknown_fields = &unknown;
        batch.base.n_unknown_fields = random_below(&seed, 2);
        Wire__Origin origin = WIRE__ORIGIN__INIT;
        origin.failure = (ProtobufCBinaryData){random_below(&seed, sizeof(text)), text};
        Wire__Messages messages = WIRE__MESSAGES__INIT;
        messages.batch = random_below(&seed, 8) ? &batch : NULL;
        messages.origins = (Wire__Origin *[]){&origin, &origin};
        messages.n_origins = random_below(&seed, 3);
        messages.more = random_below(&seed, 2);
        Wire__Response response = WIRE__RESPONSE__INIT;
        response.id = random_next(&seed);
        response.result_case = WIRE__RESPONSE__RESULT_MESSAGES;
        response.messages = &messages;

        struct buffer expected = {0};
        binary_encode(&expected, &response.base);
        struct frame *frame =
            frame_encode_sharing(&response.base, &(struct payloads){payloads, BLOCKS, BLOCKS});
        for (size_t i = 0; i < BLOCKS; i++)
            payload_release(payloads[i]);
        segments += frame->segment_count;
        frame = frame_flatten(frame);
        ck_assert(slice_equal(frame_message(frame), buffer_slice(&expected)));
        frame_free(frame);
        buffer_free(&expected);
    }
    ck_assert_uint_gt(segments, 20);
}

/* Some allocators put the next allocation right behind a payload, which then does not keep it. */
START_TEST(a_value_that_begins_where_a_payload_ends_is_copied)
{
    uint64_t seed = suite_seed();
    struct payload *payload = random_payload(&seed, 16000);
    payload->bytes.size = payload->bytes.capacity = 8000;
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.keys = (ProtobufCBinaryData){8000, payload->bytes.data + 8000};
    struct frame *frame = frame_encode_sharing(&batch.base, &(struct payloads){&payload, 1, 1});
    ck_assert_uint_eq(frame->segment_count, 0);
    frame_free(frame);
    payload_release(payload);
}

static bool is_within(const uint8_t *at, struct slice bytes)
{
    return (uintptr_t)at - (uintptr_t)bytes.data < bytes.size;
}

START_TEST(borrowed_fields_point_into_the_frame_which_the_arena_keeps)
{
    uint64_t seed = suite_seed();
    struct frame *flat;
    frame_free(encode_append(&seed, (size_t[]){9000, 15, 16, 17, 0}, &flat));
    struct slice encoded = frame_message(flat);
    struct payload *payload = frame_into_payload(flat);
    struct arena arena = {0};
    const Wire__PeerFrame *frame =
        decode_borrowing(&arena, &wire__peer_frame__descriptor, encoded, payload);
    payload_release(payload);
    ck_assert_uint_gt(arena.used_bytes, encoded.size);
    for (size_t i = 0; i < BLOCKS; i++) {
        ProtobufCBinaryData block = frame->broker_request->blocks[i];
        ck_assert_int_eq(is_within(block.data, encoded), block.len >= 2 * sizeof(size_t));
        ck_assert(!block.len || memmem(encoded.data, encoded.size, block.data, block.len));
    }
    arena_free(&arena);
}

static struct frame *encode_again(const void *message)
{
    return message ? frame_encode(message) : NULL;
}

/* Two messages end to end are one message, with repeats of its fields. */
START_TEST(borrowing_gives_what_copying_does_for_repeats_and_for_damaged_bytes)
{
    uint64_t seed = suite_seed();
    size_t borrowed = 0, refused = 0;
    for (int round = 0; round < 3000; round++) {
        struct buffer bytes = {0};
        for (uint64_t copies = 1 + random_below(&seed, 2); copies > 0; copies--) {
            struct frame *flat;
            frame_free(
                encode_append(&seed, (size_t[]){16, random_below(&seed, 30), 300, 15, 17}, &flat));
            ck_assert(
                buffer_try_append(&bytes, frame_message(flat).data, frame_message(flat).size));
            frame_free(flat);
        }
        for (uint64_t flips = random_below(&seed, 3); flips > 0; flips--)
            bytes.data[random_below(&seed, 70)] ^= 1 << random_below(&seed, 8);
        struct slice encoded = buffer_slice(&bytes);
        bytes.capacity = bytes.size;
        struct payload *payload = payload_adopt(&bytes);
        struct arena arena = {0};
        const ProtobufCMessageDescriptor *type = &wire__peer_frame__descriptor;
        struct frame *copied = encode_again(arena_decode(&arena, type, encoded.data, encoded.size));
        struct frame *shared = encode_again(decode_borrowing(&arena, type, encoded, payload));
        ck_assert(copied && shared ? slice_equal(frame_message(copied), frame_message(shared))
                                   : copied == shared);
        borrowed += payload->holders > 1;
        refused += !copied;
        frame_free(copied);
        frame_free(shared);
        payload_release(payload);
        arena_free(&arena);
    }
    ck_assert(borrowed > 100 && refused > 10);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_frame_with_segments_has_the_same_bytes_from_wherever_it_is_resumed);
    tcase_add_test(tests, a_large_message_is_encoded_as_protobuf_c_encodes_it);
    tcase_add_test(tests, a_value_that_begins_where_a_payload_ends_is_copied);
    tcase_add_test(tests, borrowed_fields_point_into_the_frame_which_the_arena_keeps);
    tcase_add_test(tests, borrowing_gives_what_copying_does_for_repeats_and_for_damaged_bytes);
}
