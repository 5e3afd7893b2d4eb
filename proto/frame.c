#include "proto/frame.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

struct frame *frame_create(size_t message_size)
{
    struct frame *frame = malloc(sizeof(*frame) + FRAME_PREFIX_BYTES + message_size);
    if (!frame)
        return NULL;
    uint32_t prefix = htobe32((uint32_t)message_size);
    *frame = (struct frame){.size = FRAME_PREFIX_BYTES + message_size};
    memcpy(frame->data, &prefix, sizeof(prefix));
    return frame;
}

struct frame *frame_wrap(const uint8_t *encoded, size_t size)
{
    struct frame *frame = frame_create(size);
    if (frame && size)
        memcpy(frame->data + FRAME_PREFIX_BYTES, encoded, size);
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
            part = frame->segments[index].bytes;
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
