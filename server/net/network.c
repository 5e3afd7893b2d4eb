/* A connection is dialling, then open, then ended. Ending a connection only marks it. The next
 * flush frees it and reports a failure, so no callback can free a connection that its caller is
 * using.
 *
 * A client is not read while its answers pile up, nor while its frame waits for memory.
 * peer_output.c says who is not read while the frames for peers pile up. */
#include "server/net/network.h"

#include "base/invariant.h"
#include "server/net/dial.h"
#include "server/net/eviction.h"
#include "server/net/peer_output.h"
#include "server/system.h"
#include "server/thread_pool.h"

#include <errno.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netinet/tcp.h>
#include <utlist.h>

enum {
    READS_PER_TURN = 8,
    /* Only a later turn notices that a newcomer has already hung up. Without this bound, a burst of
     * those would fill the limit of connections, and push out clients that are alive. */
    ACCEPTS_PER_TURN = 32,
    KEEPALIVE_SECONDS = 30,
};

static void set_standing(struct connection *connection, enum node_standing standing)
{
    const struct codec *codec = connection->network->pool.codec;
    connection->standing = standing;
    connection->reader.max_message_bytes =
        standing == NODE_STRANGER ? codec->max_greeting_bytes : codec->max_message_bytes;
    connection->reader.exempt = standing == NODE_PEER;
    connection_touch(connection);
    connection_count_output(connection);
}

static bool is_held_back(struct connection *connection)
{
    return connection->paused || peer_output_holds_back(connection);
}

static void stop_awaiting_room(struct connection *connection)
{
    if (connection->prev)
        DL_DELETE(connection->network->awaiting_room, connection);
    connection->prev = NULL;
}

/* Connections get memory in the order in which they began to wait for it. */
static void give_room(struct network *network)
{
    for (struct connection *first; (first = network->awaiting_room);) {
        if (!frame_reader_make_room(&first->reader, &first->channel))
            return;
        stop_awaiting_room(first);
        connection_mark_changed(first);
    }
}

static void deliver_frames(struct connection *connection)
{
    const struct network_handler *handler = &connection->network->handler;
    while (connection->state == CONNECTION_LIVE) {
        struct slice message;
        enum reader_result result = frame_reader_next(&connection->reader, &message);
        if (result == READER_TOO_LARGE)
            connection_refuse(connection, REFUSAL_TOO_LARGE);
        if (result != READER_FRAME)
            return;
        connection->known = true;
        connection->progress_bytes = PROGRESS_BYTES; /* A whole frame is progress, however small. */
        connection->network->delivering = connection;
        handler->frame(handler->context, connection->id, message, connection->reader.large);
        connection->network->delivering = NULL;
        if (connection->standing == NODE_STRANGER)
            set_standing(connection, handler->standing(handler->context, connection->id));
    }
}

static void read_socket(struct connection *connection)
{
    bool more = true;
    for (int reads = 0; more && reads < READS_PER_TURN && !connection->prev; reads++) {
        if (connection->state != CONNECTION_LIVE || is_held_back(connection))
            break;
        if (!frame_reader_make_room(&connection->reader, &connection->channel)) {
            DL_APPEND(connection->network->awaiting_room, connection);
            break;
        }
        long count = frame_reader_read(&connection->reader, &connection->channel, &more);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            connection_lose(connection);
        if (count <= 0)
            break;
        connection->progress_bytes += (size_t)count;
        deliver_frames(connection);
        connection_touch(connection);
    }
    connection_mark_changed(connection);
}

/* Without EV_READ, this is the idle timeout. The client connects again when it next needs to. */
static void on_readable(evutil_socket_t socket, short what, void *connection)
{
    (void)socket;
    if (what & EV_READ)
        read_socket(connection);
    else
        connection_fail(connection);
}

static void on_stalled(evutil_socket_t socket, short what, void *context)
{
    (void)socket, (void)what;
    struct connection *connection = context;
    /* Reads first, in case it was this process that stood still and not the client. */
    read_socket(connection);
    if (connection->state != CONNECTION_LIVE || is_held_back(connection))
        return;
    if (connection->standing == NODE_STRANGER)
        connection_drop(connection, "it did not finish its greeting");
    else if (connection->progress_bytes < PROGRESS_BYTES)
        connection_drop(connection, connection->prev ? "its frame found no room; raise --max-memory"
                                                     : "it stopped within a frame");
}

static void on_writable(evutil_socket_t socket, short what, void *context)
{
    (void)socket;
    struct connection *connection = context;
    size_t before = connection->writer.waiting_bytes;
    connection_mark_changed(connection);
    if (what & EV_WRITE || connection->state != CONNECTION_LIVE)
        return;
    connection_write(connection);
    if (connection->writer.waiting_bytes == before)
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
    connection_mark_changed(connection);
}

static struct connection *connection_create(struct network *network, enum node_standing standing)
{
    struct connection *connection = NEW(struct connection);
    *connection =
        (struct connection){.id = ++network->last_id, .network = network, .channel.socket = -1};
    connection->reader.pool = &network->pool;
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
        frame_writer_write(&connection->writer, &connection->channel);
        event_free(connection->readable);
        event_free(connection->writable);
        event_free(connection->stalled);
        channel_close(&connection->channel);
    }
    free(connection->host);
    frame_reader_free(&connection->reader);
    frame_writer_free(&connection->writer);
    free(connection);
}

static void on_accepted(struct evconnlistener *listener, evutil_socket_t socket,
                        struct sockaddr *address, int address_size, void *context)
{
    struct network *network = context;
    struct connection *connection = connection_create(network, NODE_STRANGER);
    connection->far_end = address_of_socket(address, (socklen_t)address_size);
    attach_socket(connection, socket);
    if (eviction_make_way(network) || ++network->accepted_in_turn == ACCEPTS_PER_TURN) {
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
        connection_fail(connection);
    else
        attach_socket(connection, socket);
}

struct network *network_create(struct evconnlistener *socket, const struct tls *tls,
                               const struct codec *codec, const struct listener_limits *limits,
                               const struct network_handler *handler)
{
    struct network *network = NEW(struct network);
    network->base = evconnlistener_get_base(socket);
    network->socket = socket;
    network->tls = tls;
    network->limits = *limits;
    network->handler = *handler;
    network->pool.codec = codec;
    network->pool.limit_bytes = limits->input_bytes;
    network->writers = thread_pool_create(thread_pool_default_size());
    eviction_init(network);
    peer_output_init(network);
    evconnlistener_set_cb(socket, on_accepted, network);
    return network;
}

void network_destroy(struct network *network)
{
    struct connection *connection;
    struct connection *next;
    evconnlistener_free(network->socket);
    HASH_ITER (hh, network->connections, connection, next)
        connection_destroy(connection);
    thread_pool_destroy(network->writers);
    event_free(network->review);
    event_free(network->peer_review);
    VECTOR_FREE(&network->held_back);
    VECTOR_FREE(&network->changed);
    free(network);
}

uint64_t network_dial(struct network *network, const char *address)
{
    struct connection *connection = connection_create(network, NODE_PEER);
    connection->known = true;
    struct address parsed = {0};
    address_parse(&parsed, address); /* If this fails, so does the dial. */
    connection->host = memory_must(strdup(parsed.host));
    connection->dial = dial_start(network->base, address, on_dialled, connection);
    return connection->id;
}

void network_send(struct network *network, uint64_t id, struct frame *frame)
{
    struct connection *connection = connection_find(network, id);
    if (!connection || connection->state != CONNECTION_LIVE) {
        frame_free(frame);
        return;
    }
    connection->sent_bytes += frame->size;
    connection->written = false;
    frame_writer_add(&connection->writer, frame);
    connection_mark_changed(connection);
    connection_count_output(connection);
    if (connection->standing == NODE_PEER)
        peer_output_sent(network);
    else
        eviction_cap_output(network);
}

size_t network_excess_bytes(const struct network *network)
{
    return network->excess_bytes + network->peer_excess_bytes;
}

void network_close(struct network *network, uint64_t id)
{
    struct connection *connection = connection_find(network, id);
    if (connection)
        connection_end(connection, CONNECTION_CLOSED);
}

void network_pause(struct network *network, uint64_t id, bool paused)
{
    struct connection *connection = connection_find(network, id);
    if (!connection)
        return;
    connection->paused = paused;
    connection_mark_changed(connection);
}

void network_set_full(struct network *network, bool full)
{
    network->pool.full = full;
}

struct address network_far_end(const struct network *network, uint64_t id)
{
    const struct connection *connection = connection_find(network, id);
    return connection ? connection_far_end(connection) : (struct address){0};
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

/* Sets what the connection waits for. The stall timer runs while a greeting or a frame is
 * unfinished. It starts again after each PROGRESS_BYTES, but not for a client that has yet to
 * greet, which has one timeout in all. */
static void choose_events(struct connection *connection)
{
    const struct listener_limits *limits = &connection->network->limits;
    bool greeted = connection->standing != NODE_STRANGER;
    bool contended = connection->standing == NODE_CLIENT && !connection->prev &&
                     connection->network->awaiting_room;
    if (greeted &&
        (connection->progress_bytes >= PROGRESS_BYTES || contended != connection->contended)) {
        connection->progress_bytes = 0;
        connection->contended = contended;
        watch(connection->stalled, false, 0);
    }
    bool held_back = is_held_back(connection);
    watch(connection->readable,
          !held_back && !connection->prev && !eviction_is_piled_up(connection),
          connection->standing == NODE_PEER ? 0 : limits->idle_timeout_ms);
    watch(connection->stalled, !greeted || (connection->reader.unfinished.size && !held_back),
          limits->stall_timeout_ms / (contended ? CONTENDED_SPEEDUP : 1));
    bool writing = channel_awaits_room(&connection->channel, connection->writer.waiting_bytes);
    watch(connection->writable, writing, UNREAD_TIMEOUT_MS);
}

static bool is_open(const struct connection *connection)
{
    return connection->state == CONNECTION_LIVE && !connection->dial;
}

/* It may run on any thread, so it touches nothing that connections share. */
static void write_alone(void *changed, size_t index)
{
    struct connection *connection = ((struct connection **)changed)[index];
    connection->written =
        is_open(connection) && frame_writer_write(&connection->writer, &connection->channel);
}

/* The writes, with their encryption, are most of a flush, and several cores may share them. One
 * that has failed fails again in the rest of the flush, which deals with that. */
static void write_changed(struct network *network)
{
    thread_pool_spread(network->writers, write_alone, network->changed.items,
                       network->changed.count);
    VECTOR_EACH (connection, &network->changed)
        connection_count_output(*connection);
}

bool network_flush(struct network *network)
{
    bool reported = false;
    give_room(network);
    write_changed(network);
    /* The handler may send or close, which adds to the list while it is being walked. */
    for (size_t i = 0; i < network->changed.count || peer_output_release(network); i++) {
        struct connection *connection = network->changed.items[i];
        bool open = is_open(connection);
        if (open && !connection->written)
            connection_write(connection);
        connection->written = false;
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
            network->handler.closed(network->handler.context, id);
        reported |= report;
    }
    network->changed.count = 0;
    eviction_review_if_needed(network);
    peer_output_review_if_needed(network);
    if (network->accepting_paused)
        evconnlistener_enable(network->socket);
    network->accepting_paused = false;
    network->accepted_in_turn = 0;
    return reported;
}
