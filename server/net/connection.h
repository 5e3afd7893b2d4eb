/* The insides of the network, for network.c, which moves the bytes, and crowding.c, which decides
 * who must go when there are too many clients or too many unread answers. */
#ifndef SHARDQ_SERVER_NET_CONNECTION_H
#define SHARDQ_SERVER_NET_CONNECTION_H

#include "proto/client.pb-c.h"
#include "server/net/inbox.h"
#include "server/net/network.h"
#include "server/net/outbox.h"

#include <uthash.h>

enum connection_state {
    CONNECTION_LIVE,
    CONNECTION_CLOSED, /* by the listener, who hears no more of it */
    CONNECTION_FAILED,
};

struct connection {
    uint64_t id;
    UT_hash_handle hh;
    struct network *network;
    enum connection_state state;
    enum node_standing standing;
    bool known;   /* to the listener: it was dialled, or has delivered a frame */
    bool hurried; /* others were waiting for room when `stalled` was set */
    bool changed; /* it is in the network's list for the next flush */

    struct dial *dial; /* until there is a socket */
    char *host;        /* that was dialled, which its certificate must name */
    struct channel channel;
    struct event *readable;
    struct event *writable;
    struct event *stalled;
    struct inbox inbox;
    struct outbox outbox;
    size_t unrewarded_bytes;        /* read since `stalled` was last put off */
    struct connection *prev, *next; /* while its frame waits for room */

    struct rank *rank; /* NULL for a peer, and once it has ended */
    struct connection *quieter, *livelier;
    size_t counted_bytes; /* of the network's output_bytes */
    uint64_t sent_bytes;  /* all that was ever put in its outbox */
    uint64_t due_bytes;   /* how much of that it must have taken by the next review */
};

/* Connections in the order in which they were last heard. */
struct rank {
    struct connection *quietest;
    size_t count;
};

struct network {
    struct event_base *base;
    struct evconnlistener *socket;
    bool accepting_paused; /* until the next flush has freed a descriptor */
    struct network_limits limits;
    struct network_listener listener;
    const struct tls *tls;
    struct connection *connections;
    uint64_t last_id;
    VECTOR(struct connection *) changed;
    struct connection *awaiting_room;
    uint64_t next_complaint_ms;

    struct rank strangers, clients;
    size_t output_bytes; /* unsent, to all but peers */
    _Atomic size_t excess_bytes;
    struct event *review;

    struct inbox_pool pool;
};

/* network.c */
void connection_write(struct connection *connection);
/* These end the connection and log why. A reset gives up all that is unsent, in the kernel too, and
 * a refusal tells the other end. */
void connection_reset(struct connection *connection, const char *reason);
void connection_refuse(struct connection *connection, Wire__Status status, const char *reason);

/* crowding.c */
void eviction_init(struct network *network);
/* After it was accepted, has been heard, or has ended. */
void eviction_rank(struct connection *connection);
/* After one was accepted. True if another had to go. */
bool eviction_make_way(struct network *network);
/* After its outbox has changed. */
void eviction_count_output(struct connection *connection);
/* After a send: closes those with the most unread until the rest fits. */
void eviction_cap_output(struct network *network);
/* After a flush. */
void eviction_review_if_needed(struct network *network);
bool eviction_is_piled_up(const struct connection *connection);

#endif
