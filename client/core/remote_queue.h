/* The queues that a session has looked up, by name: each one's id, and a route and two owner
 * sessions for each partition. A queue is kept while calls name it and for a while after, and its
 * partitions are replaced only when no call is using them. */
#pragma once

#include "client/core/owner_session.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct remote_partition {
    struct client_route route;
    struct owner_session enqueues;
    struct owner_session others;
    bool likely_has_more; /* the last take got all it asked for */
};

struct remote_queue {
    UT_hash_handle hh;
    char name[LIMIT_NAME_BYTES + 1];
    uint64_t id;
    uint32_t partition_count; /* 0 until it has been looked up */
    struct remote_partition *partitions;
    bool gone;        /* the name may be another queue's now */
    bool looking;     /* a call is looking it up for all */
    uint32_t holders; /* calls that name it */
    uint32_t users;   /* those of them that use `partitions`, which stay until there are none */
    uint32_t next_enqueue, next_take; /* the partitions whose turn it is */
    uint64_t used_at;
};

/* Finds or adds the queue, and keeps it until it is released. NULL when out of memory. */
struct remote_queue *remote_queue_hold(struct client_session *session, const char *name);
void remote_queue_release(struct client_session *session, struct remote_queue *remote);
/* Takes in a look-up's answer. If that shows a new queue while the old one is in use, it only marks
 * the old one as gone. */
shardq_status remote_queue_learn(struct client_session *session, struct remote_queue *remote,
                                 const Wire__Queue *queue);
/* Forgets the queues that no call has named since `used_before`. */
void remote_queues_expire(struct client_session *session, uint64_t used_before);
