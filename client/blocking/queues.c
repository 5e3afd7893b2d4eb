/* Making, changing, listing and describing queues and their groups. */
#include "client/blocking/queues.h"

#include "client/blocking/client.h"
#include "proto/holds.h"
#include "proto/settings.h"

enum {
    /* shardq_settings has the first fields of Settings, and never gets more. SHARDQ_SET_x is 1
     * shifted by the field's number. */
    SETTINGS_FIELDS = 13,
};

/* shardq_queue has a released layout, and cannot grow. So the answer and its settings are stored
 * just before its routes, where functions find them. */
struct described_routes {
    const Wire__Queue *answer;
    const Wire__Settings *settings;
    shardq_route routes[];
};

/* Likewise, what shardq_partition_state has no member for lies just before its groups. */
struct described_groups {
    const Wire__PartitionState *answer;
    size_t hold_count;
    shardq_hold holds[HOLD_KINDS];
    size_t tenant_count;
    shardq_tenant tenants[LIMIT_BUSIEST_TENANTS];
    shardq_group_state groups[];
};

static bool pack_labels(struct arena *arena, const shardq_settings *from, Wire__Settings *to)
{
    Wire__Label *labels = arena_allocate(arena, from->label_count * sizeof(*labels));
    to->labels = arena_allocate(arena, from->label_count * sizeof(*to->labels));
    if (!labels || !to->labels)
        return false;
    for (; to->n_labels < from->label_count; to->n_labels++) {
        Wire__Label *label = to->labels[to->n_labels] = &labels[to->n_labels];
        wire__label__init(label);
        label->name = binary_of_bytes(from->labels[to->n_labels].name);
        label->value = binary_of_bytes(from->labels[to->n_labels].value);
    }
    return true;
}

static shardq_status put_queue(shardq_client *client, Wire__Request__OpCase op, const char *queue,
                               const shardq_settings *given, uint32_t fields)
{
    shardq_settings from = given ? *given : (shardq_settings){0};
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    settings.partitions = from.partitions;
    settings.unordered = from.unordered;
    settings.stripe = from.stripe;
    settings.lease_ms = from.lease_ms;
    settings.max_deliveries = from.max_deliveries;
    settings.dead_letter = binary_of_text(from.dead_letter);
    settings.dedup_window_ms = from.dedup_window_ms;
    settings.ttl_ms = from.ttl_ms;
    settings.retain_ms = from.retain_ms;
    settings.paused = from.paused;
    settings.delay_ms = from.delay_ms;
    settings.rate = from.rate;

    uint32_t numbers[SETTINGS_FIELDS];
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = binary_of_text(queue);
    put.settings = &settings;
    put.fields = numbers;
    for (uint32_t number = 1; number <= SETTINGS_FIELDS; number++)
        if (fields & 1U << number)
            numbers[put.n_fields++] = number;
    Wire__Request request = REQUEST_OF(CREATE_QUEUE, create_queue, &put);
    request.op_case = op;

    struct arena arena = {0};
    shardq_status status = pack_labels(&arena, &from, &settings) ? client_command(client, &request)
                                                                 : client_out_of_memory(client);
    arena_free(&arena);
    return status;
}

shardq_status shardq_queue_create(shardq_client *client, const char *queue,
                                  const shardq_settings *settings, uint32_t fields)
{
    return put_queue(client, WIRE__REQUEST__OP_CREATE_QUEUE, queue, settings, fields);
}

shardq_status shardq_queue_update(shardq_client *client, const char *queue,
                                  const shardq_settings *settings, uint32_t fields)
{
    return put_queue(client, WIRE__REQUEST__OP_UPDATE_QUEUE, queue, settings, fields);
}

static shardq_status put_queue_by_name(shardq_client *client, Wire__Request__OpCase op,
                                       const char *queue, const shardq_setting *given, size_t count)
{
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = binary_of_text(queue);
    put.settings = &settings;
    put.fields = calloc(count + 1, sizeof(*put.fields));
    if (!put.fields)
        return client_out_of_memory(client);
    for (; put.n_fields < count; given++) {
        const struct setting *setting = setting_named(given->name ? given->name : "");
        if (!setting || given->number > setting_capacity(setting))
            break;
        setting_set(setting, &settings,
                    (struct setting_value){given->number, {given->text.data, given->text.size}});
        put.fields[put.n_fields++] = setting_field_number(setting);
    }
    Wire__Request request = REQUEST_OF(CREATE_QUEUE, create_queue, &put);
    request.op_case = op;
    shardq_status status =
        put.n_fields == count
            ? client_command(client, &request)
            : client_fail(client, SHARDQ_INVALID,
                          "a setting has an unknown name, or a value too large for its type");
    free(put.fields);
    return status;
}

shardq_status shardq_queue_create_with(shardq_client *client, const char *queue,
                                       const shardq_setting *settings, size_t count)
{
    return put_queue_by_name(client, WIRE__REQUEST__OP_CREATE_QUEUE, queue, settings, count);
}

shardq_status shardq_queue_update_with(shardq_client *client, const char *queue,
                                       const shardq_setting *settings, size_t count)
{
    return put_queue_by_name(client, WIRE__REQUEST__OP_UPDATE_QUEUE, queue, settings, count);
}

static const struct described_routes *routes_of(const shardq_queue *queue)
{
    return (const void *)((const char *)queue->routes - offsetof(struct described_routes, routes));
}

shardq_setting shardq_queue_setting(const shardq_queue *queue, const char *name)
{
    const struct setting *setting = setting_named(name ? name : "");
    if (!setting)
        return (shardq_setting){0};
    struct setting_value value = setting_get(setting, routes_of(queue)->settings);
    return (shardq_setting){setting->name, value.number, {value.text.data, value.text.size}};
}

shardq_status shardq_queue_delete(shardq_client *client, const char *queue)
{
    Wire__DeleteQueue deletion = WIRE__DELETE_QUEUE__INIT;
    deletion.name = binary_of_text(queue);
    Wire__Request request = REQUEST_OF(DELETE_QUEUE, delete_queue, &deletion);
    return client_command(client, &request);
}

static shardq_status change_group(shardq_client *client, Wire__Request__OpCase op,
                                  const char *queue, const char *group)
{
    Wire__ChangeGroup change = WIRE__CHANGE_GROUP__INIT;
    change.queue = binary_of_text(queue);
    change.group = binary_of_text(group ? group : DEFAULT_GROUP);
    Wire__Request request = REQUEST_OF(CREATE_GROUP, create_group, &change);
    request.op_case = op;
    return client_command(client, &request);
}

shardq_status shardq_group_create(shardq_client *client, const char *queue, const char *group)
{
    return change_group(client, WIRE__REQUEST__OP_CREATE_GROUP, queue, group);
}

shardq_status shardq_group_delete(shardq_client *client, const char *queue, const char *group)
{
    return change_group(client, WIRE__REQUEST__OP_DELETE_GROUP, queue, group);
}

shardq_status shardq_group_pause(shardq_client *client, const char *queue, const char *group,
                                 bool paused)
{
    Wire__PauseGroup pause = WIRE__PAUSE_GROUP__INIT;
    pause.queue = binary_of_text(queue);
    pause.group = binary_of_text(group ? group : DEFAULT_GROUP);
    pause.paused = paused;
    Wire__Request request = REQUEST_OF(PAUSE_GROUP, pause_group, &pause);
    return client_command(client, &request);
}

bool shardq_group_is_paused(const shardq_queue *queue, const char *group)
{
    for (size_t i = 0; i < queue->group_count; i++)
        if (strcmp(queue->groups[i], group ? group : DEFAULT_GROUP) == 0)
            return routes_of(queue)->answer->groups[i]->paused;
    return false;
}

/* ---- Descriptions. Each unpack_ function returns false when out of memory. */

static shardq_route unpack_route(const Wire__Route *route)
{
    return route ? (shardq_route){route->owner, route->address, route->term}
                 : (shardq_route){"", "", 0};
}

static bool unpack_settings(struct result_memory *memory, const Wire__Settings *from,
                            shardq_settings *to)
{
    shardq_header *labels = arena_allocate(&memory->arena, from->n_labels * sizeof(*labels));
    for (size_t i = 0; labels && i < from->n_labels; i++)
        labels[i] = (shardq_header){bytes_of_binary(from->labels[i]->name),
                                    bytes_of_binary(from->labels[i]->value)};
    *to = (shardq_settings){.partitions = MIN(from->partitions, LIMIT_PARTITIONS),
                            .unordered = from->unordered,
                            .stripe = from->stripe,
                            .lease_ms = from->lease_ms,
                            .max_deliveries = from->max_deliveries,
                            .dead_letter = result_memory_text(memory, from->dead_letter),
                            .dedup_window_ms = from->dedup_window_ms,
                            .ttl_ms = from->ttl_ms,
                            .retain_ms = from->retain_ms,
                            .paused = from->paused,
                            .delay_ms = from->delay_ms,
                            .rate = from->rate,
                            .labels = labels,
                            .label_count = from->n_labels};
    return labels && to->dead_letter;
}

/* Adds it to `memory->items`. */
static bool unpack_queue(struct result_memory *memory, const Wire__Queue *from)
{
    static const Wire__Settings no_settings = WIRE__SETTINGS__INIT;
    shardq_queue queue = {.name = result_memory_text(memory, from->name),
                          .id = from->id,
                          .group_count = from->n_groups,
                          .created_at_ms = from->created_at_ms,
                          .updated_at_ms = from->updated_at_ms,
                          .importing = from->importing};
    const Wire__Settings *settings = from->settings ? from->settings : &no_settings;
    if (!unpack_settings(memory, settings, &queue.settings))
        return false;
    const char **groups = arena_allocate(&memory->arena, from->n_groups * sizeof(*groups));
    struct described_routes *described = arena_allocate(
        &memory->arena, sizeof(*described) + queue.settings.partitions * sizeof(shardq_route));
    if (!queue.name || !groups || !described)
        return false;
    described->answer = from;
    described->settings = settings;
    for (size_t i = 0; i < from->n_groups; i++)
        if (!(groups[i] = result_memory_text(memory, from->groups[i]->name)))
            return false;
    for (size_t i = 0; i < queue.settings.partitions; i++)
        described->routes[i] = unpack_route(i < from->n_routes ? from->routes[i] : NULL);
    queue.groups = groups;
    queue.routes = described->routes;
    return buffer_try_append(&memory->items, &queue, sizeof(queue));
}

static void unpack_limits(const Wire__PartitionState *from, struct described_groups *to)
{
    *to = (struct described_groups){.answer = from,
                                    .tenant_count = MIN(from->n_tenants, LIMIT_BUSIEST_TENANTS)};
    for (unsigned kind = 0; kind < HOLD_KINDS; kind++)
        if (holds_have(from->holds, kind))
            to->holds[to->hold_count++] = (shardq_hold){
                hold_kinds[kind].name, hold_kinds[kind].cause, hold_kinds[kind].remedy};
    for (size_t i = 0; i < to->tenant_count; i++)
        to->tenants[i] = (shardq_tenant){bytes_of_binary(from->tenants[i]->name),
                                         from->tenants[i]->enqueued, from->tenants[i]->delivered};
}

static bool unpack_partition(struct result_memory *memory, const Wire__PartitionState *from,
                             shardq_partition_state *to)
{
    struct described_groups *described = arena_allocate(
        &memory->arena, sizeof(*described) + from->n_groups * sizeof(shardq_group_state));
    shardq_seq_range *damaged = arena_allocate(&memory->arena, from->n_damaged * sizeof(*damaged));
    if (!described || !damaged)
        return false;
    unpack_limits(from, described);
    shardq_group_state *groups = described->groups;
    for (size_t i = 0; i < from->n_groups; i++) {
        const Wire__GroupState *group = from->groups[i];
        groups[i] = (shardq_group_state){.name = result_memory_text(memory, group->name),
                                         .pointer = group->pointer,
                                         .depth = group->depth,
                                         .leased = group->leased,
                                         .delayed = group->delayed,
                                         .oldest_age_ms = group->oldest_age_ms,
                                         .expired = group->expired,
                                         .dead_lettered = group->dead_lettered,
                                         .redriving = group->redriving};
        if (!groups[i].name)
            return false;
    }
    for (size_t i = 0; i < from->n_damaged; i++)
        damaged[i] = (shardq_seq_range){from->damaged[i]->first, from->damaged[i]->last};
    *to = (shardq_partition_state){.route = unpack_route(from->route),
                                   .tail = from->tail,
                                   .oldest_stored = from->oldest_stored,
                                   .groups = groups,
                                   .group_count = from->n_groups,
                                   .damaged = damaged,
                                   .damaged_count = from->n_damaged};
    return true;
}

static shardq_status list_pages(shardq_client *client, const char *prefix,
                                struct result_memory *memory)
{
    Wire__ListQueues list = WIRE__LIST_QUEUES__INIT;
    list.prefix = binary_of_text(prefix);
    Wire__Request request = REQUEST_OF(LIST_QUEUES, list_queues, &list);
    for (;;) {
        const struct client_result *result;
        shardq_status status =
            client_run(client, (struct client_request){.request = &request}, memory, &result);
        if (status != SHARDQ_OK)
            return status;
        const Wire__Queues *page = result->answers->response->queues;
        for (size_t i = 0; i < page->n_queues; i++)
            if (!unpack_queue(memory, page->queues[i]))
                return client_out_of_memory(client);
        if (!page->more || !page->n_queues)
            return SHARDQ_OK;
        list.after = page->queues[page->n_queues - 1]->name;
    }
}

shardq_status shardq_queue_list(shardq_client *client, const char *prefix,
                                const shardq_queue **queues, size_t *count)
{
    struct result_memory memory = {0};
    shardq_status status = list_pages(client, prefix, &memory);
    *queues = (const shardq_queue *)memory.items.data;
    *count = status == SHARDQ_OK ? memory.items.size / sizeof(**queues) : 0;
    return client_hand_over(client, &memory, status);
}

static shardq_status describe_partitions(shardq_client *client, const shardq_queue *queue,
                                         struct result_memory *memory,
                                         const shardq_partition_state **partitions)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(DESCRIBE, describe, &empty);
    uint32_t count = queue->settings.partitions;
    const struct client_result *result;
    struct client_request where = {.request = &request, .queue = queue->name, .partitions = count};
    shardq_status status = client_run(client, where, memory, &result);
    if (status != SHARDQ_OK)
        return status;
    shardq_partition_state *states = arena_allocate(&memory->arena, count * sizeof(*states));
    for (const struct client_answer *answer = result->answers; answer; answer = answer->next)
        if (!states ||
            !unpack_partition(memory, answer->response->partition, &states[answer->partition]))
            return client_out_of_memory(client);
    *partitions = states;
    return SHARDQ_OK;
}

shardq_status shardq_queue_describe(shardq_client *client, const char *queue,
                                    const shardq_queue **description,
                                    const shardq_partition_state **partitions)
{
    struct result_memory memory = {0};
    const Wire__Queue *found;
    shardq_status status = client_look_up(client, queue, false, &memory, &found);
    if (status == SHARDQ_OK && !unpack_queue(&memory, found))
        status = client_out_of_memory(client);
    *description = (const shardq_queue *)memory.items.data;
    if (status == SHARDQ_OK && partitions)
        status = describe_partitions(client, *description, &memory, partitions);
    return client_hand_over(client, &memory, status);
}

static const struct described_groups *described_of(const shardq_partition_state *partition)
{
    return (const void *)((const char *)partition->groups -
                          offsetof(struct described_groups, groups));
}

const shardq_hold *shardq_partition_hold(const shardq_partition_state *partition, size_t index)
{
    const struct described_groups *described = described_of(partition);
    return index < described->hold_count ? &described->holds[index] : NULL;
}

const shardq_tenant *shardq_partition_tenant(const shardq_partition_state *partition, size_t index)
{
    const struct described_groups *described = described_of(partition);
    return index < described->tenant_count ? &described->tenants[index] : NULL;
}

uint64_t shardq_partition_stored_bytes(const shardq_partition_state *partition)
{
    return described_of(partition)->answer->stored_bytes;
}

const Wire__Queue *client_queue_answer(const shardq_queue *queue)
{
    return routes_of(queue)->answer;
}

const Wire__PartitionState *client_partition_answer(const shardq_partition_state *partition)
{
    return described_of(partition)->answer;
}
