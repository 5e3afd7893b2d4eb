/* Checks a request against its access key, by the scope and rights in its operation's row. A
 * request is checked where it enters the cluster. What another node forwards has been checked
 * there, and that node has proved itself a member. */
#include "cluster/requests/handlers.h"

/* Each require_* function refuses the request, and frees it, if its answer is false. */

static bool require_on_queue(struct request *request, unsigned rights, struct slice queue)
{
    const struct access_key *key = request->connection->key;
    if (access_allows(key, rights, queue))
        return true;
    if (!name_valid(queue.data, queue.size))
        request_fail(request, WIRE__STATUS__INVALID, "a queue's name is " NAME_RULE);
    else
        request_fail(request, WIRE__STATUS__DENIED,
                     "access key %s lacks the right %s=%.*s; use another key, or add that to its "
                     "line in --auth-file",
                     key->id, access_right_name(rights), (int)queue.size, (const char *)queue.data);
    return false;
}

static bool require_on_cluster(struct request *request, unsigned rights)
{
    const struct access_key *key = request->connection->key;
    if (access_allows_everywhere(key, rights))
        return true;
    request_fail(request, WIRE__STATUS__DENIED,
                 "access key %s lacks the right %s=*; use another key, or add that to its line in "
                 "--auth-file",
                 key->id, access_right_name(rights));
    return false;
}

static bool require_on_group(struct request *request, struct slice queue, struct slice group)
{
    const struct access_key *key = request->connection->key;
    if (access_rights(key, queue, group) & ACCESS_CONSUME)
        return true;
    if (!name_valid(group.data, group.size))
        request_fail(request, WIRE__STATUS__INVALID, "a group's name is " NAME_RULE);
    else
        request_fail(request, WIRE__STATUS__DENIED,
                     "access key %s lacks the right consume=%.*s/%.*s; use another group or key, "
                     "or add that to its line in --auth-file",
                     key->id, (int)queue.size, (const char *)queue.data, (int)group.size,
                     (const char *)group.data);
    return false;
}

/* A receipt names its group by id, and ids are never reused. A group that has been deleted has
 * nothing left to protect. An id that this node has yet to hear of must not be passed on, because
 * the owner may know it, and does not check what is forwarded. */
static bool require_on_receipts(const struct catalog *catalog, struct request *request,
                                const struct partition *partition)
{
    struct slice queue = binary_slice(partition->record->queue);
    uint32_t id = request->call.request->settle->group_id;
    struct slice group = catalog_group_name(catalog, partition, id);
    if (group.size)
        return require_on_group(request, queue, group);
    if (catalog_queue_of(catalog, partition) &&
        id <= catalog_queue(catalog, queue)->record->last_group_id)
        return true;
    if (partition->coordinator)
        request_fail(request, WIRE__STATUS__NO_GROUP, "the receipt is of no group of this queue");
    else
        request_fail(request, WIRE__STATUS__BUSY, "this node has not heard of the receipt's group");
    return false;
}

/* Whether only a right to consume in some of the queue's groups can admit the request. */
static bool depends_on_group(const struct request *request, unsigned rights, struct slice queue)
{
    const struct access_key *key = request->connection->key;
    return !access_allows(key, rights, queue) && (access_rights_in_some_group(key, queue) & rights);
}

/* A partition that is unknown or deleted has no queue, and routing says just that. */
static bool require_on_partition(const struct catalog *catalog, struct request *request,
                                 unsigned rights)
{
    const struct access_key *key = request->connection->key;
    const Wire__Request *message = request->call.request;
    const struct partition *partition = catalog_partition(catalog, message->partition);
    if (!partition || partition->record->deleted)
        return true;
    struct slice queue = binary_slice(partition->record->queue);
    if (access_allows(key, rights, queue))
        return true;
    if (depends_on_group(request, rights, queue)) {
        if (message->op_case == WIRE__REQUEST__OP_SETTLE)
            return require_on_receipts(catalog, request, partition);
        struct slice group =
            message->group.len ? binary_slice(message->group) : slice_of_text(DEFAULT_GROUP);
        return operation_of(message->op_case)->groupless || require_on_group(request, queue, group);
    }
    if (access_allows(key, ACCESS_MONITOR, queue))
        return require_on_queue(request, rights, queue);
    request_fail(request, WIRE__STATUS__DENIED, "access key %s has no right to that queue",
                 key->id);
    return false;
}

static const Wire__Settings *settings_given(const Wire__Request *message)
{
    switch (message->op_case) {
    case WIRE__REQUEST__OP_CREATE_QUEUE:
    case WIRE__REQUEST__OP_UPDATE_QUEUE:
        return message->create_queue->settings;
    case WIRE__REQUEST__OP_PUT_COPY:
        return message->put_copy->source ? message->put_copy->source->settings : NULL;
    case WIRE__REQUEST__OP_IMPORT_QUEUE:
        return message->import_queue->queue ? message->import_queue->queue->settings : NULL;
    default:
        return NULL;
    }
}

/* Whoever names a dead-letter queue has messages written to it, and may cause it to be created. */
bool rights_admit_dead_letter(struct request *request, struct slice name)
{
    return !request->table->env->keys || request->connection->peer ||
           require_on_queue(request, ACCESS_PRODUCE, name);
}

static bool require_on_named_queue(struct request *request, unsigned rights)
{
    const Wire__Request *message = request->call.request;
    if (message->op_case == WIRE__REQUEST__OP_LOOKUP &&
        (message->lookup->create || message->lookup->make_fair))
        rights = ACCESS_PRODUCE;
    struct slice queue = binary_slice(operation_queue_name(message));
    if (depends_on_group(request, rights, queue) && name_valid(queue.data, queue.size))
        return require_on_group(request, queue, binary_slice(operation_group_name(message)));
    if (!require_on_queue(request, rights, queue))
        return false;
    const Wire__Settings *settings = settings_given(message);
    return !settings || !settings->dead_letter.len ||
           rights_admit_dead_letter(request, binary_slice(settings->dead_letter));
}

bool rights_admit(const struct catalog *catalog, struct request *request)
{
    if (!request->table->env->keys || request->connection->peer)
        return true;
    const struct operation *operation = operation_of(request->call.request->op_case);
    switch (operation->scope) {
    case SCOPE_NODE:
        return true;
    case SCOPE_CLUSTER:
        return require_on_cluster(request, operation->rights);
    case SCOPE_NAMED_QUEUE:
        return require_on_named_queue(request, operation->rights);
    case SCOPE_PARTITION:
        if (operation->rights)
            return require_on_partition(catalog, request, operation->rights);
        break;
    case SCOPE_HANDSHAKE:
    case SCOPE_UNKNOWN:
        break;
    }
    request_fail(request, WIRE__STATUS__DENIED, "no access key may ask for that");
    return false;
}

bool rights_allow(const struct node_env *env, const struct call *call, unsigned rights,
                  struct slice queue)
{
    if (!env->keys)
        return true;
    const struct access_key *key = access_find_mark(env->keys, call->access_key);
    return key && access_allows(key, rights, queue);
}
