/* The table of the cluster's nodes, this one included: the connection to each, whether it is up,
 * and what it last reported.
 *
 * A peer is up while it answers heartbeats on the connection that this node dialled, which proves
 * both directions. That a peer is down only ever decides when to act, never whether an act is safe.
 * The table calls no other part. It raises the three flags in `struct peers`, and the part that
 * acts on a flag lowers it. */
#pragma once

#include "base/heap.h"
#include "cluster/env.h"
#include "proto/metadata_keys.h"
#include "sequencer/env.h"

struct nonces {
    uint8_t caller[NONCE_BYTES];
    uint8_t callee[NONCE_BYTES];
};

/* A peer lasts as long as the table, because rings point at its link. */
struct peer {
    struct link link;
    Wire__NodeRecord *record; /* the catalog sets it; NULL if no record has been seen yet */
    uint64_t revision;

    uint64_t connection;            /* the one that this node dialled, or 0 */
    uint64_t replying_incarnation;  /* of the process that answers there, while it is up */
    uint64_t inbound;               /* the connection that the peer last dialled */
    bool established;               /* the handshake on `connection` has ended well */
    bool tried;                     /* it has been up, or an attempt to reach it has failed */
    uint32_t unanswered_heartbeats; /* a measure of how congested `connection` is */
    uint64_t heard_at_ms;
    uint64_t changed_at_ms; /* when it last went up or down */
    uint64_t dial_at_ms;
    uint64_t backoff_ms;

    /* The handshake on `connection`. */
    const struct access_key *key;
    struct nonces nonces;
    bool challenged;
    bool refusal_logged;
    VECTOR(struct frame *) withheld; /* until the peer has proved that it has the member key */

    Wire__Report report;
    struct arena report_arena;
    uint64_t metadata_changed_at_ms; /* when it last lost or regained the metadata store */
    bool behind;                     /* on some partition of this node, while report.c counts */

    /* The last that this node has heard of the peer's store: see old_copies.c. For this node
     * itself, it is what the store has committed. */
    struct {
        uint64_t id;
        uint64_t incarnation;
        uint64_t writes;
        uint64_t writes_replied; /* on the connection that this node dialled, and so in order */
    } store;
    bool outdated_logged;

    /* Its requests as a broker, as peers_count_requests() last saw them. */
    struct {
        uint64_t incarnation;
        uint64_t total;
        double recent;
    } requests;

    uint64_t asked_at_wall_ms; /* when its oldest unanswered heartbeat left, or earlier */
    int64_t clock_ahead_ms;    /* of this node's clock, less what delays could explain */

    const Wire__Stats *stats; /* its answer to the latest survey, or NULL */
    struct arena stats_arena;
};

struct peers {
    struct node_env *env;
    VECTOR(struct peer *) all; /* sorted by id, so every node sees the same order */
    struct peer *self;
    uint64_t up_changed_at_ms; /* when any peer last went up or down */
    uint64_t heartbeat_at_ms;  /* when the next heartbeats are due */
    uint64_t requests_counted_at_ms;

    bool links_changed; /* the ledgers must look at their links again */
    bool view_changed;  /* the election must look again at who should own what */
    bool report_urgent; /* the next heartbeats must not wait for their time */
};

#define EACH_PEER(each, peers)                                               \
    for (struct peer **each##_at = (peers)->all.items, *(each);              \
         each##_at && each##_at < (peers)->all.items + (peers)->all.count && \
         ((each) = *each##_at, true);                                        \
         each##_at++)

#define PEER_OF(its_link) OWNER_OF(its_link, struct peer, link)

/* The values of NodeRecord.desired_state, as in DESIRED(DRAIN). */
#define DESIRED(state) WIRE__NODE_RECORD__DESIRED_STATE__##state

static inline bool peer_is_member(const struct peer *peer)
{
    return peer->record && !peer->record->removed;
}

/* Whether it is a member that is not being drained, removed or replaced. */
static inline bool peer_serves(const struct peer *peer)
{
    return peer_is_member(peer) && peer->record->desired_state == DESIRED(SERVE);
}

/* Whether it has been removed for good. One that was replaced for its silence may return. */
static inline bool peer_is_retired(const struct peer *peer)
{
    return peer->record && peer->record->removed && peer->record->desired_state != DESIRED(REPLACE);
}

/* The table begins with this node, which is always up. */
void peers_init(struct peers *peers, struct node_env *env);
void peers_free(struct peers *peers);

struct peer *peers_find(const struct peers *peers, const char *id);
struct peer *peers_ensure(struct peers *peers, const char *id);
/* The peer to which this node dialled that connection, or NULL. */
struct peer *peers_on(const struct peers *peers, uint64_t connection);

/* Both take the lock. A frame for a peer without a connection is dropped, and the link's new
 * generation tells the sender so. */
void peers_send(struct peers *peers, struct peer *peer, const Wire__PeerFrame *frame);
void peers_ask_broker(struct peers *peers, struct peer *peer, Wire__BrokerRequest *request,
                      const struct payloads *blocks);

/* A connection's life: its handshake ends, it answers a heartbeat, and it is lost. The caller of
 * the last has closed it. The wait before the next dial doubles with each failure in a row. */
void peers_mark_established(struct peers *peers, struct peer *peer);
void peers_mark_up(struct peers *peers, struct peer *peer);
void peers_mark_down(struct peers *peers, struct peer *peer);
/* Cuts a long wait short, for a peer that has shown that it runs. */
void peers_redial_soon(struct peers *peers, struct peer *peer);

/* Keeps the report and takes over its `arena`, unless a later one has come first: then false. */
bool peers_take_report(struct peers *peers, struct peer *peer, const Wire__Report *report,
                       struct arena *arena);
/* Brings each peer's count of recent requests up to its last report. A request counts for less as
 * it ages, so that at a steady rate the count is a minute's requests. */
void peers_count_requests(struct peers *peers);
/* Whether two reports agree in all that makes a node eligible to own partitions. */
bool reports_equally_eligible(const Wire__Report *a, const Wire__Report *b);

struct serving {
    size_t brokers, brokers_up, sequencers;
};

/* Counts the members that are to serve, leaving out `but`, which may be NULL. */
struct serving peers_serving(const struct peers *peers, const struct peer *but);

/* Whether the listener has reported that it does not hear the peer. */
bool peer_misses(const struct peer *listener, const struct peer *peer);
/* Whether the peer is down, and most brokers that are up, this node included, say so too. */
bool peers_agree_down(const struct peers *peers, const struct peer *peer);
/* Whether the peer is up and in the ring, and no owner reports that it lacks entries. */
bool peers_in_sync(const struct peers *peers, const struct snapshot *ring, const struct peer *peer);
/* Whether some shard of the ring has no majority of its replicas up. */
bool peers_short_of_quorum(const struct placement *placement);
