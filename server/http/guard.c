/* A connection goes round: arriving, perhaps parked, handled, replying, idle. The guard follows
 * that by watching its two buffers.
 *
 * Past two thirds of the memory for requests, large ones are not read, but for one at a time, which
 * may finish. Past all of it, the quietest of those that are arriving are closed. */
#include "server/http/guard.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "server/system.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <uthash.h>
#include <utlist.h>

enum {
    LARGE_REQUEST_BYTES = 16 << 10,
    PROGRESS_BYTES = 16 << 10, /* less than this, within the patience, is a stall */
    PARSED_PIECE_BYTES = 64,   /* evhttp takes a header in two pieces, and allocates thrice */
    MOST_PARSED_BYTES = 1 << 20,
    WRITE_BYTES = 1 << 20,
    SWEEPS_PER_PATIENCE = 20,
    UNPARKED_PER_TURN = 16,
};

enum phase {
    PHASE_ARRIVING,
    PHASE_PARKED,
    PHASE_HANDLED,
    PHASE_REPLYING,
    PHASE_IDLE,
};

struct visitor {
    struct evhttp_connection *connection;
    UT_hash_handle hh;
    struct http_guard *guard;
    struct bufferevent *stream;
    enum phase phase;
    struct evhttp_request *parked;
    size_t request_bytes, parsed_bytes, reply_bytes;
    size_t unrewarded_bytes; /* moved since `moved_ms` */
    uint64_t moved_ms;
    uint64_t phase_ms;
    struct visitor *prev, *next; /* by `moved_ms` */
    struct visitor **line;       /* the one that it waits in, if any */
    struct visitor *line_prev, *line_next;
};

struct http_guard {
    struct http_limits limits;
    void (*serve)(struct evhttp_request *request, void *context);
    void *context;
    struct bufferevent *newcomer; /* evhttp makes its connection only after we have seen this */
    struct visitor *by_connection;
    struct visitor *quietest;
    struct visitor *paused, *parked;
    struct visitor *finisher; /* its bytes are not among request_bytes */
    size_t held;              /* requests that are parked or handled */
    size_t request_bytes, reply_bytes;
    struct event *wake;
    struct event *sweep;
};

static void wake_soon(struct http_guard *guard)
{
    event_add(guard->wake, &(struct timeval){0});
}

static void sweep_later(struct http_guard *guard)
{
    struct timeval delay = timeval_of_ms(guard->limits.patience_ms / SWEEPS_PER_PATIENCE);
    if (!evtimer_pending(guard->sweep, NULL))
        event_add(guard->sweep, &delay);
}

static void join_line(struct visitor *visitor, struct visitor **line)
{
    DL_APPEND2(*line, visitor, line_prev, line_next);
    visitor->line = line;
}

static void leave_line(struct visitor *visitor)
{
    if (visitor->line)
        DL_DELETE2(*visitor->line, visitor, line_prev, line_next);
    visitor->line = NULL;
}

static void note_movement(struct visitor *visitor)
{
    visitor->unrewarded_bytes = 0;
    visitor->moved_ms = system_now().steady_ms;
    DL_DELETE(visitor->guard->quietest, visitor);
    DL_APPEND(visitor->guard->quietest, visitor);
}

static void note_bytes(struct visitor *visitor, size_t bytes)
{
    visitor->unrewarded_bytes += bytes;
    if (visitor->unrewarded_bytes >= PROGRESS_BYTES)
        note_movement(visitor);
}

static bool is_held(const struct visitor *visitor)
{
    return visitor->phase == PHASE_PARKED || visitor->phase == PHASE_HANDLED;
}

static void enter(struct visitor *visitor, enum phase phase)
{
    struct http_guard *guard = visitor->guard;
    leave_line(visitor);
    guard->held -= is_held(visitor);
    visitor->phase = phase;
    guard->held += is_held(visitor);
    note_movement(visitor);
    visitor->phase_ms = visitor->moved_ms;
    if (phase == PHASE_ARRIVING || phase == PHASE_REPLYING)
        sweep_later(guard);
}

static void charge(struct visitor *visitor, size_t bytes)
{
    visitor->request_bytes += bytes;
    if (visitor != visitor->guard->finisher)
        visitor->guard->request_bytes += bytes;
}

static void end_request(struct visitor *visitor)
{
    struct http_guard *guard = visitor->guard;
    if (visitor == guard->finisher)
        guard->finisher = NULL;
    else
        guard->request_bytes -= visitor->request_bytes;
    visitor->request_bytes = visitor->parsed_bytes = 0;
    enter(visitor, PHASE_IDLE);
    if (guard->paused || guard->parked)
        wake_soon(guard);
}

/* evhttp frees the connection at once, and so on_closed() frees the visitor. */
static void expel(struct visitor *visitor)
{
    bufferevent_trigger_event(visitor->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
}

static bool may_read(struct visitor *visitor)
{
    struct http_guard *guard = visitor->guard;
    if (visitor->request_bytes < LARGE_REQUEST_BYTES ||
        guard->request_bytes < guard->limits.request_bytes / 3 * 2)
        return true;
    if (!guard->finisher) {
        guard->finisher = visitor;
        guard->request_bytes -= visitor->request_bytes;
    }
    return guard->finisher == visitor;
}

static void shed_arrivals(struct http_guard *guard, const struct visitor *but)
{
    struct visitor *visitor, *next;
    DL_FOREACH_SAFE (guard->quietest, visitor, next) {
        if (guard->request_bytes <= guard->limits.request_bytes)
            return;
        if (visitor != but && visitor != guard->finisher && visitor->phase == PHASE_ARRIVING &&
            visitor->request_bytes)
            expel(visitor);
    }
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    (void)input;
    struct visitor *visitor = context;
    if (change->n_deleted && visitor->parsed_bytes < MOST_PARSED_BYTES) {
        visitor->parsed_bytes += PARSED_PIECE_BYTES;
        charge(visitor, PARSED_PIECE_BYTES);
    }
    if (!change->n_added)
        return;
    if (visitor->phase == PHASE_IDLE)
        enter(visitor, PHASE_ARRIVING);
    charge(visitor, change->n_added);
    if (visitor->phase != PHASE_ARRIVING) {
        bufferevent_disable(visitor->stream, EV_READ); /* until evhttp wants the next request */
        return;
    }
    note_bytes(visitor, change->n_added);
    if (!visitor->line && !may_read(visitor)) {
        bufferevent_disable(visitor->stream, EV_READ);
        join_line(visitor, &visitor->guard->paused);
    }
    shed_arrivals(visitor->guard, visitor);
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    struct visitor *visitor = context;
    visitor->guard->reply_bytes += evbuffer_get_length(output) - visitor->reply_bytes;
    visitor->reply_bytes = evbuffer_get_length(output);
    if (change->n_added && visitor->phase == PHASE_HANDLED)
        enter(visitor, PHASE_REPLYING);
    note_bytes(visitor, change->n_deleted);
}

static void on_replied(struct evhttp_request *request, void *context)
{
    (void)request;
    struct visitor *visitor = context;
    end_request(visitor);
    charge(visitor, evbuffer_get_length(bufferevent_get_input(visitor->stream)));
    if (visitor->request_bytes)
        enter(visitor, PHASE_ARRIVING);
}

static void on_closed(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct visitor *visitor = context;
    struct http_guard *guard = visitor->guard;
    evbuffer_remove_cb(bufferevent_get_input(visitor->stream), on_input, visitor);
    evbuffer_remove_cb(bufferevent_get_output(visitor->stream), on_output, visitor);
    end_request(visitor);
    guard->reply_bytes -= visitor->reply_bytes;
    DL_DELETE(guard->quietest, visitor);
    HASH_DEL(guard->by_connection, visitor);
    free(visitor);
}

/* libevent 2.1 has no callback for a new connection, but makes it the argument of its stream's. */
static void adopt_newcomer(struct http_guard *guard)
{
    struct bufferevent *stream = guard->newcomer;
    if (!stream)
        return;
    guard->newcomer = NULL;
    void *connection;
    bufferevent_getcb(stream, NULL, NULL, NULL, &connection);
    if (connection) {
        struct visitor *visitor = NEW(struct visitor);
        *visitor = (struct visitor){.connection = connection, .guard = guard, .stream = stream};
        HASH_ADD_PTR(guard->by_connection, connection, visitor);
        DL_APPEND(guard->quietest, visitor);
        enter(visitor, PHASE_ARRIVING);
        evhttp_connection_set_closecb(connection, on_closed, visitor);
        memory_must(evbuffer_add_cb(bufferevent_get_input(stream), on_input, visitor));
        memory_must(evbuffer_add_cb(bufferevent_get_output(stream), on_output, visitor));
    }
    bufferevent_decref(stream);
}

void http_guard_watch(struct http_guard *guard, struct bufferevent *stream)
{
    adopt_newcomer(guard);
    if (HASH_COUNT(guard->by_connection) >= guard->limits.connections) {
        struct visitor *visitor = guard->quietest;
        while (visitor && is_held(visitor))
            visitor = visitor->next;
        if (visitor)
            expel(visitor);
    }
    bufferevent_set_max_single_write(stream, WRITE_BYTES);
    bufferevent_incref(stream);
    guard->newcomer = stream;
    event_active(guard->wake, EV_TIMEOUT, 0); /* before the loop polls the new socket */
}

static bool replies_fit(const struct http_guard *guard)
{
    return guard->reply_bytes <= guard->limits.reply_bytes;
}

size_t http_guard_excess_bytes(const struct http_guard *guard)
{
    return replies_fit(guard) ? 0 : guard->reply_bytes - guard->limits.reply_bytes;
}

static void on_wake(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_guard *guard = context;
    adopt_newcomer(guard);
    while (guard->paused && may_read(guard->paused)) {
        struct visitor *visitor = guard->paused;
        leave_line(visitor);
        bufferevent_enable(visitor->stream, EV_READ);
    }
    for (int count = 0; guard->parked && replies_fit(guard); count++) {
        struct visitor *visitor = guard->parked;
        if (count == UNPARKED_PER_TURN) {
            wake_soon(guard);
            return;
        }
        enter(visitor, PHASE_HANDLED);
        guard->serve(visitor->parked, guard->context);
    }
}

static void on_sweep(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_guard *guard = context;
    uint64_t now_ms = system_now().steady_ms;
    uint64_t patience_ms = guard->limits.patience_ms;
    struct visitor *visitor, *next;
    DL_FOREACH_SAFE (guard->quietest, visitor, next) {
        if (is_held(visitor) || visitor->phase == PHASE_IDLE)
            continue;
        bool in_the_way = visitor->phase == PHASE_REPLYING && !replies_fit(guard) &&
                          now_ms - visitor->phase_ms >= patience_ms / 10;
        if (in_the_way || now_ms - visitor->moved_ms >= patience_ms)
            expel(visitor);
        else
            sweep_later(guard);
    }
}

bool http_guard_submit(struct http_guard *guard, struct evhttp_request *request, bool urgent)
{
    adopt_newcomer(guard);
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    struct visitor *visitor;
    HASH_FIND_PTR(guard->by_connection, &connection, visitor);
    INVARIANT(visitor);
    evhttp_request_set_on_complete_cb(request, on_replied, visitor);
    /* Some connections are kept from long polls, so that a newcomer can always be answered. */
    bool admitted =
        urgent ||
        (guard->held < guard->limits.connections - guard->limits.connections / 8 &&
         (visitor == guard->finisher || guard->request_bytes <= guard->limits.request_bytes));
    if (admitted && !urgent && (guard->parked || !replies_fit(guard))) {
        enter(visitor, PHASE_PARKED);
        visitor->parked = request;
        join_line(visitor, &guard->parked);
        return true;
    }
    enter(visitor, PHASE_HANDLED);
    if (admitted)
        guard->serve(request, guard->context);
    return admitted;
}

struct http_guard *http_guard_create(struct event_base *base, const struct http_limits *limits,
                                     void (*serve)(struct evhttp_request *request, void *context),
                                     void *context)
{
    struct http_guard *guard = NEW(struct http_guard);
    *guard = (struct http_guard){.limits = *limits, .serve = serve, .context = context};
    guard->wake = memory_must(evtimer_new(base, on_wake, guard));
    guard->sweep = memory_must(evtimer_new(base, on_sweep, guard));
    return guard;
}

void http_guard_destroy(struct http_guard *guard)
{
    adopt_newcomer(guard);
    event_free(guard->wake);
    event_free(guard->sweep);
    free(guard);
}
