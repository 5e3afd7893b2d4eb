/* The Kafka gateway's state: its connections, and on each the requests that await their replies.
 * Handlers may read the fields that are marked for them. The rest belong to gateway.c and job.c. */
#pragma once

#include "base/vector.h"
#include "gateway/kafka/gateway.h"

#include <uthash.h>

/* A part of the gateway that keeps state of its own, for each connection or for the node, defines
 * one of these as a constant. The state is zeroed when it is first asked for. */
struct kafka_extension {
    size_t size;
    /* Runs before the state is freed: when the connection has closed and its last job has ended, or
     * when the node stops. It may start background jobs and cancel them. May be NULL. */
    void (*release)(void *state);
};

struct kafka_attachment {
    const struct kafka_extension *extension;
    void *state;
};

typedef VECTOR(struct kafka_attachment) kafka_attachments;

/* A request's place in its connection's order. It is waiting, then running, then done. */
struct kafka_turn {
    struct kafka_turn *prev, *next;
    struct buffer bytes;   /* the request, until its job has no more use for it */
    struct kafka_job *job; /* while it runs */
    struct frame *reply;   /* once it is done, unless it has none */
    bool closes;           /* the connection is closed after it */
};

struct kafka_connection {
    /* For handlers. */
    uint64_t id;
    struct kafka_gateway *gateway;
    char host[KAFKA_HOST_BYTES];
    char key_id[LIMIT_NAME_BYTES + 1]; /* empty until it has logged in */
    bool closed;

    UT_hash_handle hh;
    uint64_t secret_hash;       /* of the key, when it logged in */
    struct kafka_turn *turns;   /* the oldest first */
    struct kafka_turn *waiting; /* the first of them that has not started, or NULL */
    size_t turn_count;
    bool paused;
    struct kafka_connection *changed_prev, *changed_next; /* set while it is in `changed` */
    kafka_attachments attachments;
};

struct kafka_gateway {
    /* For handlers. */
    struct gateway *core;
    struct kafka_config config;

    struct kafka_connection *connections;
    struct kafka_connection *changed; /* those that the next step must look at */
    size_t request_bytes;             /* of all turns */
    uint64_t next_warning_ms;
    kafka_attachments attachments;
};
