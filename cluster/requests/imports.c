/* The record of a queue that comes from a backup. It names that backup for good, which is how a
 * repeated request, or a second run of the import, knows the queue as its own. */
#include "cluster/requests/handlers.h"

#include "cluster/catalog/settings.h"
#include "proto/copies.h"

static const char *check_groups(const Wire__Queue *given, uint32_t format)
{
    if (given->n_groups < 1 || given->n_groups > LIMIT_GROUPS)
        return "a queue has 1 to 64 groups";
    if (given->version > INT32_MAX)
        return "the queue's version is out of range";
    for (size_t i = 0; i < given->n_groups; i++) {
        const Wire__Group *group = given->groups[i];
        if (!name_valid(group->name.data, group->name.len))
            return "a group's name is " NAME_RULE;
        if (group->paused && format < FORMAT_OF_PAUSED_GROUPS)
            return "a group is paused, which needs format 2; run `shardq upgrade finalize`";
        if (!group->id || group->id > given->version)
            return "a group's id is out of range";
        for (size_t j = 0; j < i; j++)
            if (given->groups[j]->id == group->id ||
                slice_equal(binary_slice(given->groups[j]->name), binary_slice(group->name)))
                return "two groups have one id or one name";
    }
    return NULL;
}

/* Decoding keeps such fields, so they would be stored, ignored, and counted towards no limit. */
static bool has_unknown_fields(const Wire__Queue *given)
{
    bool found = given->settings->base.n_unknown_fields;
    for (size_t i = 0; i < given->n_groups; i++)
        found |= given->groups[i]->base.n_unknown_fields > 0;
    return found;
}

bool imports_adopt(struct node *node, struct request *request, const Wire__Queue *given,
                   Wire__Queue *queue)
{
    if (!given->settings) {
        request_fail(request, WIRE__STATUS__INVALID, "give the queue's settings");
        return false;
    }
    Wire__Settings *settings = request_allocate(request, sizeof(*settings));
    *settings = *given->settings;
    if (settings->stripe > node->catalog.cluster->shards)
        settings->stripe = 0;
    Wire__PutQueue unchanged = WIRE__PUT_QUEUE__INIT;
    unchanged.name = given->name;
    const char *error = settings_change(settings, &unchanged, false, node->catalog.cluster);
    error = error ? error : check_groups(given, node->catalog.cluster->format);
    if (has_unknown_fields(given))
        error = "this server does not know one of the queue's settings; upgrade it";
    if (error) {
        request_fail(request, WIRE__STATUS__INVALID, "%s", error);
        return false;
    }
    *queue = (Wire__Queue)WIRE__QUEUE__INIT;
    queue->name = given->name;
    queue->version = given->version;
    queue->settings = settings;
    queue->n_groups = given->n_groups;
    queue->groups = given->groups;
    queue->created_at_ms = given->created_at_ms;
    queue->made_fair = given->made_fair;
    queue->former_ids = request_allocate(request, LIMIT_FORMER_IDS * sizeof(uint64_t));
    if (node->catalog.cluster->format >= FORMAT_OF_MIRRORS)
        queue->n_former_ids = queue_former_ids_after(given, queue->former_ids);
    return true;
}

static void begin(struct node *node, struct request *request, const Wire__Queue *given)
{
    Wire__Queue queue;
    if (!imports_adopt(node, request, given, &queue))
        return;
    queue.archive = given->archive;
    queue.importing = true;
    queues_write_new(node, request, queue);
}

void imports_decide(struct node *node, struct request *request)
{
    const Wire__Queue *queue = queues_named(node, request);
    const Wire__ImportQueue *import = request->call.request->import_queue;
    const Wire__Queue *given = import->queue;
    if (!given->archive || !given->settings) {
        request_fail(request, WIRE__STATUS__INVALID, "give the queue's settings and archive");
    } else if (queue && (queue->archive != given->archive || queue->copy)) {
        request_fail(request, WIRE__STATUS__EXISTS,
                     "a queue of that name exists, and an import never overwrites one");
    } else if (!queue && import->finish) {
        request_fail(request, WIRE__STATUS__NO_QUEUE, "the queue has been deleted");
    } else if (!queue) {
        begin(node, request, given);
    } else if (queue->importing && import->finish) {
        Wire__Queue opened = *queue;
        opened.importing = false;
        queues_write_changed(node, request, opened, 0);
    } else {
        queues_answer(node, request, queue);
    }
}
