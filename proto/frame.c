#include "proto/frame.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_SEGMENT_BYTES = 4 << 10
};

static struct frame *frame_begin(void *memory, size_t message_size)
{
    struct frame *frame = memory;
    if (!frame)
        return NULL;
    uint32_t prefix = htobe32((uint32_t)message_size);
    *frame = (struct frame){.size = FRAME_PREFIX_BYTES + message_size};
    memcpy(frame->data, &prefix, sizeof(prefix));
    return frame;
}

static struct frame *frame_create(size_t size)
{
    return frame_begin(malloc(sizeof(struct frame) + FRAME_PREFIX_BYTES + size), size);
}

struct frame *frame_encode(const ProtobufCMessage *message)
{
    struct frame *frame = frame_create(protobuf_c_message_get_packed_size(message));
    if (frame)
        protobuf_c_message_pack(message, frame->data + FRAME_PREFIX_BYTES);
    return frame;
}

struct frame *frame_wrap(const uint8_t *encoded, size_t size)
{
    struct frame *frame = frame_create(size);
    if (frame && size)
        memcpy(frame->data + FRAME_PREFIX_BYTES, encoded, size);
    return frame;
}

/* An unsent frame is charged for its size alone, so it holds no payload that is mostly spare room.
 */
static bool is_worth_sharing(const struct payload *payload)
{
    return payload->bytes.size >= MAX(LEAST_SEGMENT_BYTES, payload->bytes.capacity / 2);
}

struct encoding {
    ProtobufCBuffer output;
    const struct payloads *payloads;
    size_t next_payload;
    struct buffer frame; /* begins with room for a struct frame, and becomes one */
    struct frame_segment *segments;
    size_t segment_count;
    size_t message_size;
    bool failed;
};

static void encode_part(ProtobufCBuffer *output, size_t size, const uint8_t *data)
{
    struct encoding *self = (struct encoding *)output;
    const struct payloads *payloads = self->payloads;
    struct payload *next =
        self->next_payload < payloads->count ? payloads->items[self->next_payload] : NULL;
    bool is_next = next && next->bytes.data == data && next->bytes.size == size;
    self->next_payload += is_next;
    self->message_size += size;
    if (is_next && is_worth_sharing(next))
        self->segments[self->segment_count++] =
            (struct frame_segment){self->frame.size - sizeof(struct frame), next};
    else
        self->failed |= !buffer_try_append(&self->frame, data, size);
}

struct frame *frame_encode_sharing(const ProtobufCMessage *message, const struct payloads *payloads)
{
    size_t most_segments = 0;
    for (size_t i = 0; payloads && i < payloads->count; i++)
        most_segments += is_worth_sharing(payloads->items[i]);
    if (!most_segments)
        return frame_encode(message);

    struct encoding self = {.output.append = encode_part,
                            .payloads = payloads,
                            .segments = calloc(most_segments, sizeof(*self.segments))};
    const uint8_t blank[sizeof(struct frame) + FRAME_PREFIX_BYTES] = {0};
    self.failed = !self.segments || !buffer_try_append(&self.frame, blank, sizeof(blank));
    if (!self.failed)
        protobuf_c_message_pack_to_buffer(message, &self.output);
    if (self.failed) {
        free(self.segments);
        free(self.frame.data);
        return NULL;
    }
    struct frame *frame = frame_begin(self.frame.data, self.message_size);
    frame->segments = self.segments;
    frame->segment_count = self.segment_count;
    for (size_t i = 0; i < frame->segment_count; i++)
        payload_hold(frame->segments[i].payload);
    return frame;
}

void frame_free(struct frame *frame)
{
    if (!frame)
        return;
    for (size_t i = 0; i < frame->segment_count; i++)
        payload_release(frame->segments[i].payload);
    free(frame->segments);
    free(frame);
}

/* Parts of `data` and segments take turns, and `data` has the first and the last. */
size_t frame_parts(const struct frame *frame, size_t skip, struct iovec *parts, size_t most)
{
    size_t count = 0, passed = 0, data_at = 0;
    for (size_t turn = 0; count < most && passed < frame->size; turn++) {
        size_t index = turn / 2;
        struct slice part = {frame->data + data_at, frame->size - passed};
        if (turn % 2)
            part = buffer_slice(&frame->segments[index].payload->bytes);
        else if (index < frame->segment_count)
            part.size = frame->segments[index].at - data_at;
        data_at += turn % 2 ? 0 : part.size;
        size_t skipped = skip > passed ? skip - passed : 0;
        if (skipped < part.size)
            parts[count++] = (struct iovec){(uint8_t *)part.data + skipped, part.size - skipped};
        passed += part.size;
    }
    return count;
}

struct frame *frame_flatten(struct frame *frame)
{
    if (!frame->segments)
        return frame;
    struct frame *flat = frame_create(frame->size - FRAME_PREFIX_BYTES);
    struct iovec part;
    for (size_t at = 0; flat && frame_parts(frame, at, &part, 1); at += part.iov_len)
        memcpy(flat->data + at, part.iov_base, part.iov_len);
    frame_free(frame);
    return flat;
}

size_t frame_message_size(const uint8_t *prefix)
{
    uint32_t size;
    memcpy(&size, prefix, sizeof(size));
    return be32toh(size);
}
