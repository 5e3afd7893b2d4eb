/* What the parts of a client_session share: its clock, and the heads of their lists. Each part
 * calls only those above it here:
 *
 *   endpoint        an address, its connection, and whether the node there is alive
 *   exchange        one request and its outcome
 *   route           which endpoint a partition's requests go through
 *   owner_session   numbers exchanges, so that a retry is not a duplicate
 *   dispatch        sends exchanges, and retries them
 *   remote_queue    what is known of a queue
 *   call            what the user asked for, and its result
 *   fanout, take_scheduler, call_runner    carry calls out
 *   session         takes the driver's events */
#pragma once

#include "client/core/route.h"
#include "proto/proof.h"

#include <stdio.h>
#include <utlist.h>

enum {
    ATTEMPT_BUCKETS = 256,
    LATENESS_ALLOWED_MS = 100,
};

struct client_session {
    struct client_io io;
    char name[LIMIT_NAME_BYTES + 1];
    char key_id[LIMIT_NAME_BYTES + 1]; /* empty without an access key */
    char secret[SECRET_MOST_BYTES + 1];
    uint32_t timeout_ms;
    uint64_t random;
    client_warned *warned;
    void *warned_context;

    uint64_t now;     /* the driver's time, less `late_ms` */
    uint64_t late_ms; /* by how much the driver has missed deadlines */
    uint64_t deadline;
    uint64_t pass;
    bool needs_pass; /* this pass of the step changed something, so another must follow */
    uint64_t expire_at;

    bool welcomed;       /* by any node, ever */
    uint64_t cluster_id; /* the first that a node has named, or 0 */
    struct endpoint *endpoints;
    struct endpoint *last_dialed; /* the last that endpoints_dial_another() dialed */
    struct client_route any_node;
    uint64_t last_id;
    struct exchange *exchanges;                 /* oldest first */
    struct exchange *attempts[ATTEMPT_BUCKETS]; /* those that are sent, by id */
    struct remote_queue *remote_queues;
    struct client_call *calls; /* unfinished, oldest first */
    struct client_call *finished, *collected;
};

/* The clock stands still while the driver is late. A program that was stopped, or busy writing its
 * output, has not been retrying, and its nodes have not been silent. */
static inline void client_session_set_time(struct client_session *session, uint64_t now_ms)
{
    uint64_t now = MAX(now_ms - session->late_ms, session->now);
    if (session->deadline != NEVER && now > session->deadline + LATENESS_ALLOWED_MS) {
        now = session->deadline + LATENESS_ALLOWED_MS;
        session->late_ms = now_ms - now;
    }
    session->now = now;
}

/* Whether the time has come. If not, there will be a step when it does. */
static inline bool time_reached(struct client_session *session, uint64_t time)
{
    if (time > session->now)
        session->deadline = MIN(session->deadline, time);
    return time <= session->now;
}

/* 10 ms at first, since a takeover is quick; about 50 ms after a second, and 1 s at most. */
static inline uint32_t retry_pause_ms(uint32_t failures)
{
    return 10 * MIN(1 + failures / 8, 100);
}

#define SET_TEXT(array, text) ((void)snprintf(array, sizeof(array), "%s", text))
