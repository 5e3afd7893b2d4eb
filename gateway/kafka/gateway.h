/* Kafka's protocol, as the server drives it: frames and closed connections go in, and frames come
 * out. It does no I/O and reads no clock.
 *
 *   gateway.c     connections: which requests may start, and their replies in order
 *   apis.c        the list of APIs
 *   job.h         what the handler of an API works with, and how to add one
 *   topics.h, brokers.h, names.h, errors.h    the mappings that all handlers share
 *   codec/        requests and responses, from tables
 *   records/      record batches, to and from native batches
 *   groups/       coordinators, consumer groups and their offsets
 *   share/        share groups: their members, their sessions and the leases that those hold
 *   admin/        creating and deleting topics, configs, and the cluster
 *   auth/         logging in by SASL
 *   log/          producing, fetching and looking up offsets */
#pragma once

#include "gateway/core/gateway.h"

enum {
    KAFKA_REQUEST_BYTES = 17 << 20, /* the largest batch, and its request around it */
    KAFKA_LOGIN_BYTES = 16 << 10,   /* of a request from a client that has yet to log in */
    KAFKA_HOST_BYTES = 64,
};

/* Connection ids are the driver's. None of these may call the gateway. */
struct kafka_io {
    void *context;
    /* Takes the frame, and drops it if the connection has closed. */
    void (*send)(void *context, uint64_t connection, struct frame *frame);
    /* Closes, after one try to write what was sent. No event follows for the connection. */
    void (*close)(void *context, uint64_t connection);
    /* Stops or resumes reading. Frames that have been read may still be delivered. */
    void (*pause)(void *context, uint64_t connection, bool paused);
    /* Writes the client's address, as text. */
    void (*host)(void *context, uint64_t connection, char host[KAFKA_HOST_BYTES]);
    void (*warn)(const char *warning);
    /* Bytes that nobody can predict. */
    void (*random)(void *bytes, size_t size);
};

struct kafka_config {
    struct kafka_io io;
    bool tls;
    /* Batches on their way to owners may take this much, and so may replies to fetches that are
     * being put together. Requests that have yet to be decoded may take half of it. */
    size_t memory_bytes;
};

struct kafka_gateway *kafka_gateway_create(struct gateway *core, const struct kafka_config *config);
/* Abandons the requests in progress. Call it before the node and the core are destroyed. */
void kafka_gateway_destroy(struct kafka_gateway *gateway);

/* A frame's message, without the length and only borrowed. */
void kafka_gateway_frame(struct kafka_gateway *gateway, struct instant now, uint64_t connection,
                         struct slice message);
void kafka_gateway_closed(struct kafka_gateway *gateway, uint64_t connection);

/* Follows gateway_step(): sends the replies that are ready, and starts the requests behind them.
 * True if it did anything, and then both must be called again at once. */
bool kafka_gateway_step(struct kafka_gateway *gateway);

/* Whether the connection has logged in, or need not. */
bool kafka_gateway_admits(const struct kafka_gateway *gateway, uint64_t connection);
/* While this is true, the driver should read no large request. */
bool kafka_gateway_is_full(const struct kafka_gateway *gateway);
