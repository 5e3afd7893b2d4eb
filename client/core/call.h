/* A call is what the user asked for, carried out as one exchange with any node or as one with each
 * of several partitions. This file has its state, and gathers its result. */
#pragma once

#include "client/core/remote_queue.h"

/* A call's dealings with one partition. */
struct subcall {
    struct exchange exchange;
    uint32_t partition;
    enum {
        SUBCALL_UNKNOWN,
        SUBCALL_ASKING,
        SUBCALL_WAITING,
        SUBCALL_READY,
        SUBCALL_TAKING,
        SUBCALL_EMPTY
    } state; /* in a take */
};

struct client_call {
    enum {
        CALL_RESOLVING,  /* waits until its queue is known */
        CALL_LOOKING_UP, /* `exchange` is a lookup */
        CALL_ASKING,     /* `exchange` is the request, to any node */
        CALL_RUNNING,    /* `subcalls` are under way */
        CALL_FINISHED,
        CALL_COLLECTED
    } state;
    struct client_call *prev, *next;
    struct client_session *session;
    struct client_request asked;
    struct arena arena; /* the copy of the request */

    struct remote_queue *remote;
    bool using_partitions;
    bool looking_for_all;
    bool needs_lookup; /* what is known of the queue may be out of date */
    uint32_t lookups;
    bool changed;     /* the change is made, and `subcalls` confirm that the owners know */
    uint64_t version; /* of the queue, which the owners must know */
    uint64_t progress_at;
    struct exchange exchange;
    struct subcall *subcalls;
    uint32_t subcall_count;

    uint64_t wait_until, grace_until;
    uint64_t taken;
    size_t taken_bytes;
    bool cut_short;

    struct client_result result;
    char error[ERROR_BYTES];
};

static inline Wire__Request__OpCase call_op(const struct client_call *call)
{
    return call->asked.request->op_case;
}

/* Records the failure that the call will finish with. An unknown outcome outranks any other. */
void call_note_failure(struct client_call *call, shardq_status status, const char *error);
/* Moves a done exchange's answer or failure to the call. */
void call_collect(struct client_call *call, struct exchange *exchange, uint32_t partition);
void call_drop_answers(struct client_call *call);
