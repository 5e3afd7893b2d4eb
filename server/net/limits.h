/* What a listener may take of --max-memory and of the descriptors, and the one policy for slow
 * clients. Every listener applies the same three rules, each to its own kind of connection:
 *
 * 1. A request that has begun to arrive must keep moving: PROGRESS_BYTES in each stall timeout, or
 *    the connection is closed. A byte now and then is not enough to hold on to memory.
 * 2. A client whose bytes hold memory that others are waiting for gets a shorter timeout.
 * 3. At the limit of connections the newcomer stays, and the client that has been quiet for longest
 *    is closed.
 *
 * eviction.c and http/guard.c say what each port does as its memory fills. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PROGRESS_BYTES = 16 << 10,
    CONTENDED_SPEEDUP = 10,    /* divides the stall timeout under rule 2 */
    CHECKS_PER_TIMEOUT = 20,   /* for a listener that looks for stalls periodically */
    UNREAD_TIMEOUT_MS = 60000, /* nobody may leave all that is sent to them unread for longer */
};

struct listener_limits {
    size_t connections;  /* not counting other nodes' */
    size_t input_bytes;  /* for all requests that have begun to arrive */
    size_t output_bytes; /* for all replies that have yet to be sent */
    uint64_t stall_timeout_ms;
    uint64_t idle_timeout_ms; /* between one request and the next */
    size_t peer_bytes;        /* for all frames to other nodes that have yet to be sent */
    /* What is unsent past these limits takes the memory of answers that are being put together, and
     * so holds new ones back. This is the size of that memory. */
    size_t borrowed_bytes;
};

struct server_limits {
    struct listener_limits native, http, kafka;
    size_t kafka_work_bytes; /* see struct kafka_config */
};

/* `max_memory_bytes` is 0 for the default. A Kafka port takes half of what the other two would have
 * for their clients. */
struct server_limits server_limits_of(uint64_t max_memory_bytes, size_t descriptors, bool tls,
                                      bool kafka);
