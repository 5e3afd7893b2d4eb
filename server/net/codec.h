/* All that a listener must know of a TCP protocol: where its frames end, and how to tell a client
 * why it is being closed. A frame is a prefix of fixed size that gives the size of the message
 * after it. The listener hands on each message unread. */
#pragma once

#include "proto/frame.h"

enum refusal {
    REFUSAL_TOO_LARGE,            /* it announced a message above the codec's limit */
    REFUSAL_NO_TLS,               /* it spoke plaintext to a port with TLS */
    REFUSAL_TOO_MANY_CONNECTIONS, /* it must make way for a new connection */
    REFUSAL_COUNT,
};

struct codec {
    size_t prefix_bytes;
    size_t (*message_size)(const uint8_t *prefix);
    size_t max_greeting_bytes; /* of a message from a client that has not been welcomed yet */
    size_t max_message_bytes;

    const char *reasons[REFUSAL_COUNT]; /* the cause and the remedy, for the log and the client */
    /* Returns the last frame that the client is sent. NULL if the protocol has none. */
    struct frame *(*encode_refusal)(enum refusal refusal, const char *reason);
};

/* The protocol of shardq's own clients and nodes. */
extern const struct codec native_codec;
