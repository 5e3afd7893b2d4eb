/* Unread answers meet three measures as they grow:
 *
 * 1. Past the limit, a client that has unread answers is not read. A review follows shortly, and
 *    closes the clients that have read too little meanwhile, the one with the most unread first.
 * 2. What is past the limit also keeps the node from making new answers, through
 *    network_excess_bytes().
 * 3. At twice the limit, the client with the most unread is closed at once. Only answers that other
 *    nodes have made can reach that. */
#include "server/net/eviction.h"

#include "base/memory.h"
#include "proto/limits.h"
#include "server/system.h"

#include <event2/event.h>
#include <utlist.h>

#define TOO_SLOW "it reads too slowly, and the node has no room for more answers"

enum {
    PILED_UP_BYTES = 4 << 20,
    LARGEST_ANSWERS_BYTES = 4 * LIMIT_ANSWER_BYTES, /* may have been begun while there was room */
    REVIEWS_TO_CATCH_UP = 4, /* a client lags if it would need more than this many to read all */
    STRANGERS_SHARE = 8,     /* one in this many connections */
};

/* The new connection stays, because it may be a peer. Once connections that have not greeted fill
 * their share, they evict only each other, so a flood of them cannot push out real clients. */
bool eviction_make_way(struct network *network)
{
    size_t limit = network->limits.connections;
    if (network->strangers.count + network->clients.count <= limit)
        return false;
    const struct lru *lru = network->strangers.count > limit / STRANGERS_SHARE + 1
                                ? &network->strangers
                                : &network->clients;
    connection_refuse(lru->quietest, REFUSAL_TOO_MANY_CONNECTIONS);
    return true;
}

bool eviction_is_piled_up(const struct connection *connection)
{
    return connection->standing != NODE_PEER &&
           connection->counted_bytes >= (connection->network->excess_bytes ? 1 : PILED_UP_BYTES);
}

static bool lags(const struct connection *connection)
{
    return connection_taken_bytes(connection) < connection->due_bytes;
}

void eviction_cap_output(struct network *network)
{
    backlog_shed(&network->to_clients, 2 * network->limits.output_bytes + LARGEST_ANSWERS_BYTES,
                 NULL, TOO_SLOW);
}

static void on_review(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct network *network = context;
    /* Writes first: a socket can have room that it has not signalled yet, and it may have been this
     * process that stood still and not the client. */
    struct connection *each, *next;
    DL_FOREACH_SAFE2 (network->to_clients.connections, each, next, backlog_next)
        connection_write(each);
    backlog_shed(&network->to_clients, network->limits.output_bytes, lags, TOO_SLOW);
}

void eviction_review_if_needed(struct network *network)
{
    if (!network->excess_bytes || evtimer_pending(network->review, NULL))
        return;
    for (struct connection *each = network->to_clients.connections; each; each = each->backlog_next)
        each->due_bytes =
            connection_taken_bytes(each) + each->writer.waiting_bytes / REVIEWS_TO_CATCH_UP;
    struct timeval delay = timeval_of_ms(network->limits.stall_timeout_ms / CHECKS_PER_TIMEOUT);
    event_add(network->review, &delay);
}

void eviction_init(struct network *network)
{
    network->review = memory_must(evtimer_new(network->base, on_review, network));
}
