/* A request's way from its frame to whatever answers it.
 *
 * The operation's row in proto/operations.c gives its scope, rights and format, so a request that a
 * coordinator answers needs nothing in this folder. One that the node answers itself needs a row in
 * `handlers`. The node then reads the metadata that the scope implies, and calls the handler. If
 * the handler sends a write, it is called again with the outcome in the catalog, so it needs no
 * code for a conflict. */
#include "cluster/requests/handlers.h"

enum {
    SWEEP_MS = 200
};

struct request_handler {
    /* Responds from the catalog as it is, without freeing the request, or else gives false. It is
     * tried first after the read, and also when etcd is down or slow, because for what only reads a
     * slightly stale answer is better than none. */
    bool (*respond)(struct node *node, struct request *request);
    /* Answers, or sends a transaction for the request. */
    void (*decide)(struct node *node, struct request *request);
    /* What the format gate's refusal calls it, if not by its field's name. */
    const char *feature;
};

static const struct request_handler handlers[] = {
    [WIRE__REQUEST__OP_GET_CLUSTER] = {.respond = status_respond_cluster},
    [WIRE__REQUEST__OP_GET_RING] = {.respond = status_respond_ring},
    [WIRE__REQUEST__OP_CHANGE_CLUSTER] = {.decide = desired_state_decide},
    [WIRE__REQUEST__OP_LIST_QUEUES] = {.respond = queues_respond_list},
    [WIRE__REQUEST__OP_LOOKUP] = {.respond = queues_respond_lookup, .decide = queues_decide_lookup},
    [WIRE__REQUEST__OP_CREATE_QUEUE] = {.decide = queues_decide_put},
    [WIRE__REQUEST__OP_UPDATE_QUEUE] = {.decide = queues_decide_put},
    [WIRE__REQUEST__OP_DELETE_QUEUE] = {.decide = queues_decide_delete},
    [WIRE__REQUEST__OP_CREATE_GROUP] = {.decide = queues_decide_group},
    [WIRE__REQUEST__OP_DELETE_GROUP] = {.decide = queues_decide_group},
    [WIRE__REQUEST__OP_PAUSE_GROUP] = {.decide = queues_decide_pause,
                                       .feature = "the pause of one group"},
    [WIRE__REQUEST__OP_PUT_COPY] = {.decide = copies_decide_put, .feature = "a mirror"},
    [WIRE__REQUEST__OP_PROMOTE] = {.decide = copies_decide_promote, .feature = "a mirror"},
    [WIRE__REQUEST__OP_FOLLOW] = {.feature = "a mirror"},
    [WIRE__REQUEST__OP_APPLY] = {.feature = "a mirror"},
    [WIRE__REQUEST__OP_UNMIRROR] = {.feature = "a mirror"},
    [WIRE__REQUEST__OP_IMPORT_QUEUE] = {.decide = imports_decide},
    [WIRE__REQUEST__OP_ACCEPT_LOSS] = {.decide = loss_decide, .feature = "`shardq queue recover`"},
    [WIRE__REQUEST__OP_FIND] = {.feature = "a search for messages"},
    [WIRE__REQUEST__OP_SKIP_SELECTED] = {.feature = "a skip of a whole key or group"},
    [WIRE__REQUEST__OP_REDRIVE_SELECTED] = {.feature = "a redrive of some dead letters"},
};

static const struct request_handler *handler_of(const struct request *request)
{
    size_t op = request->call.request->op_case;
    return &handlers[op < COUNT_OF(handlers) ? op : WIRE__REQUEST__OP__NOT_SET];
}

static const struct operation *operation_in(const struct request *request)
{
    return operation_of(request->call.request->op_case);
}

static bool format_allows(const struct node *node, const struct request *request)
{
    return node->catalog.cluster->format >= operation_in(request)->format;
}

static void refuse_for_format(const struct node *node, struct request *request)
{
    const char *feature = handler_of(request)->feature;
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(
        &wire__request__descriptor, request->call.request->op_case);
    request_fail(request, WIRE__STATUS__UNSUPPORTED,
                 "%s needs format %u, and the cluster uses format %u; upgrade every node, and run "
                 "`shardq upgrade finalize`",
                 feature ? feature : field->name, operation_in(request)->format,
                 node->catalog.cluster->format);
}

static bool respond_from_catalog(struct node *node, struct request *request)
{
    const struct request_handler *handler = handler_of(request);
    return handler->respond && format_allows(node, request) && handler->respond(node, request);
}

static void do_without_metadata(struct node *node, struct request *request)
{
    if (respond_from_catalog(node, request))
        request_free(request);
    else
        request_fail(
            request, WIRE__STATUS__UNAVAILABLE,
            "this needs etcd, which this node cannot use (%s); existing queues keep working",
            node->metadata.error);
}

/* The format may have been raised a moment ago, so a refusal for it rests on a fresh read too. */
static struct txn *read_for(struct node *node, const struct request *request)
{
    const struct operation *operation = operation_in(request);
    if (operation->scope == SCOPE_CLUSTER)
        return txn_for_news(&node->metadata, TXN_READ, operation->mutates);
    if (operation->scope == SCOPE_NODE)
        return txn_create(TXN_READ, METADATA_LIST);
    struct txn *txn = operation->scope == SCOPE_NAMED_QUEUE ? queues_read_for(request->call.request)
                                                            : txn_create(TXN_READ, METADATA_GET);
    if (!format_allows(node, request))
        txn_read(txn, KEY_OF_CLUSTER);
    return txn;
}

static void read_then_decide(struct node *node, struct request *request)
{
    struct txn *txn = read_for(node, request);
    if (node->metadata.down) {
        txn_free(txn);
        do_without_metadata(node, request);
    } else {
        txn_send_for(&node->metadata, txn, request);
    }
}

/* `partition` is the request's, if its scope is a partition. */
static void decide(struct node *node, struct request *request, struct partition *partition)
{
    const struct request_handler *handler = handler_of(request);
    if (respond_from_catalog(node, request))
        request_free(request);
    else if (handler->decide)
        handler->decide(node, request);
    else
        routing_serve(node, request, partition);
}

/* A change of the cluster is the exception to deciding again. It is a command and not a state to
 * reach, so it ends with its write. It also rests on all nodes' records, so it needs a complete
 * listing, and a new one after a conflict. */
void dispatch_txn_done(struct node *node, const struct txn *txn, enum metadata_outcome outcome)
{
    struct request *request = txn->request;
    const struct operation *operation = operation_in(request);
    bool command = operation->scope == SCOPE_CLUSTER && operation->mutates;
    if (txn->purpose == TXN_WRITE)
        auditing_wrote(node, request, outcome);
    if (request->call.abandoned)
        request_free(request);
    else if (outcome == METADATA_UNKNOWN)
        do_without_metadata(node, request);
    else if (!format_allows(node, request))
        refuse_for_format(node, request);
    else if (command && txn->purpose == TXN_WRITE && outcome == METADATA_DONE)
        request_answer(request, &(Wire__Response)WIRE__RESPONSE__INIT);
    else if (command && (outcome == METADATA_CONFLICT || !planner_view_complete(&node->catalog)))
        read_then_decide(node, request);
    else
        decide(node, request, catalog_partition(&node->catalog, request->call.request->partition));
}

static void take_for_partition(struct node *node, struct request *request, struct slice message)
{
    struct partition *partition = routing_find_local(node, request, message);
    if (partition && format_allows(node, request))
        decide(node, request, partition);
    else if (partition)
        txn_send_for(&node->metadata, read_for(node, request), request);
}

static void take_for_node(struct node *node, struct request *request)
{
    const Wire__Request *message = request->call.request;
    ProtobufCBinaryData name = operation_queue_name(message);
    bool cached = message->op_case == WIRE__REQUEST__OP_LOOKUP && message->lookup->cached;
    if (operation_in(request)->scope == SCOPE_NAMED_QUEUE && !name_valid(name.data, name.len))
        request_fail(request, WIRE__STATUS__INVALID, "a queue's name is " NAME_RULE);
    else if (cached && respond_from_catalog(node, request))
        request_free(request);
    else
        read_then_decide(node, request);
}

void dispatch_request(struct node *node, struct inbound *connection, const Wire__Forwarded *via,
                      struct slice message, struct payload *payload)
{
    struct request *request = request_create(&node->requests, connection, via, message, payload);
    enum operation_scope scope = request ? operation_in(request)->scope : SCOPE_UNKNOWN;
    /* A client keeps to one cluster, so one that was not told this node's must say hello again. */
    if (!request || (connection->told_no_cluster && env_joined(&node->env))) {
        if (request)
            request_free(request);
        disconnect_inbound(node, connection);
        return;
    }
    if (connection->established)
        auditing_begin(node, request);
    if (!connection->established)
        handshake_take(node, request);
    else if (request->call.request->op_case == WIRE__REQUEST__OP_PING)
        request_answer(request, &(Wire__Response)WIRE__RESPONSE__INIT);
    else if (scope != SCOPE_PARTITION && !handler_of(request)->respond &&
             !handler_of(request)->decide)
        request_fail(request, WIRE__STATUS__UNSUPPORTED,
                     "shardq %s has no such operation; upgrade the server", SHARDQ_VERSION);
    else if (!rights_admit(&node->catalog, request) || !request_admit(request))
        return;
    else if (!env_joined(&node->env))
        request_fail(request, WIRE__STATUS__UNAVAILABLE, "node %s is not ready: %s",
                     node->env.config.id, node_problem(node));
    else if (scope == SCOPE_PARTITION)
        take_for_partition(node, request, message);
    else
        take_for_node(node, request);
}

/* A standalone node's metadata is on its own disk, so it waits for that unless the disk hangs. */
static void sweep(struct node *node, struct inbound *connection)
{
    struct request *request, *next;
    DL_FOREACH_SAFE (connection->requests, request, next) {
        if (request->arrived_at_ms + SWEEP_MS > node->env.now.steady_ms)
            break;
        if (operation_in(request)->scope == SCOPE_PARTITION)
            routing_sweep(node, request);
        else if (!node->env.config.standalone || node->peers.self->link.disk_hung)
            respond_from_catalog(node, request);
    }
}

void dispatch_sweep(struct node *node)
{
    struct requests *table = &node->requests;
    if (!table->count || !env_due(&node->env, table->sweep_at_ms))
        return;
    table->sweep_at_ms = node->env.now.steady_ms + SWEEP_MS / 2;
    env_due(&node->env, table->sweep_at_ms);
    for (struct inbound *each = table->connections; each; each = each->hh.next)
        sweep(node, each);
    sweep(node, &table->loopback);
}
