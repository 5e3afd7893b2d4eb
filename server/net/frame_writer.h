/* The frames that wait to be written to one socket, in order. They are never copied, and many go in
 * one system call. */
#pragma once

#include "base/vector.h"
#include "proto/frame.h"
#include "security/tls/channel.h"

#include <stdbool.h>

/* All zero is an empty writer, and an empty one holds no memory. */
struct frame_writer {
    VECTOR(struct frame *) frames;
    size_t written_bytes; /* of the first frame */
    size_t waiting_bytes;
};

/* Takes the frame. */
void frame_writer_add(struct frame_writer *writer, struct frame *frame);

/* Writes as much as the socket takes without waiting. False if the connection is broken. */
bool frame_writer_write(struct frame_writer *writer, struct channel *channel);

void frame_writer_free(struct frame_writer *writer);
