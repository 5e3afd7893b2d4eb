/* One connection of a network, and the totals that all its connections share. connection.c writes
 * to a connection, ends it, and keeps the totals true. eviction.c decides by them whom to close,
 * and network.c accepts, dials and reads. peer_output.c bounds what waits for other nodes. Only
 * those four files include this. */
#pragma once

#include "server/net/frame_reader.h"
#include "server/net/frame_writer.h"
#include "server/net/network.h"

#include <uthash.h>

enum connection_state {
    CONNECTION_LIVE,
    CONNECTION_CLOSED, /* by the handler, which is told no more about it */
    CONNECTION_FAILED,
};

struct connection {
    uint64_t id;
    UT_hash_handle hh;
    struct network *network;
    enum connection_state state;
    enum node_standing standing;
    bool known;     /* the handler knows its id: it was dialled, or has delivered a frame */
    bool contended; /* others were waiting for memory when `stalled` was started */
    bool changed;   /* it is in the network's list for the next flush */
    bool written;   /* as far as its socket takes, in this flush */
    bool forwards;  /* a frame of this client's has been passed on to a peer */
    bool held_back; /* it is in the network's `held_back` */
    bool paused;    /* by the handler */

    struct address far_end; /* if it was accepted. The kernel forgets this at a reset. */
    struct dial *dial;      /* until there is a socket */
    char *host;             /* if it was dialled: the name that its certificate must have */
    struct channel channel;
    struct event *readable;
    struct event *writable;
    struct event *stalled;
    struct frame_reader reader;
    struct frame_writer writer;
    size_t progress_bytes;          /* read since `stalled` was last started */
    struct connection *prev, *next; /* set only while it is in `awaiting_room` */

    struct lru *lru; /* NULL for a peer, and once it has ended */
    struct connection *lru_prev, *lru_next;
    struct backlog *backlog; /* NULL while it has nothing unsent */
    struct connection *backlog_prev, *backlog_next;
    size_t counted_bytes;  /* its part of that backlog */
    uint64_t sent_bytes;   /* all that was ever queued for it */
    uint64_t due_bytes;    /* how much of that it must have taken by the next review */
    unsigned idle_reviews; /* in a row, at which a peer had not */
};

/* Connections in the order in which they were last heard from, the least recent first. */
struct lru {
    struct connection *quietest;
    size_t count;
};

/* The connections that have frames unsent, and the memory that those take. */
struct backlog {
    struct connection *connections;
    size_t bytes;
};

struct network {
    struct event_base *base;
    struct evconnlistener *socket;
    bool accepting_paused; /* until the next flush has freed the connections that have ended */
    size_t accepted_in_turn;
    struct listener_limits limits;
    struct network_handler handler;
    const struct tls *tls;
    struct connection *connections;
    uint64_t last_id;
    VECTOR(struct connection *) changed;
    struct thread_pool *writers;
    struct connection *awaiting_room;
    uint64_t next_complaint_ms;

    struct lru strangers, clients; /* a stranger has not been welcomed yet */
    struct backlog to_clients, to_peers;
    /* How far each of those is past its limit. Partitions' steps read these. */
    _Atomic size_t excess_bytes, peer_excess_bytes;
    struct event *review, *peer_review;
    struct connection *delivering; /* whose frame the handler has at this moment */
    VECTOR(uint64_t) held_back;    /* the ids of those that are not read until peers catch up */

    struct reader_pool pool;
};

/* NULL if it has been freed. */
struct connection *connection_find(const struct network *network, uint64_t id);
struct address connection_far_end(const struct connection *connection);
/* Moves it to the end of its list. Call this when it is heard, or its standing changes. */
void connection_touch(struct connection *connection);
/* Brings the network's totals up to date. Call it when the connection's writer has changed. */
void connection_count_output(struct connection *connection);
/* How much of all that was queued for it has been written. */
uint64_t connection_taken_bytes(const struct connection *connection);
/* Closes connections of the backlog, the one with the most unsent first, until it holds no more
 * than `limit_bytes`. Unless `lags` is NULL, it closes only those for which that is true. */
void backlog_shed(struct backlog *backlog, size_t limit_bytes,
                  bool (*lags)(const struct connection *connection), const char *reason);
/* Has the next flush write to the connection and set its events, or free it if it has ended. */
void connection_mark_changed(struct connection *connection);
void connection_write(struct connection *connection);

void connection_end(struct connection *connection, enum connection_state state);
/* Each of these ends the connection as failed. The first logs nothing. */
void connection_fail(struct connection *connection);
/* Logs the reason. */
void connection_drop(struct connection *connection, const char *reason);
/* Logs the reason, and discards all that is unsent, in the kernel too. */
void connection_reset(struct connection *connection, const char *reason);
/* Logs the reason, and tells it to the client. */
void connection_refuse(struct connection *connection, enum refusal refusal);
/* Follows a read or a write that has failed, and logs the reason if it lies in TLS. */
void connection_lose(struct connection *connection);
