/* What the blocking calls share: a session on sockets, and the memory that results point into. */
#pragma once

#include "client/blocking/sockets.h"
#include "proto/binary.h"
#include "proto/limits.h"

#include <stdatomic.h>
#include <stdio.h>

/* The memory behind results that the user is given: their array, and the calls whose answers they
 * point into. All zero is empty. */
struct result_memory {
    struct buffer items;   /* the array that the user gets */
    struct buffer calls;   /* of struct client_call pointers */
    struct buffer id_runs; /* of the items, if they are messages */
    struct buffer reasons; /* likewise */
    struct arena arena;
    shardq_client *client; /* whose calls they are */
};

/* Takes the call. False when out of memory, and the call is then freed. */
bool result_memory_keep(struct result_memory *memory, shardq_client *client,
                        struct client_call *call);
/* Empties it, but keeps the room for items. */
void result_memory_clear(struct result_memory *memory);
void result_memory_free(struct result_memory *memory);

/* A failure that a handle keeps, to report it later or again. */
struct client_failure {
    shardq_status status;
    char error[512];
};

/* The first failure stays, unless an unknown outcome follows it. */
static inline void client_failure_note(struct client_failure *failure, shardq_status status,
                                       const char *error)
{
    if (failure->status == SHARDQ_OK ||
        (status == SHARDQ_OUTCOME_UNKNOWN && failure->status != status)) {
        failure->status = status;
        (void)snprintf(failure->error, sizeof(failure->error), "%s", error);
    }
}

struct shardq_client {
    /* These belong to life.c. */
    shardq_client *prev, *next;
    atomic_uint forks;  /* the process's count when it made the client's descriptors */
    atomic_uint in_use; /* how many of its functions are running */
    struct client_handle *handles;
    bool named;  /* by the user */
    bool silent; /* its callbacks must not be called */

    struct client_session *session;
    struct sockets sockets;
    uint64_t deadline_ms; /* of the next step */
    uint64_t polled_at_ms;
    uint32_t timeout_ms;
    void (*unreachable)(void *context, const char *problem);
    void *context;
    uint64_t notice_at_ms; /* when to report an outage: 0 if there is none, NEVER once reported */
    shardq_warned *warned;
    void *warned_context;
    struct buffer warnings; /* those that were passed on, each with its NUL */
    atomic_bool interrupted;
    int wake_fd;
    struct result_memory messages;
    struct result_memory results;
    struct client_failure last;
};

/* Each sets what shardq_error() says, unless the status is SHARDQ_OK, and returns the status. */
shardq_status client_fail(shardq_client *client, shardq_status status, const char *error);
shardq_status client_out_of_memory(shardq_client *client);

/* NULL when out of memory. */
struct client_call *client_start(shardq_client *client, const struct client_request *request);

/* One round of I/O. If `block`, it first waits for an event, a deadline, an interrupt or for `fd`,
 * unless that is -1. Returns whether `fd` can be read. */
bool client_turn(shardq_client *client, bool block, int fd);
/* Does I/O until the call has finished. An interrupt cuts a take short. */
const struct client_result *client_finish(shardq_client *client, struct client_call *call);
/* Runs a call to its end. `*result` is set on success, and lasts as long as `memory` does. */
shardq_status client_run(shardq_client *client, struct client_request request,
                         struct result_memory *memory, const struct client_result **result);
/* Sends the request to any node, and keeps only the status of its answer. */
shardq_status client_command(shardq_client *client, const Wire__Request *request);

shardq_status client_look_up(shardq_client *client, const char *name, bool create,
                             struct result_memory *memory, const Wire__Queue **queue);
shardq_status client_count_partitions(shardq_client *client, const char *name, bool create,
                                      uint32_t *partitions);

/* Makes `memory` the client's results. The earlier ones last until now, so that they can be this
 * call's arguments. Returns `status`. */
shardq_status client_hand_over(shardq_client *client, struct result_memory *memory,
                               shardq_status status);

static inline ProtobufCBinaryData binary_of_text(const char *text)
{
    return binary_of(slice_of_text(text ? text : ""));
}

static inline ProtobufCBinaryData binary_of_bytes(shardq_bytes bytes)
{
    return binary_of((struct slice){bytes.data, bytes.size});
}

static inline shardq_bytes bytes_of_binary(ProtobufCBinaryData binary)
{
    return (shardq_bytes){binary.data, binary.len};
}

/* Copies the bytes as a C string. Returns NULL when out of memory. */
const char *result_memory_text(struct result_memory *memory, ProtobufCBinaryData binary);
