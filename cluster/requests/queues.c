/* Making, changing and deleting queues and their groups.
 *
 * Each operation says how the catalog should look. If it does, that is the answer; if not, the
 * difference is written with a compare-and-swap and the operation is decided again. So a conflict,
 * and a client's retry, need no handling of their own. */
#include "cluster/requests/handlers.h"

#include "base/random.h"
#include "cluster/catalog/settings.h"
#include "cluster/catalog/warnings.h"
#include "proto/copies.h"
#include "proto/part.h"

enum {
    MAX_LISTED = 1000,
    MAX_LISTED_BYTES = 2 << 20,
    /* What a label, group or route takes once decoded. A client refuses a frame that grows too
     * much. */
    DECODED_ROW_BYTES = 160,
    MAKE_FAIR_RETRY_MS = 1000,
};

/* The dead-letter queue whose record is read together with that of the request's own queue. */
static struct slice dead_letter_read(const Wire__Request *message)
{
    bool put = message->op_case == WIRE__REQUEST__OP_CREATE_QUEUE ||
               message->op_case == WIRE__REQUEST__OP_UPDATE_QUEUE;
    const Wire__Settings *given = put ? message->create_queue->settings : NULL;
    return given ? binary_slice(given->dead_letter) : (struct slice){0};
}

struct txn *queues_read_for(const Wire__Request *message)
{
    struct txn *txn = txn_create(TXN_READ, METADATA_GET);
    txn_read(txn, key_of_queue(binary_slice(operation_queue_name(message))));
    struct slice dead_letter = dead_letter_read(message);
    if (name_valid(dead_letter.data, dead_letter.size))
        txn_read(txn, key_of_queue(dead_letter));
    return txn;
}

const Wire__Queue *queues_named(const struct node *node, const struct request *request)
{
    return catalog_live_queue(&node->catalog,
                              binary_slice(operation_queue_name(request->call.request)));
}

/* Refuses and frees the request if its queue is being imported, is a copy, or is missing and
 * `needed`. */
static bool may_change(struct request *request, const Wire__Queue *queue, bool needed)
{
    ProtobufCBinaryData name = operation_queue_name(request->call.request);
    if (queue && queue->importing)
        request_fail(request, WIRE__STATUS__BUSY, STILL_IMPORTING, (int)name.len,
                     (const char *)name.data);
    else if (queue && queue_is_copy(queue))
        request_fail(request, WIRE__STATUS__INVALID, IS_A_COPY, (int)name.len,
                     (const char *)name.data);
    else if (!queue && needed)
        request_fail(request, WIRE__STATUS__NO_QUEUE,
                     "there is no queue %.*s; `shardq queue list` shows those there are",
                     (int)name.len, (const char *)name.data);
    else
        return true;
    return false;
}

static Wire__Queue *with_routes(struct node *node, struct request *request,
                                const Wire__Queue *stored)
{
    Wire__Queue *queue = request_allocate(request, sizeof(*queue));
    *queue = *stored;
    queue->n_routes = stored->settings->partitions;
    queue->routes = request_allocate(request, queue->n_routes * sizeof(void *));
    for (size_t i = 0; i < queue->n_routes; i++) {
        queue->routes[i] = request_allocate(request, sizeof(Wire__Route));
        *queue->routes[i] = routing_route(node, stored->id + i);
    }
    return queue;
}

/* The swap of a queue's record. Partitions' records may be added to it. */
static struct txn *swap_queue(struct node *node, struct slice name, const Wire__QueueRecord *record)
{
    const struct queue_entry *stored = catalog_queue(&node->catalog, name);
    struct txn *txn = txn_create(TXN_WRITE, METADATA_SWAP);
    txn_check(txn, key_of_queue(name), stored ? stored->revision : 0);
    txn_write(txn, key_of_queue(name), &record->base);
    return txn;
}

static struct txn *swap_changed(struct node *node, Wire__Queue queue, uint32_t new_groups)
{
    Wire__QueueRecord record = *catalog_queue(&node->catalog, binary_slice(queue.name))->record;
    queue.version++;
    queue.updated_at_ms = node->env.now.wall_ms;
    record.queue = &queue;
    record.last_group_id += new_groups;
    return swap_queue(node, binary_slice(queue.name), &record);
}

/* Nobody waits for this write, because a send must not depend on etcd. If it fails, a later look-up
 * tries again. It happens once in a queue's life, so that an operator can turn `fair` off for good.
 */
static void make_fair(struct node *node, struct request *request, const Wire__Queue *queue)
{
    struct queue_entry *entry = catalog_queue(&node->catalog, binary_slice(queue->name));
    if (!queue->settings->unordered || queue->made_fair || queue->importing ||
        queue_is_copy(queue) || node->catalog.cluster->format < FORMAT_OF_TENANTS ||
        node->metadata.down || node->env.now.steady_ms < entry->make_fair_at_ms)
        return;
    entry->make_fair_at_ms = node->env.now.steady_ms + MAKE_FAIR_RETRY_MS;
    Wire__Settings settings = *queue->settings;
    Wire__Queue changed = *queue;
    changed.settings = &settings;
    changed.made_fair = settings.fair = true;
    struct txn *txn = swap_changed(node, changed, 0);
    txn->purpose = TXN_REFRESH;
    auditing_begin_side_effect(node, request, txn, "fair", "true");
    txn_send(&node->metadata, txn);
}

bool queues_respond_lookup(struct node *node, struct request *request)
{
    const Wire__Queue *queue = queues_named(node, request);
    if (queue && request->call.request->lookup->make_fair)
        make_fair(node, request, queue);
    if (queue)
        request_respond(request, &RESPONSE(QUEUE, queue, with_routes(node, request, queue)));
    return queue != NULL;
}

void queues_answer(struct node *node, struct request *request, const Wire__Queue *queue)
{
    request_answer(request, &RESPONSE(QUEUE, queue, with_routes(node, request, queue)));
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct queue_entry *const *)a)->name, (*(struct queue_entry *const *)b)->name);
}

static bool listed(const struct queue_entry *queue, const Wire__ListQueues *list)
{
    struct slice name = slice_of_text(queue->name);
    struct slice start = {name.data, lesser(name.size, list->prefix.len)};
    size_t shared = lesser(name.size, list->after.len);
    int order = shared ? memcmp(name.data, list->after.data, shared) : 0;
    return slice_equal(start, binary_slice(list->prefix)) &&
           (order > 0 || (order == 0 && name.size > list->after.len));
}

bool queues_respond_list(struct node *node, struct request *request)
{
    const Wire__ListQueues *list = request->call.request->list_queues;
    VECTOR(struct queue_entry *) found = {0};
    for (struct queue_entry *queue = node->catalog.queues; queue; queue = queue->hh.next)
        if (listed(queue, list) &&
            rights_allow(&node->env, &request->call, ACCESS_MONITOR, slice_of_text(queue->name)))
            VECTOR_PUSH(&found, queue);
    if (found.count)
        qsort(found.items, found.count, sizeof(void *), by_name);

    size_t count =
        lesser(found.count, list->max_count ? lesser(list->max_count, MAX_LISTED) : MAX_LISTED);
    Wire__Queues queues = WIRE__QUEUES__INIT;
    queues.queues = request_allocate(request, count * sizeof(void *));
    for (size_t size = 0; queues.n_queues < count && size < MAX_LISTED_BYTES;) {
        Wire__Queue *queue =
            with_routes(node, request, found.items[queues.n_queues]->record->queue);
        queues.queues[queues.n_queues++] = queue;
        size_t rows = queue->settings->n_labels + queue->n_groups + queue->n_routes;
        size += wire__queue__get_packed_size(queue) + rows * DECODED_ROW_BYTES;
    }
    queues.more = queues.n_queues < found.count;
    request_respond(request, &RESPONSE(QUEUES, queues, &queues));
    VECTOR_FREE(&found);
    return true;
}

void queues_write_new(struct node *node, struct request *request, Wire__Queue queue)
{
    if (!node->catalog.ring) {
        request_fail(request, WIRE__STATUS__UNAVAILABLE, "%s", node_problem(node));
        return;
    }
    queue.id =
        PARTITION_ID_BIT |
        random_below(&node->env.random, PARTITION_ID_BIT / LIMIT_PARTITIONS) * LIMIT_PARTITIONS;
    queue.updated_at_ms = node->env.now.wall_ms;
    Wire__QueueRecord record = WIRE__QUEUE_RECORD__INIT;
    record.queue = &queue;
    record.last_group_id = (uint32_t)queue.version; /* each group ever made has raised it by one */

    struct txn *txn = swap_queue(node, binary_slice(queue.name), &record);
    Wire__PartitionRecord partition = WIRE__PARTITION_RECORD__INIT;
    partition.queue = queue.name;
    partition.stripe = queue.settings->stripe;
    for (uint32_t i = 0; i < queue.settings->partitions; i++) {
        /* The records of deleted partitions stay, so this keeps an id from being used twice. */
        txn_check(txn, key_of_partition(queue.id + i), 0);
        txn_write(txn, key_of_partition(queue.id + i), &partition.base);
    }
    txn_send_for(&node->metadata, txn, request);
}

static void write_new_queue(struct node *node, struct request *request, struct slice name,
                            Wire__Settings settings)
{
    Wire__Group group = WIRE__GROUP__INIT;
    Wire__Group *groups[] = {&group};
    group.id = 1;
    group.name = binary_of(slice_of_text(DEFAULT_GROUP));
    Wire__Queue queue = WIRE__QUEUE__INIT;
    queue.name = binary_of(name);
    queue.version = 1;
    queue.settings = &settings;
    queue.n_groups = 1;
    queue.groups = groups;
    queue.created_at_ms = node->env.now.wall_ms;
    queues_write_new(node, request, queue);
}

void queues_write_changed(struct node *node, struct request *request, Wire__Queue queue,
                          uint32_t new_groups)
{
    txn_send_for(&node->metadata, swap_changed(node, queue, new_groups), request);
}

/* A dead-letter queue that the request keeps, and does not name, is known only once its queue has
 * been read. The name is noted in the request's settings, where it changes nothing because `fields`
 * does not list it. Then both records are read, and the request is decided again. */
static void read_dead_letter(struct node *node, struct request *request, struct slice name)
{
    Wire__PutQueue *put = request->call.request->create_queue;
    if (!put->settings) {
        put->settings = request_allocate(request, sizeof(*put->settings));
        wire__settings__init(put->settings);
    }
    uint8_t *copy = memory_must(arena_copy(&request->arena, name.data, name.size));
    put->settings->dead_letter = (ProtobufCBinaryData){name.size, copy};
    txn_send_for(&node->metadata, queues_read_for(request->call.request), request);
}

static void write_dead_letter(struct node *node, struct request *request,
                              const Wire__Settings *source)
{
    struct slice name = binary_slice(source->dead_letter);
    Wire__Settings settings = settings_default();
    settings.unordered = source->unordered;
    request->writes_dead_letter = true;
    if (rights_admit_dead_letter(request, name))
        write_new_queue(node, request, name, settings);
}

static void answer_put(struct node *node, struct request *request, const Wire__Queue *queue)
{
    Wire__Response response = RESPONSE(QUEUE, queue, with_routes(node, request, queue));
    warnings_add(&response, &request->arena, &node->catalog, request->call.request->create_queue,
                 queue->settings, request->shortens_ttl);
    request_answer(request, &response);
}

/* A missing dead-letter queue is created first, even if nothing else is to change. That it exists
 * is believed only after a fresh read, since the catalog may not have heard of its deletion. */
void queues_decide_put(struct node *node, struct request *request)
{
    const Wire__Queue *queue = queues_named(node, request);
    bool update = request->call.request->op_case == WIRE__REQUEST__OP_UPDATE_QUEUE;
    if (!may_change(request, queue, update))
        return;
    const Wire__PutQueue *put = request->call.request->create_queue;
    Wire__Settings settings = queue ? *queue->settings : settings_default();
    const char *error = settings_change(&settings, put, update, node->catalog.cluster);
    error = error ? error : settings_relabel(&settings, put, &request->arena);
    struct slice dead_letter = binary_slice(settings.dead_letter);
    bool unchanged = !error && queue && settings_equal(&settings, queue->settings);
    if (error) {
        request_fail(request, WIRE__STATUS__INVALID, "%s", error);
    } else if (queue && !update && !unchanged) {
        request_fail(
            request, WIRE__STATUS__EXISTS,
            "queue %.*s exists with other settings; change them with `shardq queue update`",
            (int)put->name.len, (char *)put->name.data);
    } else if (dead_letter.size &&
               !slice_equal(dead_letter, dead_letter_read(request->call.request))) {
        read_dead_letter(node, request, dead_letter);
    } else if (dead_letter.size && !catalog_live_queue(&node->catalog, dead_letter)) {
        write_dead_letter(node, request, &settings);
    } else if (unchanged) {
        answer_put(node, request, queue);
    } else if (queue) {
        uint64_t ttl_ms = queue->settings->ttl_ms;
        request->shortens_ttl = settings.ttl_ms && (!ttl_ms || settings.ttl_ms < ttl_ms);
        Wire__Queue changed = *queue;
        changed.settings = &settings;
        queues_write_changed(node, request, changed, 0);
    } else {
        write_new_queue(node, request, binary_slice(put->name), settings);
    }
}

/* The queue does not exist, or queues_respond_lookup() would have answered. */
void queues_decide_lookup(struct node *node, struct request *request)
{
    const Wire__Lookup *lookup = request->call.request->lookup;
    if (may_change(request, NULL, !lookup->create))
        write_new_queue(node, request, binary_slice(lookup->name), settings_default());
}

void queues_decide_delete(struct node *node, struct request *request)
{
    const Wire__Queue *queue = queues_named(node, request);
    uint64_t id = request->call.request->delete_queue->id;
    if (!queue || queue->id != id) {
        request_answer(request, &(Wire__Response)WIRE__RESPONSE__INIT);
        return;
    }
    Wire__QueueRecord record = WIRE__QUEUE_RECORD__INIT;
    Wire__PartitionRecord partition = WIRE__PARTITION_RECORD__INIT;
    record.deleted = partition.deleted = true;
    struct txn *txn = swap_queue(node, binary_slice(queue->name), &record);
    for (uint32_t i = 0; i < queue->settings->partitions; i++)
        txn_write(txn, key_of_partition(id + i), &partition.base);
    txn_send_for(&node->metadata, txn, request);
}

void queues_decide_group(struct node *node, struct request *request)
{
    const Wire__Queue *queue = queues_named(node, request);
    bool wanted = request->call.request->op_case == WIRE__REQUEST__OP_CREATE_GROUP;
    if (!may_change(request, queue, true))
        return;
    Wire__Group group = WIRE__GROUP__INIT;
    group.id = catalog_queue(&node->catalog, binary_slice(queue->name))->record->last_group_id + 1;
    group.name = request->call.request->create_group->group;
    group.awaits_commit = request->call.request->create_group->awaits_commit &&
                          node->catalog.cluster->format >= FORMAT_OF_LOGS;
    Wire__Group *groups[LIMIT_GROUPS + 1];
    Wire__Queue changed = *queue;
    changed.groups = groups;
    changed.n_groups = 0;
    for (size_t i = 0; i < queue->n_groups && i < LIMIT_GROUPS; i++)
        if (!slice_equal(binary_slice(queue->groups[i]->name), binary_slice(group.name)))
            groups[changed.n_groups++] = queue->groups[i];
    bool exists = changed.n_groups < queue->n_groups;
    if (wanted)
        groups[changed.n_groups++] = &group;

    if (!name_valid(group.name.data, group.name.len))
        request_fail(request, WIRE__STATUS__INVALID, "a group's name is " NAME_RULE);
    else if (exists == wanted)
        queues_answer(node, request, queue);
    else if (changed.n_groups > LIMIT_GROUPS)
        request_fail(request, WIRE__STATUS__FULL, "a queue may have at most 64 groups");
    else if (!changed.n_groups)
        request_fail(request, WIRE__STATUS__INVALID,
                     "a queue keeps at least one group; create another first, or delete the queue");
    else
        queues_write_changed(node, request, changed, wanted);
}

void queues_decide_pause(struct node *node, struct request *request)
{
    const Wire__Queue *queue = queues_named(node, request);
    const Wire__PauseGroup *asked = request->call.request->pause_group;
    if (!may_change(request, queue, true))
        return;
    Wire__Group *groups[LIMIT_GROUPS];
    Wire__Group group = WIRE__GROUP__INIT;
    Wire__Queue changed = *queue;
    changed.groups = groups;
    changed.n_groups = lesser(queue->n_groups, LIMIT_GROUPS);
    for (size_t i = 0; i < changed.n_groups; i++) {
        groups[i] = queue->groups[i];
        if (slice_equal(binary_slice(groups[i]->name), binary_slice(asked->group))) {
            group = *groups[i];
            groups[i] = &group;
        }
    }
    bool was_paused = group.paused;
    group.paused = asked->paused;
    if (!group.id)
        request_fail(request, WIRE__STATUS__NO_GROUP,
                     "queue %.*s has no such group; `shardq group list` shows those that it has",
                     (int)queue->name.len, (const char *)queue->name.data);
    else if (was_paused == group.paused)
        queues_answer(node, request, queue);
    else
        queues_write_changed(node, request, changed, 0);
}
