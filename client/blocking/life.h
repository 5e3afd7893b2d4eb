/* A client's life in its process: what becomes of it and its handles at a fork, at its close and at
 * the process's exit.
 *
 * A forked child gets new connections and sessions at its first call, and never reads, writes or
 * ends its parent's. What a producer or a settler still holds is sent when it is closed, when its
 * client is, or when the process exits, as stdio does for a file. */
#pragma once

#include "client/blocking/client.h"

/* What a producer, a reader and a settler share. It is the first member of each. */
struct client_handle {
    struct client_handle *prev, *next;
    shardq_client *client; /* NULL once that is closed */
    const struct handle_kind *kind;
    const struct result_memory *messages; /* of a reader */
};

struct handle_kind {
    /* Sends what is held and waits for the answers, but calls nothing of the user's. Returns a
     * failure that the user has not been told of, or NULL. */
    const struct client_failure *(*drain)(struct client_handle *handle);
    /* Frees its calls, and so gives up what is under way. Returns whether anything was. */
    bool (*abandon)(struct client_handle *handle);
    /* Frees the results that it has handed over, if those can hold calls. */
    void (*release)(struct client_handle *handle);
    struct client_failure *(*failure)(struct client_handle *handle);
    const char *lost; /* what a failed drain means, for people */
};

/* Sets the client's wake_fd, and has it drained at exit. False with errno. */
bool life_begin(shardq_client *client, bool uses_openssl);
/* Drains and detaches its handles. The client must be freed next. */
void life_end(shardq_client *client);
/* The name that a client of this process has by default, and a seed that no other client has. */
void life_name(char name[LIMIT_NAME_BYTES + 1]);
uint64_t life_seed(const shardq_client *client);
/* Whether the client's descriptors are this process's own. It is safe in a signal handler. */
bool life_is_current(const shardq_client *client);

shardq_client *life_enter(shardq_client *client);
void life_leave(shardq_client *const *client);

/* Begins every function that changes a client's session or handles. Until its scope ends, the exit
 * of the process leaves the client alone. It may be nested. */
#define CLIENT_IN_USE(client) \
    __attribute__((cleanup(life_leave), unused)) shardq_client *const in_use = life_enter(client)

void handle_attach(struct client_handle *handle, shardq_client *client,
                   const struct handle_kind *kind);
/* Afterwards the handle has no calls and no client. It does nothing to one that is detached. */
void handle_detach(struct client_handle *handle, bool drain);
