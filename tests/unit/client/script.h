/* A client_session on a scripted network and a virtual clock. The script plays the nodes: it
 * greets, answers pings, lookups and open_session by itself, and keeps every other request for the
 * test. */
#pragma once

#include "client/core/session.h"
#include "proto/limits.h"
#include "tests/unit/suite.h"

enum {
    SCRIPT_NODES = 3, /* "n0" at "n0:1", and so on. The client is told of n0 alone. */
    SCRIPT_TIMEOUT_MS = 10000,
    SCRIPT_MOST_REQUESTS = 8192,
};

enum node_condition {
    NODE_UP,
    NODE_DEAD,   /* refuses connections */
    NODE_FROZEN, /* accepts them, and says nothing */
};

struct sent {
    int node;
    uint64_t connection;
    const Wire__Request *request;
    bool handled;
};

struct script {
    struct client_session *session;
    uint64_t now, deadline;
    enum node_condition nodes[SCRIPT_NODES];
    uint64_t connections[SCRIPT_NODES]; /* 0 if there is none */
    uint64_t last_connection;
    uint64_t cluster_ids[SCRIPT_NODES];

    /* What lookups, and describes at other nodes than the owner, are told. */
    uint64_t queue_id, version, term;
    uint32_t partitions;
    int owner;

    bool holds_lookups; /* the test answers them itself */

    uint64_t last_session;
    unsigned lookups, pings, closed_sessions;
    struct sent sent[SCRIPT_MOST_REQUESTS];
    size_t sent_count;
    struct arena arena;
};

/* A queue "q" of `partitions`, owned by n0 in term 1. */
struct script *script_start(uint32_t partitions);
void script_end(struct script *script);

/* Lets the session run for this long. */
void script_run(struct script *script, uint64_t duration_ms);
void script_kill(struct script *script, int node);

/* The oldest request that the test has not seen, or NULL. */
struct sent *script_next(struct script *script);
/* Runs until there is one, for at most `within_ms`, and checks its op. */
struct sent *script_expect(struct script *script, Wire__Request__OpCase op, uint64_t within_ms);

void script_reply(struct script *script, const struct sent *sent, Wire__Response response);
/* With the current route. */
void reply_status(struct script *script, const struct sent *sent, Wire__Status status,
                  const char *error);
void reply_enqueued(struct script *script, const struct sent *sent, uint64_t first_seq);
void reply_messages(struct script *script, const struct sent *sent, size_t count, bool more);
void reply_count(struct script *script, const struct sent *sent, uint64_t count);
void reply_queue(struct script *script, const struct sent *sent);
void reply_described(struct script *script, const struct sent *sent);

struct client_call *start_request(struct script *script, Wire__Request request);
/* One message for each character of `keys`, which is its key; a space is none. */
struct client_call *start_enqueue(struct script *script, const char *keys);
struct client_call *start_take(struct script *script, uint32_t max_count, uint32_t wait_ms);

/* Of a call that must have finished. */
shardq_status status_of(const struct client_call *call);
size_t messages_taken(const struct client_call *call);

#define REQUEST(OP, field, value)                                                 \
    ((Wire__Request){.base = PROTOBUF_C_MESSAGE_INIT(&wire__request__descriptor), \
                     .op_case = WIRE__REQUEST__OP_##OP,                           \
                     .field = (value)})
#define EXPECT(script, OP, within_ms) script_expect(script, WIRE__REQUEST__OP_##OP, within_ms)
