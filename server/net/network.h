/* One TCP listener and its connections, accepted and dialled: frames in, frames out, and the bounds
 * on both. It serves whichever protocol its codec describes.
 *
 * Sending only queues a frame. network_flush() writes once a loop turn, so that a turn's frames
 * share packets. The handler is called only from the event loop and from network_flush(). */
#pragma once

#include "cluster/node.h"
#include "server/net/address.h"
#include "server/net/codec.h"
#include "server/net/limits.h"

struct evconnlistener;
struct network;
struct tls;

/* As node_frame(), node_closed() and node_standing(). The first two may send, dial and close. */
struct network_handler {
    void *context;
    void (*frame)(void *context, uint64_t connection, struct slice message,
                  struct payload *payload);
    void (*closed)(void *context, uint64_t connection);
    enum node_standing (*standing)(void *context, uint64_t connection);
};

/* Takes `socket`, and accepts connections on it. Unless `tls` is NULL, every connection, accepted
 * or dialled, has TLS. `tls` and `codec` must outlive the network. */
struct network *network_create(struct evconnlistener *socket, const struct tls *tls,
                               const struct codec *codec, const struct listener_limits *limits,
                               const struct network_handler *handler);
/* Closes every connection as network_close() does. */
void network_destroy(struct network *network);

/* As in struct node_io. */
uint64_t network_dial(struct network *network, const char *address);
void network_send(struct network *network, uint64_t id, struct frame *frame);
void network_close(struct network *network, uint64_t id);

/* These two are for a handler that keeps frames. The first stops or resumes the reading of one
 * connection. While the second is set, no large frame is begun on any. */
void network_pause(struct network *network, uint64_t id, bool paused);
void network_set_full(struct network *network, bool full);

/* The client's address, which is empty once the connection has been freed. */
struct address network_far_end(const struct network *network, uint64_t id);

/* How far the unsent frames are above the limits `output_bytes` and `peer_bytes`. Any thread may
 * ask. */
size_t network_excess_bytes(const struct network *network);

/* Writes what was sent, and reports the connections that have failed. True if there were any. */
bool network_flush(struct network *network);
