/* What a node tells monitoring: its counters, its partitions' stats and those of the other nodes.
 * Nothing here wakes a partition or asks the metadata store. */
#pragma once

#include "base/durations.h"
#include "cluster/node.h"
#include "proto/client.pb-c.h"
#include "proto/stats.pb-c.h"
#include "ring/snapshot.h"

enum {
    COUNTED_OPS = 128,
    COUNTED_STATUSES = 32,
    COUNTED_PROTOCOLS = WIRE__AUDIT_PROTOCOL__SIGNAL, /* those of clients */
};

enum timed_op {
    TIMED_ENQUEUE,
    TIMED_TAKE, /* those that may wait for a message are left out */
    TIMED_SETTLE,
    TIMED_OPS,
};

/* Counted since the start. A partition that steps beside others needs the node's lock to count. */
struct node_counters {
    uint64_t requests[COUNTED_OPS];      /* answered here, by Wire__Request__OpCase */
    uint64_t statuses[COUNTED_STATUSES]; /* of those answers */
    struct durations durations[TIMED_OPS];
    uint64_t denials[COUNTED_PROTOCOLS];
    uint64_t forwarded;
    uint64_t stale_epoch; /* requests to its store from owners on an earlier ring */
    uint64_t stale_term;  /* its own that a broker refused, having seen a later owner */
    uint64_t takeovers;
    uint64_t clock_corrections;
};

enum memory_use {
    MEMORY_REQUESTS,
    MEMORY_UNCOMMITTED,
    MEMORY_CACHE,
    MEMORY_INDEXES,
    MEMORY_TABLES,
    MEMORY_SUMMARIES,
    MEMORY_USES,
};

struct node_stats {
    const char *id;
    struct node_counters counters;
    struct node_disk disk;
    uint64_t epoch;
    bool ready;
    bool metadata_down;
    bool disk_hung;
    size_t clients;  /* connections */
    size_t requests; /* in progress */
    size_t partitions;
    size_t unready_partitions;
    uint64_t broker_requests;
    uint64_t moved_bytes;
    uint64_t move_bytes_left;
    struct {
        size_t used_bytes, limit_bytes;
    } memory[MEMORY_USES];
    const Wire__Cluster *cluster; /* NULL until it has joined one */
};

/* What these give lasts as long as `arena`, but no longer than to the next call that tells the
 * node of an event or steps it. */
struct node_stats node_stats(struct node *node, struct instant now, struct arena *arena);
/* Of the partitions that it serves. It points at nothing outside `arena`. */
Wire__Stats *node_partition_stats(const struct node *node, struct instant now, struct arena *arena);

/* The record of the queue of that name, or NULL. */
const Wire__Queue *node_queue(const struct node *node, struct slice name);
/* Calls `visit` for each queue that the node knows of. */
void node_each_queue(const struct node *node, void (*visit)(void *context, const Wire__Queue *),
                     void *context);

/* The ring in force, or NULL; and the last that settled, or NULL if that is the same. */
const struct snapshot *node_current_ring(const struct node *node);
const struct snapshot *node_former_ring(const struct node *node);

/* Asks the other nodes for their partition stats: at most once a second, however many call. */
void node_survey(struct node *node, struct instant now);
/* Whether all that are up have answered the latest survey. */
bool node_surveyed(const struct node *node);
/* Calls `visit` for this node, and for each that has answered. */
void node_each_surveyed(const struct node *node, struct instant now,
                        void (*visit)(void *context, const char *node_id, const Wire__Stats *),
                        void *context);
