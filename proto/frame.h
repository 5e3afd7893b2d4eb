/* A frame is a 4-byte big-endian length and one protobuf message of that length. */
#pragma once

#include "base/bytes.h"

#include <protobuf-c/protobuf-c.h>

enum {
    FRAME_PREFIX_BYTES = 4
};

/* One allocation: release it with free(). */
struct frame {
    size_t size; /* with the prefix */
    uint8_t data[];
};

/* NULL when out of memory. */
struct frame *frame_encode(const ProtobufCMessage *message);
struct frame *frame_wrap(const uint8_t *encoded, size_t size);

static inline struct slice frame_message(const struct frame *frame)
{
    return (struct slice){frame->data + FRAME_PREFIX_BYTES, frame->size - FRAME_PREFIX_BYTES};
}

/* The length of the message that follows these FRAME_PREFIX_BYTES. */
size_t frame_message_size(const uint8_t *prefix);
