/* Unsent frames for peers meet three measures as they grow:
 *
 * 1. What is past their limit takes the memory of answers, through network_excess_bytes(). A peer
 *    that then reads nothing for a second is closed. Its heartbeats allow it less than that, so
 *    this closes no peer that would otherwise have stayed up.
 * 2. Once that memory is full too, the node makes no new answers, and stops reading the connections
 *    whose frames would add to the pile: see would_add().
 * 3. That leaves only the work that was in progress, whose senders have budgets of their own. If it
 *    doubles the pile, with two of the largest frames to spare, the fullest peer is closed at once.
 */
#include "server/net/peer_output.h"

#include "base/memory.h"
#include "server/system.h"

#include <event2/event.h>
#include <sys/param.h>
#include <utlist.h>

enum {
    /* Waiting is counted in reviews, so that a pause of this process is not the peer's fault. */
    IDLE_REVIEWS = 4,
    PILED_UP_BYTES = 64 << 10,
};

static size_t full_bytes(const struct network *network)
{
    return network->limits.peer_bytes + network->limits.borrowed_bytes;
}

static bool is_full(const struct network *network)
{
    return network->to_peers.bytes > full_bytes(network);
}

/* Requests go out on the connection that a node has dialled, and their replies come back on it.
 * That connection is always read, so two nodes can never wait for each other. On a connection that
 * the peer has dialled, its requests wait while its replies pile up.
 *
 * A client waits if it has its requests forwarded, or is sending a large one, which may be. */
static bool would_add(const struct connection *connection)
{
    if (connection->standing == NODE_PEER)
        return !connection->host && connection->counted_bytes >= PILED_UP_BYTES;
    return connection->standing == NODE_CLIENT &&
           (connection->forwards || connection->reader.unfinished.size);
}

bool peer_output_holds_back(struct connection *connection)
{
    struct network *network = connection->network;
    if (!is_full(network) || !would_add(connection))
        return false;
    if (!connection->held_back)
        VECTOR_PUSH(&network->held_back, connection->id);
    connection->held_back = true;
    return true;
}

bool peer_output_release(struct network *network)
{
    if (!network->held_back.count || is_full(network))
        return false;
    size_t changed = network->changed.count;
    VECTOR_EACH (id, &network->held_back) {
        struct connection *connection = connection_find(network, *id);
        if (connection) {
            connection->held_back = false;
            connection_mark_changed(connection);
        }
    }
    VECTOR_FREE(&network->held_back);
    return network->changed.count > changed;
}

void peer_output_sent(struct network *network)
{
    if (network->delivering)
        network->delivering->forwards = true;
    backlog_shed(&network->to_peers,
                 2 * (full_bytes(network) + network->pool.codec->max_message_bytes), NULL,
                 "too much is waiting for it to read; raise --max-memory");
}

static bool has_stalled(const struct connection *connection)
{
    return connection->idle_reviews >= IDLE_REVIEWS;
}

static void on_review(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct network *network = context;
    struct connection *each, *next;
    DL_FOREACH_SAFE2 (network->to_peers.connections, each, next, backlog_next) {
        if (!each->dial)
            connection_write(each);
        uint64_t taken_bytes = connection_taken_bytes(each);
        if (taken_bytes < each->due_bytes) {
            each->idle_reviews++;
        } else {
            each->idle_reviews = 0;
            each->due_bytes = taken_bytes + MIN(each->writer.waiting_bytes, PROGRESS_BYTES);
        }
    }
    backlog_shed(&network->to_peers, network->limits.peer_bytes, has_stalled,
                 "it has stopped reading, and the node has no room for more frames to it");
}

void peer_output_review_if_needed(struct network *network)
{
    if (!network->peer_excess_bytes || evtimer_pending(network->peer_review, NULL))
        return;
    struct timeval delay =
        timeval_of_ms(network->limits.stall_timeout_ms / CONTENDED_SPEEDUP / IDLE_REVIEWS);
    event_add(network->peer_review, &delay);
}

void peer_output_init(struct network *network)
{
    network->peer_review = memory_must(evtimer_new(network->base, on_review, network));
}
