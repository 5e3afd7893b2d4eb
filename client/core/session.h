/* A client as a state machine: calls, frames, connection events and the time go in; dials, frames,
 * closes, finished calls and a deadline come out. It does no I/O and reads no clock. libshardq
 * drives it with poll(), and the simulator from a seed.
 *
 * The driver starts calls and reports what has happened, then calls client_session_step() once
 * before it sleeps, and collects what has finished. Any number of calls may be in flight, on any
 * queues. No function here may be called from within a client_io callback. Times are monotonic
 * milliseconds, above 0. */
#pragma once

#include "base/bytes.h"
#include "base/clock.h"
#include "client/shardq.h"
#include "proto/arena.h"
#include "proto/client.pb-c.h"
#include "proto/frame.h"

struct client_session;
struct client_call;

/* Connection ids are the driver's, above 0 and never reused. */
struct client_io {
    void *context;
    /* Starts to connect. Frames may be sent at once; a failure comes as client_session_closed().
     * 0 means out of memory. */
    uint64_t (*dial)(void *context, const char *address);
    /* Takes the frame, and drops it if the connection has closed. */
    void (*send)(void *context, uint64_t connection, struct frame *frame);
    /* Closes, after one try to write what was sent. No event follows for the connection. */
    void (*close)(void *context, uint64_t connection);
};

/* Text is copied. */
struct client_config {
    const char *const *addresses;
    size_t address_count;
    const char *name;    /* shown as a lease's holder */
    uint32_t timeout_ms; /* how long a call goes on without progress */
    uint64_t seed;       /* picks the partition at which enqueues and takes start */
};

/* NULL when out of memory. */
struct client_session *client_session_create(const struct client_config *config,
                                             const struct client_io *io);
/* Frees every call, tells the owners it can reach that its sessions are over, and closes. */
void client_session_destroy(struct client_session *session);
/* For a forked child, whose connections and owner sessions are its parent's. It forgets them with
 * no call to client_io, and fails each unfinished call with SHARDQ_OUTCOME_UNKNOWN, since the
 * parent goes on with it. Later calls connect anew, under `name` unless that is NULL. */
void client_session_disown(struct client_session *session, const char *name, uint64_t seed);
void client_session_set_timeout(struct client_session *session, uint32_t timeout_ms);
/* Takes ID:SECRET, with any byte order mark and line end that its file had, before the first call.
 * Returns NULL, or what is wrong with the text. */
const char *client_session_set_key(struct client_session *session, const char *text);

/* Has the warnings of each answer passed on, with the queue's name. `warned` may be NULL. Like a
 * client_io callback, it may call no function here. */
typedef void client_warned(void *context, const char *queue, const char *warning);
void client_session_on_warning(struct client_session *session, client_warned *warned,
                               void *context);

/* A frame's message, without the length and only borrowed. If it lies within a payload, that is
 * given too, and its answer may hold that in place of a copy. */
void client_session_frame(struct client_session *session, uint64_t now_ms, uint64_t connection,
                          struct slice message, struct payload *payload);
/* Optional: part of a frame got through, so the node is slow to reach and not frozen. */
void client_session_heard(struct client_session *session, uint64_t now_ms, uint64_t connection);
/* `reason` is for people, such as "Connection refused". */
void client_session_closed(struct client_session *session, uint64_t now_ms, uint64_t connection,
                           const char *reason);
/* As client_session_closed(), for a cause that trying again will not cure, such as a certificate
 * that is not trusted. Once every node has refused, calls fail with SHARDQ_DENIED. */
void client_session_refused(struct client_session *session, uint64_t now_ms, uint64_t connection,
                            const char *reason);

/* Whether any node has ever welcomed it. */
bool client_session_has_connected(const struct client_session *session);
/* The cluster that it keeps to, or 0 if none has named itself yet. */
uint64_t client_session_cluster_id(const struct client_session *session);
/* Whether calls are waiting while no node answers. If so, `text` has the cause and the remedy. */
bool client_session_unreachable(const struct client_session *session, char *text, size_t size);

/* Does all that can be done, and returns the time by which to call it again, or NEVER. Time by
 * which the driver is late does not count towards timeouts. */
uint64_t client_session_step(struct client_session *session, uint64_t now_ms);

/* A Wire__Request with one op, such as REQUEST_OF(TAKE, take, &take). */
#define REQUEST_OF(OP, field, value)                                 \
    {                                                                \
        .base = PROTOBUF_C_MESSAGE_INIT(&wire__request__descriptor), \
        .op_case = WIRE__REQUEST__OP_##OP, .field = (value)          \
    }

/* What a call is to do. Of `request`, fill in only the op and `group`. By op:
 *
 *   enqueue      Creates a missing queue. Goes to the partition that its keys, or else its dedup
 *                ids, name, and without those to each in turn. Enqueues to one partition are stored
 *                in the order they were started; when one fails, so do those started after it and
 *                still unfinished.
 *   take         Takes fairly from all partitions, follows up `more`, and may wait for any length
 *                of time. It has an answer for each Messages that is not empty, even if it fails.
 *   settle       Also set request->partition, from the receipts. SHARDQ_STALE if that is not one of
 *                this queue's.
 *   skip by key  Goes to the key's partition.
 *   find         Goes to every partition, and asks each on until it has a match or there is none.
 *   any other of SCOPE_PARTITION in proto/operations.h
 *                Goes to every partition, and has their answers in that order.
 *   one that `awaits_owners` there
 *                Finishes once every partition's owner knows. The id to delete is filled in.
 *   the others   Go to any node. */
struct client_request {
    const Wire__Request *request;
    const char *queue; /* for the ops that a partition's owner answers */
    void *tag;
    uint64_t caller; /* the Request.caller of all that is sent for it */

    bool borrowed; /* `request` outlives the call, so it need not be copied */

    bool pinned; /* to `partition` alone */
    uint32_t partition;
    uint32_t partitions; /* unless 0, fail if the queue was made again with another number */

    uint64_t wait_ms;         /* for a take, if it is more than Take.wait_ms */
    bool outwaits_rate_limit; /* an enqueue's wait for the rate limit does not count as a timeout */
    bool existing;            /* an enqueue does not create a missing queue */
    size_t enough_bytes;      /* unless 0, a take ends with the answer that brings it to this */
    bool one_answer;          /* a take ends with the first messages it gets */
};

struct client_answer {
    struct client_answer *next;
    uint32_t partition; /* its index in the queue */
    bool repeated;      /* an earlier attempt, whose answer never came, may have run too */
    const Wire__Response *response;
    struct arena arena;
};

/* A result and its answers last until their call is freed. */
struct client_result {
    void *tag;
    shardq_status status;
    const char *error; /* the cause and the remedy; empty with SHARDQ_OK */
    uint64_t queue_id; /* if a partition was asked. Partition i has the id queue_id + i. */
    struct client_answer *answers;
};

/* NULL when out of memory. Nothing is sent before the next step. */
struct client_call *client_call_start(struct client_session *session, uint64_t now_ms,
                                      const struct client_request *request);
/* Makes a take finish soon, with what it has taken or else with SHARDQ_INTERRUPTED. */
void client_call_cut_short(struct client_call *call);
/* NULL until the call has finished. */
const struct client_result *client_call_result(const struct client_call *call);
/* The oldest call that has not finished, or NULL. */
struct client_call *client_session_unfinished(const struct client_session *session);
/* Each call that has finished and is not yet freed, once and in that order; then NULL. */
struct client_call *client_session_finished(struct client_session *session);
/* Freeing an unfinished call leaves its outcome unknown, and fails the enqueues behind an enqueue.
 * NULL is allowed. */
void client_call_free(struct client_call *call);
