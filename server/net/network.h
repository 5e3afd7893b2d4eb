/* A node's connections, accepted and dialled: frames in, frames out, and the bounds on both.
 *
 * Sending only queues. network_flush() writes, once a loop turn, so that a turn's frames share
 * packets. The listener is called from the event loop and from network_flush() alone. */
#ifndef SHARDQ_SERVER_NET_NETWORK_H
#define SHARDQ_SERVER_NET_NETWORK_H

#include "base/bytes.h"
#include "cluster/node.h"
#include "proto/frame.h"

struct evconnlistener;
struct network;
struct tls;

/* As node_frame(), node_closed() and node_standing(). The first two may send, dial and close. */
struct network_listener {
    void *context;
    void (*frame)(void *context, uint64_t connection, struct slice message);
    void (*closed)(void *context, uint64_t connection);
    enum node_standing (*standing)(void *context, uint64_t connection);
};

struct network_limits {
    size_t accepted;      /* connections but peers'; one more closes the quietest */
    size_t arrival_bytes; /* for all the frames that clients are sending: see inbox.h */
    size_t output_bytes;  /* unsent, to all clients: see crowding.c */
    uint64_t patience_ms; /* for a greeting, and for more of a frame that has begun */
    uint64_t idle_ms;     /* for a client's next frame */
};

/* Takes `socket`, and accepts connections on it. */
struct network *network_create(struct evconnlistener *socket, const struct network_limits *limits,
                               const struct network_listener *listener);
/* From now on every new connection, accepted or dialled, has TLS. `tls` is borrowed for good. */
void network_secure(struct network *network, const struct tls *tls);
/* Closes every connection as network_close() does. */
void network_destroy(struct network *network);

/* As in struct node_io. */
uint64_t network_dial(struct network *network, const char *address);
void network_send(struct network *network, uint64_t id, struct frame *frame);
void network_close(struct network *network, uint64_t id);

/* How far what is unsent is above `output_bytes`, kept up to date at each send. */
size_t network_excess_bytes(const struct network *network);

/* Writes what was sent, and reports the connections that have failed. True if there were any. */
bool network_flush(struct network *network);

#endif
