#include "proto/frame.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

static struct frame *frame_create(size_t size)
{
    struct frame *frame = malloc(sizeof(*frame) + FRAME_PREFIX_BYTES + size);
    if (!frame)
        return NULL;
    uint32_t prefix = htobe32((uint32_t)size);
    frame->size = FRAME_PREFIX_BYTES + size;
    memcpy(frame->data, &prefix, sizeof(prefix));
    return frame;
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

size_t frame_message_size(const uint8_t *prefix)
{
    uint32_t size;
    memcpy(&size, prefix, sizeof(size));
    return be32toh(size);
}
