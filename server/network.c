/* A connection is dialling, then open, then ended. Ending only marks it: it is freed, and a failure
 * is reported, by the next flush. So no callback ever loses the connection under its feet.
 *
 * A client is not read while its answers pile up, nor while its large frame waits for room. Once
 * all clients' answers together are over their limit, any unsent byte counts as a pile. A peer is
 * always read, or two nodes could wait for each other. */
#include "server/network.h"

#include "base/invariant.h"
#include "proto/client.pb-c.h"
#include "server/address.h"
#include "server/dial.h"
#include "server/inbox.h"
#include "server/log.h"
#include "server/outbox.h"
#include "server/system.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netinet/tcp.h>
#include <uthash.h>
#include <utlist.h>

enum {
    READS_PER_TURN = 8,
    LARGE_FRAME_BYTES = 128 << 10,
    PROGRESS_BYTES = 16 << 10, /* less than this, within the patience, is a stall */
    PILED_UP_BYTES = 4 << 20,
    CLIENT_OUTPUT_BYTES = 64 << 20,
    PEER_OUTPUT_BYTES = 256 << 20,
    WRITE_TIMEOUT_MS = 60000,
    KEEPALIVE_SECONDS = 30,
    COMPLAIN_EVERY_MS = 1000,
};

enum connection_state {
    CONNECTION_LIVE,
    CONNECTION_CLOSED, /* by the listener, who hears no more of it */
    CONNECTION_FAILED,
};

struct connection {
    uint64_t id;
    UT_hash_handle hh;
    struct network *network;
    enum connection_state state;
    bool known; /* to the listener: it was dialled, or has delivered a frame */
    bool peer;
    bool changed; /* it is in the network's list for the next flush */

    struct dial *dial; /* until there is a socket */
    char *host;        /* that was dialled, which its certificate must name */
    struct channel channel;
    struct event *readable;
    struct event *writable;
    struct event *stalled;
    struct inbox inbox;
    struct outbox outbox;
    size_t counted_bytes;    /* of the network's output_bytes */
    size_t unrewarded_bytes; /* read since `stalled` was last put off */

    size_t granted_bytes; /* of the network's arrival_bytes, for the frame that is arriving */
    struct connection *prev, *next; /* while it waits for a grant */
};

struct network {
    struct event_base *base;
    struct evconnlistener *socket;
    struct network_limits limits;
    struct network_listener listener;
    const struct tls *tls;
    struct connection *connections;
    uint64_t last_id;
    VECTOR(struct connection *) changed;
    struct connection *awaiting_grant;
    size_t granted_bytes;
    size_t output_bytes; /* what clients' sockets would not take */
    uint64_t next_complaint_ms;
    uint8_t scratch[INBOX_SCRATCH_BYTES];
};

static void mark_changed(struct connection *connection)
{
    if (!connection->changed)
        VECTOR_PUSH(&connection->network->changed, connection);
    connection->changed = true;
}

static void fail(struct connection *connection)
{
    if (connection->state == CONNECTION_LIVE)
        connection->state = CONNECTION_FAILED;
    mark_changed(connection);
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

static void refuse(struct connection *connection, Wire__Status status, const char *reason)
{
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.status = status;
    response.error = (char *)reason;
    if (!connection->peer)
        outbox_add(&connection->outbox, memory_must(frame_encode(&response.base)));
    drop(connection, reason);
}

/* After a read or a write has failed. */
static void lose(struct connection *connection)
{
    char reason[256];
    if (connection->channel.fault == CHANNEL_PLAINTEXT && !connection->host)
        refuse(connection, WIRE__STATUS__DENIED,
               "this node takes only TLS; give --tls-ca, or --tls for a public authority");
    else if (channel_explain(&connection->channel, reason, sizeof(reason)))
        drop(connection, reason);
    else
        fail(connection);
}

static void release_grant(struct connection *connection)
{
    struct network *network = connection->network;
    network->granted_bytes -= connection->granted_bytes;
    connection->granted_bytes = 0;
    if (connection->prev)
        DL_DELETE(network->awaiting_grant, connection);
    connection->prev = NULL;
}

/* A grant covers its whole frame, so whoever has one can finish. */
static void give_grants(struct network *network)
{
    while (network->awaiting_grant) {
        struct connection *connection = network->awaiting_grant;
        size_t bytes = inbox_expected_bytes(&connection->inbox);
        if (network->granted_bytes &&
            network->granted_bytes + bytes > network->limits.arrival_bytes)
            return;
        release_grant(connection);
        connection->granted_bytes = bytes;
        network->granted_bytes += bytes;
        mark_changed(connection);
    }
}

static bool output_is_over_limit(const struct network *network)
{
    return network->output_bytes > network->limits.output_bytes;
}

static void count_output(struct connection *connection, size_t bytes)
{
    struct network *network = connection->network;
    bool was_over = output_is_over_limit(network);
    network->output_bytes += bytes - connection->counted_bytes;
    connection->counted_bytes = bytes;
    if (was_over == output_is_over_limit(network))
        return;
    for (struct connection *other = network->connections; other; other = other->hh.next)
        if (other->counted_bytes)
            mark_changed(other);
}

static bool is_piled_up(const struct connection *connection)
{
    return connection->counted_bytes >=
           (output_is_over_limit(connection->network) ? 1 : PILED_UP_BYTES);
}

static void deliver_frames(struct connection *connection)
{
    const struct network_listener *listener = &connection->network->listener;
    while (connection->state == CONNECTION_LIVE) {
        struct slice message;
        enum inbox_result result = inbox_next(&connection->inbox, &message);
        if (result == INBOX_TOO_LARGE)
            refuse(connection, WIRE__STATUS__TOO_LARGE,
                   "a frame may be 32 MiB at most. This port speaks the shardq protocol, and not "
                   "HTTP or TLS.");
        if (result != INBOX_FRAME)
            return;
        release_grant(connection);
        connection->known = true;
        connection->unrewarded_bytes = PROGRESS_BYTES;
        listener->frame(listener->context, connection->id, message);
    }
}

static void read_socket(struct connection *connection)
{
    struct network *network = connection->network;
    bool more = true;
    for (int reads = 0; more && reads < READS_PER_TURN && !connection->prev; reads++) {
        if (connection->state != CONNECTION_LIVE)
            break;
        long count = inbox_read(&connection->inbox, &connection->channel, network->scratch, &more);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            lose(connection);
        if (count <= 0)
            break;
        connection->unrewarded_bytes += (size_t)count;
        deliver_frames(connection);
        if (connection->state == CONNECTION_LIVE && !connection->peer &&
            !connection->granted_bytes && connection->inbox.unfinished.size > LARGE_FRAME_BYTES) {
            DL_APPEND(network->awaiting_grant, connection);
            give_grants(network);
        }
    }
    mark_changed(connection);
}

static void on_readable(evutil_socket_t socket, short what, void *connection)
{
    (void)socket, (void)what;
    read_socket(connection);
}

static void on_stalled(evutil_socket_t socket, short what, void *context)
{
    (void)socket, (void)what;
    struct connection *connection = context;
    /* It may be this process that stood still. */
    read_socket(connection);
    if (connection->state == CONNECTION_LIVE && connection->unrewarded_bytes < PROGRESS_BYTES)
        drop(connection, connection->known ? "it stopped within a frame" : "it sent no greeting");
}

static void on_writable(evutil_socket_t socket, short what, void *context)
{
    (void)socket;
    struct connection *connection = context;
    size_t before = connection->outbox.waiting_bytes;
    mark_changed(connection);
    if (!(what & EV_WRITE) && outbox_write(&connection->outbox, &connection->channel) &&
        connection->outbox.waiting_bytes == before)
        drop(connection, "it has read nothing for a minute");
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

static struct connection *connection_create(struct network *network)
{
    struct connection *connection = NEW(struct connection);
    *connection =
        (struct connection){.id = ++network->last_id, .network = network, .channel.socket = -1};
    HASH_ADD(hh, network->connections, id, sizeof(connection->id), connection);
    return connection;
}

static void connection_destroy(struct connection *connection)
{
    release_grant(connection);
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
    (void)listener, (void)address, (void)address_size;
    struct network *network = context;
    struct connection *connection = connection_create(network);
    attach_socket(connection, socket);
    if (HASH_COUNT(network->connections) > network->limits.accepted)
        refuse(connection, WIRE__STATUS__UNAVAILABLE,
               "the node has too many connections. Close some, or raise its ulimit -n.");
    else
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
    VECTOR_FREE(&network->changed);
    free(network);
}

uint64_t network_dial(struct network *network, const char *address)
{
    struct connection *connection = connection_create(network);
    connection->known = connection->peer = true;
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
    outbox_add(&connection->outbox, frame);
    mark_changed(connection);
    if (connection->outbox.waiting_bytes >
        (connection->peer ? PEER_OUTPUT_BYTES : CLIENT_OUTPUT_BYTES))
        drop(connection, "too much is waiting for it to read");
}

void network_close(struct network *network, uint64_t id)
{
    struct connection *connection = find(network, id);
    if (!connection)
        return;
    connection->state = CONNECTION_CLOSED;
    mark_changed(connection);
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
    const struct network *network = connection->network;
    if (connection->known && !connection->peer)
        connection->peer = network->listener.is_peer(network->listener.context, connection->id);
    count_output(connection, connection->peer ? 0 : connection->outbox.waiting_bytes);
    bool reading = !connection->prev && !is_piled_up(connection);
    bool owes_bytes = !connection->known || connection->inbox.unfinished.size;
    if (connection->unrewarded_bytes >= PROGRESS_BYTES) {
        connection->unrewarded_bytes = 0;
        watch(connection->stalled, false, 0);
    }
    watch(connection->readable, reading, 0);
    watch(connection->stalled, reading && owes_bytes, network->limits.patience_ms);
    bool writing = channel_awaits_room(&connection->channel, connection->outbox.waiting_bytes);
    watch(connection->writable, writing, WRITE_TIMEOUT_MS);
}

bool network_flush(struct network *network)
{
    bool reported = false;
    give_grants(network);
    /* The list may grow meanwhile. */
    for (size_t i = 0; i < network->changed.count; i++) {
        struct connection *connection = network->changed.items[i];
        bool open = connection->state == CONNECTION_LIVE && !connection->dial;
        if (open && !outbox_write(&connection->outbox, &connection->channel))
            lose(connection);
        if (connection->state == CONNECTION_LIVE) {
            connection->changed = false;
            if (open)
                choose_events(connection);
            continue;
        }
        uint64_t id = connection->id;
        bool report = connection->state == CONNECTION_FAILED && connection->known;
        count_output(connection, 0);
        connection_destroy(connection);
        give_grants(network);
        if (report)
            network->listener.closed(network->listener.context, id);
        reported |= report;
    }
    network->changed.count = 0;
    return reported;
}
