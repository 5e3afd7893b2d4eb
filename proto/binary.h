/* Between slices and protobuf-c's `bytes`, which is not const though encoding only reads it. */
#pragma once

#include "base/bytes.h"

#include <protobuf-c/protobuf-c.h>

static inline struct slice binary_slice(ProtobufCBinaryData binary)
{
    return (struct slice){binary.data, binary.len};
}

static inline ProtobufCBinaryData binary_of(struct slice slice)
{
    return (ProtobufCBinaryData){slice.size, (uint8_t *)slice.data};
}

/* Appends the encoded message. It aborts when out of memory, so the client library must not use it.
 */
static inline void binary_encode(struct buffer *buffer, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    protobuf_c_message_pack(message, buffer_extend(buffer, size));
}
