#include "client/core/dispatch.h"

#include "client/core/owner_session.h"
#include "client/core/state.h"

enum {
    ATTEMPT_MS = 5000, /* a node that is alive and sits on a request this long is asked again */
};

/* ---- Answers */

/* The answer was "not now", so the exchange is due again after a pause. Only UNAVAILABLE leaves
 * open whether the attempt ran. An answer from before the route changed says nothing of the new
 * one. */
static void defer(struct client_session *session, struct exchange *exchange,
                  const Wire__Response *response)
{
    exchange->may_have_run |= response->status == WIRE__STATUS__UNAVAILABLE;
    if (exchange->generation != exchange->route->generation)
        return;
    route_deferred(session, exchange->route, response);
    uint32_t pause_ms = retry_pause_ms(exchange->failures++);
    exchange->retry_at =
        session->now + (response->retry_after_ms ? response->retry_after_ms : pause_ms);
    if (!exchange->owner_session)
        return;
    exchange->owner_session->window = 1;
    if (response->throttled && exchange->outwaits_rate_limit)
        exchange->owner_session->progress_at = exchange->retry_at;
}

/* SHARDQ_OK unless the status is a refusal that this client knows. */
static shardq_status refusal_of(Wire__Status status)
{
    static const shardq_status refusals[] = {
        [WIRE__STATUS__INVALID] = SHARDQ_INVALID,
        [WIRE__STATUS__TOO_LARGE] = SHARDQ_TOO_LARGE,
        [WIRE__STATUS__NO_QUEUE] = SHARDQ_NO_QUEUE,
        [WIRE__STATUS__NO_GROUP] = SHARDQ_NO_GROUP,
        [WIRE__STATUS__EXISTS] = SHARDQ_EXISTS,
        [WIRE__STATUS__FULL] = SHARDQ_FULL,
        [WIRE__STATUS__DAMAGED] = SHARDQ_DAMAGED,
        [WIRE__STATUS__UNSUPPORTED] = SHARDQ_UNSUPPORTED,
        [WIRE__STATUS__DENIED] = SHARDQ_DENIED,
    };
    return (size_t)status < sizeof(refusals) / sizeof(*refusals) ? refusals[status] : SHARDQ_OK;
}

/* Whether it no longer matters, once the queue is deleted, that the request may have run. Leases
 * end with their queue, and a deletion has what it wanted. */
static bool ends_with_queue(const Wire__Request *request)
{
    return (request->op_case == WIRE__REQUEST__OP_TAKE && request->take->lease) ||
           request->op_case == WIRE__REQUEST__OP_SETTLE ||
           request->op_case == WIRE__REQUEST__OP_DELETE_QUEUE;
}

/* A refusal speaks only for its own attempt. A key may have lost its right, or a queue may have
 * been deleted, since an earlier attempt ran. */
static void refuse(struct client_session *session, struct exchange *exchange,
                   const Wire__Response *response)
{
    shardq_status refusal = refusal_of(response->status);
    const char *error = *response->error ? response->error : shardq_status_text(refusal);
    if (!refusal) {
        exchange->may_have_run = true;
        exchange_give_up(session, exchange, SHARDQ_UNSUPPORTED,
                         "the server's answer makes no sense to this client; check that their "
                         "versions match");
    } else if (refusal == SHARDQ_NO_QUEUE && ends_with_queue(&exchange->request)) {
        exchange_fail(session, exchange, refusal, error);
    } else {
        exchange_give_up(session, exchange, refusal, error);
    }
}

/* A nack that has run lets another worker have the message, which makes its own receipt stale. */
static bool may_have_made_itself_stale(const struct exchange *exchange,
                                       const Wire__Response *response)
{
    return exchange->request.op_case == WIRE__REQUEST__OP_SETTLE &&
           exchange->request.settle->action == WIRE__SETTLE__ACTION__NACK &&
           response->settled->n_stale_indexes && exchange_in_doubt(exchange);
}

/* Returns whether the exchange keeps the answer. */
static bool accept(struct client_session *session, struct exchange *exchange,
                   const Wire__Response *response)
{
    Wire__Status status = response->status;
    if (status == WIRE__STATUS__MOVED || status == WIRE__STATUS__BUSY ||
        status == WIRE__STATUS__UNAVAILABLE ||
        (status == WIRE__STATUS__OK && exchange->until_gone)) {
        defer(session, exchange, response);
        return false;
    }
    route_served(session, exchange->route);
    bool fits = status == WIRE__STATUS__OK && answer_fits(&exchange->request, response);
    if (fits && !may_have_made_itself_stale(exchange, response)) {
        exchange->progress_at = session->now;
        exchange_finish(session, exchange, SHARDQ_OK);
        return true;
    }
    if (fits)
        exchange_fail(session, exchange, SHARDQ_OUTCOME_UNKNOWN,
                      "the answer to a nack was lost, and a receipt is stale by now");
    else if (status != WIRE__STATUS__NO_SESSION || !exchange->owner_session)
        refuse(session, exchange, response);
    else if (!exchange_in_doubt(exchange))
        owner_session_renumber(session, exchange);
    else
        exchange_fail(session, exchange, SHARDQ_OUTCOME_UNKNOWN,
                      "the session expired before the answer came, so the server cannot say "
                      "whether the request ran");
    return false;
}

void dispatch_recall_lost(struct client_session *session)
{
    for (struct exchange *exchange = session->exchanges; exchange; exchange = exchange->next)
        if (exchange->endpoint && exchange->endpoint->state != ENDPOINT_READY)
            exchange_recall(session, exchange);
}

/* A new term recalls every attempt in flight, and their own answers follow. Those that say that
 * the attempt did not run keep the verdict on a later refusal exact. */
static void take_late_answer(struct client_session *session, const Wire__Response *response)
{
    Wire__Status status = response->status;
    if (status != WIRE__STATUS__MOVED && status != WIRE__STATUS__BUSY &&
        status != WIRE__STATUS__NO_SESSION && !refusal_of(status))
        return;
    struct exchange *exchange;
    DL_SEARCH_SCALAR(session->exchanges, exchange, recalled_id, response->id);
    if (exchange)
        exchange->recalled_id = 0;
}

void dispatch_answer(struct client_session *session, struct endpoint *endpoint,
                     struct client_answer *answer)
{
    const Wire__Response *response = answer->response;
    struct exchange *exchange = session->attempts[response->id % ATTEMPT_BUCKETS];
    while (exchange && (exchange->request.id != response->id || exchange->endpoint != endpoint))
        exchange = exchange->bucket_next;
    if (!exchange) {
        take_late_answer(session, response);
    } else {
        exchange_end_attempt(session, exchange);
        if (!exchange->probe)
            endpoint_answered(session, endpoint, response->status);
        route_learn(session, exchange->route, response->route);
        if (response->result_case == WIRE__RESPONSE__RESULT_PARTITION)
            route_learn(session, exchange->route, response->partition->route);
        if (exchange->probe) {
            exchange_finish(session, exchange, SHARDQ_OK);
        } else if (accept(session, exchange, response)) {
            exchange->answer = answer;
            answer = NULL;
        }
        owner_session_leave(session, exchange);
    }
    client_answer_free(answer);
}

/* ---- Attempts */

static void attempt(struct client_session *session, struct exchange *exchange,
                    struct endpoint *endpoint)
{
    uint32_t wait_ms = (uint32_t)(MAX(exchange->wait_until, session->now) - session->now);
    if (exchange->request.op_case == WIRE__REQUEST__OP_TAKE)
        exchange->op.take.wait_ms = wait_ms;
    if (exchange->request.op_case == WIRE__REQUEST__OP_AWAIT)
        exchange->op.await.wait_ms = wait_ms;
    if (exchange->request.op_case == WIRE__REQUEST__OP_READ)
        exchange->op.read.wait_ms = wait_ms;
    if (exchange->request.op_case == WIRE__REQUEST__OP_FOLLOW)
        exchange->op.follow.wait_ms = wait_ms;
    if (!endpoint_attempt(session, endpoint, &exchange->request)) {
        exchange_give_up(session, exchange, SHARDQ_NO_MEMORY, "out of memory");
        return;
    }
    exchange->state = EXCHANGE_SENT;
    exchange->endpoint = endpoint;
    exchange->sent_at = session->now;
    LL_PREPEND2(session->attempts[exchange->request.id % ATTEMPT_BUCKETS], exchange, bucket_next);
}

static void step_probe(struct client_session *session, struct exchange *probe)
{
    if (!endpoint_healthy(session, probe->probe) || exchange_in_doubt(probe) ||
        time_reached(session, probe->progress_at + 2 * (uint64_t)QUIET_MS))
        exchange_drop(session, probe);
    else if (probe->state == EXCHANGE_DUE)
        attempt(session, probe, probe->probe);
}

/* The timeout restarts with each answer in the same owner session, and does not run while the
 * request waits for messages at a node that is alive. */
static bool out_of_time(struct client_session *session, struct exchange *exchange)
{
    if (exchange->owner_session)
        exchange->progress_at = MAX(exchange->progress_at, exchange->owner_session->progress_at);
    if (exchange->state == EXCHANGE_SENT) {
        uint64_t alive_until = exchange->endpoint->heard_at + QUIET_MS;
        exchange->progress_at = MAX(exchange->progress_at, MIN(exchange->wait_until, alive_until));
    }
    return time_reached(session, exchange->progress_at + session->timeout_ms);
}

/* Recalls an attempt whose node is unhealthy or has left it unanswered for ATTEMPT_MS, and has it
 * go through another node if any will do. A shorter silence makes the route look for a newer owner.
 */
static void watch_attempt(struct client_session *session, struct exchange *exchange,
                          const struct endpoint *chosen)
{
    struct client_route *route = exchange->route;
    bool healthy = endpoint_healthy(session, exchange->endpoint);
    uint64_t owed_since = MAX(exchange->sent_at, exchange->wait_until);
    bool overdue = time_reached(session, MAX(owed_since, exchange->progress_at) + ATTEMPT_MS);
    if (overdue)
        route->rotate_at = session->now;
    if (overdue || (!healthy && chosen && chosen != exchange->endpoint))
        exchange_recall(session, exchange);
    else if (route->partition &&
             (!healthy || time_reached(session, MAX(owed_since, route->answered_at) + QUIET_MS)))
        route_probe(session, route);
    else if (!route->partition && time_reached(session, owed_since + ATTEMPT_MS / 2))
        endpoints_dial_another(session);
}

static void step_exchange(struct client_session *session, struct exchange *exchange)
{
    struct client_route *route = exchange->route;
    shardq_status refusal = endpoints_refusal(session);
    if (refusal || out_of_time(session, exchange)) {
        char error[ERROR_BYTES];
        route_explain(session, route, error, sizeof(error));
        exchange_give_up(session, exchange, refusal ? refusal : SHARDQ_UNAVAILABLE, error);
        return;
    }
    struct endpoint *chosen = route_choose(session, route);
    if (exchange->generation != route->generation) {
        exchange->generation = route->generation;
        exchange->retry_at = 0;
        exchange_recall(session, exchange);
    }
    if (route->partition && route->unavailable)
        route_probe(session, route);
    if (exchange->state == EXCHANGE_DUE && chosen && time_reached(session, exchange->retry_at) &&
        (!exchange->owner_session || owner_session_admit(session, exchange))) {
        route_address(route, &exchange->request);
        attempt(session, exchange, chosen);
    }
    if (exchange->state == EXCHANGE_SENT)
        watch_attempt(session, exchange, chosen);
}

void dispatch_step(struct client_session *session)
{
    struct exchange *exchange = session->exchanges;
    while (exchange) {
        if (exchange->probe)
            step_probe(session, exchange);
        else
            step_exchange(session, exchange);
        owner_session_leave(session, exchange);
        /* An exchange that ends may take others with it, so the walk starts over. */
        exchange = exchange_pending(exchange) ? exchange->next : session->exchanges;
    }
}
