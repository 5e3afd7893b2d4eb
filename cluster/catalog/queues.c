/* Making, changing and deleting queues and their groups.
 *
 * Each operation says how the catalog should look. If it does, that is the answer; if not, the
 * difference is written with a compare-and-swap and the operation is decided again. So a conflict,
 * and a client's retry, need no handling of their own. */
#include "cluster/catalog/queues.h"

#include "base/random.h"
#include "cluster/catalog/settings.h"
#include "proto/part.h"

enum {
    MAX_LISTED = 1000,
    MAX_LISTED_BYTES = 2 << 20,
    /* Of a label, group or route, however short. A client refuses what grows too much in decoding.
     */
    DECODED_ROW_BYTES = 160,
};

struct slice queue_name(const Wire__Request *message)
{
    switch (message->op_case) {
    case WIRE__REQUEST__OP_LOOKUP:
        return binary_slice(message->lookup->name);
    case WIRE__REQUEST__OP_CREATE_QUEUE:
    case WIRE__REQUEST__OP_UPDATE_QUEUE:
        return binary_slice(message->create_queue->name);
    case WIRE__REQUEST__OP_DELETE_QUEUE:
        return binary_slice(message->delete_queue->name);
    case WIRE__REQUEST__OP_IMPORT_QUEUE:
        return message->import_queue->queue ? binary_slice(message->import_queue->queue->name)
                                            : (struct slice){0};
    default:
        return binary_slice(message->create_group->queue);
    }
}

/* The dead-letter queue whose record is read together with that of the request's own queue. */
static struct slice dead_letter_read(const Wire__Request *message)
{
    bool put = message->op_case == WIRE__REQUEST__OP_CREATE_QUEUE ||
               message->op_case == WIRE__REQUEST__OP_UPDATE_QUEUE;
    const Wire__Settings *given = put ? message->create_queue->settings : NULL;
    return given ? binary_slice(given->dead_letter) : (struct slice){0};
}

struct query *queues_read_for(struct node *node, struct request *request)
{
    const Wire__Request *message = request->call.request;
    if (message->op_case == WIRE__REQUEST__OP_LIST_QUEUES)
        return query_create(QUERY_READ, METADATA_LIST);
    struct slice name = queue_name(message);
    if (!name_valid(name.data, name.size)) {
        request_fail(node, request, WIRE__STATUS__INVALID, "a queue's name is " NAME_RULE);
        return NULL;
    }
    struct query *query = query_create(QUERY_READ, METADATA_GET);
    query_check(query, key_of_queue(name), 0);
    struct slice dead_letter = dead_letter_read(message);
    if (name_valid(dead_letter.data, dead_letter.size))
        query_check(query, key_of_queue(dead_letter), 0);
    return query;
}

static void *allocate(struct request *request, size_t size)
{
    return memory_must(arena_allocate(&request->arena, size));
}

static Wire__Queue *with_routes(struct node *node, struct request *request,
                                const Wire__Queue *stored)
{
    Wire__Queue *queue = allocate(request, sizeof(*queue));
    *queue = *stored;
    queue->n_routes = stored->settings->partitions;
    queue->routes = allocate(request, queue->n_routes * sizeof(void *));
    for (size_t i = 0; i < queue->n_routes; i++) {
        queue->routes[i] = allocate(request, sizeof(Wire__Route));
        *queue->routes[i] = routing_route(node, stored->id + i);
    }
    return queue;
}

static void respond_queue(struct node *node, struct request *request, const Wire__Queue *queue)
{
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.result_case = WIRE__RESPONSE__RESULT_QUEUE;
    response.queue = with_routes(node, request, queue);
    request_respond(node, request, &response);
}

void queues_answer(struct node *node, struct request *request, const Wire__Queue *queue)
{
    respond_queue(node, request, queue);
    request_free(node, request);
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(struct queue *const *)a)->name, (*(struct queue *const *)b)->name);
}

static bool listed(const struct queue *queue, const Wire__ListQueues *list)
{
    struct slice name = slice_of_text(queue->name);
    struct slice start = {name.data, lesser(name.size, list->prefix.len)};
    size_t shared = lesser(name.size, list->after.len);
    int order = shared ? memcmp(name.data, list->after.data, shared) : 0;
    return !queue->record->deleted && slice_equal(start, binary_slice(list->prefix)) &&
           (order > 0 || (order == 0 && name.size > list->after.len));
}

static void respond_list(struct node *node, struct request *request)
{
    const Wire__ListQueues *list = request->call.request->list_queues;
    VECTOR(struct queue *) found = {0};
    for (struct queue *queue = node->queues; queue; queue = queue->hh.next)
        if (listed(queue, list) && rights_to_see(node, &request->call, slice_of_text(queue->name)))
            VECTOR_PUSH(&found, queue);
    if (found.count)
        qsort(found.items, found.count, sizeof(void *), by_name);

    size_t count =
        lesser(found.count, list->max_count ? lesser(list->max_count, MAX_LISTED) : MAX_LISTED);
    Wire__Queues queues = WIRE__QUEUES__INIT;
    queues.queues = allocate(request, count * sizeof(void *));
    for (size_t size = 0; queues.n_queues < count && size < MAX_LISTED_BYTES;) {
        Wire__Queue *queue =
            with_routes(node, request, found.items[queues.n_queues]->record->queue);
        queues.queues[queues.n_queues++] = queue;
        size_t rows = queue->settings->n_labels + queue->n_groups + queue->n_routes;
        size += wire__queue__get_packed_size(queue) + rows * DECODED_ROW_BYTES;
    }
    queues.more = queues.n_queues < found.count;
    Wire__Response response = WIRE__RESPONSE__INIT;
    response.result_case = WIRE__RESPONSE__RESULT_QUEUES;
    response.queues = &queues;
    request_respond(node, request, &response);
    VECTOR_FREE(&found);
}

bool queues_respond_from_catalog(struct node *node, struct request *request)
{
    const Wire__Request *message = request->call.request;
    if (message->op_case == WIRE__REQUEST__OP_LIST_QUEUES) {
        respond_list(node, request);
        return true;
    }
    if (message->op_case != WIRE__REQUEST__OP_LOOKUP)
        return false;
    const Wire__Queue *queue = catalog_live_queue(node, queue_name(message));
    if (queue)
        respond_queue(node, request, queue);
    return queue != NULL;
}

/* The swap of a queue's record. Partitions' records may be added to it. */
static struct query *swap_queue(struct node *node, struct request *request, struct slice name,
                                const Wire__QueueRecord *record)
{
    const struct queue *stored = catalog_queue(node, name);
    struct query *query = query_create(QUERY_WRITE, METADATA_SWAP);
    query->request = request;
    query_check(query, key_of_queue(name), stored ? stored->revision : 0);
    query_write(query, key_of_queue(name), &record->base);
    return query;
}

void queues_write_new(struct node *node, struct request *request, Wire__Queue queue)
{
    if (!node->ring) {
        request_fail(node, request, WIRE__STATUS__UNAVAILABLE, "%s", node_problem(node));
        return;
    }
    queue.id = PARTITION_ID_BIT |
               random_below(&node->random, PARTITION_ID_BIT / LIMIT_PARTITIONS) * LIMIT_PARTITIONS;
    queue.updated_at_ms = node->now.wall_ms;
    Wire__QueueRecord record = WIRE__QUEUE_RECORD__INIT;
    record.queue = &queue;
    record.last_group_id = (uint32_t)queue.version; /* each group ever made has raised it by one */

    struct query *query = swap_queue(node, request, binary_slice(queue.name), &record);
    Wire__PartitionRecord partition = WIRE__PARTITION_RECORD__INIT;
    partition.queue = queue.name;
    partition.stripe = queue.settings->stripe;
    for (uint32_t i = 0; i < queue.settings->partitions; i++) {
        /* The records of deleted partitions stay, so this keeps an id from being used twice. */
        query_check(query, key_of_partition(queue.id + i), 0);
        query_write(query, key_of_partition(queue.id + i), &partition.base);
    }
    query_send(node, query);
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
    queue.created_at_ms = node->now.wall_ms;
    queues_write_new(node, request, queue);
}

void queues_write_changed(struct node *node, struct request *request, Wire__Queue queue,
                          uint32_t new_groups)
{
    Wire__QueueRecord record = *catalog_queue(node, binary_slice(queue.name))->record;
    queue.version++;
    queue.updated_at_ms = node->now.wall_ms;
    record.queue = &queue;
    record.last_group_id += new_groups;
    query_send(node, swap_queue(node, request, binary_slice(queue.name), &record));
}

/* A dead-letter queue that the request keeps, and does not name, is known only once its queue has
 * been read. The name is noted in the request's settings, where it changes nothing because `fields`
 * does not list it. Then both records are read, and the request is decided again. */
static void read_dead_letter(struct node *node, struct request *request, struct slice name)
{
    Wire__PutQueue *put = request->call.request->create_queue;
    if (!put->settings) {
        put->settings = allocate(request, sizeof(*put->settings));
        wire__settings__init(put->settings);
    }
    uint8_t *copy = memcpy(allocate(request, name.size), name.data, name.size);
    put->settings->dead_letter = (ProtobufCBinaryData){name.size, copy};
    struct query *query = queues_read_for(node, request);
    query->request = request;
    query_send(node, query);
}

static void write_dead_letter(struct node *node, struct request *request,
                              const Wire__Settings *source)
{
    struct slice name = binary_slice(source->dead_letter);
    Wire__Settings settings = settings_default();
    settings.unordered = source->unordered;
    if (rights_admit_dead_letter(node, request, name))
        write_new_queue(node, request, name, settings);
}

/* A missing dead-letter queue is created first, even if nothing else is to change. That it exists
 * is believed only after a fresh read, since the catalog may not have heard of its deletion. */
static void put_queue(struct node *node, struct request *request, const Wire__Queue *queue,
                      bool update)
{
    const Wire__PutQueue *put = request->call.request->create_queue;
    Wire__Settings settings = queue ? *queue->settings : settings_default();
    const char *error = settings_change(&settings, put, update, node->cluster);
    error = error ? error : settings_relabel(&settings, put, &request->arena);
    struct slice dead_letter = binary_slice(settings.dead_letter);
    bool unchanged = !error && queue && settings_equal(&settings, queue->settings);
    if (error) {
        request_fail(node, request, WIRE__STATUS__INVALID, "%s", error);
    } else if (queue && !update && !unchanged) {
        request_fail(
            node, request, WIRE__STATUS__EXISTS,
            "queue %.*s exists with other settings; change them with `shardq queue update`",
            (int)put->name.len, (char *)put->name.data);
    } else if (dead_letter.size &&
               !slice_equal(dead_letter, dead_letter_read(request->call.request))) {
        read_dead_letter(node, request, dead_letter);
    } else if (dead_letter.size && !catalog_live_queue(node, dead_letter)) {
        write_dead_letter(node, request, &settings);
    } else if (unchanged) {
        queues_answer(node, request, queue);
    } else if (queue) {
        Wire__Queue changed = *queue;
        changed.settings = &settings;
        queues_write_changed(node, request, changed, 0);
    } else {
        write_new_queue(node, request, binary_slice(put->name), settings);
    }
}

static void delete_queue(struct node *node, struct request *request, const Wire__Queue *queue)
{
    uint64_t id = request->call.request->delete_queue->id;
    if (!queue || queue->id != id) {
        Wire__Response done = WIRE__RESPONSE__INIT;
        request_answer(node, request, &done);
        return;
    }
    Wire__QueueRecord record = WIRE__QUEUE_RECORD__INIT;
    Wire__PartitionRecord partition = WIRE__PARTITION_RECORD__INIT;
    record.deleted = partition.deleted = true;
    struct query *query = swap_queue(node, request, binary_slice(queue->name), &record);
    for (uint32_t i = 0; i < queue->settings->partitions; i++)
        query_write(query, key_of_partition(id + i), &partition.base);
    query_send(node, query);
}

static void change_group(struct node *node, struct request *request, const Wire__Queue *queue,
                         bool wanted)
{
    Wire__Group group = WIRE__GROUP__INIT;
    group.id = catalog_queue(node, binary_slice(queue->name))->record->last_group_id + 1;
    group.name = request->call.request->create_group->group;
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
        request_fail(node, request, WIRE__STATUS__INVALID, "a group's name is " NAME_RULE);
    else if (exists == wanted)
        queues_answer(node, request, queue);
    else if (changed.n_groups > LIMIT_GROUPS)
        request_fail(node, request, WIRE__STATUS__FULL, "a queue may have at most 64 groups");
    else if (!changed.n_groups)
        request_fail(node, request, WIRE__STATUS__INVALID,
                     "a queue keeps at least one group; create another first, or delete the queue");
    else
        queues_write_changed(node, request, changed, wanted);
}

void queues_decide(struct node *node, struct request *request)
{
    const Wire__Request *message = request->call.request;
    Wire__Request__OpCase op = message->op_case;
    if (queues_respond_from_catalog(node, request)) {
        request_free(node, request);
        return;
    }
    struct slice name = queue_name(message);
    const Wire__Queue *queue = catalog_live_queue(node, name);
    if (op == WIRE__REQUEST__OP_DELETE_QUEUE)
        delete_queue(node, request, queue);
    else if (op == WIRE__REQUEST__OP_IMPORT_QUEUE)
        imports_decide(node, request, queue);
    else if (queue && queue->importing)
        request_fail(node, request, WIRE__STATUS__BUSY, STILL_IMPORTING, (int)name.size,
                     (const char *)name.data);
    else if (op == WIRE__REQUEST__OP_CREATE_QUEUE ||
             (op == WIRE__REQUEST__OP_UPDATE_QUEUE && queue))
        put_queue(node, request, queue, op == WIRE__REQUEST__OP_UPDATE_QUEUE);
    else if (op == WIRE__REQUEST__OP_LOOKUP && message->lookup->create)
        write_new_queue(node, request, name, settings_default());
    else if (queue)
        change_group(node, request, queue, op == WIRE__REQUEST__OP_CREATE_GROUP);
    else
        request_fail(node, request, WIRE__STATUS__NO_QUEUE,
                     "there is no queue %.*s; `shardq queue list` shows those there are",
                     (int)name.size, (const char *)name.data);
}
