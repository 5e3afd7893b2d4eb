/* Who must go when clients are too many, or read too little. Closing is always safe: a client
 * connects again and repeats its requests, and gets the first answers.
 *
 * Unread answers meet three measures as they grow. Past the limit, a client that has any is not
 * read, and those that lag are closed at the next review. What is past the limit also holds back
 * the making of new answers, through network_excess_bytes(). And at twice the limit, which only
 * answers made elsewhere can reach, the client with the most is closed at once. */
#include "server/net/connection.h"

#include "base/memory.h"
#include "proto/limits.h"
#include "server/system.h"

#include <event2/event.h>
#include <utlist.h>

enum {
    PILED_UP_BYTES = 4 << 20,
    FRAME_OVERHEAD_BYTES = 48,
    LARGEST_ANSWERS_BYTES = 4 * LIMIT_ANSWER_BYTES, /* that were begun while there was room */
    REVIEWS_PER_PATIENCE = 20,
    REVIEWS_TO_CATCH_UP = 4,
    STRANGERS_SHARE = 8,
};

void eviction_rank(struct connection *connection)
{
    struct network *network = connection->network;
    struct rank *rank = connection->rank;
    if (rank) {
        DL_DELETE2(rank->quietest, connection, quieter, livelier);
        rank->count--;
    }
    connection->rank = NULL;
    if (connection->state != CONNECTION_LIVE || connection->standing == NODE_PEER)
        return;
    rank = connection->standing == NODE_CLIENT ? &network->clients : &network->strangers;
    DL_APPEND2(rank->quietest, connection, quieter, livelier);
    rank->count++;
    connection->rank = rank;
}

/* The newcomer stays, for it may be a peer. Those who never greet displace only each other, once
 * they have their share. */
bool eviction_make_way(struct network *network)
{
    size_t limit = network->limits.accepted;
    if (network->strangers.count + network->clients.count <= limit)
        return false;
    const struct rank *rank = network->strangers.count > limit / STRANGERS_SHARE + 1
                                  ? &network->strangers
                                  : &network->clients;
    connection_refuse(rank->quietest, WIRE__STATUS__UNAVAILABLE,
                      "the node has too many connections, and this was the quietest. Use fewer, or "
                      "raise its --max-memory and ulimit -n.");
    return true;
}

void eviction_count_output(struct connection *connection)
{
    struct network *network = connection->network;
    const struct outbox *outbox = &connection->outbox;
    size_t bytes =
        connection->rank ? outbox->waiting_bytes + outbox->frames.count * FRAME_OVERHEAD_BYTES : 0;
    if (bytes == connection->counted_bytes)
        return;
    network->output_bytes += bytes - connection->counted_bytes;
    connection->counted_bytes = bytes;
    size_t limit = network->limits.output_bytes;
    network->excess_bytes = network->output_bytes > limit ? network->output_bytes - limit : 0;
}

bool eviction_is_piled_up(const struct connection *connection)
{
    return connection->counted_bytes >= (connection->network->excess_bytes ? 1 : PILED_UP_BYTES);
}

static uint64_t taken_bytes(const struct connection *connection)
{
    return connection->sent_bytes - connection->outbox.waiting_bytes;
}

static bool drop_the_fullest(struct network *network, bool only_if_lagging)
{
    struct connection *fullest = NULL;
    for (struct connection *each = network->connections; each; each = each->hh.next)
        if (each->counted_bytes > (fullest ? fullest->counted_bytes : 0) &&
            (!only_if_lagging || taken_bytes(each) < each->due_bytes))
            fullest = each;
    if (!fullest)
        return false;
    connection_reset(fullest, "it reads too slowly, and the node has no room for more answers");
    return true;
}

void eviction_cap_output(struct network *network)
{
    while (network->excess_bytes > network->limits.output_bytes + LARGEST_ANSWERS_BYTES)
        drop_the_fullest(network, false);
}

static void on_review(evutil_socket_t unused, short what, void *context)
{
    (void)unused, (void)what;
    struct network *network = context;
    /* A socket may have room without saying so, and it may be this process that stood still. */
    for (struct connection *each = network->connections; each; each = each->hh.next)
        if (each->counted_bytes)
            connection_write(each);
    while (network->excess_bytes && drop_the_fullest(network, true))
        continue;
}

void eviction_review_if_needed(struct network *network)
{
    if (!network->excess_bytes || evtimer_pending(network->review, NULL))
        return;
    for (struct connection *each = network->connections; each; each = each->hh.next)
        each->due_bytes = taken_bytes(each) + each->outbox.waiting_bytes / REVIEWS_TO_CATCH_UP;
    struct timeval delay = timeval_of_ms(network->limits.patience_ms / REVIEWS_PER_PATIENCE);
    event_add(network->review, &delay);
}

void eviction_init(struct network *network)
{
    network->review = memory_must(evtimer_new(network->base, on_review, network));
}
