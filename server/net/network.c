/* A connection is dialling, then open, then ended. Ending only marks it: it is freed, and a failure
 * is reported, by the next flush. So no callback ever loses the connection under its feet.
 *
 * A client is not read while its answers pile up, nor while its frame waits for room. A peer is
 * always read, or two nodes could wait for each other. */
#include "server/net/connection.h"

#include "base/invariant.h"
#include "proto/limits.h"
#include "server/log.h"
#include "server/net/address.h"
#include "server/net/dial.h"
#include "server/system.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netinet/tcp.h>
#include <utlist.h>

enum {
    READS_PER_TURN = 8,
    GREETING_BYTES = 4 << 10,
    PROGRESS_BYTES = 16 << 10, /* less than this, within the patience, is a stall */
    HURRY = 10,                /* what divides the patience while others wait for room */
    PEER_OUTPUT_BYTES = 256 << 20,
    WRITE_TIMEOUT_MS = 60000,
    KEEPALIVE_SECONDS = 30,
    COMPLAIN_EVERY_MS = 1000,
};

static void mark_changed(struct connection *connection)
{
    if (!connection->changed)
        VECTOR_PUSH(&connection->network->changed, connection);
    connection->changed = true;
}

static void end(struct connection *connection, enum connection_state state)
{
    connection->state = state;
    eviction_rank(connection);
    eviction_count_output(connection);
    mark_changed(connection);
}

static void fail(struct connection *connection)
{
    if (connection->state == CONNECTION_LIVE)
        end(connection, CONNECTION_FAILED);
}

/* Anyone who can connect can cause this, so the log gets only a sample. */
static void drop(struct connection *connection, const char *reason)
{
    fail(connection);
    uint64_t now_ms = system_now().steady_ms;
    if (now_ms < connection->network->next_complaint_ms)
        return;
    connection->network->next_complaint_ms = now_ms + COMPLAIN_EVERY_MS;
    struct sockaddr_storage far = {0};
    socklen_t size = sizeof(far);
    getpeername(connection->channel.socket, (struct sockaddr *)&far, &size);
    struct address address = address_of_socket((struct sockaddr *)&far, size);
    log_event(NODE_WARNING, "closed a connection with %s port %u: %s", address.host, address.port,
              reason);
}

void connection_reset(struct connection *connection, const char *reason)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(connection->channel.socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    outbox_free(&connection->outbox);
    drop(connection, reason);
}

void connection_refuse(struct connection *connection, Wire__Status status, const char *reason)
{
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.status = status;
    response.error = (char *)reason;
    if (connection->standing != NODE_PEER)
        outbox_add(&connection->outbox, memory_must(frame_encode(&response.base)));
    drop(connection, reason);
}

/* After a read or a write has failed. */
static void lose(struct connection *connection)
{
    char reason[256];
    if (connection->channel.fault == CHANNEL_PLAINTEXT && !connection->host)
        connection_refuse(
            connection, WIRE__STATUS__DENIED,
            "this node takes only TLS; give --tls-ca, or --tls for a public authority");
    else if (channel_explain(&connection->channel, reason, sizeof(reason)))
        drop(connection, reason);
    else
        fail(connection);
}

void connection_write(struct connection *connection)
{
    if (!outbox_write(&connection->outbox, &connection->channel))
        lose(connection);
    eviction_count_output(connection);
    mark_changed(connection);
}

static void set_standing(struct connection *connection, enum node_standing standing)
{
    connection->standing = standing;
    connection->inbox.most_bytes = standing == NODE_STRANGER ? GREETING_BYTES : LIMIT_FRAME_BYTES;
    connection->inbox.exempt = standing == NODE_PEER;
    eviction_rank(connection);
}

static void stop_awaiting_room(struct connection *connection)
{
    if (connection->prev)
        DL_DELETE(connection->network->awaiting_room, connection);
    connection->prev = NULL;
}

static void give_room(struct network *network)
{
    for (struct connection *first; (first = network->awaiting_room);) {
        if (!inbox_make_room(&first->inbox, &first->channel))
            return;
        stop_awaiting_room(first);
        mark_changed(first);
    }
}

static void deliver_frames(struct connection *connection)
{
    const struct network_listener *listener = &connection->network->listener;
    while (connection->state == CONNECTION_LIVE) {
        struct slice message;
        enum inbox_result result = inbox_next(&connection->inbox, &message);
        if (result == INBOX_TOO_LARGE)
            connection_refuse(connection, WIRE__STATUS__TOO_LARGE,
                              "a frame may be 32 MiB at most, and 4 KiB before the welcome. This "
                              "port speaks the shardq protocol, and not HTTP or TLS.");
        if (result != INBOX_FRAME)
            return;
        connection->known = true;
        connection->unrewarded_bytes = PROGRESS_BYTES;
        listener->frame(listener->context, connection->id, message);
        if (connection->standing == NODE_STRANGER)
            set_standing(connection, listener->standing(listener->context, connection->id));
    }
}

static void read_socket(struct connection *connection)
{
    bool more = true;
    for (int reads = 0; more && reads < READS_PER_TURN && !connection->prev; reads++) {
        if (connection->state != CONNECTION_LIVE)
            break;
        if (!inbox_make_room(&connection->inbox, &connection->channel)) {
            DL_APPEND(connection->network->awaiting_room, connection);
            break;
        }
        long count = inbox_read(&connection->inbox, &connection->channel, &more);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            lose(connection);
        if (count <= 0)
            break;
        connection->unrewarded_bytes += (size_t)count;
        deliver_frames(connection);
        eviction_rank(connection);
    }
    mark_changed(connection);
}

/* The time runs out on a client that has long been silent. It connects again when it needs to. */
static void on_readable(evutil_socket_t socket, short what, void *connection)
{
    (void)socket;
    if (what & EV_READ)
        read_socket(connection);
    else
        fail(connection);
}

static void on_stalled(evutil_socket_t socket, short what, void *context)
{
    (void)socket, (void)what;
    struct connection *connection = context;
    /* It may be this process that stood still. */
    read_socket(connection);
    if (connection->state != CONNECTION_LIVE)
        return;
    if (connection->standing == NODE_STRANGER)
        drop(connection, "it did not finish its greeting");
    else if (connection->unrewarded_bytes < PROGRESS_BYTES)
        drop(connection, connection->prev ? "its frame found no room; raise --max-memory"
                                          : "it stopped within a frame");
}

static void on_writable(evutil_socket_t socket, short what, void *context)
{
    (void)socket;
    struct connection *connection = context;
    size_t before = connection->outbox.waiting_bytes;
    mark_changed(connection);
    if (what & EV_WRITE || connection->state != CONNECTION_LIVE)
        return;
    connection_write(connection);
    if (connection->outbox.waiting_bytes == before)
        connection_reset(connection, "it has read nothing for a minute");
}

static void attach_socket(struct connection *connection, int socket)
{
    struct event_base *base = connection->network->base;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS / 3}, sizeof(int));
    connection->channel.socket = socket;
    const struct tls *tls = connection->network->tls;
    INVARIANT(!tls || channel_secure(&connection->channel, tls, connection->host));
    connection->readable =
        memory_must(event_new(base, socket, EV_READ | EV_PERSIST, on_readable, connection));
    connection->writable =
        memory_must(event_new(base, socket, EV_WRITE | EV_PERSIST, on_writable, connection));
    connection->stalled = memory_must(evtimer_new(base, on_stalled, connection));
    mark_changed(connection);
}

static struct connection *connection_create(struct network *network, enum node_standing standing)
{
    struct connection *connection = NEW(struct connection);
    *connection =
        (struct connection){.id = ++network->last_id, .network = network, .channel.socket = -1};
    connection->inbox.pool = &network->pool;
    set_standing(connection, standing);
    HASH_ADD(hh, network->connections, id, sizeof(connection->id), connection);
    return connection;
}

static void connection_destroy(struct connection *connection)
{
    stop_awaiting_room(connection);
    HASH_DEL(connection->network->connections, connection);
    if (connection->dial)
        dial_cancel(connection->dial);
    if (connection->channel.socket >= 0) {
        outbox_write(&connection->outbox, &connection->channel);
        event_free(connection->readable);
        event_free(connection->writable);
        event_free(connection->stalled);
        channel_close(&connection->channel);
    }
    free(connection->host);
    inbox_free(&connection->inbox);
    outbox_free(&connection->outbox);
    free(connection);
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t socket,
                        struct sockaddr *address, int address_size, void *context)
{
    (void)address, (void)address_size;
    struct network *network = context;
    struct connection *connection = connection_create(network, NODE_STRANGER);
    attach_socket(connection, socket);
    if (eviction_make_way(network)) {
        evconnlistener_disable(listener);
        network->accepting_paused = true;
    }
    read_socket(connection);
}

static void on_dialled(void *context, int socket)
{
    struct connection *connection = context;
    connection->dial = NULL;
    if (socket < 0)
        fail(connection);
    else
        attach_socket(connection, socket);
}

struct network *network_create(struct evconnlistener *socket, const struct network_limits *limits,
                               const struct network_listener *listener)
{
    struct network *network = NEW(struct network);
    network->base = evconnlistener_get_base(socket);
    network->socket = socket;
    network->limits = *limits;
    network->listener = *listener;
    network->pool.limit_bytes = limits->arrival_bytes;
    eviction_init(network);
    evconnlistener_set_cb(socket, on_accepted, network);
    return network;
}

void network_secure(struct network *network, const struct tls *tls)
{
    network->tls = tls;
}

void network_destroy(struct network *network)
{
    struct connection *connection;
    struct connection *next;
    evconnlistener_free(network->socket);
    HASH_ITER (hh, network->connections, connection, next)
        connection_destroy(connection);
    event_free(network->review);
    VECTOR_FREE(&network->changed);
    free(network);
}

uint64_t network_dial(struct network *network, const char *address)
{
    struct connection *connection = connection_create(network, NODE_PEER);
    connection->known = true;
    struct address parsed = {0};
    address_parse(&parsed, address); /* or else the dial fails */
    connection->host = memory_must(strdup(parsed.host));
    connection->dial = dial_start(network->base, address, on_dialled, connection);
    return connection->id;
}

static struct connection *find(const struct network *network, uint64_t id)
{
    struct connection *connection;
    HASH_FIND(hh, network->connections, &id, sizeof(id), connection);
    return connection;
}

void network_send(struct network *network, uint64_t id, struct frame *frame)
{
    struct connection *connection = find(network, id);
    if (!connection || connection->state != CONNECTION_LIVE) {
        free(frame);
        return;
    }
    connection->sent_bytes += frame->size;
    outbox_add(&connection->outbox, frame);
    mark_changed(connection);
    eviction_count_output(connection);
    eviction_cap_output(network);
    if (connection->outbox.waiting_bytes > PEER_OUTPUT_BYTES && connection->standing == NODE_PEER)
        drop(connection, "too much is waiting for it to read");
}

size_t network_excess_bytes(const struct network *network)
{
    return network->excess_bytes;
}

void network_close(struct network *network, uint64_t id)
{
    struct connection *connection = find(network, id);
    if (connection)
        end(connection, CONNECTION_CLOSED);
}

static void watch(struct event *event, bool wanted, uint64_t timeout_ms)
{
    struct timeval timeout = timeval_of_ms(timeout_ms);
    bool pending = event_pending(event, EV_READ | EV_WRITE | EV_TIMEOUT, NULL);
    if (wanted && !pending)
        event_add(event, timeout_ms ? &timeout : NULL);
    else if (pending && !wanted)
        event_del(event);
}

static void choose_events(struct connection *connection)
{
    const struct network_limits *limits = &connection->network->limits;
    bool greeted = connection->standing != NODE_STRANGER;
    bool hurried = connection->standing == NODE_CLIENT && !connection->prev &&
                   connection->network->awaiting_room;
    if (greeted &&
        (connection->unrewarded_bytes >= PROGRESS_BYTES || hurried != connection->hurried)) {
        connection->unrewarded_bytes = 0;
        connection->hurried = hurried;
        watch(connection->stalled, false, 0);
    }
    watch(connection->readable, !connection->prev && !eviction_is_piled_up(connection),
          connection->standing == NODE_PEER ? 0 : limits->idle_ms);
    watch(connection->stalled, !greeted || connection->inbox.unfinished.size,
          limits->patience_ms / (hurried ? HURRY : 1));
    bool writing = channel_awaits_room(&connection->channel, connection->outbox.waiting_bytes);
    watch(connection->writable, writing, WRITE_TIMEOUT_MS);
}

bool network_flush(struct network *network)
{
    bool reported = false;
    give_room(network);
    /* The list may grow meanwhile. */
    for (size_t i = 0; i < network->changed.count; i++) {
        struct connection *connection = network->changed.items[i];
        bool open = connection->state == CONNECTION_LIVE && !connection->dial;
        if (open)
            connection_write(connection);
        if (connection->state == CONNECTION_LIVE) {
            connection->changed = false;
            if (open)
                choose_events(connection);
            continue;
        }
        uint64_t id = connection->id;
        bool report = connection->state == CONNECTION_FAILED && connection->known;
        connection_destroy(connection);
        give_room(network);
        if (report)
            network->listener.closed(network->listener.context, id);
        reported |= report;
    }
    network->changed.count = 0;
    eviction_review_if_needed(network);
    if (network->accepting_paused)
        evconnlistener_enable(network->socket);
    network->accepting_paused = false;
    return reported;
}
