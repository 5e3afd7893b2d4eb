/* A session with a partition's owner, and the numbers of the requests in it.
 *
 * A request keeps its session and number over all its attempts, so the owner runs it at most once.
 * Enqueues have a lane of their own, in which the owner runs a number only after the one before:
 * so when one fails all behind it do, and the session, which now has a hole, is retired. A new one
 * is opened once every number in the old one has its answer. */
#include "client/core/core.h"

#include "proto/binary.h"

enum {
    MOST_IN_FLIGHT = LIMIT_UNSETTLED / 2,
};

void lane_close(struct client_session *session, struct lane *lane)
{
    const struct path *path = lane->path;
    if (lane->session_id && path->endpoint && path->endpoint->state == ENDPOINT_READY) {
        Wire__Empty empty = WIRE__EMPTY__INIT;
        Wire__Request request = WIRE__REQUEST__INIT;
        request.op_case = WIRE__REQUEST__OP_CLOSE_SESSION;
        request.close_session = &empty;
        request.session = lane->session_id;
        path_address(path, &request);
        /* If this is lost, the session expires. */
        endpoint_send(session, path->endpoint, &request);
    }
    lane->session_id = 0;
    lane->last_number = 0;
    lane->retired = false;
}

void lane_join(struct client_session *session, struct exchange *exchange)
{
    struct lane *lane = exchange->lane;
    /* In a session that has expired, one lost answer would leave the outcome unknown. */
    if (!lane->exchanges && session->now - lane->used_at > SESSION_IDLE_MS / 2)
        lane->retired = true;
    DL_APPEND2(lane->exchanges, exchange, lane_prev, lane_next);
}

static void fail_unnumbered(struct client_session *session, struct lane *lane)
{
    shardq_status status = lane->opener.status;
    char error[ERROR_BYTES];
    SET_TEXT(error, lane->opener.error);
    while (lane->exchanges)
        exchange_fail(session, lane->exchanges, status, error);
}

/* Whether the lane has a session that gives out numbers. If not, works towards one. */
static bool open_session(struct client_session *session, struct lane *lane)
{
    struct exchange *opener = &lane->opener;
    if (lane->retired && lane->numbered)
        return false;
    if (lane->retired)
        lane_close(session, lane);
    if (lane->session_id)
        return true;
    if (opener->state == EXCHANGE_UNUSED) {
        exchange_prepare(opener, lane->path, WIRE__REQUEST__OP_OPEN_SESSION, session->now);
        opener->op.open_session.client = binary_of(slice_of_text(session->name));
        exchange_start(session, opener);
    } else if (opener->state == EXCHANGE_DONE) {
        if (opener->status == SHARDQ_OK)
            lane->session_id = opener->answer->response->session;
        else
            fail_unnumbered(session, lane);
        lane->window = MOST_IN_FLIGHT;
        lane->used_at = session->now;
        exchange_drop(session, opener);
    }
    return lane->session_id != 0;
}

static struct exchange *oldest_numbered(const struct lane *lane)
{
    struct exchange *oldest = lane->numbered ? lane->exchanges : NULL;
    while (oldest && !oldest->request.number)
        oldest = oldest->lane_next;
    return oldest;
}

bool lane_admit(struct client_session *session, struct exchange *exchange)
{
    struct lane *lane = exchange->lane;
    Wire__Request *request = &exchange->request;
    const struct exchange *previous = exchange == lane->exchanges ? NULL : exchange->lane_prev;
    if (previous && lane->dense && previous->state != EXCHANGE_SENT)
        return false;
    if (!request->number &&
        ((previous && !previous->request.number) || !open_session(session, lane)))
        return false;

    struct exchange *oldest = oldest_numbered(lane);
    uint64_t settled = oldest ? oldest->request.number - 1 : lane->last_number;
    uint64_t ahead = (request->number ? request->number : lane->last_number + 1) - settled;
    /* A long wait must not hold `settled` back until the numbers run out. */
    if (oldest && ahead > MOST_IN_FLIGHT)
        exchange_end_wait(session, oldest);
    if (ahead > (lane->dense ? lane->window : LIMIT_UNSETTLED))
        return false;
    if (!request->number) {
        request->session = lane->session_id;
        request->number = ++lane->last_number;
        lane->numbered++;
    }
    request->settled = settled;
    return true;
}

void lane_renumber(struct client_session *session, struct exchange *exchange)
{
    struct lane *lane = exchange->lane;
    lane->retired = true;
    /* An enqueue that never ran shows that none behind it did. */
    for (; exchange && exchange->request.number;
         exchange = lane->dense ? exchange->lane_next : NULL) {
        exchange_recall(session, exchange);
        exchange->may_have_run = false;
        exchange->request.number = 0;
        lane->numbered--;
    }
}

/* Fails the enqueues from `first` on, which were behind `failed`. The last goes first, so that
 * none has any behind it in turn. */
static void fail_followers(struct client_session *session, const struct exchange *failed,
                           const struct exchange *first)
{
    const struct lane *lane = failed->lane;
    while (first->state != EXCHANGE_DONE) {
        struct exchange *last = lane->exchanges->lane_prev;
        if (failed->status == SHARDQ_OUTCOME_UNKNOWN)
            exchange_give_up(session, last, SHARDQ_UNAVAILABLE, failed->error);
        else
            exchange_fail(session, last, failed->status, failed->error);
    }
}

void lane_leave(struct client_session *session, struct exchange *exchange)
{
    struct lane *lane = exchange->lane;
    const struct exchange *follower = exchange->lane_next;
    DL_DELETE2(lane->exchanges, exchange, lane_prev, lane_next);
    lane->numbered -= exchange->request.number != 0;
    if (exchange->status == SHARDQ_OK) {
        lane->progress_at = lane->used_at = session->now;
        lane->window = MIN(lane->window + 1, MOST_IN_FLIGHT);
    } else if (lane->dense) {
        lane->retired |= exchange->request.number != 0;
        if (follower)
            fail_followers(session, exchange, follower);
    }
    if (!lane->exchanges)
        exchange_drop(session, &lane->opener);
}
