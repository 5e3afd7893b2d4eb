/* Clients' requests, from their frame to their answer.
 *
 * A request in progress is held by a coordinator or by a metadata query, and its holder frees it.
 * If its client hangs up, or the node answers in the holder's stead, it is abandoned: it stays
 * until the holder is done, and that answer goes nowhere. */
#include "cluster/state.h"

#include <stdarg.h>
#include <stdio.h>
#include <utlist.h>

enum {
    SWEEP_MS = 200,
    CROWDED_RETRY_MS = 100,
};

struct connection *connection_find(const struct node *node, uint64_t id)
{
    struct connection *connection;
    HASH_FIND(hh, node->connections, &id, sizeof(id), connection);
    return connection;
}

struct connection *connection_ensure(struct node *node, uint64_t id)
{
    struct connection *connection = connection_find(node, id);
    if (!connection) {
        connection = NEW(struct connection);
        connection->id = id;
        HASH_ADD(hh, node->connections, id, sizeof(id), connection);
    }
    return connection;
}

static void detach(struct request *request)
{
    if (request->connection) {
        DL_DELETE(request->connection->requests, request);
        request->connection->request_bytes -= request->charged_bytes;
    }
    request->connection = NULL;
    request->call.abandoned = true;
}

static void abandon(struct node *node, struct request *request)
{
    detach(request);
    struct partition *partition = catalog_partition(node, request->call.request->partition);
    if (partition)
        partition_wake(node, partition);
}

void requests_hung_up(struct node *node, struct connection *connection, uint64_t client)
{
    struct request *request;
    struct request *next;
    DL_FOREACH_SAFE (connection->requests, request, next)
        if (!client || request->client == client)
            abandon(node, request);
}

void connection_closed(struct node *node, struct connection *connection)
{
    requests_hung_up(node, connection, 0);
    Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
    frame.kind_case = WIRE__PEER_FRAME__KIND_HUNG_UP;
    frame.hung_up = connection->id;
    VECTOR_EACH (peer, &connection->forwarded_to)
        peer_send(node, *peer, &frame);
    VECTOR_FREE(&connection->forwarded_to);
    HASH_DEL(node->connections, connection);
    free(connection->claim);
    free(connection);
}

void connection_close(struct node *node, struct connection *connection)
{
    if (connection->id == LOOPBACK)
        return;
    node->io.close(node->io.context, connection->id);
    connection_closed(node, connection);
}

void request_respond(struct node *node, struct request *request, Wire__Response *response)
{
    const struct connection *connection = request->connection;
    response->id = request->call.request->id;
    if (connection)
        stats_count_answer(node, request, response->status);
    if (connection && request->client) {
        struct buffer message = {0};
        binary_encode(&message, &response->base);
        Wire__Forwarded forwarded = WIRE__FORWARDED__INIT;
        forwarded.client = request->client;
        forwarded.message = binary_of(buffer_slice(&message));
        Wire__PeerFrame frame = WIRE__PEER_FRAME__INIT;
        frame.kind_case = WIRE__PEER_FRAME__KIND_RESPONSE;
        frame.response = &forwarded;
        node_send(node, connection->id, &frame.base);
        buffer_free(&message);
    } else if (connection) {
        node_send(node, connection->id, &response->base);
    }
    detach(request);
}

void request_free(struct node *node, struct request *request)
{
    detach(request);
    node->request_bytes -= request->charged_bytes;
    arena_free(&request->arena);
    free(request);
    node->requests--;
}

void request_answer(struct node *node, struct request *request, Wire__Response *response)
{
    request_respond(node, request, response);
    request_free(node, request);
}

void request_fail(struct node *node, struct request *request, Wire__Status status,
                  const char *format, ...)
{
    char error[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error, sizeof(error), format, arguments);
    va_end(arguments);
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.status = status;
    response.error = error;
    response.retry_after_ms = status == WIRE__STATUS__BUSY ? CROWDED_RETRY_MS : 0;
    request_answer(node, request, &response);
}

static void respond_ring(struct node *node, struct request *request)
{
    Wire__Response response = WIRE__RESPONSE__INIT;
    if (node->ring) {
        response.result_case = WIRE__RESPONSE__RESULT_RING;
        response.ring = binary_of(node_ring(node)->encoded);
    } else {
        response.status = WIRE__STATUS__UNAVAILABLE;
        response.error = (char *)node_problem(node);
    }
    request_respond(node, request, &response);
}

/* What only reads is better answered a little stale than not at all. */
static bool respond_from_catalog(struct node *node, struct request *request)
{
    Wire__Request__OpCase op = request->call.request->op_case;
    if (op == WIRE__REQUEST__OP_GET_CLUSTER)
        status_respond(node, request);
    else if (op == WIRE__REQUEST__OP_GET_RING)
        respond_ring(node, request);
    else
        return queues_respond_from_catalog(node, request);
    return true;
}

static void do_without_metadata(struct node *node, struct request *request)
{
    if (respond_from_catalog(node, request))
        request_free(node, request);
    else
        request_fail(
            node, request, WIRE__STATUS__UNAVAILABLE,
            "this needs etcd, which this node cannot use (%s); existing queues keep working",
            node->metadata_error);
}

static bool about_cluster(Wire__Request__OpCase op)
{
    return op == WIRE__REQUEST__OP_GET_CLUSTER || op == WIRE__REQUEST__OP_GET_RING ||
           op == WIRE__REQUEST__OP_CHANGE_CLUSTER;
}

static void read_then_decide(struct node *node, struct request *request)
{
    Wire__Request__OpCase op = request->call.request->op_case;
    struct query *query =
        about_cluster(op) ? query_for_news(node, QUERY_READ, op == WIRE__REQUEST__OP_CHANGE_CLUSTER)
                          : queues_read_for(node, request);
    if (!query)
        return;
    if (node->ledger_env.metadata_down) {
        query_free(query);
        do_without_metadata(node, request);
        return;
    }
    query->request = request;
    query_send(node, query);
}

void request_query_done(struct node *node, const struct query *query, enum metadata_outcome outcome)
{
    struct request *request = query->request;
    Wire__Request__OpCase op = request->call.request->op_case;
    Wire__Response done = WIRE__RESPONSE__INIT;
    if (request->call.abandoned) {
        request_free(node, request);
    } else if (outcome == METADATA_UNKNOWN) {
        do_without_metadata(node, request);
    } else if (op == WIRE__REQUEST__OP_ACCEPT_LOSS) {
        loss_decide(node, request);
    } else if (!about_cluster(op)) {
        queues_decide(node, request);
    } else if (op != WIRE__REQUEST__OP_CHANGE_CLUSTER) {
        respond_from_catalog(node, request);
        request_free(node, request);
    } else if (query->purpose == QUERY_WRITE && outcome == METADATA_DONE) {
        request_answer(node, request, &done);
    } else if (outcome == METADATA_CONFLICT || !planner_view_complete(node)) {
        read_then_decide(node, request);
    } else {
        desired_state_decide(node, request);
    }
}

static bool for_partition(const struct request *request)
{
    return request->call.request->op_case >= WIRE__REQUEST__OP_OPEN_SESSION;
}

static void dispatch(struct node *node, struct request *request, struct slice message)
{
    Wire__Request__OpCase op = request->call.request->op_case;
    Wire__Response pong = WIRE__RESPONSE__INIT;
    if (!request->connection->greeted)
        greeting_take(node, request);
    else if (op == WIRE__REQUEST__OP_PING)
        request_answer(node, request, &pong);
    else if (op == WIRE__REQUEST__OP__NOT_SET || op == WIRE__REQUEST__OP_HELLO ||
             op == WIRE__REQUEST__OP_PROVE)
        request_fail(node, request, WIRE__STATUS__UNSUPPORTED,
                     "shardq %s has no such operation; upgrade the server", SHARDQ_VERSION);
    else if (!rights_admit(node, request) || !admission_admit(node, request))
        return;
    else if (node->phase != NODE_RUNNING && node->phase != NODE_LEAVING)
        request_fail(node, request, WIRE__STATUS__UNAVAILABLE, "node %s is not ready: %s",
                     node->config.id, node_problem(node));
    else if (for_partition(request))
        routing_request(node, request, message);
    else if (op == WIRE__REQUEST__OP_LOOKUP && request->call.request->lookup->cached &&
             queues_respond_from_catalog(node, request))
        request_free(node, request);
    else
        read_then_decide(node, request);
}

void request_arrived(struct node *node, struct connection *connection, const Wire__Forwarded *via,
                     struct slice message)
{
    struct request *request = NEW(struct request);
    node->requests++;
    request->arena.cap_bytes = message.size + LIMIT_DECODED_GROWTH_BYTES;
    request->call.request =
        arena_decode(&request->arena, &wire__request__descriptor, message.data, message.size);
    if (!request->call.request) {
        request_free(node, request);
        connection_close(node, connection);
        return;
    }
    request->connection = connection;
    if (via) {
        request->client = via->client;
        request->call.access_key = via->access_key;
    } else if (connection->key) {
        request->call.access_key = connection->key->mark;
    }
    request->arrived_at_ms = node->now.steady_ms;
    DL_APPEND(connection->requests, request);
    dispatch(node, request, message);
}

static void sweep(struct node *node, struct connection *connection)
{
    struct request *request;
    struct request *next;
    DL_FOREACH_SAFE (connection->requests, request, next) {
        if (request->arrived_at_ms + SWEEP_MS > node->now.steady_ms)
            break;
        if (for_partition(request))
            routing_sweep(node, request);
        else if (!node->config.standalone || node->self->link.disk_hung)
            respond_from_catalog(node, request);
    }
}

void requests_step(struct node *node)
{
    if (!node->requests || !node_reached(node, node->sweep_at_ms))
        return;
    node->sweep_at_ms = node->now.steady_ms + SWEEP_MS / 2;
    node_reached(node, node->sweep_at_ms);
    for (struct connection *connection = node->connections; connection;
         connection = connection->hh.next)
        sweep(node, connection);
    sweep(node, &node->loopback);
}
