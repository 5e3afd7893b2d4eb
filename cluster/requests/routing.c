/* Getting a request to its partition's owner: here, by sending the client on, or by forwarding.
 * Nothing is queued for an owner that is not ready; the client asks again. This file also sends
 * coordinators' answers back, and carries transfers between partitions. */
#include "cluster/requests/handlers.h"

enum {
    CONGESTED_HEARTBEATS = 4,
    MAX_PENDING_TXNS = 256, /* beyond these, a partition that a client names is left to the watch */
};

Wire__Route routing_route(const struct node *node, uint64_t partition_id)
{
    Wire__Route route = WIRE__ROUTE__INIT;
    route.partition = partition_id;
    const struct partition *partition = catalog_partition(&node->catalog, partition_id);
    if (!partition)
        return route;
    route.term = partition->record->term;
    struct peer *owner = catalog_live_owner(&node->catalog, partition);
    if (owner && (owner != node->peers.self || partition->ledger)) {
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
    request_respond(request, response);
    response->route = NULL;
}

static void turn_away(struct node *node, struct request *request, Wire__Status status,
                      const char *why)
{
    respond_with_route(node, request, &FAILURE(status, why));
    request_free(request);
}

void routing_answer(void *node, struct call *call, Wire__Response *response)
{
    struct request *request = OWNER_OF(call, struct request, call);
    /* MOVED promises that the request has not run, which a stopping coordinator cannot know. */
    if (response->status == WIRE__STATUS__MOVED)
        respond_with_route(
            node, request,
            &FAILURE(WIRE__STATUS__UNAVAILABLE, "the partition is changing its owner"));
    else if (response->result_case == WIRE__RESPONSE__RESULT_PARTITION ||
             response->result_case == WIRE__RESPONSE__RESULT_SESSION)
        respond_with_route(node, request, response);
    else
        request_respond(request, response);
    request_free(request);
}

/* Finding a gateway's job takes a search, so its client is named only where the owner can come to
 * log it: in an act, and in a produce, whose producer may be another key's. */
static void send_forwarded(struct node *node, struct peer *owner, const struct request *request,
                           struct slice message)
{
    const Wire__Request *decoded = request->call.request;
    struct node_client client = {0};
    if (request->audit || decoded->op_case == WIRE__REQUEST__OP_PRODUCE)
        client = auditing_client(node, request);
    Wire__Forwarded forwarded = WIRE__FORWARDED__INIT;
    forwarded.client = request->connection_id;
    forwarded.access_key = request->call.access_key;
    forwarded.address = client.address;
    forwarded.protocol = client.protocol;
    forwarded.message = binary_of(message);
    peers_send(&node->peers, owner, &PEER_FRAME(REQUEST, request, &forwarded));
}

static void send_elsewhere(struct node *node, struct request *request,
                           const struct partition *partition, struct slice message)
{
    struct peer *owner = catalog_live_owner(&node->catalog, partition);
    struct inbound *connection = request->connection;
    bool forward =
        owner && owner != node->peers.self && request->call.request->forward && !request->client;
    if (forward && owner->unanswered_heartbeats > CONGESTED_HEARTBEATS &&
        request->call.request->op_case == WIRE__REQUEST__OP_ENQUEUE) {
        request_fail(request, WIRE__STATUS__BUSY, "the way to the owner is congested");
    } else if (forward) {
        if (!inbound_has_forwarded_to(connection, owner))
            VECTOR_PUSH(&connection->forwarded_to, owner);
        node->env.counters.forwarded++;
        send_forwarded(node, owner, request, message);
        request_free(request);
    } else if (!owner && node->peers.self->report.cut_off) {
        turn_away(node, request, WIRE__STATUS__UNAVAILABLE, node_problem(node));
    } else if (!owner && node->metadata.down) {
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
    bool appends = operation_of(message->op_case)->appends;
    return LEDGER_NEED_JOURNAL | (appends ? LEDGER_NEED_APPENDS : LEDGER_NEED_READS);
}

/* A ready partition is not refused for stalled reads, as the cache may have what is asked for. If
 * it does not, routing_sweep() answers. */
void routing_serve(struct node *node, struct request *request, struct partition *partition)
{
    const Wire__Request *message = request->call.request;
    bool ready = partition_ready(partition);
    const Wire__Queue *queue = catalog_queue_of(&node->catalog, partition);
    uint64_t term = partition->ledger ? ledger_term(partition->ledger) : 0;
    unsigned needs = ready ? needs_of(message) & ~(unsigned)LEDGER_NEED_READS : LEDGER_NEED_ALL;
    char why[SENTENCE_BYTES];
    if (partition->ledger && partition_stalled(partition, needs, why, sizeof(why))) {
        turn_away(node, request, WIRE__STATUS__UNAVAILABLE, why);
    } else if (!ready) {
        turn_away(node, request, WIRE__STATUS__MOVED, "the partition is being taken over");
    } else if (message->term > term || message->version > queue->version) {
        partition->version_wanted = greater(partition->version_wanted, message->version);
        node->reporter.stale = true;
        partition_refresh(node, partition);
        turn_away(node, request, WIRE__STATUS__MOVED,
                  "the owner has yet to hear of a change from etcd");
    } else if (message->number && message->term < term) {
        /* This attempt was meant for an earlier owner, which may have answered it without
         * journalling anything. Running a late copy here could take messages that the client never
         * hears of. The client retries with the new term. */
        turn_away(node, request, WIRE__STATUS__MOVED, "the partition has a new term");
    } else {
        partition_wake(node, partition);
        if (message->op_case != WIRE__REQUEST__OP_DESCRIBE)
            partitions_note_work(node, partition->id);
        request->effect = EFFECT_POSSIBLE;
        coordinator_call(partition->coordinator, node->env.now, &request->call);
    }
}

/* A claim can wait long for etcd, and until it is stored the old owner still serves. */
static bool serves_here(const struct node *node, const struct partition *partition)
{
    if (!partition->ledger || ledger_phase(partition->ledger) != LEDGER_CLAIMING)
        return partition->ledger != NULL;
    const struct peer *owner = catalog_live_owner(&node->catalog, partition);
    return !owner || owner == node->peers.self;
}

/* A client ends a deletion by describing each partition until it is gone, so that answer waits
 * until the deletion is in force. */
struct partition *routing_find_local(struct node *node, struct request *request,
                                     struct slice message)
{
    const Wire__Request *decoded = request->call.request;
    struct partition *partition = catalog_partition(&node->catalog, decoded->partition);
    if (!operation_of(decoded->op_case)->rights && !(request->client & PARTITION_ID_BIT)) {
        request_fail(request, WIRE__STATUS__DENIED, "only a partition may send a transfer");
    } else if (!partition) {
        if (!node->metadata.down && HASH_COUNT(node->metadata.pending) <= MAX_PENDING_TXNS) {
            struct txn *txn = txn_create(TXN_REFRESH, METADATA_GET);
            txn_read(txn, key_of_partition(decoded->partition));
            txn_send(&node->metadata, txn);
        }
        turn_away(node, request, WIRE__STATUS__MOVED, "this node does not know the partition");
    } else if (partition->record->deleted && decoded->op_case == WIRE__REQUEST__OP_DESCRIBE &&
               !deletion_enforce(&node->catalog, partition)) {
        request_fail(request, WIRE__STATUS__UNAVAILABLE,
                     "the queue is deleted, but too few brokers have said that they know; "
                     "`shardq status` shows any that are down");
    } else if (partition->record->deleted) {
        request_fail(request, WIRE__STATUS__NO_QUEUE, "the queue has been deleted");
    } else if (serves_here(node, partition)) {
        return partition;
    } else {
        if (decoded->term > partition->record->term ||
            !catalog_live_owner(&node->catalog, partition))
            partition_refresh(node, partition);
        send_elsewhere(node, request, partition, message);
    }
    return NULL;
}

void routing_sweep(struct node *node, struct request *request)
{
    const Wire__Request *message = request->call.request;
    struct partition *partition = catalog_partition(&node->catalog, message->partition);
    char why[SENTENCE_BYTES];
    if (!partition->ledger || !partition_stalled(partition, needs_of(message), why, sizeof(why)))
        return;
    respond_with_route(node, request, &FAILURE(WIRE__STATUS__UNAVAILABLE, why));
    partition_wake(node, partition);
}

/* With no live owner, the transfer goes to this node itself, whose routing then refuses it. */
void routing_transfer(void *context, uint64_t target, const Wire__Transfer *transfer)
{
    struct node *node = context;
    const struct partition *partition = catalog_partition(&node->catalog, target);
    struct peer *owner = partition ? catalog_live_owner(&node->catalog, partition) : NULL;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.id = transfer->number;
    request.partition = target;
    request.op_case = WIRE__REQUEST__OP_TRANSFER;
    request.transfer = (Wire__Transfer *)transfer;
    struct buffer message = {0};
    binary_encode(&message, &request.base);
    Wire__Forwarded forwarded = WIRE__FORWARDED__INIT;
    forwarded.client = transfer->source;
    forwarded.message = binary_of(buffer_slice(&message));
    peers_send(&node->peers, owner ? owner : node->peers.self,
               &PEER_FRAME(REQUEST, request, &forwarded));
    buffer_free(&message);
}

static void take_transfer_response(struct node *node, const Wire__Forwarded *forwarded)
{
    struct partition *source = catalog_partition(&node->catalog, forwarded->client);
    struct arena arena = {0};
    const Wire__Response *response = arena_decode(&arena, &wire__response__descriptor,
                                                  forwarded->message.data, forwarded->message.len);
    if (response && source && partition_ready(source)) {
        coordinator_transferred(
            source->coordinator, response->id, response->status,
            response->result_case == WIRE__RESPONSE__RESULT_COUNT ? response->count : 0);
        partition_wake(node, source);
    }
    arena_free(&arena);
}

void routing_forwarded_response(struct node *node, const Wire__Forwarded *forwarded)
{
    if (forwarded->client & PARTITION_ID_BIT)
        take_transfer_response(node, forwarded);
    else if (inbound_find(&node->requests, forwarded->client))
        node->env.io.send(node->env.io.context, forwarded->client,
                          memory_must(frame_wrap(forwarded->message.data, forwarded->message.len)));
}
