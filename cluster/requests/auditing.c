/* Turns requests into parts of the audit log's events, and sends each to the node that logs it.
 *
 * An administrative request is described when it arrives, while its client, key and queue are
 * certain to be there. It is judged only once it has ended, by what the node has done for it and
 * whether or not anybody still waits. A denied request is described when it has ended. */
#include "cluster/requests/handlers.h"

#include "base/text.h"
#include "cluster/audit/details.h"
#include "cluster/audit/event.h"

static char *keep_text(struct request *request, const char *text)
{
    return memory_must(arena_copy(&request->arena, text, strlen(text) + 1));
}

static ProtobufCBinaryData keep_name(struct request *request, struct slice name)
{
    size_t size = lesser(name.size, LIMIT_NAME_BYTES);
    return (ProtobufCBinaryData){
        size, size ? memory_must(arena_copy(&request->arena, name.data, size)) : NULL};
}

struct node_client auditing_client(const struct node *node, const struct request *request)
{
    const struct node_io *io = &node->env.io;
    if (request->forwarded_for)
        return *request->forwarded_for;
    if (request->client || !io->client)
        return (struct node_client){0};
    return io->client(io->context, request->connection_id, request->call.request->caller);
}

static void describe_partition(const struct node *node, struct request *request,
                               Wire__AuditPart *part)
{
    const Wire__Request *message = request->call.request;
    const struct partition *partition = catalog_partition(&node->catalog, message->partition);
    const Wire__Queue *queue = partition ? catalog_queue_of(&node->catalog, partition) : NULL;
    part->partition = (uint32_t)(message->partition % LIMIT_PARTITIONS);
    part->queue_id = message->partition - part->partition;
    part->partitions = queue ? queue->settings->partitions : LIMIT_PARTITIONS;
    part->fanout = message->fanout;
    if (operation_of(message->op_case)->numbered) {
        part->session = message->session;
        part->number = message->number;
    }
    if (!partition)
        return;
    part->event->queue = keep_name(request, binary_slice(partition->record->queue));
    const struct operation *operation = operation_of(message->op_case);
    if (operation->rights == ACCESS_CONSUME && !operation->groupless && !message->group.len)
        part->event->group = binary_of(slice_of_text(DEFAULT_GROUP));
    if (message->op_case == WIRE__REQUEST__OP_SETTLE)
        part->event->group = keep_name(
            request, catalog_group_name(&node->catalog, partition, message->settle->group_id));
}

/* A queue that is made or changed for the sake of some other request. */
static void describe_implicit(struct request *request, Wire__AuditEvent *event, const char *act)
{
    event->act = (char *)act;
    event->details = NULL;
    event->n_details = 0;
    details_add(event, &request->arena, "implicit", "true");
}

static Wire__AuditPart *describe(const struct node *node, struct request *request)
{
    const Wire__Request *message = request->call.request;
    enum operation_scope scope = operation_of(message->op_case)->scope;
    struct node_client client = auditing_client(node, request);
    const struct access_key *key =
        node->env.keys ? access_find_mark(node->env.keys, request->call.access_key) : NULL;
    Wire__AuditEvent *event = request_allocate(request, sizeof(*event));
    wire__audit_event__init(event);
    event->act = "login";
    if (scope != SCOPE_HANDSHAKE && scope != SCOPE_UNKNOWN)
        event->act = (char *)protobuf_c_message_descriptor_get_field(&wire__request__descriptor,
                                                                     message->op_case)
                         ->name;
    event->key_id = key ? keep_text(request, key->id) : "";
    event->address = keep_text(request, client.address);
    event->protocol = client.protocol;
    event->queue = keep_name(request, binary_slice(operation_queue_name(message)));
    event->group = keep_name(request, binary_slice(operation_group_name(message)));
    if (operation_is_administrative(message))
        details_describe(event, &request->arena, message);

    Wire__AuditPart *part = request_allocate(request, sizeof(*part));
    wire__audit_part__init(part);
    part->event = event;
    part->partitions = 1;
    if (scope == SCOPE_PARTITION)
        describe_partition(node, request, part);
    return part;
}

void auditing_begin(struct node *node, struct request *request)
{
    if (operation_is_administrative(request->call.request))
        request->audit = describe(node, request);
}

void auditing_wrote(struct node *node, struct request *request, enum metadata_outcome outcome)
{
    bool dead_letter = request->writes_dead_letter;
    request->writes_dead_letter = false;
    if (!request->audit || outcome == METADATA_CONFLICT)
        return;
    if (!dead_letter) {
        request->effect = outcome == METADATA_DONE ? EFFECT_CERTAIN : EFFECT_POSSIBLE;
        return;
    }
    Wire__AuditEvent event = *request->audit->event;
    describe_implicit(request, &event, "create_queue");
    event.queue = request->call.request->create_queue->settings->dead_letter;
    event.result = outcome == METADATA_DONE ? ACT_OK : ACT_UNKNOWN;
    Wire__AuditPart part = *request->audit;
    part.event = &event;
    acts_add(&node->acts, &part, NULL);
}

void auditing_begin_side_effect(const struct node *node, struct request *request, struct txn *txn,
                                const char *setting, const char *value)
{
    Wire__AuditPart *part = describe(node, request);
    describe_implicit(request, part->event, "update_queue");
    details_add(part->event, &request->arena, setting, value);
    txn->act = audit_copy_part(&txn->arena, part);
}

void auditing_end_side_effect(struct node *node, const struct txn *txn,
                              enum metadata_outcome outcome)
{
    if (!txn->act || outcome == METADATA_CONFLICT)
        return;
    txn->act->event->result = outcome == METADATA_DONE ? ACT_OK : ACT_UNKNOWN;
    acts_add(&node->acts, txn->act, NULL);
}

static const char *refusal_name(struct request *request)
{
    struct buffer name = {0};
    append_lower_case(
        &name,
        protobuf_c_enum_descriptor_get_value(&wire__status__descriptor, request->status)->name);
    buffer_append(&name, "", 1);
    const char *kept = keep_text(request, (const char *)name.data);
    buffer_free(&name);
    return kept;
}

/* NULL if there is nothing to log: the request was redirected, forwarded or put off, and so will be
 * logged where it runs. Producers and consumers ask for their queue and group over and over, so
 * those requests are acts only when they make one. */
static const char *result_of(struct request *request)
{
    const struct operation *operation = operation_of(request->call.request->op_case);
    Wire__Status status = request->answered ? request->status : WIRE__STATUS__UNAVAILABLE;
    if (request->effect == EFFECT_CERTAIN)
        return ACT_OK;
    if (request->effect == EFFECT_POSSIBLE &&
        (status == WIRE__STATUS__UNAVAILABLE || operation->scope != SCOPE_PARTITION))
        return ACT_UNKNOWN;
    /* The command and every mirror each make sure of a switch's steps, which happen once. */
    bool repeats_step =
        request->call.request->op_case == WIRE__REQUEST__OP_PROMOTE && status == WIRE__STATUS__OK;
    if (operation->rights != ACCESS_ADMIN || repeats_step)
        return NULL;
    if (status == WIRE__STATUS__OK)
        return operation->scope == SCOPE_PARTITION ? ACT_OK : ACT_UNCHANGED;
    return status >= WIRE__STATUS__INVALID ? refusal_name(request) : NULL;
}

/* The owner of a queue's first partition logs the events of all its partitions. NULL for this node.
 */
static struct peer *logger_of(const struct node *node, const Wire__AuditPart *part)
{
    const struct partition *first = catalog_partition(&node->catalog, part->queue_id);
    if (!first || node->env.phase != NODE_RUNNING ||
        node->coordinator_env.format < FORMAT_OF_AUDIT_PARTS)
        return NULL;
    struct peer *owner = catalog_live_owner(&node->catalog, first);
    return owner == node->peers.self ? NULL : owner;
}

static void log_denial(struct node *node, struct request *request)
{
    Wire__AuditPart *part = request->audit ? request->audit : describe(node, request);
    part->event->denial = request->denial ? request->denial : WIRE__DENIAL__NO_RIGHT;
    /* A stranger must not be able to make nodes send each other anything. */
    struct peer *logger = request->denial ? NULL : logger_of(node, part);
    if (logger)
        peers_send(&node->peers, logger, &PEER_FRAME(AUDIT_PART, audit_part, part));
    else
        denials_add(&node->denials, part);
}

static void log_act(struct node *node, struct request *request)
{
    Wire__AuditPart *part = request->audit;
    part->event->result = (char *)result_of(request);
    if (!part->event->result)
        return;
    if (request->call.request->op_case == WIRE__REQUEST__OP_LOOKUP)
        describe_implicit(request, part->event, "create_queue");
    if (request->counted) {
        part->event->counted_case = WIRE__AUDIT_EVENT__COUNTED_COUNT;
        part->event->count = request->count;
    }
    struct peer *logger = logger_of(node, part);
    if (logger)
        acts_send(&node->acts, part, logger);
    else
        acts_add(&node->acts, part, NULL);
}

void auditing_step(struct node *node)
{
    for (struct request *request; (request = node->requests.ended);) {
        if (request_was_denied(request))
            log_denial(node, request);
        else
            log_act(node, request);
        request_dispose(request);
    }
}

void auditing_take_part(struct node *node, struct peer *from, const Wire__AuditPart *part)
{
    if (!part->event || part->partition >= LIMIT_PARTITIONS)
        return;
    if (!part->event->denial)
        acts_add(&node->acts, part, from);
    else if ((unsigned)part->event->protocol < COUNTED_PROTOCOLS)
        denials_add(&node->denials, part);
}
