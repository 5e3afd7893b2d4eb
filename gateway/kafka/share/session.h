/* A share session: the partitions that one member fetches through one connection, and the leases
 * that it holds on them.
 *
 * A session is the state of a background job, which is parked until the session is closed, its
 * connection closes or the node begins to stop. The job then releases whatever is still held, and
 * ends. A connection runs one request at a time, so a session never has two. */
#pragma once

#include "gateway/kafka/names.h"
#include "gateway/kafka/share/leases.h"

enum {
    SHARE_MEMBER_ID_BYTES = 128,
    SHARE_SESSION_LEASES = 8192, /* that one session may hold */
    SHARE_SETTLE_WAIT_MS = 15000,
};

struct acquired_range {
    int64_t first, last;
    int16_t delivery_count;
};

/* What the running request has to say of a partition. It is zeroed when that request ends. */
struct share_outcome {
    bool named; /* by the request */
    bool asked; /* for records */
    struct kafka_failure acknowledging, fetching;
    struct buffer records;
    VECTOR(struct acquired_range) acquired;
};

struct share_partition {
    struct kafka_uuid topic_id;
    int32_t index;
    struct native_name queue; /* empty until it has been fetched */
    bool fetched;             /* otherwise it stays only for the sake of its leases */
    struct leases leases;
    struct share_outcome outcome;

    /* These are acquire.c's. */
    struct kafka_job *watch;
    unsigned false_alarms;
    uint64_t attempt;
    size_t record_bytes; /* the mean of its last take, or 0 */
};

struct share_session {
    struct native_name group;
    int32_t epoch;                               /* that the next request must have */
    VECTOR(struct share_partition *) partitions; /* by topic and index */
    size_t next_partition;                       /* the first to be asked by the next fetch */
    struct kafka_job *request;                   /* the one that is running, or NULL */

    /* These are session.c's. */
    struct slice member_id;
    struct kafka_job *job;
    struct connection_sessions *connection; /* NULL once it is closed */
    size_t charged_bytes;
};

/* NULL if the request's connection has no such session. */
struct share_session *share_session_find(struct kafka_job *request, const struct native_name *group,
                                         struct slice member_id);
/* NULL if the connection has too many sessions, or the node has no memory for another. */
struct share_session *share_session_open(struct kafka_job *request, const struct native_name *group,
                                         struct slice member_id);
/* It can no longer be found, and releases its leases once it has no request. */
void share_session_close(struct share_session *session);
/* Ends the running request, and drops the partitions that are neither fetched nor held. */
void share_session_end_request(struct share_session *session);

/* Finds a partition, or with `add` adds it. NULL if it is missing, and cannot be added. */
struct share_partition *share_session_partition(struct share_session *session,
                                                struct kafka_uuid topic_id, int32_t index,
                                                bool add);
/* How many more leases it may hold. One that holds none always has room for a few. */
size_t share_session_room(struct share_session *session);

/* Starts the calls, in `job`, that release all its leases. */
void share_session_release_all(struct share_session *session, struct kafka_job *job);
