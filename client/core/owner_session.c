#include "client/core/owner_session.h"

#include "client/core/state.h"
#include "proto/binary.h"

enum {
    MOST_IN_FLIGHT = LIMIT_UNSETTLED / 2,
};

void owner_session_close(struct client_session *session, struct owner_session *self)
{
    const struct client_route *route = self->route;
    if (self->session_id && route->endpoint && route->endpoint->state == ENDPOINT_READY) {
        Wire__Empty empty = WIRE__EMPTY__INIT;
        Wire__Request request = REQUEST_OF(CLOSE_SESSION, close_session, &empty);
        request.session = self->session_id;
        route_address(route, &request);
        /* If this is lost, the session expires. */
        endpoint_send(session, route->endpoint, &request);
    }
    self->session_id = 0;
    self->last_number = 0;
    self->retired = false;
}

void owner_session_start(struct client_session *session, struct owner_session *self,
                         struct exchange *exchange)
{
    route_start(session, self->route, exchange);
    exchange->owner_session = self;
    /* The owner may have forgotten an idle session. In such a session one lost answer would leave
     * the outcome unknown, so it is replaced well before that. */
    if (!self->exchanges && session->now - self->used_at > SESSION_IDLE_MS / 2)
        self->retired = true;
    DL_APPEND2(self->exchanges, exchange, session_prev, session_next);
}

static void fail_unnumbered(struct client_session *session, struct owner_session *self)
{
    while (self->exchanges) {
        exchange_fail(session, self->exchanges, self->opener.status, self->opener.error);
        owner_session_leave(session, self->exchanges);
    }
}

/* Returns whether the session is open and gives out numbers. If not, works towards a new one. */
static bool open_session(struct client_session *session, struct owner_session *self)
{
    struct exchange *opener = &self->opener;
    if (self->retired && self->numbered)
        return false;
    if (self->retired)
        owner_session_close(session, self);
    if (self->session_id)
        return true;
    if (opener->state == EXCHANGE_UNUSED) {
        exchange_prepare(opener, WIRE__REQUEST__OP_OPEN_SESSION, session->now);
        opener->request.caller = self->exchanges->request.caller;
        opener->op.open_session.client = binary_of(slice_of_text(session->name));
        route_start(session, self->route, opener);
    } else if (opener->state == EXCHANGE_DONE) {
        if (opener->status == SHARDQ_OK)
            self->session_id = opener->answer->response->session;
        else
            fail_unnumbered(session, self);
        self->window = MOST_IN_FLIGHT;
        self->used_at = session->now;
        exchange_drop(session, opener);
    }
    return self->session_id != 0;
}

static struct exchange *oldest_numbered(const struct owner_session *self)
{
    struct exchange *oldest = self->numbered ? self->exchanges : NULL;
    while (oldest && !oldest->request.number)
        oldest = oldest->session_next;
    return oldest;
}

bool owner_session_admit(struct client_session *session, struct exchange *exchange)
{
    struct owner_session *self = exchange->owner_session;
    Wire__Request *request = &exchange->request;
    const struct exchange *previous = exchange == self->exchanges ? NULL : exchange->session_prev;
    if (previous && self->ordered && previous->state != EXCHANGE_SENT)
        return false;
    if (!request->number &&
        ((previous && !previous->request.number) || !open_session(session, self)))
        return false;

    struct exchange *oldest = oldest_numbered(self);
    uint64_t settled = oldest ? oldest->request.number - 1 : self->last_number;
    uint64_t ahead = (request->number ? request->number : self->last_number + 1) - settled;
    /* A number may be only LIMIT_UNSETTLED above the oldest unanswered one. So a take that waits
     * for messages is ended before it can hold up the requests behind it. */
    if (oldest && ahead > MOST_IN_FLIGHT)
        exchange_end_wait(session, oldest);
    if (ahead > (self->ordered ? self->window : LIMIT_UNSETTLED))
        return false;
    if (!request->number) {
        request->session = self->session_id;
        request->number = ++self->last_number;
        self->numbered++;
    }
    request->settled = settled;
    return true;
}

/* The exchange that the owner runs only after this one, or NULL. */
static struct exchange *dependent_of(const struct exchange *exchange)
{
    struct exchange *next = exchange->session_next;
    if (!next || exchange->owner_session->ordered)
        return next;
    const Wire__Request *request = &next->request;
    bool chained = request->op_case == WIRE__REQUEST__OP_TAKE && request->take->chained;
    return chained && request->number == exchange->request.number + 1 ? next : NULL;
}

void owner_session_renumber(struct client_session *session, struct exchange *exchange)
{
    struct owner_session *self = exchange->owner_session;
    self->retired = true;
    /* A request that never ran shows that none of those that depend on it did. */
    for (struct exchange *next; exchange && exchange->request.number; exchange = next) {
        next = dependent_of(exchange);
        exchange_recall(session, exchange);
        exchange->may_have_run = false;
        exchange->recalled_id = 0;
        exchange->request.number = 0;
        self->numbered--;
    }
}

/* Fails the enqueues from `first` on, which were behind `failed`. The last goes first, so that
 * none has any behind it in turn. */
static void fail_followers(struct client_session *session, const struct owner_session *self,
                           const struct exchange *failed, const struct exchange *first)
{
    while (first->state != EXCHANGE_DONE) {
        struct exchange *last = self->exchanges->session_prev;
        if (failed->status == SHARDQ_OUTCOME_UNKNOWN)
            exchange_give_up(session, last, SHARDQ_UNAVAILABLE, failed->error);
        else
            exchange_fail(session, last, failed->status, failed->error);
        owner_session_leave(session, last);
    }
}

void owner_session_leave(struct client_session *session, struct exchange *exchange)
{
    struct owner_session *self = exchange->owner_session;
    if (!self || exchange_pending(exchange))
        return;
    exchange->owner_session = NULL;
    const struct exchange *follower = exchange->session_next;
    DL_DELETE2(self->exchanges, exchange, session_prev, session_next);
    self->numbered -= exchange->request.number != 0;
    if (exchange->status == SHARDQ_OK) {
        self->progress_at = self->used_at = session->now;
        self->window = MIN(self->window + 1, MOST_IN_FLIGHT);
    } else if (self->ordered) {
        self->retired |= exchange->request.number != 0;
        if (follower)
            fail_followers(session, self, exchange, follower);
    }
    if (!self->exchanges)
        exchange_drop(session, &self->opener);
}
