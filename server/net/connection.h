/* One connection of a network, and the totals that all its connections share. connection.c writes
 * to a connection, ends it, and keeps the totals true. eviction.c decides by them whom to close,
 * and network.c accepts, dials and reads. Only those three files include this. */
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

    struct dial *dial; /* until there is a socket */
    char *host;        /* if it was dialled: the name that its certificate must have */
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
    size_t counted_bytes; /* its part of the network's output_bytes */
    uint64_t sent_bytes;  /* all that was ever queued for it */
    uint64_t due_bytes;   /* how much of that it must have taken by the next review */
};

/* Connections in the order in which they were last heard from, the least recent first. */
struct lru {
    struct connection *quietest;
    size_t count;
};

struct network {
    struct event_base *base;
    struct evconnlistener *socket;
    bool accepting_paused; /* until the next flush has freed a descriptor */
    struct listener_limits limits;
    struct network_handler handler;
    const struct tls *tls;
    struct connection *connections;
    uint64_t last_id;
    VECTOR(struct connection *) changed;
    struct connection *awaiting_room;
    uint64_t next_complaint_ms;

    struct lru strangers, clients; /* a stranger has not been welcomed yet */
    size_t output_bytes;           /* unsent, to all but peers */
    _Atomic size_t excess_bytes;   /* how far that is past the limit; partition steps read it */
    struct event *review;

    struct reader_pool pool;
};

/* Moves it to the end of its list. Call this when it is heard, or its standing changes. */
void connection_touch(struct connection *connection);
/* Brings the network's totals up to date. Call it when the connection's writer has changed. */
void connection_count_output(struct connection *connection);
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
