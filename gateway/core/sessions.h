/* The gateway's native client sessions. The jobs of one protocol and one access key share a
 * session, up to a limit.
 *
 * A session has no socket. Its one connection is a pipe: a pair of frame queues to this node, which
 * forwards requests to the other owners. Sending only queues a frame. sessions_receive() and
 * sessions_flush() deliver them, so neither side is ever called from the other's callback. */
#pragma once

#include "client/core/session.h"

/* This bit is set in the id of every pipe, and in the id of no socket. */
#define PIPE_CONNECTION_BIT ((uint64_t)1 << 47)

struct session_policy {
    const char *name;    /* shown as a lease's holder */
    uint32_t timeout_ms; /* how long a call goes on without progress */
    bool shared;         /* otherwise each job has its own session, which closes when it ends */
};

struct native_session {
    struct native_session *prev, *next;
    struct session_pool *pool;
    const struct session_policy *policy;
    char *key_id; /* whose rights it has; empty for nobody's */
    size_t jobs;  /* how many are using it */
    struct client_session *client;
    uint64_t step_at_ms;         /* a step visits every call, so it runs only when it is due */
    struct cached_queue *queues; /* queue_cache.c's array, or NULL */
};

/* Set the first three fields, and leave the rest zero. */
struct session_pool {
    struct node *node;
    const char *address;
    uint64_t random;

    struct native_session *all;
    struct pipe *pipes;
    uint64_t pipes_opened;
};

/* Closes every session, without calling the node. */
void sessions_free(struct session_pool *pool);

/* These are struct node_io's send and close, for ids with PIPE_CONNECTION_BIT. */
void sessions_node_send(struct session_pool *pool, uint64_t id, struct frame *frame);
void sessions_node_close(struct session_pool *pool, uint64_t id);

/* Gives the sessions what the node has sent. */
void sessions_receive(struct session_pool *pool, uint64_t now_ms);
/* Closes the unshared sessions whose job has ended, and gives the node what the sessions have sent.
 * Returns the steady_ms by which the sessions or the node need another step. */
uint64_t sessions_flush(struct session_pool *pool, struct instant now);

/* Finds or opens a session, and counts one more job in it. `policy` must outlive the pool. */
struct native_session *sessions_acquire(struct session_pool *pool,
                                        const struct session_policy *policy, const char *key_id);

/* As client_call_start(), but never NULL, and client_call_cut_short(). */
struct client_call *session_call(struct native_session *session, uint64_t now_ms,
                                 const struct client_request *request);
void session_cut_short(struct native_session *session, struct client_call *call);
/* Steps the session while that is due. Returns each call that has finished once, and then NULL. */
struct client_call *session_next_finished(struct native_session *session, uint64_t now_ms);
