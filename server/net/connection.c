#include "server/net/connection.h"

#include "server/log.h"
#include "server/system.h"

#include <utlist.h>

enum {
    FRAME_OVERHEAD_BYTES = 48, /* what a queued frame costs in memory beyond its bytes */
    COMPLAIN_EVERY_MS = 1000,
};

struct connection *connection_find(const struct network *network, uint64_t id)
{
    struct connection *connection;
    HASH_FIND(hh, network->connections, &id, sizeof(id), connection);
    return connection;
}

void connection_touch(struct connection *connection)
{
    struct network *network = connection->network;
    struct lru *lru = connection->lru;
    if (lru) {
        DL_DELETE2(lru->quietest, connection, lru_prev, lru_next);
        lru->count--;
    }
    connection->lru = NULL;
    if (connection->state != CONNECTION_LIVE || connection->standing == NODE_PEER)
        return;
    lru = connection->standing == NODE_CLIENT ? &network->clients : &network->strangers;
    DL_APPEND2(lru->quietest, connection, lru_prev, lru_next);
    lru->count++;
    connection->lru = lru;
}

static size_t excess_of(const struct backlog *backlog, size_t limit_bytes)
{
    return backlog->bytes > limit_bytes ? backlog->bytes - limit_bytes : 0;
}

void connection_count_output(struct connection *connection)
{
    struct network *network = connection->network;
    const struct frame_writer *writer = &connection->writer;
    size_t bytes = connection->state == CONNECTION_LIVE
                       ? writer->waiting_bytes + writer->frames.count * FRAME_OVERHEAD_BYTES
                       : 0;
    struct backlog *old = connection->backlog;
    struct backlog *backlog = NULL;
    if (bytes)
        backlog = connection->standing == NODE_PEER ? &network->to_peers : &network->to_clients;
    if (backlog == old && bytes == connection->counted_bytes)
        return;
    if (old) {
        INVARIANT(old->bytes >= connection->counted_bytes);
        old->bytes -= connection->counted_bytes;
    }
    if (old && old != backlog)
        DL_DELETE2(old->connections, connection, backlog_prev, backlog_next);
    if (backlog && old != backlog)
        DL_APPEND2(backlog->connections, connection, backlog_prev, backlog_next);
    if (backlog)
        backlog->bytes += bytes;
    connection->backlog = backlog;
    connection->counted_bytes = bytes;
    network->excess_bytes = excess_of(&network->to_clients, network->limits.output_bytes);
    network->peer_excess_bytes = excess_of(&network->to_peers, network->limits.peer_bytes);
}

uint64_t connection_taken_bytes(const struct connection *connection)
{
    return connection->sent_bytes - connection->writer.waiting_bytes;
}

static int fullest_first(const void *a, const void *b)
{
    size_t first = (*(struct connection *const *)a)->counted_bytes;
    size_t second = (*(struct connection *const *)b)->counted_bytes;
    return (first < second) - (first > second);
}

void backlog_shed(struct backlog *backlog, size_t limit_bytes,
                  bool (*lags)(const struct connection *connection), const char *reason)
{
    if (backlog->bytes <= limit_bytes)
        return;
    VECTOR(struct connection *) chosen = {0};
    for (struct connection *each = backlog->connections; each; each = each->backlog_next)
        if (!lags || lags(each))
            VECTOR_PUSH(&chosen, each);
    if (chosen.count)
        qsort(chosen.items, chosen.count, sizeof(void *), fullest_first);
    for (size_t i = 0; i < chosen.count && backlog->bytes > limit_bytes; i++)
        connection_reset(chosen.items[i], reason);
    VECTOR_FREE(&chosen);
}

void connection_mark_changed(struct connection *connection)
{
    if (!connection->changed)
        VECTOR_PUSH(&connection->network->changed, connection);
    connection->changed = true;
}

void connection_end(struct connection *connection, enum connection_state state)
{
    INVARIANT(state != CONNECTION_LIVE);
    connection->state = state;
    connection_touch(connection);
    connection_count_output(connection);
    connection_mark_changed(connection);
}

void connection_fail(struct connection *connection)
{
    if (connection->state == CONNECTION_LIVE)
        connection_end(connection, CONNECTION_FAILED);
}

struct address connection_far_end(const struct connection *connection)
{
    if (*connection->far_end.host)
        return connection->far_end;
    struct sockaddr_storage far = {0};
    socklen_t size = sizeof(far);
    getpeername(connection->channel.socket, (struct sockaddr *)&far, &size);
    return address_of_socket((struct sockaddr *)&far, size);
}

/* Anyone who can connect can cause a drop, so at most one a second is logged. */
void connection_drop(struct connection *connection, const char *reason)
{
    connection_fail(connection);
    uint64_t now_ms = system_now().steady_ms;
    if (now_ms < connection->network->next_complaint_ms)
        return;
    connection->network->next_complaint_ms = now_ms + COMPLAIN_EVERY_MS;
    struct address address = connection_far_end(connection);
    log_event(NODE_WARNING, "closed a connection with %s port %u: %s", address.host, address.port,
              reason);
}

void connection_reset(struct connection *connection, const char *reason)
{
    struct linger at_once = {.l_onoff = 1};
    setsockopt(connection->channel.socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    frame_writer_free(&connection->writer);
    connection_drop(connection, reason);
}

void connection_refuse(struct connection *connection, enum refusal refusal)
{
    const struct codec *codec = connection->network->pool.codec;
    if (connection->standing != NODE_PEER && codec->encode_refusal)
        frame_writer_add(&connection->writer,
                         codec->encode_refusal(refusal, codec->reasons[refusal]));
    connection_drop(connection, codec->reasons[refusal]);
}

void connection_lose(struct connection *connection)
{
    char reason[256];
    if (connection->channel.fault == CHANNEL_PLAINTEXT && !connection->host)
        connection_refuse(connection, REFUSAL_NO_TLS);
    else if (channel_explain(&connection->channel, reason, sizeof(reason)))
        connection_drop(connection, reason);
    else
        connection_fail(connection);
}

void connection_write(struct connection *connection)
{
    if (!frame_writer_write(&connection->writer, &connection->channel))
        connection_lose(connection);
    connection_count_output(connection);
    connection_mark_changed(connection);
}
