#include "proto/frame.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

struct frame *frame_encode(const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    struct frame *frame = malloc(sizeof(*frame) + FRAME_PREFIX_BYTES + size);
    if (!frame)
        return NULL;
    uint32_t prefix = htobe32((uint32_t)size);
    frame->size = FRAME_PREFIX_BYTES + size;
    memcpy(frame->data, &prefix, sizeof(prefix));
    protobuf_c_message_pack(message, frame->data + FRAME_PREFIX_BYTES);
    return frame;
}

size_t frame_message_size(const uint8_t *prefix)
{
    uint32_t size;
    memcpy(&size, prefix, sizeof(size));
    return be32toh(size);
}
