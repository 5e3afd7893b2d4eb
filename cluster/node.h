/* One node, as a state machine: events and the time go in; frames, disk jobs, metadata requests
 * and a deadline come out. server/ drives it with libevent, and the simulator from a seed.
 *
 * The driver reports what has happened, each with the time, and then calls node_step() once before
 * it sleeps. Whatever arrives between two steps shares rounds and commits, so batching needs no
 * timer. No node_* function may be called from within a node_io callback. */
#pragma once

#include "base/clock.h"
#include "broker/broker.h"
#include "proto/metadata_request.h"
#include "proto/peer.pb-c.h"
#include "security/access/access.h"

struct node;

enum {
    NODE_DEFAULT_MEMORY_BYTES = 512 << 20
};

/* Text is copied. A number left 0 takes its default, or the cluster's. */
struct node_config {
    const char *id;
    const char *address;       /* as advertised */
    const char *zone;          /* may be empty */
    const char *kafka_address; /* as advertised; NULL or empty without a Kafka port */
    uint32_t weight;
    bool broker;
    bool sequencer;
    bool standalone;

    /* They make a new cluster, and must not contradict an existing one. */
    uint32_t shards;
    uint32_t replicas;
    uint32_t vnodes;

    uint64_t cluster_id; /* that of the data folder, or 0 if it has never joined one */
    uint64_t store_id;
    bool accept_old_copy; /* the operator vouches for the store, whatever it lacks */
    uint64_t seed;        /* random, and new at every start */

    uint64_t max_memory_bytes;
    uint64_t replace_after_ms;
    uint64_t move_bytes_per_second;
    size_t spill_bytes;   /* see journal/env.h; 0 to follow max_memory_bytes */
    uint32_t round_bytes; /* the scale of rounds, reads and snapshots */
};

enum node_log_level {
    NODE_INFO,
    NODE_WARNING,
    NODE_ERROR,
};

/* Where a request has come from. */
struct node_client {
    Wire__AuditProtocol protocol;
    char address[CLIENT_ADDRESS_BYTES]; /* empty if it is not known */
};

/* Connection ids are the driver's: from 1 up, below 2^48, and never reused. A connection delivers
 * frames in order until it closes. */
struct node_io {
    void *context;
    /* Starts to connect. Frames may be sent at once; a failure comes as node_closed(). */
    uint64_t (*dial)(void *context, const char *address);
    /* Takes the frame, and drops it if the connection has closed. */
    void (*send)(void *context, uint64_t connection, struct frame *frame);
    /* Closes, after one try to write what was sent. No event follows for the connection. */
    void (*close)(void *context, uint64_t connection);
    /* Hands over a job for broker_run(). Those that write run, and come back, in order. */
    void (*disk)(void *context, struct broker_job *job);
    /* The request is only borrowed. */
    void (*metadata)(void *context, const struct metadata_request *request);
    /* The data folder is this cluster's from now on: store that durably before returning. */
    void (*bind)(void *context, uint64_t cluster_id);
    void (*log)(void *context, enum node_log_level level, const char *text);
    /* Writes an event of the audit log. May be NULL. */
    void (*audit)(void *context, const Wire__AuditEvent *event);
    /* Who has sent the frame that is being delivered, given its Request.caller. May be NULL. */
    struct node_client (*client)(void *context, uint64_t connection, uint64_t caller);
    /* Bytes that nobody can predict. Only a node with keys asks for them. */
    void (*random)(void *bytes, size_t size);
    /* Calls `work` for each index below `count`, on any threads, and returns when all have. Those
     * threads may make the calls above, one at a time. May be NULL. */
    void (*spread)(void *context, void (*work)(void *argument, size_t index), void *argument,
                   size_t count);
    /* What waits to be written to clients, beyond the driver's own budgets for that. It may be
     * called on several threads at once, and may be NULL. */
    size_t (*unsent_bytes)(void *context);
};

struct node *node_create(const struct node_config *config, const struct node_io *io,
                         struct instant now);
/* Jobs that the driver still holds are the driver's to free. */
void node_destroy(struct node *node);

/* A frame's message, without the length and only borrowed. If it lies within a payload, that is
 * given too, and the node may hold it in place of copying. The first on a connection that the
 * node did not dial makes that connection known. */
void node_frame(struct node *node, struct instant now, uint64_t connection, struct slice message,
                struct payload *payload);
void node_closed(struct node *node, struct instant now, uint64_t connection);

/* From now on callers need one of these keys, which are borrowed until the next such call has
 * returned. Connections whose key has gone or changed are closed. Before this, anyone may do all.
 */
void node_set_keys(struct node *node, struct instant now, const struct access_keys *keys);
/* NULL if there are none. */
const struct access_keys *node_keys(const struct node *node);
/* The driver vouches that a connection which has yet to send Hello is that key's, so it is not
 * challenged. False if there is no such key. Otherwise node_closed() must follow in the end. */
bool node_admit(struct node *node, uint64_t connection, const char *key_id);

/* Logs an act or a denial that the driver or a gateway has decided. Denials are counted, and only
 * so many of one client's are logged. */
void node_audit(struct node *node, const Wire__AuditEvent *event);

/* After the job's transaction has ended well. If a commit fails, stop the node instead. */
void node_disk_done(struct node *node, struct instant now, struct broker_job *job);

void node_metadata_done(struct node *node, struct instant now,
                        const struct metadata_result *result);
/* A hint from a watch, which may be lost, late or repeated. Deletions are not reported. */
void node_metadata_changed(struct node *node, struct instant now, const struct metadata_item *item);

/* What the driver knows of the store. Report it at the start, and whenever it changes. */
struct node_disk {
    uint64_t stored_bytes;
    Wire__Fullness full;   /* enqueues are to be refused; all other writes still have room */
    bool verifying;        /* the store was not closed cleanly, and no scrub has finished since */
    uint32_t damage_found; /* damaged blocks that scrubs have met since the start */
    bool condemned; /* its structure is damaged: it serves what it can until it is replaced */
    uint32_t stores_set_aside;
};

void node_disk_changed(struct node *node, struct node_disk disk);

/* What `status` is to say of this node's certificates, after the node's name. It may be empty. */
void node_set_certificate_warning(struct node *node, const char *warning);

/* Whether the other nodes are up and hold everything, so that an empty store can take the place of
 * this node's condemned one. Of several nodes that wait for this, one goes at a time. */
bool node_may_replace_store(struct node *node);
/* Whether the cluster has been healthy for a while with this node's present store, and so needs
 * none that the node has set aside. Both are cheap to ask at every step, and must be asked that
 * often: they judge by what they have seen since they were first asked. */
bool node_cluster_whole(struct node *node);
/* Whether an operator has accepted a loss that a store of this node might make good: one that it
 * has set aside, or any. The cluster is then healthy without that store, but it is not whole. */
bool node_former_store_given_up(const struct node *node);
bool node_any_store_given_up(const struct node *node);

/* Does all that can be done, and returns the steady_ms by which to call it again. */
uint64_t node_step(struct node *node, struct instant now);

/* Begins a clean stop: the node hands its partitions over and then reaches NODE_STOPPED. */
void node_leave(struct node *node, struct instant now);

enum node_phase {
    NODE_STARTING, /* not yet registered in the metadata store */
    NODE_RUNNING,
    NODE_LEAVING,
    NODE_STOPPED,
    NODE_REMOVED,  /* no longer a member, and nothing needs its store: delete that and stop */
    NODE_REFUSED,  /* it may not be part of this cluster: node_problem() says why */
    NODE_OUTDATED, /* its store is an old copy (see node_problem()): restart on an empty one */
};

enum node_phase node_phase(const struct node *node);

/* The cluster's format, or an earlier one. */
uint32_t node_format(const struct node *node);

/* Why the node cannot serve, or NULL when it is ready. Valid until the next call on the node. */
const char *node_problem(struct node *node);
/* The same, or else why the cluster cannot count on this node's copies yet. Unlike the cluster's
 * health, this does not wait for another node that is down. */
const char *node_startup_problem(struct node *node);

/* Who is on a connection. It changes only once, with the frame that ends the handshake. */
enum node_standing {
    NODE_STRANGER,
    NODE_CLIENT,
    NODE_PEER, /* another node, which must be read even when output has piled up */
};

enum node_standing node_standing(const struct node *node, uint64_t connection);
