/* How a node joins the cluster and keeps in touch with it, above the table in peers.h. Each file
 * named here owns the struct that precedes its functions, and opens with the rules that it keeps.
 */
#pragma once

#include "cluster/catalog/metadata_client.h"
#include "cluster/membership/held_queues.h"
#include "cluster/requests/requests.h"

/* join.c */
struct join {
    bool waiting; /* for a transaction or for the store */
    bool listed;
    bool probed;
    bool store_started;
    bool maybe_registered; /* a registration had an unknown outcome */
    uint64_t probe;        /* the connection to a node that may be running under this id, or 0 */
    uint64_t retry_at_ms;
    uint64_t nonce; /* by which this process knows its own record, and its own probe */
};

void join_step(struct node *node);
void join_txn_done(struct node *node, const struct txn *txn, enum metadata_outcome outcome);
/* `message` is the frame that the probe got, or is empty if the probe closed. */
void join_probed(struct node *node, struct slice message);
void join_store_started(struct node *node, const Wire__BrokerReply *reply);
/* Stops a member whose record says that it is removed, or that another process has its id. */
void join_own_record_changed(struct node *node);

/* handshake.c. The first takes a request on a connection that is not yet established. */
void handshake_take(struct node *node, struct request *request);
void handshake_begin(struct node *node, struct peer *peer);
/* Whether that was the welcome. If it was not, the peer has been answered or disconnected. */
bool handshake_answered(struct node *node, struct peer *peer, struct slice message);
/* Welcomes again those clients that follow the members, if these have changed. */
void handshake_tell_members(struct node *node);
/* The first sends a Hello that any node answers with its id. The second returns the id in such an
 * answer, or "" if it has none. */
void handshake_ask_name(struct node *node, uint64_t connection);
const char *handshake_name_in(const Wire__Response *response);

/* heartbeats.c */
void heartbeats_send_to(struct node *node, struct peer *peer);
/* Both may take over `arena`, in which the report lies. */
void heartbeats_take(struct node *node, struct inbound *connection, const Wire__Report *report,
                     struct arena *arena);
void heartbeats_take_reply(struct node *node, struct peer *peer, const Wire__Report *report,
                           struct arena *arena);
/* The first drops silent peers and dials. The second ends a step, so that its news is fresh. */
void heartbeats_step(struct node *node);
void heartbeats_send(struct node *node);

/* disconnect.c. The first abandons the requests of one forwarded client, or with 0 of all. */
void disconnect_requests(struct node *node, struct inbound *connection, uint64_t client);
/* The first is for a connection that has closed already, and the second closes it. */
void disconnect_forget(struct node *node, struct inbound *connection);
void disconnect_inbound(struct node *node, struct inbound *connection);
void disconnect_peer(struct node *node, struct peer *peer, const char *why);

/* report.c. The node's own report, in its peer, points into this. */
struct reporter {
    bool stale; /* a partition has changed since the last summary */
    uint64_t summarised_at_ms;
    uint64_t moved_bytes; /* as of moved_at_ms, for the rate */
    uint64_t moved_at_ms;
    uint64_t damage_news_until_ms;
    char trouble[SENTENCE_BYTES];
    VECTOR(char *) silent;
    VECTOR(char *) behind;
    VECTOR(uint64_t) resigned;
};

void report_step(struct node *node);
/* Brings the part about partitions up to date, which takes a pass over them all. */
void report_summarise(struct node *node);

/* hold_watch.c. The node's own report points into this too. */
struct hold_watch {
    bool stale; /* the holds may have changed since the last look */
    uint64_t looked_at_ms;
    struct held_queues held[HELD_KINDS];
    char *names[HELD_KINDS][HELD_NAMES];
    Wire__HeldQueues rows[HELD_KINDS];
    Wire__HeldQueues *reported[HELD_KINDS];
};

/* The first takes a pass over all partitions. The second does that when it is due. */
void hold_watch_look(struct node *node);
void hold_watch_step(struct node *node);

/* old_copies.c */
struct old_copies {
    bool recording; /* a TXN_STORE is under way */
    uint64_t record_own_at_ms;
};

/* Adds the record of the peer's store, as this node last heard of it, to a swap. */
void old_copies_write(const struct catalog *catalog, struct txn *txn, const struct peer *peer);
/* Whether the peer that sent the report may be worked with. If not, it has been told so. */
bool old_copies_admit(struct node_env *env, struct peer *peer, const Wire__Report *report,
                      uint64_t connection);
/* Takes a count of writes from the process that was last admitted. */
void old_copies_hear(struct peer *peer, uint64_t writes, bool is_reply);
/* Ends the node's work because its store is an old copy. `witness` is the peer that has shown this,
 * or NULL if etcd has. */
void old_copies_found(struct node_env *env, const struct peer *witness);
void old_copies_step(struct node *node);

/* disk_jobs.c. Reads and writes run on different threads, so either can hang alone. */
struct disk_lane {
    size_t jobs;
    uint64_t progress_at_ms; /* when a job last came back, or the wait for one began */
};

/* Takes over `arena`, in which the request lies. */
void disk_jobs_start(struct node *node, uint64_t connection, const Wire__BrokerRequest *request,
                     struct arena *arena);
void disk_jobs_done(struct node *node, const struct broker_job *job);
void disk_jobs_step(struct node *node);

/* clocks.c */
struct clocks {
    struct peers *peers;
    int64_t wall_less_steady_ms;
    bool jumped;      /* this node's wall clock has jumped since the last step */
    int64_t error_ms; /* how far it is ahead of most others, or 0 */
    bool warned;
};

void clocks_hear(struct clocks *clocks, struct peer *peer, uint64_t wall_ms);
/* How far the peer's clock is ahead of the median of those that are up. */
int64_t clocks_skew_ms(const struct peers *peers, const struct peer *peer);
/* Whether that is too far. If it is, `why` says so. */
bool clocks_explain(const struct peers *peers, const struct peer *peer, char *why, size_t size);
/* The time as partitions are told it. */
struct instant clocks_agreed(const struct clocks *clocks, struct instant now);
/* Whether that time has jumped, which makes the deadlines wrong that partitions took from it. */
bool clocks_step(struct clocks *clocks);

/* survey.c */
void survey_answer(struct node *node, uint64_t connection);
/* Takes over `arena`, in which the stats lie, if they are still wanted. */
void survey_take(struct node *node, struct peer *peer, const Wire__Stats *stats,
                 struct arena *arena);
void survey_expire(struct node *node);

/* healing.c */
struct lasting_condition {
    uint64_t look_at_ms;
    uint64_t since_ms; /* 0 if it did not hold at the last look */
};
