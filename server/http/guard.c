/* A connection goes through the phases of enum http_phase once for each request. evhttp does not
 * report them, so the guard follows them by watching the connection's two buffers.
 *
 * A request's memory counts from its first byte until its reply has been sent. Past two thirds of
 * the limit, large requests are paused. One at a time may go on, so that they cannot all wait for
 * each other. Past the whole limit, the requests that are still arriving are closed, the quietest
 * first. While the unsent replies are past their limit, new requests queue, and a client that is
 * slow to read its reply is closed.
 *
 * Requests that handlers already hold may add replies past that limit. Those take the memory of the
 * node's own answers, which holds new ones back. But nothing holds back the answers to long polls
 * that other nodes serve. So when that memory is full too, clients are closed without a wait. */
#include "server/http/guard.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "server/system.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

enum {
    LARGE_REQUEST_BYTES = 16 << 10,
    PARSED_PIECE_BYTES = 64, /* evhttp reads a header in two pieces, and makes three allocations */
    MOST_PARSED_BYTES = 1 << 20,
    WRITE_BYTES = 1 << 20,
    DEQUEUED_PER_TURN = 16,
};

enum http_phase {
    PHASE_ARRIVING,
    PHASE_QUEUED,  /* complete, and waiting until there is memory for replies */
    PHASE_HANDLED, /* a handler has it */
    PHASE_REPLYING,
    PHASE_IDLE,
};

struct port_client {
    struct evhttp_connection *connection;
    UT_hash_handle hh;
    struct http_guard *guard;
    struct bufferevent *stream;
    enum http_phase phase;
    struct evhttp_request *queued;
    size_t request_bytes, parsed_bytes, reply_bytes;
    size_t progress_bytes; /* moved since `progress_ms` */
    uint64_t progress_ms;
    uint64_t phase_ms;
    struct port_client *prev, *next; /* by `progress_ms` */
    struct port_client **wait_list;  /* the guard's `paused` or `queued`, or NULL */
    struct port_client *wait_prev, *wait_next;
};

struct http_guard {
    struct listener_limits limits;
    void (*serve)(struct evhttp_request *request, void *context);
    void *context;
    struct bufferevent *newcomer; /* evhttp makes its connection only after we have seen this */
    struct port_client *by_connection;
    struct port_client *quietest;
    struct port_client *paused, *queued;
    struct port_client *overdraft; /* may go past the limit, and is not in request_bytes */
    size_t held;                   /* requests that are queued or handled */
    size_t request_bytes, reply_bytes;
    struct event *wake;
    struct event *sweep;
    struct event *overflow;
};

static void wake_soon(struct http_guard *guard)
{
    event_add(guard->wake, &(struct timeval){0});
}

static void sweep_later(struct http_guard *guard)
{
    struct timeval delay = timeval_of_ms(guard->limits.stall_timeout_ms / CHECKS_PER_TIMEOUT);
    if (!evtimer_pending(guard->sweep, NULL))
        event_add(guard->sweep, &delay);
}

static void begin_waiting(struct port_client *client, struct port_client **wait_list)
{
    DL_APPEND2(*wait_list, client, wait_prev, wait_next);
    client->wait_list = wait_list;
}

static void stop_waiting(struct port_client *client)
{
    if (client->wait_list)
        DL_DELETE2(*client->wait_list, client, wait_prev, wait_next);
    client->wait_list = NULL;
}

static void note_progress(struct port_client *client)
{
    client->progress_bytes = 0;
    client->progress_ms = system_now().steady_ms;
    DL_DELETE(client->guard->quietest, client);
    DL_APPEND(client->guard->quietest, client);
}

static void note_bytes(struct port_client *client, size_t bytes)
{
    client->progress_bytes += bytes;
    if (client->progress_bytes >= PROGRESS_BYTES)
        note_progress(client);
}

static bool is_held(const struct port_client *client)
{
    return client->phase == PHASE_QUEUED || client->phase == PHASE_HANDLED;
}

static void enter(struct port_client *client, enum http_phase phase)
{
    struct http_guard *guard = client->guard;
    stop_waiting(client);
    INVARIANT(guard->held >= is_held(client));
    guard->held -= is_held(client);
    client->phase = phase;
    guard->held += is_held(client);
    note_progress(client);
    client->phase_ms = client->progress_ms;
    if (phase == PHASE_ARRIVING || phase == PHASE_REPLYING)
        sweep_later(guard);
}

static void charge(struct port_client *client, size_t bytes)
{
    client->request_bytes += bytes;
    if (client != client->guard->overdraft)
        client->guard->request_bytes += bytes;
}

static void end_request(struct port_client *client)
{
    struct http_guard *guard = client->guard;
    if (client == guard->overdraft)
        guard->overdraft = NULL;
    else
        guard->request_bytes -= client->request_bytes;
    client->request_bytes = client->parsed_bytes = 0;
    enter(client, PHASE_IDLE);
    if (guard->paused || guard->queued)
        wake_soon(guard);
}

/* evhttp frees the connection at once, and so on_closed() frees the client. */
static void evict(struct port_client *client)
{
    INVARIANT(!is_held(client));
    bufferevent_trigger_event(client->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
}

static bool may_read(struct port_client *client)
{
    struct http_guard *guard = client->guard;
    if (client->request_bytes < LARGE_REQUEST_BYTES ||
        guard->request_bytes < guard->limits.input_bytes / 3 * 2)
        return true;
    if (!guard->overdraft) {
        guard->overdraft = client;
        guard->request_bytes -= client->request_bytes;
    }
    return guard->overdraft == client;
}

static void shed_arrivals(struct http_guard *guard, const struct port_client *except)
{
    struct port_client *client, *next;
    DL_FOREACH_SAFE (guard->quietest, client, next) {
        if (guard->request_bytes <= guard->limits.input_bytes)
            return;
        if (client != except && client != guard->overdraft && client->phase == PHASE_ARRIVING &&
            client->request_bytes)
            evict(client);
    }
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
    (void)input;
    struct port_client *client = context;
    if (change->n_deleted && client->parsed_bytes < MOST_PARSED_BYTES) {
        client->parsed_bytes += PARSED_PIECE_BYTES;
        charge(client, PARSED_PIECE_BYTES);
    }
    if (!change->n_added)
        return;
    if (client->phase == PHASE_IDLE)
        enter(client, PHASE_ARRIVING);
    charge(client, change->n_added);
    if (client->phase != PHASE_ARRIVING) {
        bufferevent_disable(client->stream, EV_READ); /* until evhttp wants the next request */
        return;
    }
    note_bytes(client, change->n_added);
    if (!client->wait_list && !may_read(client)) {
        bufferevent_disable(client->stream, EV_READ);
        begin_waiting(client, &client->guard->paused);
    }
    shed_arrivals(client->guard, client);
}

static size_t most_reply_bytes(const struct http_guard *guard)
{
    return guard->limits.output_bytes + guard->limits.borrowed_bytes;
}

/* This runs after the sockets have had a turn to take the new replies. The largest reply is not
 * counted, because the node begins an answer of any size while there is any room. The quietest
 * clients go first, so one that is reading goes last. */
static void on_overflow(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_guard *guard = context;
    size_t largest_bytes = 0;
    struct port_client *client, *next;
    DL_FOREACH (guard->quietest, client)
        largest_bytes = MAX(largest_bytes, client->reply_bytes);
    DL_FOREACH_SAFE (guard->quietest, client, next) {
        if (guard->reply_bytes <= most_reply_bytes(guard) + largest_bytes)
            return;
        if (client->phase == PHASE_REPLYING)
            evict(client);
    }
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *context)
{
    struct port_client *client = context;
    client->guard->reply_bytes += evbuffer_get_length(output) - client->reply_bytes;
    client->reply_bytes = evbuffer_get_length(output);
    if (change->n_added && client->phase == PHASE_HANDLED)
        enter(client, PHASE_REPLYING);
    note_bytes(client, change->n_deleted);
    struct http_guard *guard = client->guard;
    if (change->n_added && guard->reply_bytes > most_reply_bytes(guard) &&
        !evtimer_pending(guard->overflow, NULL))
        event_add(guard->overflow, &(struct timeval){0});
}

static void on_replied(struct evhttp_request *request, void *context)
{
    (void)request;
    struct port_client *client = context;
    end_request(client);
    charge(client, evbuffer_get_length(bufferevent_get_input(client->stream)));
    if (client->request_bytes)
        enter(client, PHASE_ARRIVING);
}

static void on_closed(struct evhttp_connection *connection, void *context)
{
    (void)connection;
    struct port_client *client = context;
    struct http_guard *guard = client->guard;
    evbuffer_remove_cb(bufferevent_get_input(client->stream), on_input, client);
    evbuffer_remove_cb(bufferevent_get_output(client->stream), on_output, client);
    end_request(client);
    guard->reply_bytes -= client->reply_bytes;
    DL_DELETE(guard->quietest, client);
    HASH_DEL(guard->by_connection, client);
    free(client);
}

/* libevent 2.1 has no callback for a new connection. But it makes the connection the argument of
 * the stream's callbacks, from where this takes it. */
static void adopt_newcomer(struct http_guard *guard)
{
    struct bufferevent *stream = guard->newcomer;
    if (!stream)
        return;
    guard->newcomer = NULL;
    void *connection;
    bufferevent_getcb(stream, NULL, NULL, NULL, &connection);
    if (connection) {
        struct port_client *client = NEW(struct port_client);
        *client = (struct port_client){.connection = connection, .guard = guard, .stream = stream};
        HASH_ADD_PTR(guard->by_connection, connection, client);
        DL_APPEND(guard->quietest, client);
        enter(client, PHASE_ARRIVING);
        evhttp_connection_set_closecb(connection, on_closed, client);
        memory_must(evbuffer_add_cb(bufferevent_get_input(stream), on_input, client));
        memory_must(evbuffer_add_cb(bufferevent_get_output(stream), on_output, client));
    }
    bufferevent_decref(stream);
}

void http_guard_watch(struct http_guard *guard, struct bufferevent *stream)
{
    adopt_newcomer(guard);
    if (HASH_COUNT(guard->by_connection) >= guard->limits.connections) {
        struct port_client *client = guard->quietest;
        while (client && is_held(client))
            client = client->next;
        if (client)
            evict(client);
    }
    bufferevent_set_max_single_write(stream, WRITE_BYTES);
    bufferevent_incref(stream);
    guard->newcomer = stream;
    event_active(guard->wake, EV_TIMEOUT, 0); /* before the loop polls the new socket */
}

static bool replies_fit(const struct http_guard *guard)
{
    return guard->reply_bytes <= guard->limits.output_bytes;
}

size_t http_guard_excess_bytes(const struct http_guard *guard)
{
    return replies_fit(guard) ? 0 : guard->reply_bytes - guard->limits.output_bytes;
}

static void on_wake(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_guard *guard = context;
    adopt_newcomer(guard);
    while (guard->paused && may_read(guard->paused)) {
        struct port_client *client = guard->paused;
        stop_waiting(client);
        bufferevent_enable(client->stream, EV_READ);
    }
    for (int count = 0; guard->queued && replies_fit(guard); count++) {
        struct port_client *client = guard->queued;
        if (count == DEQUEUED_PER_TURN) {
            wake_soon(guard);
            return;
        }
        enter(client, PHASE_HANDLED);
        guard->serve(client->queued, guard->context);
    }
}

static void on_sweep(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct http_guard *guard = context;
    uint64_t now_ms = system_now().steady_ms;
    uint64_t stall_timeout_ms = guard->limits.stall_timeout_ms;
    struct port_client *client, *next;
    DL_FOREACH_SAFE (guard->quietest, client, next) {
        if (is_held(client) || client->phase == PHASE_IDLE)
            continue;
        bool in_the_way = client->phase == PHASE_REPLYING && !replies_fit(guard) &&
                          now_ms - client->phase_ms >= stall_timeout_ms / CONTENDED_SPEEDUP;
        if (in_the_way || now_ms - client->progress_ms >= stall_timeout_ms)
            evict(client);
        else
            sweep_later(guard);
    }
}

/* NULL if the request's connection has closed. */
static struct port_client *client_of(const struct http_guard *guard, struct evhttp_request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request);
    struct port_client *client;
    HASH_FIND_PTR(guard->by_connection, &connection, client);
    return client;
}

void http_guard_charge(struct http_guard *guard, struct evhttp_request *request, size_t bytes)
{
    struct port_client *client = client_of(guard, request);
    if (client)
        charge(client, bytes);
}

bool http_guard_submit(struct http_guard *guard, struct evhttp_request *request, bool urgent)
{
    adopt_newcomer(guard);
    struct port_client *client = client_of(guard, request);
    INVARIANT(client);
    evhttp_request_set_on_complete_cb(request, on_replied, client);
    /* Handlers may hold only seven eighths of the connections. The rest can be evicted, so long
     * polls cannot keep a new client from being answered. */
    bool admitted =
        urgent ||
        (guard->held < guard->limits.connections - guard->limits.connections / 8 &&
         (client == guard->overdraft || guard->request_bytes <= guard->limits.input_bytes));
    if (admitted && !urgent && (guard->queued || !replies_fit(guard))) {
        enter(client, PHASE_QUEUED);
        client->queued = request;
        begin_waiting(client, &guard->queued);
        return true;
    }
    enter(client, PHASE_HANDLED);
    if (admitted)
        guard->serve(request, guard->context);
    return admitted;
}

struct http_guard *http_guard_create(struct event_base *base, const struct listener_limits *limits,
                                     void (*serve)(struct evhttp_request *request, void *context),
                                     void *context)
{
    struct http_guard *guard = NEW(struct http_guard);
    *guard = (struct http_guard){.limits = *limits, .serve = serve, .context = context};
    guard->wake = memory_must(evtimer_new(base, on_wake, guard));
    guard->sweep = memory_must(evtimer_new(base, on_sweep, guard));
    guard->overflow = memory_must(evtimer_new(base, on_overflow, guard));
    return guard;
}

void http_guard_destroy(struct http_guard *guard)
{
    adopt_newcomer(guard);
    event_free(guard->wake);
    event_free(guard->sweep);
    event_free(guard->overflow);
    free(guard);
}
