#include "server/net/connection.h"

#include "server/log.h"
#include "server/net/address.h"
#include "server/system.h"

#include <utlist.h>

enum {
    FRAME_OVERHEAD_BYTES = 48, /* what a queued frame costs in memory beyond its bytes */
    COMPLAIN_EVERY_MS = 1000,
};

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

void connection_count_output(struct connection *connection)
{
    struct network *network = connection->network;
    const struct frame_writer *writer = &connection->writer;
    size_t bytes =
        connection->lru ? writer->waiting_bytes + writer->frames.count * FRAME_OVERHEAD_BYTES : 0;
    if (bytes == connection->counted_bytes)
        return;
    INVARIANT(network->output_bytes >= connection->counted_bytes);
    network->output_bytes += bytes - connection->counted_bytes;
    connection->counted_bytes = bytes;
    size_t limit = network->limits.output_bytes;
    network->excess_bytes = network->output_bytes > limit ? network->output_bytes - limit : 0;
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

/* Anyone who can connect can cause a drop, so at most one a second is logged. */
void connection_drop(struct connection *connection, const char *reason)
{
    connection_fail(connection);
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
    frame_writer_free(&connection->writer);
    connection_drop(connection, reason);
}

void connection_refuse(struct connection *connection, enum refusal refusal)
{
    const struct codec *codec = connection->network->pool.codec;
    if (connection->standing != NODE_PEER)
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
