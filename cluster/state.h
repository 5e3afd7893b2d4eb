/* The insides of a node, for the files of this folder alone.
 *
 *   node.c        events in, and the step
 *   catalog.c     the node's copy of the metadata
 *   queries.c     requests to the metadata store that are under way
 *   join.c        registering at the start
 *   formats.c     the format in use, and raising it
 *   old_copies.c  knowing a store that has gone back in time
 *   healing.c     when a store may be replaced or deleted
 *   disk_jobs.c   requests to its own store, and whether its disk hangs
 *   clocks.c      how far the nodes' clocks disagree
 *   greeting.c    how a connection opens, and who is on it
 *   keys.c        the access keys that it holds
 *   rights.c      what an access key may ask for
 *   peers.c       connections to other nodes, and who is up
 *   report.c      what a heartbeat says
 *   succession.c  which partitions this node should take over
 *   partition.c   running those that it owns
 *   hosts.c       what it lends them
 *   deletion.c    dropping the partitions of a deleted queue
 *   loss.c        going on without replicas that are lost
 *   requests.c    clients' requests: holding, answering, abandoning
 *   admission.c   how many may be in progress
 *   routing.c     getting a request to its partition's owner
 *   queues.c      making, changing and deleting queues; settings.c has their rules
 *   planner.c     proposing epochs; wishes.c takes the operator's commands for it
 *   status.c      the cluster as this node sees it
 *   stats.c     what it counts, for monitoring; survey.c gets the other nodes' stats
 */
#ifndef SHARDQ_CLUSTER_STATE_H
#define SHARDQ_CLUSTER_STATE_H

#include "base/heap.h"
#include "base/lock.h"
#include "cluster/node.h"
#include "cluster/stats.h"
#include "partition/coordinator.h"
#include "proto/binary.h"
#include "proto/metadata_keys.h"
#include "sequencer/env.h"

#include <uthash.h>

enum {
    LOOPBACK = 0, /* the connection on which a node talks to itself */
    HEARTBEAT_MS = 100,
    SENTENCE_BYTES = 512,
};

/* Partition ids have this bit and none above it, which tells them from connection ids. */
#define PARTITION_ID_BIT ((uint64_t)1 << 61)

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

struct nonces {
    uint8_t caller[NONCE_BYTES];
    uint8_t callee[NONCE_BYTES];
};

/* Another node, or this one. Peers are never freed, as rings point at their links. */
struct peer {
    struct link link;
    Wire__NodeRecord *record; /* NULL if only a ring names it so far */
    uint64_t revision;

    uint64_t connection;           /* the one that this node dialled */
    uint64_t replying_incarnation; /* on that connection, while it is up */
    uint64_t inbound;
    bool greeted;
    bool tried;                     /* it has been up, or a try to reach it has failed */
    uint32_t unanswered_heartbeats; /* how far it is behind on that connection */
    uint64_t heard_at_ms;
    uint64_t changed_at_ms; /* when it last went up or down */
    uint64_t dial_at_ms;
    uint64_t backoff_ms;

    /* Of the greeting on that connection. */
    const struct access_key *key;
    struct nonces nonces;
    bool challenged;
    bool refusal_logged;
    VECTOR(struct frame *) withheld; /* until it has proved itself */

    Wire__Report report;
    uint64_t metadata_changed_at_ms; /* when it last lost or regained the metadata store */
    struct arena report_arena;
    bool behind; /* on some partition of this node */

    /* The last that this node has heard of its store. Its own is what the store has committed. */
    struct {
        uint64_t id;
        uint64_t incarnation;
        uint64_t writes;
        uint64_t writes_replied; /* on the connection that this node dialled, and so in order */
    } store;
    bool outdated_logged;

    uint64_t asked_at_wall_ms; /* when its oldest unanswered heartbeat left, or earlier */
    int64_t clock_ahead_ms;    /* of this node's; what delays could explain is left out */

    const Wire__Stats *stats; /* its answer to the latest survey, or NULL */
    struct arena stats_arena;
};

struct ring_epoch {
    struct placement placement;
    uint64_t revision;
};

struct known_store {
    uint64_t id;
    uint64_t writes;
    uint64_t revision;
    UT_hash_handle hh;
};

struct queue {
    char name[LIMIT_NAME_BYTES + 1];
    Wire__QueueRecord *record;
    uint64_t revision;
    UT_hash_handle hh;
};

struct partition {
    uint64_t id;
    Wire__PartitionRecord *record;
    uint64_t revision;

    /* While this node owns it, or is taking it over. */
    struct ledger *ledger;
    struct coordinator *coordinator;
    uint64_t run; /* tells this ledger's queries from an earlier one's */
    enum {
        SETTINGS_STALE,
        SETTINGS_ASKED,
        SETTINGS_FRESH
    } settings;
    uint64_t version_wanted; /* the latest of its queue that a request has named */
    bool accepts_loss;       /* until the operator has been told that it serves again */

    VECTOR(struct peer *) dropped_on; /* once it is deleted */

    uint64_t rest_until_ms; /* after losing it, so that two nodes do not fight over it */
    bool resigned;          /* this process has found it in a form that it cannot read */
    uint64_t refresh_at_ms;
    uint64_t step_at_ms;
    struct heap_node timer;
    bool awake;
    UT_hash_handle hh;
};

/* One that this node did not dial. */
struct connection {
    uint64_t id;
    bool greeted;
    uint32_t version;             /* of the protocol, as the hello has settled it */
    struct peer *peer;            /* NULL for a client */
    uint64_t incarnation;         /* the peer's, once a heartbeat has said it */
    const struct access_key *key; /* once it is greeted, unless the node has no keys */
    struct claim *claim;          /* while it is challenged */
    struct request *requests;
    size_t request_bytes;
    VECTOR(struct peer *) forwarded_to;
    UT_hash_handle hh;
};

struct request {
    struct call call;
    struct arena arena;
    struct connection *connection; /* NULL once it is abandoned */
    uint64_t client;               /* if it was forwarded */
    uint64_t arrived_at_ms;
    size_t charged_bytes; /* to the request_bytes of the node and of its connection */
    struct request *prev, *next;
};

enum query_purpose {
    QUERY_POLL,
    QUERY_REFRESH, /* for the catalog alone */
    QUERY_JOIN,
    QUERY_PLAN,
    QUERY_STORE,    /* the count of a store's writes */
    QUERY_LEDGER,   /* its swap */
    QUERY_SETTINGS, /* of a partition that is being taken over */
    QUERY_READ,     /* before `request` is decided */
    QUERY_WRITE,    /* which carries `request` out */
};

/* A request to the metadata store. Build it, then query_send() it. */
struct query {
    uint64_t ticket;
    enum query_purpose purpose;
    enum metadata_op op;
    struct request *request;
    uint64_t partition;
    uint64_t run;
    struct arena arena;
    VECTOR(struct metadata_item) checks;
    VECTOR(struct metadata_item) writes;
    UT_hash_handle hh;
};

struct node {
    struct node_config config;
    struct node_io io;
    struct instant now;
    uint64_t wake_at_ms;
    uint64_t random;
    enum node_phase phase;
    uint64_t leave_by_ms;
    char problem[SENTENCE_BYTES];

    /* The catalog. Each record is the newest seen of its key; all are complete to listed_revision.
     */
    Wire__ClusterRecord *cluster;
    uint64_t cluster_revision;
    uint64_t listed_revision;
    VECTOR(struct ring_epoch *) rings;
    const struct ring_epoch *ring; /* the latest, or NULL before the first */
    char unreadable[SENTENCE_BYTES];
    VECTOR(struct peer *) peers; /* by id */
    struct peer *self;
    struct queue *queues;
    struct partition *partitions;
    struct known_store *stores;

    struct query *queries;
    uint64_t tickets;
    bool polling;
    uint64_t polled_at_ms;
    uint64_t list_at_ms;
    uint64_t answered_at_ms;
    char metadata_error[SENTENCE_BYTES];
    bool metadata_disk_hung; /* results wait for the node's own copy of the metadata */
    struct {
        bool may_return_soon;     /* so it is polled more often */
        unsigned logged_troubles; /* a bit for each kind, since it could last be used */
    } metadata_state;

    struct {
        bool waiting;
        bool listed;
        bool probed;
        bool store_started;
        bool maybe_registered;
        uint64_t probe;
        uint64_t retry_at_ms;
        uint64_t nonce;
    } join;

    uint64_t heartbeat_at_ms;
    uint64_t stepped_at_ms;
    bool report_urgent;
    bool links_changed;
    uint64_t links_changed_at_ms;
    struct node_disk disk;
    uint64_t damage_news_until_ms;
    struct disk_lane {
        size_t jobs;
        uint64_t moved_at_ms; /* when a job last came back, or the wait for one began */
    } reading, writing;
    struct {
        bool recording;
        uint64_t record_own_at_ms;
    } old_copies;
    struct lasting_condition {
        uint64_t look_at_ms;
        uint64_t since_ms; /* 0 if it did not hold at the last look */
    } store_spare, cluster_whole;
    int64_t wall_less_steady_ms;
    bool clock_jumped;      /* since the last step */
    int64_t clock_error_ms; /* how far it is ahead of most others, or 0 */
    bool clocks_disagree;
    struct {
        bool stale;
        uint64_t at_ms;
        uint64_t moved_bytes;
        uint64_t moved_at_ms;
        char trouble[SENTENCE_BYTES];
        VECTOR(char *) silent;
        VECTOR(char *) behind;
        VECTOR(uint64_t) resigned;
    } summary;

    bool view_changed; /* of who is fit to own what */
    uint64_t succession_at_ms;
    uint64_t on_probation_until_ms; /* its disk or etcd has failed it lately, and may again */
    struct ledger_env ledger_env;
    struct coordinator_env coordinator_env;
    size_t owned;
    VECTOR(struct partition *) awake;
    struct heap timers;
    bool spreading;   /* partitions are stepping side by side */
    struct lock lock; /* held by the one that is calling back into the node */

    const struct access_keys *keys;
    uint64_t complain_at_ms;
    struct connection *connections;
    struct connection loopback;
    VECTOR(struct frame *) loopback_frames;
    size_t requests;
    size_t request_bytes;
    uint64_t sweep_at_ms;

    bool planning;
    uint64_t plan_at_ms;

    struct node_counters counters;
    uint64_t surveyed_at_ms; /* 0 while nobody asks */
};

#define EACH_PARTITION(partition, node)                               \
    for (struct partition *partition = (node)->partitions; partition; \
         (partition) = (partition)->hh.next)

/* Whether that time has come; if not, the node steps again then. */
static inline bool node_reached(struct node *node, uint64_t at_ms)
{
    if (at_ms > node->now.steady_ms)
        node->wake_at_ms = lesser(node->wake_at_ms, at_ms);
    return at_ms <= node->now.steady_ms;
}

static inline const struct snapshot *node_ring(const struct node *node)
{
    return node->ring ? node->ring->placement.ring : NULL;
}

static inline bool peer_is_member(const struct peer *peer)
{
    return peer->record && !peer->record->removed;
}

static inline bool peer_serves(const struct peer *peer)
{
    return peer_is_member(peer) &&
           peer->record->desired_state == WIRE__NODE_RECORD__DESIRED_STATE__SERVE;
}

/* node.c */
PRINTF(3) void node_log(struct node *node, enum node_log_level level, const char *format, ...);
PRINTF(2) void node_refuse(struct node *node, const char *format, ...);
/* How much of the time since the last step the process has stood still. */
uint64_t node_paused_ms(const struct node *node);
void node_send(struct node *node, uint64_t connection, const ProtobufCMessage *message);

/* catalog.c */
void catalog_apply(struct node *node, const struct metadata_item *item);
void catalog_free(struct node *node);
const struct placement *catalog_placement(const struct node *node, uint64_t epoch);
struct partition *catalog_partition(const struct node *node, uint64_t id);
/* All zero if the catalog has no record of it. */
struct known_store catalog_store(const struct node *node, uint64_t id);
/* Deleted ones too. */
struct queue *catalog_queue(const struct node *node, struct slice name);
const Wire__Queue *catalog_live_queue(const struct node *node, struct slice name);
const Wire__Queue *catalog_queue_of(const struct node *node, const struct partition *partition);

/* queries.c */
struct query *query_create(enum query_purpose purpose, enum metadata_op op);
struct query *query_for_news(struct node *node, enum query_purpose purpose, bool must_list);
void query_check(struct query *query, struct metadata_key key, uint64_t revision);
void query_write_bytes(struct query *query, struct metadata_key key, struct slice value);
void query_write(struct query *query, struct metadata_key key, const ProtobufCMessage *record);
void query_send(struct node *node, struct query *query);
void query_free(struct query *query);
void queries_poll_soon(struct node *node);
void queries_step(struct node *node);
void queries_done(struct node *node, const struct metadata_result *result);
void queries_free(struct node *node);

/* join.c */
void join_step(struct node *node);
void join_done(struct node *node, const struct query *query, enum metadata_outcome outcome);
/* With the frame that the probe got, or an empty one if it closed. */
void join_probed(struct node *node, struct slice message);
void join_store_started(struct node *node, const Wire__BrokerReply *reply);

/* formats.c */
/* Whether the cluster's format has what the request needs. If not, it is refused and freed. */
bool formats_admit(struct node *node, struct request *request, uint32_t needed,
                   const char *feature);
void formats_finalize(struct node *node, struct request *request);
/* The newest format that every member can read. */
uint32_t formats_common(const struct node *node);

/* old_copies.c */
/* Adds the record of the peer's store, as this node last heard of it, to a swap. */
void old_copies_write(const struct node *node, struct query *query, const struct peer *peer);
/* Whether the peer that sent the report may be worked with. If not, it has been told. */
bool old_copies_admit(struct node *node, struct peer *peer, const Wire__Report *report,
                      uint64_t connection);
/* A count from the process that was last admitted. */
void old_copies_hear(struct peer *peer, uint64_t writes, bool is_reply);
void old_copies_found(struct node *node, const char *witness);
void old_copies_step(struct node *node);

/* disk_jobs.c */
/* Takes over `arena`, in which the request is. */
void disk_jobs_start(struct node *node, uint64_t connection, const Wire__BrokerRequest *request,
                     struct arena *arena);
void disk_jobs_done(struct node *node, const struct broker_job *job);
void disk_jobs_step(struct node *node);

/* clocks.c */
void clocks_hear(struct node *node, struct peer *peer, uint64_t wall_ms);
/* How far the peer's clock is ahead of the middle one of those that are up. */
int64_t clocks_skew_ms(const struct node *node, const struct peer *peer);
/* Whether that is too far. If so, says it. */
bool clocks_explain(const struct node *node, const struct peer *peer, char *why, size_t size);
/* The time as partitions are told it. */
struct instant clocks_agreed(const struct node *node, struct instant now);
void clocks_step(struct node *node);

/* greeting.c */
/* A request on a connection that is not yet greeted. */
void greeting_take(struct node *node, struct request *request);
void greeting_call(struct node *node, struct peer *peer);
/* Whether that was the welcome. If not, the peer has been answered or disconnected. */
bool greeting_answered(struct node *node, struct peer *peer, struct slice message);
/* Sends what makes any node say its id, and finds that in the answer; empty if it is not there. */
void greeting_ask_name(struct node *node, uint64_t connection);
const char *greeting_name_in(const Wire__Response *response);

/* rights.c */
/* If false, the request has been refused and freed. */
bool rights_admit(struct node *node, struct request *request);
/* Whether a listing may show the queue, and whether a redrive may send dead letters back to it. */
bool rights_to_see(const struct node *node, const struct call *call, struct slice queue);
bool rights_to_return(void *node, const struct call *call, const Wire__Queue *origin);

/* peers.c */
struct peer *peer_find(const struct node *node, const char *id);
struct peer *peer_ensure(struct node *node, const char *id);
struct peer *peer_on(const struct node *node, uint64_t connection);
void peer_send(struct node *node, struct peer *peer, const Wire__PeerFrame *frame);
void peer_ask_broker(struct node *node, struct peer *peer, Wire__BrokerRequest *request);
/* A frame on the connection that this node dialled, and one on a connection that the peer did. */
void peer_answered(struct node *node, struct peer *peer, struct slice message);
void peer_called(struct node *node, struct connection *connection, struct slice message);
void peer_greeted(struct node *node, struct peer *peer, struct connection *connection);
void peer_disconnect(struct node *node, struct peer *peer, const char *why);
void peers_step(struct node *node);
void peers_send_heartbeats(struct node *node);
void peers_free(struct node *node);
/* Whether some shard of the ring has too few replicas up. */
bool peers_short_of_quorum(const struct node *node);
/* The ids of the members that are down, for a sentence. */
void peers_name_missing(const struct node *node, char *names, size_t size);

/* report.c */
void report_step(struct node *node);
void report_summarise(struct node *node);
void report_take(struct node *node, struct peer *peer, const Wire__Report *report,
                 struct arena *arena);
bool report_lists(char *const *ids, size_t count, const struct peer *peer);
/* Whether the peer is a member of the ring that is known to hold its whole share. */
bool report_sound(const struct node *node, const struct peer *peer);
/* Whether most brokers that this node hears, itself included, do not hear the peer either. */
bool report_agree_down(const struct node *node, const struct peer *peer);

/* succession.c */
bool succession_fit(const struct peer *peer);
void succession_consider(struct node *node, struct partition *partition);
void succession_step(struct node *node);
/* The owner that the record names, if that very process is up. */
struct peer *succession_live_owner(const struct node *node, const struct partition *partition);

/* hosts.c */
void partition_env_init(struct node *node);

/* partition.c */
struct query *partition_query(const struct partition *partition, enum query_purpose purpose,
                              enum metadata_op op);
void partition_take_over(struct node *node, struct partition *partition);
void partition_stop(struct node *node, struct partition *partition);
void partition_wake(struct node *node, struct partition *partition);
void partition_record_changed(struct node *node, struct partition *partition);
void partition_queue_changed(struct node *node, struct partition *partition);
/* Reads its record and its queue's again, but not too often. */
void partition_refresh(struct node *node, struct partition *partition);
void partition_query_done(struct node *node, const struct query *query,
                          const struct metadata_result *result);
void partition_replied(struct node *node, struct peer *peer, const Wire__BrokerReply *reply);
bool partition_ready(const struct partition *partition);
bool partition_stalled(const struct partition *partition, unsigned needs, char *why, size_t size);
/* Whether requests wait for a version of the queue that the owner has no way to learn. */
bool partition_lacks_settings(const struct node *node, const struct partition *partition);
void partitions_wake_owned(struct node *node);
void partitions_step(struct node *node);

/* deletion.c */
void deletion_begin(struct node *node, const struct partition *partition);
void deletion_replied(struct node *node, struct partition *partition, struct peer *peer,
                      const Wire__BrokerReply *reply);
/* Whether no owner can answer for it any more. If one might, this asks the brokers to seal it. */
bool deletion_enforce(struct node *node, const struct partition *partition);

/* loss.c */
/* For a partition that this node owns. The first may read the metadata before the second. */
void loss_take_request(struct node *node, struct request *request);
void loss_decide(struct node *node, struct request *request);

/* requests.c */
struct connection *connection_find(const struct node *node, uint64_t id);
struct connection *connection_ensure(struct node *node, uint64_t id);
/* Forgets it, and abandons its requests. */
void connection_closed(struct node *node, struct connection *connection);
void connection_close(struct node *node, struct connection *connection);
/* `via` is NULL unless another node has forwarded it. */
void request_arrived(struct node *node, struct connection *connection, const Wire__Forwarded *via,
                     struct slice message);
void requests_hung_up(struct node *node, struct connection *connection, uint64_t client);
/* Answers, and leaves the request abandoned for whoever holds it to free. */
void request_respond(struct node *node, struct request *request, Wire__Response *response);
void request_free(struct node *node, struct request *request);
/* These answer and free. */
void request_answer(struct node *node, struct request *request, Wire__Response *response);
PRINTF(4)
void request_fail(struct node *node, struct request *request, Wire__Status status,
                  const char *format, ...);
void request_query_done(struct node *node, const struct query *query,
                        enum metadata_outcome outcome);
void requests_step(struct node *node);

/* admission.c */
/* If false, the request has been refused and freed. */
bool admission_admit(struct node *node, struct request *request);

/* routing.c */
Wire__Route routing_route(const struct node *node, uint64_t partition_id);
void routing_request(struct node *node, struct request *request, struct slice message);
void routing_answer(struct node *node, struct request *request, Wire__Response *response);
void routing_forwarded_response(struct node *node, const Wire__Forwarded *forwarded);
void routing_transfer(struct node *node, uint64_t target, const Wire__Transfer *transfer);
void routing_peer_lost(struct node *node, const struct peer *peer);
/* Answers a request whose partition has stalled. */
void routing_sweep(struct node *node, struct request *request);

/* queues.c */
/* Of an operation that names its queue. */
struct slice queue_name(const Wire__Request *message);
/* The read that must come before the decision; NULL, with the request answered, if it is bad. */
struct query *queues_read_for(struct node *node, struct request *request);
/* Answers from the catalog, or sends the write after which it will. */
void queues_decide(struct node *node, struct request *request);
/* Answers a look-up or a listing from the catalog as it is, if that can, without freeing it. */
bool queues_respond_from_catalog(struct node *node, struct request *request);

/* planner.c */
/* A swap that happens only if the membership is still as the catalog has it. */
struct query *planner_swap(struct node *node, enum query_purpose purpose,
                           const Wire__ClusterRecord *cluster);
void planner_write_node(struct query *query, const struct peer *peer,
                        const Wire__NodeRecord *record);
bool planner_view_complete(const struct node *node);
bool planner_settled(const struct node *node);
/* Whether the wishes differ from the ring, or the ring has yet to settle. */
bool planner_changing(const struct node *node);
size_t planner_serving_brokers(const struct node *node, const struct peer *but);
void planner_step(struct node *node);

/* wishes.c */
void desired_state_decide(struct node *node, struct request *request);

/* status.c */
/* It lasts as long as `arena`, but borrows the peers' records. */
Wire__Cluster *status_describe(struct node *node, struct arena *arena);
void status_respond(struct node *node, struct request *request);

/* stats.c */
void stats_count_answer(struct node *node, const struct request *request, Wire__Status status);
void stats_count_job(struct node *node, const Wire__BrokerRequest *request);
void stats_count_reply(struct node *node, const Wire__BrokerReply *reply);

/* survey.c */
void survey_answer(struct node *node, uint64_t connection);
/* Takes over `arena`, in which the stats are, if they are still wanted. */
void survey_take(struct node *node, struct peer *peer, const Wire__Stats *stats,
                 struct arena *arena);
void survey_expire(struct node *node);

#endif
