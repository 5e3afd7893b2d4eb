/* The frames that wait for one socket. They are written from where they lie, many to a call. */
#ifndef SHARDQ_SERVER_NET_OUTBOX_H
#define SHARDQ_SERVER_NET_OUTBOX_H

#include "base/vector.h"
#include "proto/frame.h"
#include "security/tls/channel.h"

#include <stdbool.h>

/* All zero is an empty outbox, and an empty one holds no memory. */
struct outbox {
    VECTOR(struct frame *) frames;
    size_t written_bytes; /* of the first frame */
    size_t waiting_bytes;
};

/* Takes the frame. */
void outbox_add(struct outbox *outbox, struct frame *frame);

/* Writes as much as the socket takes without waiting. False if the connection is broken. */
bool outbox_write(struct outbox *outbox, struct channel *channel);

void outbox_free(struct outbox *outbox);

#endif
