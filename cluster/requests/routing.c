/* Getting a request to its partition's owner: here, by sending the client on, or by forwarding.
 * Nothing is queued for an owner that is not ready; the client asks again. */
#include "cluster/state.h"

#include <stdio.h>

enum {
    CONGESTED_HEARTBEATS = 4,
    MOST_QUERIES = 256, /* beyond these, a partition that a client names is left to the watch */
};

Wire__Route routing_route(const struct node *node, uint64_t partition_id)
{
    Wire__Route route = WIRE__ROUTE__INIT;
    route.partition = partition_id;
    const struct partition *partition = catalog_partition(node, partition_id);
    if (!partition)
        return route;
    route.term = partition->record->term;
    struct peer *owner = succession_live_owner(node, partition);
    if (owner && (owner != node->self || partition->ledger)) {
        route.owner = owner->link.id;
        route.address = owner->record->address;
    }
    return route;
}

static void respond_with_route(struct node *node, struct request *request, Wire__Response *response)
{
    Wire__Route route = routing_route(node, request->call.request->partition);
    response->route = &route;
    if (response->result_case == WIRE__RESPONSE__RESULT_PARTITION)
        response->partition->route = &route;
    request_respond(node, request, response);
    response->route = NULL;
}

static void turn_away(struct node *node, struct request *request, Wire__Status status,
                      const char *why)
{
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.status = status;
    response.error = (char *)why;
    respond_with_route(node, request, &response);
    request_free(node, request);
}

void routing_answer(struct node *node, struct request *request, Wire__Response *response)
{
    /* A coordinator that is stopping cannot say that the request has not run. */
    if (response->status == WIRE__STATUS__MOVED) {
        turn_away(node, request, WIRE__STATUS__UNAVAILABLE, "the partition is changing its owner");
        return;
    }
    if (response->result_case == WIRE__RESPONSE__RESULT_PARTITION ||
        response->result_case == WIRE__RESPONSE__RESULT_SESSION)
        respond_with_route(node, request, response);
    else
        request_respond(node, request, response);
    request_free(node, request);
}

static void send_forwarded(struct node *node, struct peer *owner, uint64_t client,
                           uint64_t access_key, struct slice message)
{
    Wire__Forwarded forwarded = WIRE__FORWARDED__INIT;
    forwarded.client = client;
    forwarded.access_key = access_key;
    forwarded.message = binary_of(message);
    Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
    frame.kind_case = WIRE__PEER_FRAME__KIND_REQUEST;
    frame.request = &forwarded;
    peer_send(node, owner, &frame);
}

static bool has_forwarded_to(const struct connection *connection, const struct peer *peer)
{
    VECTOR_EACH (other, &connection->forwarded_to)
        if (*other == peer)
            return true;
    return false;
}

void routing_peer_lost(struct node *node, const struct peer *peer)
{
    /* Closing is how a client learns that it must send its requests again. */
    struct connection *connection;
    struct connection *next;
    HASH_ITER (hh, node->connections, connection, next)
        if (has_forwarded_to(connection, peer))
            connection_close(node, connection);
}

static void send_elsewhere(struct node *node, struct request *request,
                           const struct partition *partition, struct slice message)
{
    struct peer *owner = succession_live_owner(node, partition);
    struct connection *connection = request->connection;
    bool forward =
        owner && owner != node->self && request->call.request->forward && !request->client;
    if (forward && owner->unanswered_heartbeats > CONGESTED_HEARTBEATS &&
        request->call.request->op_case == WIRE__REQUEST__OP_ENQUEUE) {
        request_fail(node, request, WIRE__STATUS__BUSY, "the way to the owner is congested");
    } else if (forward) {
        if (!has_forwarded_to(connection, owner))
            VECTOR_PUSH(&connection->forwarded_to, owner);
        node->counters.forwarded++;
        send_forwarded(node, owner, connection->id, request->call.access_key, message);
        request_free(node, request);
    } else if (!owner && node->self->report.cut_off) {
        turn_away(node, request, WIRE__STATUS__UNAVAILABLE, node_problem(node));
    } else if (!owner && node->ledger_env.metadata_down) {
        turn_away(node, request, WIRE__STATUS__UNAVAILABLE,
                  "the partition's owner is down, and a takeover is waiting for etcd; `shardq "
                  "status` says what is wrong with that");
    } else {
        turn_away(node, request, WIRE__STATUS__MOVED,
                  owner ? "another node owns the partition" : "the partition has no owner yet");
    }
}

static unsigned needs_of(const Wire__Request *message)
{
    bool appends = message->op_case == WIRE__REQUEST__OP_ENQUEUE ||
                   message->op_case == WIRE__REQUEST__OP_TRANSFER ||
                   message->op_case == WIRE__REQUEST__OP_IMPORT_PARTITION;
    return LEDGER_NEED_JOURNAL | (appends ? LEDGER_NEED_APPENDS : LEDGER_NEED_READS);
}

static void serve(struct node *node, struct request *request, struct partition *partition)
{
    const Wire__Request *message = request->call.request;
    bool ready = partition_ready(partition);
    const Wire__Queue *queue = catalog_queue_of(node, partition);
    uint64_t term = ledger_term(partition->ledger);
    unsigned needs = ready ? needs_of(message) & ~(unsigned)LEDGER_NEED_READS : LEDGER_NEED_ALL;
    char why[SENTENCE_BYTES];
    if (partition_stalled(partition, needs, why, sizeof(why))) {
        turn_away(node, request, WIRE__STATUS__UNAVAILABLE, why);
    } else if (!ready) {
        turn_away(node, request, WIRE__STATUS__MOVED, "the partition is being taken over");
    } else if (message->term > term || message->version > queue->version) {
        partition->version_wanted = greater(partition->version_wanted, message->version);
        node->summary.stale = true;
        partition_refresh(node, partition);
        turn_away(node, request, WIRE__STATUS__MOVED,
                  "the owner has yet to hear of a change from etcd");
    } else if (message->number && message->term < term) {
        /* An attempt runs in one term only, so what this owner remembers of it is all there is. */
        turn_away(node, request, WIRE__STATUS__MOVED, "the partition has a new term");
    } else {
        partition_wake(node, partition);
        coordinator_call(partition->coordinator, node->now, &request->call);
    }
}

/* A claim can wait long for etcd, and until it lands the old owner serves. */
static bool serves_here(const struct node *node, const struct partition *partition)
{
    if (!partition->ledger || ledger_phase(partition->ledger) != LEDGER_CLAIMING)
        return partition->ledger != NULL;
    const struct peer *owner = succession_live_owner(node, partition);
    return !owner || owner == node->self;
}

void routing_request(struct node *node, struct request *request, struct slice message)
{
    const Wire__Request *decoded = request->call.request;
    struct partition *partition = catalog_partition(node, decoded->partition);
    if (decoded->op_case == WIRE__REQUEST__OP_TRANSFER && !(request->client & PARTITION_ID_BIT)) {
        request_fail(node, request, WIRE__STATUS__DENIED, "only a partition may send a transfer");
    } else if (!partition) {
        struct query *query = query_create(QUERY_REFRESH, METADATA_GET);
        query_check(query, key_of_partition(decoded->partition), 0);
        if (node->ledger_env.metadata_down || HASH_COUNT(node->queries) > MOST_QUERIES)
            query_free(query);
        else
            query_send(node, query);
        turn_away(node, request, WIRE__STATUS__MOVED, "this node does not know the partition");
    } else if (partition->record->deleted && decoded->op_case == WIRE__REQUEST__OP_DESCRIBE &&
               !deletion_enforce(node, partition)) {
        request_fail(node, request, WIRE__STATUS__UNAVAILABLE,
                     "the queue is deleted, but too few brokers have said that they know; "
                     "`shardq status` shows any that are down");
    } else if (partition->record->deleted) {
        request_fail(node, request, WIRE__STATUS__NO_QUEUE, "the queue has been deleted");
    } else if (serves_here(node, partition) && decoded->op_case == WIRE__REQUEST__OP_ACCEPT_LOSS) {
        loss_take_request(node, request);
    } else if (serves_here(node, partition)) {
        serve(node, request, partition);
    } else {
        if (decoded->term > partition->record->term || !succession_live_owner(node, partition))
            partition_refresh(node, partition);
        send_elsewhere(node, request, partition, message);
    }
}

void routing_sweep(struct node *node, struct request *request)
{
    struct partition *partition = catalog_partition(node, request->call.request->partition);
    char why[SENTENCE_BYTES];
    if (!partition->ledger ||
        !partition_stalled(partition, needs_of(request->call.request), why, sizeof(why)))
        return;
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.status = WIRE__STATUS__UNAVAILABLE;
    response.error = why;
    respond_with_route(node, request, &response);
    partition_wake(node, partition);
}

void routing_transfer(struct node *node, uint64_t target, const Wire__Transfer *transfer)
{
    const struct partition *partition = catalog_partition(node, target);
    struct peer *owner = partition ? succession_live_owner(node, partition) : NULL;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.id = transfer->number;
    request.partition = target;
    request.op_case = WIRE__REQUEST__OP_TRANSFER;
    request.transfer = (Wire__Transfer *)transfer;
    struct buffer message = {0};
    binary_encode(&message, &request.base);
    send_forwarded(node, owner ? owner : node->self, transfer->source, 0, buffer_slice(&message));
    buffer_free(&message);
}

static void take_transfer_response(struct node *node, const Wire__Forwarded *forwarded)
{
    struct partition *source = catalog_partition(node, forwarded->client);
    struct arena arena = {0};
    const Wire__Response *response = arena_decode(&arena, &wire__response__descriptor,
                                                  forwarded->message.data, forwarded->message.len);
    if (response && source && partition_ready(source)) {
        coordinator_transferred(source->coordinator, response->id, response->status);
        partition_wake(node, source);
    }
    arena_free(&arena);
}

void routing_forwarded_response(struct node *node, const Wire__Forwarded *forwarded)
{
    if (forwarded->client & PARTITION_ID_BIT)
        take_transfer_response(node, forwarded);
    else if (connection_find(node, forwarded->client))
        node->io.send(node->io.context, forwarded->client,
                      memory_must(frame_wrap(forwarded->message.data, forwarded->message.len)));
}
