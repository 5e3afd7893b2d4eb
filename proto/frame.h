/* A frame is a 4-byte big-endian length and one protobuf message of that length.
 *
 * A frame is flat if all of it is in `data`. A node's frames may instead have segments: bytes of
 * payloads that are sent from where they are, between the parts of `data`. */
#pragma once

#include "proto/payload.h"

#include <protobuf-c/protobuf-c.h>
#include <sys/uio.h>

enum {
    FRAME_PREFIX_BYTES = 4,
    FRAME_LARGE_BYTES = 32 << 10, /* one that arrives with less is cheaper to copy than to share */
};

struct frame_segment {
    size_t at; /* it is sent before data[at] */
    struct slice bytes;
    struct payload *payload; /* which has the bytes */
};

/* A flat frame is one allocation, so whoever knows it to be flat may use free(). */
struct frame {
    size_t size; /* as it is sent, with the prefix and the segments */
    struct frame_segment *segments;
    size_t segment_count;
    uint8_t data[];
};

/* These give a flat frame, or NULL when out of memory. The first leaves its message unwritten. */
struct frame *frame_create(size_t message_size);
struct frame *frame_encode(const ProtobufCMessage *message);
struct frame *frame_wrap(const uint8_t *encoded, size_t size);
/* Takes the frame. */
struct frame *frame_flatten(struct frame *frame);

/* Each payload has one of the message's `bytes` values, in the order of their encoding. The values
 * that are large enough become segments. NULL when out of memory. */
struct frame *frame_encode_sharing(const ProtobufCMessage *message,
                                   const struct payloads *payloads);
/* NULL is allowed. */
void frame_free(struct frame *frame);

/* Lists the frame's bytes after the first `skip`, and gives the number of parts. They may not reach
 * its end if that is `most`. */
size_t frame_parts(const struct frame *frame, size_t skip, struct iovec *parts, size_t most);

/* For a flat frame. */
static inline struct slice frame_message(const struct frame *frame)
{
    return (struct slice){frame->data + FRAME_PREFIX_BYTES, frame->size - FRAME_PREFIX_BYTES};
}

/* Makes a payload of a flat frame's own memory, within which its message stays where it is. It
 * takes the frame, unless memory runs out. */
static inline struct payload *frame_into_payload(struct frame *frame)
{
    size_t size = sizeof(*frame) + frame->size;
    return payload_adopt(&(struct buffer){(uint8_t *)frame, size, size});
}

/* NULL for a frame's payload that is cheaper to copy from than to share. */
static inline struct payload *payload_if_large(struct payload *payload)
{
    return payload->bytes.size >= FRAME_LARGE_BYTES ? payload : NULL;
}

/* The length of the message that follows these FRAME_PREFIX_BYTES. */
size_t frame_message_size(const uint8_t *prefix);
