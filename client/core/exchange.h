/* One request, from its start until it has an outcome. It is due, then sent, and due again after
 * each attempt that settles nothing. dispatch.h decides when; this file makes the transitions.
 *
 * An exchange remembers whether an attempt may have run unseen, which is what tells "not done" from
 * "outcome unknown". */
#pragma once

#include "client/core/answer.h"
#include "client/core/endpoint.h"

struct exchange {
    enum {
        EXCHANGE_UNUSED,
        EXCHANGE_DUE,
        EXCHANGE_SENT,
        EXCHANGE_DONE
    } state;
    struct exchange *prev, *next; /* in the session, while due or sent */
    struct exchange *session_prev, *session_next;
    struct exchange *bucket_next;
    struct client_route *route;
    struct owner_session *owner_session; /* if it is numbered, until it has left */

    /* Set these, then call route_start() or owner_session_start(). */
    Wire__Request request;
    union {
        Wire__Empty empty;
        Wire__Lookup lookup;
        Wire__DeleteQueue delete_queue;
        Wire__OpenSession open_session;
        Wire__Take take;
        Wire__Await await;
        Wire__Read read;
        Wire__Find find;
        Wire__Follow follow;
    } op; /* room for the op; one that waits must lie here, as its wait is rewritten */
    struct endpoint *probe;   /* makes it one attempt at this endpoint, for the route alone */
    bool until_gone;          /* it is repeated until the answer is NO_QUEUE */
    bool outwaits_rate_limit; /* being throttled counts as progress */
    uint64_t wait_until;      /* of an op that waits */
    uint64_t progress_at;     /* the timeout runs from here */
    uint64_t retry_at;

    struct endpoint *endpoint; /* of the attempt in flight */
    uint64_t sent_at;
    uint64_t generation; /* the route's, when last looked at */
    uint32_t failures;
    uint64_t recalled_id; /* of an attempt whose answer may yet say that it did not run, or 0 */
    bool may_have_run;    /* of the other attempts that are over */

    shardq_status status;
    struct client_answer *answer; /* with SHARDQ_OK */
    char error[ERROR_BYTES];
};

static inline bool exchange_pending(const struct exchange *exchange)
{
    return exchange->state == EXCHANGE_DUE || exchange->state == EXCHANGE_SENT;
}

static inline bool exchange_in_doubt(const struct exchange *exchange)
{
    return exchange->may_have_run || exchange->recalled_id;
}

/* Makes an unused exchange ready to be filled in. The op is empty and lies in exchange->op. */
void exchange_prepare(struct exchange *exchange, Wire__Request__OpCase op, uint64_t progress_at);
void exchange_start(struct client_session *session, struct exchange *exchange);
/* Makes a sent exchange due again, when the answer to its attempt has come. */
void exchange_end_attempt(struct client_session *session, struct exchange *exchange);
/* Stops waiting for the attempt in flight, if there is one, so that another is made. */
void exchange_recall(struct client_session *session, struct exchange *exchange);
/* Repeats a take that is waiting, without the wait. */
void exchange_end_wait(struct client_session *session, struct exchange *exchange);

/* These four end an exchange. If it may be numbered, call owner_session_leave() afterwards. */
void exchange_finish(struct client_session *session, struct exchange *exchange,
                     shardq_status status);
/* Ends it with no answer. `error` is copied. */
void exchange_fail(struct client_session *session, struct exchange *exchange, shardq_status status,
                   const char *error);
/* The same, but with SHARDQ_OUTCOME_UNKNOWN if its operation mutates and an attempt may have run.
 */
void exchange_give_up(struct client_session *session, struct exchange *exchange,
                      shardq_status status, const char *error);
/* Makes it unused, from any state. */
void exchange_drop(struct client_session *session, struct exchange *exchange);
