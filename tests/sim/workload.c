#include "tests/sim/workload.h"

#include "proto/limits.h"
#include "tests/sim/absence.h"
#include "tests/sim/admin.h"
#include "tests/sim/backup.h"
#include "tests/sim/consumer.h"
#include "tests/sim/producer.h"
#include "tests/sim/queue_admin.h"
#include "tests/sim/selection.h"

#define DEAD_LETTERS "dead"

enum {
    BATCHES = 24, /* of all producers together */
    PAGED_KEYS = 40,
    PAGED_BATCH_GAP_MS = 40,
};

/* Deletes the queue that comes and goes, or redrives the dead letters, now and then. */
struct queue_operator {
    struct caller caller;
    struct queue_model *queue;
    bool selective; /* all its redrives have a selector */
    bool busy;
};

/* ---- Queues */

static const Wire__Queue *make(struct world *world, const Wire__Request *request)
{
    const struct client_result *result = client_await(admin_client(world), request, NULL);
    REQUIRE_OK(world, result, "making a queue");
    return result->answers->response->queue;
}

static void learn(struct queue_model *queue, const Wire__Queue *made)
{
    queue->id = made->id;
    for (size_t i = 0; i < made->n_groups && i < MODEL_GROUPS; i++)
        queue->group_ids[i] = made->groups[i]->id;
}

static void choose_times(struct world *world, Wire__Settings *settings)
{
    if (world_has(world, FEATURE_TTL))
        settings->ttl_ms = ONE_OF(world, 100, 400, 1500);
    if (world_has(world, FEATURE_RETENTION))
        settings->retain_ms = ONE_OF(world, 300, 1000, 3000);
    if (world_has(world, FEATURE_DELAYS))
        settings->delay_ms = ONE_OF(world, 0, 0, 50, 500);
    if (world_has(world, FEATURE_SHORT_DEDUP_WINDOW))
        settings->dedup_window_ms = ONE_OF(world, 100, 500, 1500);
}

static void choose_limits(struct world *world, struct queue_model *queue)
{
    Wire__Settings *settings = &queue->settings;
    if (world_has(world, FEATURE_TENANTS) && queue->leased) {
        settings->fair = world_chance(world, 700);
        settings->tenant_leases = ONE_OF(world, 0, 0, 1, 3);
        settings->tenant_rate = ONE_OF(world, 0, 0, 0, 40);
    }
    if (world_has(world, FEATURE_MAX_BYTES))
        settings->max_bytes = ONE_OF(world, 1000, 3000, 10000);
}

const Wire__Queue *workload_put_queue(struct world *world, const char *name,
                                      Wire__Settings *settings)
{
    static const char *const names[] = {
        "partitions",      "unordered",   "stripe",    "max_deliveries", "dead_letter",
        "dedup_window_ms", "ttl_ms",      "retain_ms", "delay_ms",       "fair",
        "tenant_leases",   "tenant_rate", "max_bytes"};
    uint32_t fields[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        fields[i] =
            protobuf_c_message_descriptor_get_field_by_name(&wire__settings__descriptor, names[i])
                ->id;
    settings->stripe = world->shape.shards > 2 ? ONE_OF(world, 0, 0, 1, 3) : 0;
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = binary_of_text(name);
    put.settings = settings;
    put.n_fields = COUNT_OF(fields);
    put.fields = fields;
    return make(world, &REQUEST(CREATE_QUEUE, create_queue, &put));
}

static void create_queue(struct world *world, struct queue_model *queue)
{
    learn(queue, workload_put_queue(world, queue->name, &queue->settings));
    if (queue->group_count > 1) {
        Wire__ChangeGroup group = WIRE__CHANGE_GROUP__INIT;
        group.queue = binary_of_text(queue->name);
        group.group = binary_of_text(SECOND_GROUP);
        learn(queue, make(world, &REQUEST(CREATE_GROUP, create_group, &group)));
    }
}

static struct queue_model *add_queue(struct world *world, const char *name)
{
    struct queue_model *queue = model_add_queue(world, name);
    queue->settings.dedup_window_ms = LIMIT_DEDUP_WINDOW_MS;
    VECTOR_PUSH(&world->workload->queues, queue);
    return queue;
}

static void choose_queues(struct world *world)
{
    enum {
        PLAIN = 1,
        KEYED = 2,
        MORTAL = 4,
        PASSING = 8
    };
    uint32_t kinds = ONE_OF(world, PLAIN, PLAIN, KEYED, KEYED, MORTAL, MORTAL, PLAIN | KEYED,
                            PLAIN | PASSING, KEYED | PASSING);
    if (world_has(world, FEATURE_GROUP_DELETION) && !(kinds & MORTAL))
        kinds |= KEYED;
    /* Dead letters are accounted for only if their consumers hear every answer. */
    if (world_has(world, FEATURE_SESSION_EXPIRY) && (kinds & MORTAL))
        kinds = KEYED;
    if (world_has(world, FEATURE_SESSION_EXPIRY) || world->shape.accepts_loss)
        kinds &= ~PASSING;
    if (kinds & PLAIN)
        add_queue(world, "plain")->settings.partitions = ONE_OF(world, 1, 1, 2);
    if (kinds & (KEYED | MORTAL)) {
        struct queue_model *dead = kinds & MORTAL ? add_queue(world, DEAD_LETTERS) : NULL;
        struct queue_model *jobs = add_queue(world, "jobs");
        jobs->leased = true;
        jobs->settings.partitions = ONE_OF(world, 1, 1, 2);
        jobs->settings.unordered = world_chance(world, 200);
        jobs->group_count =
            world_has(world, FEATURE_GROUP_DELETION | FEATURE_PAUSE) ? 2 : ONE_OF(world, 1, 1, 2);
        if (dead) {
            dead->source = jobs;
            jobs->settings.max_deliveries = ONE_OF(world, 1, 2, 3);
            jobs->settings.dead_letter = binary_of_text(DEAD_LETTERS);
            /* The model learns of a redriven message only by its delivery, so none may be lost. */
            uint32_t lossless =
                FEATURE_RETENTION | FEATURE_DELAYS | FEATURE_PAUSE | FEATURE_TENANTS;
            jobs->redriven = !(world->shape.features & ~lossless) && !world->shape.accepts_loss &&
                             world_chance(world, 700);
        }
    }
    VECTOR_EACH (queue, &world->workload->queues) {
        if (!(*queue)->source)
            choose_times(world, &(*queue)->settings);
        choose_limits(world, *queue);
        create_queue(world, *queue);
    }
    if (kinds & PASSING)
        add_queue(world, "passing")->by_name = true;
}

/* The queue of that id, among those that have had the name. */
static struct queue_model *incarnation(struct world *world, const struct queue_model *name,
                                       uint64_t id)
{
    VECTOR_EACH (queue, &world->model->queues)
        if ((*queue)->id == id)
            return *queue;
    struct queue_model *queue = model_add_queue(world, name->name);
    queue->id = id;
    queue->deleting = name->deleting;
    return queue;
}

struct queue_model *workload_answering(struct world *world, struct queue_model *queue,
                                       const struct client_result *result, uint64_t asked_tick)
{
    if (queue->by_name)
        queue = incarnation(world, queue, result->queue_id);
    REQUIRE(world, queue->id == result->queue_id, "%s has changed its id", queue->name);
    REQUIRE(world, !queue->deleted_tick || queue->deleted_tick > asked_tick,
            "%s answers after its deletion", queue->name);
    return queue;
}

bool workload_excuses(const struct queue_model *queue, const struct client_result *result)
{
    return queue->by_name &&
           (result->status == SHARDQ_NO_QUEUE || result->status == SHARDQ_OUTCOME_UNKNOWN ||
            result->status == SHARDQ_STALE || result->status == SHARDQ_UNAVAILABLE) &&
           (result->status == SHARDQ_NO_QUEUE || queue->ever_deleted);
}

/* ---- Deleting and redriving */

/* Until a deletion is answered, it may hit any queue of that name. */
static void mark_deleting(struct world *world, const char *name, bool deleting)
{
    VECTOR_EACH (queue, &world->model->queues)
        if ((*queue)->name == name)
            (*queue)->deleting = deleting || (*queue)->deleted_tick;
}

static void operation_due(struct world *world, const struct event *event)
{
    struct queue_operator *queue_operator = event->subject;
    struct queue_model *queue = queue_operator->queue;
    if (!world_faulty(world))
        return;
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    Wire__RedriveSelected selected = WIRE__REDRIVE_SELECTED__INIT;
    Wire__Selector selector;
    Wire__DeleteQueue deletion = WIRE__DELETE_QUEUE__INIT;
    deletion.name = binary_of_text(queue->name);
    Wire__Request request = REQUEST(REDRIVE, redrive, &redrive);
    if (queue->by_name) {
        request = REQUEST(DELETE_QUEUE, delete_queue, &deletion);
        queue->ever_deleted = true;
        mark_deleting(world, queue->name, true);
    } else if (queue_operator->selective) {
        VECTOR_PUSH(&queue->source->redrives, selection_for_redrive(world, queue->source));
        selector = selection_on_wire(&VECTOR_LAST(&queue->source->redrives));
        selected.selector = &selector;
        request = REQUEST(REDRIVE_SELECTED, redrive_selected, &selected);
        world->counters->selected_redrives++;
    }
    world->workload->open_calls++;
    queue_operator->busy = true;
    client_start(admin_client(world), &queue_operator->caller, &request, queue->name,
                 ANY_PARTITION);
}

static void plan_operation(struct world *world, struct queue_operator *queue_operator)
{
    workload_after(world, world_between(world, 0, world->shape.faults_ms * MS * 2 / 3),
                   (struct event){.run = operation_due, .subject = queue_operator});
}

static void operation_finished(struct world *world, struct caller *caller,
                               const struct client_result *result)
{
    struct queue_operator *queue_operator = (struct queue_operator *)caller;
    struct queue_model *queue = queue_operator->queue;
    if (!queue->by_name || result->status != SHARDQ_NO_QUEUE)
        REQUIRE_OK(world, result, queue->by_name ? "a deletion" : "a redrive");
    if (queue->by_name && result->queue_id) {
        incarnation(world, queue, result->queue_id)->deleted_tick = world_tick(world);
        world->counters->queues_deleted++;
    }
    mark_deleting(world, queue->name, false);
    world->workload->open_calls--;
    queue_operator->busy = false;
    plan_operation(world, queue_operator);
}

/* ---- Applications */

/* Some share a session. The model needs every answer of a dead-letter queue and of the queue that
 * comes and goes, so their clients are never killed. */
static struct client *any_client(struct world *world, const struct queue_model *queue)
{
    struct workload *workload = world->workload;
    bool mortal = world_has(world, FEATURE_CLIENT_DEATHS) && !queue->by_name && !queue->source;
    bool last_is_mortal = workload->mortal_clients.count &&
                          VECTOR_LAST(&workload->mortal_clients) == VECTOR_LAST(&workload->clients);
    if (!workload->clients.count || mortal != last_is_mortal || world_chance(world, 600)) {
        VECTOR_PUSH(&workload->clients, client_create(world, "app"));
        if (mortal)
            VECTOR_PUSH(&workload->mortal_clients, VECTOR_LAST(&workload->clients));
    }
    return VECTOR_LAST(&workload->clients);
}

static void add_producers(struct world *world, struct queue_model *queue)
{
    struct workload *workload = world->workload;
    uint32_t count = ONE_OF(world, 1, 2);
    struct producer_style style = {.batches = BATCHES / count / (uint32_t)workload->queues.count};
    style.keys = queue->leased ? ONE_OF(world, 0, 2, 6) : 0;
    style.dedup_ids = !queue->by_name &&
                      (world_has(world, FEATURE_SHORT_DEDUP_WINDOW) || world_chance(world, 400));
    style.delays = !queue->by_name && world_has(world, FEATURE_DELAYS);
    while (count--) {
        struct producer *producer = producer_create(world, any_client(world, queue), queue, style);
        VECTOR_PUSH(&workload->producers, producer);
    }
}

static void add_consumers(struct world *world, struct queue_model *queue, uint32_t group)
{
    bool lazy = world_chance(world, queue->source ? 600 : 250);
    for (uint32_t count = lazy ? 1 : ONE_OF(world, 1, 2); count > 0; count--) {
        struct consumer_style style = {.group = group, .lazy = lazy};
        if (!queue->source)
            style.lease_permille = queue->leased ? 900 : ONE_OF(world, 0, 0, 300);
        style.chained = !style.lease_permille && world_chance(world, 300);
        struct consumer *consumer = consumer_create(world, any_client(world, queue), queue, style);
        VECTOR_PUSH(&world->workload->consumers, consumer);
    }
}

/* Its producer and its consumer come last, and are busy only until the run has paged enough. */
static void add_paged_queue(struct world *world, const char *name)
{
    struct workload *workload = world->workload;
    struct queue_model *queue = add_queue(world, name);
    queue->leased = true;
    queue->settings.unordered = world_chance(world, 200);
    create_queue(world, queue);
    workload->paged_queue_beside = workload->queues.count > 1;
    struct client *client = any_client(world, queue);
    struct producer_style style = {.keys = PAGED_KEYS,
                                   .batches = world->shape.faults_ms / PAGED_BATCH_GAP_MS,
                                   .for_pages = true};
    VECTOR_PUSH(&workload->producers, producer_create(world, client, queue, style));
    struct consumer_style leasing = {.lease_permille = 1000, .for_pages = true};
    VECTOR_PUSH(&workload->consumers, consumer_create(world, client, queue, leasing));
}

void workload_create(struct world *world)
{
    struct workload *workload = world->workload = NEW(struct workload);
    choose_queues(world);
    VECTOR_EACH (each, &workload->queues) {
        struct queue_model *queue = *each;
        if (!queue->source)
            add_producers(world, queue);
        for (uint32_t group = 0; group < queue->group_count; group++)
            add_consumers(world, queue, group);
        if (!queue->by_name && !queue->source && queue_admin_needed(world))
            VECTOR_PUSH(&workload->queue_admins, queue_admin_create(world, queue));
        if (!queue->by_name && !queue->source && !workload->backup &&
            world_has(world, FEATURE_BACKUP))
            workload->backup = backup_create(world, queue);
        if (queue->by_name || (queue->source && queue->source->redriven)) {
            workload->queue_operator = NEW(struct queue_operator);
            *workload->queue_operator = (struct queue_operator){
                .caller = {operation_finished},
                .queue = queue,
                .selective = !world->shape.upgrades && world_chance(world, 600)};
            plan_operation(world, workload->queue_operator);
        }
    }
    if (world->shape.spill_bytes && !world->shape.upgrades)
        add_paged_queue(world, "paged");
    absence_plan(world);
}

void workload_create_paged(struct world *world)
{
    world->workload = NEW(struct workload);
    add_paged_queue(world, "paged-later");
}

void workload_destroy(struct world *world)
{
    struct workload *workload = world->workload;
    VECTOR_EACH (client, &workload->clients)
        client_destroy(*client);
    VECTOR_EACH (producer, &workload->producers)
        producer_destroy(*producer);
    VECTOR_EACH (consumer, &workload->consumers)
        consumer_destroy(*consumer);
    VECTOR_EACH (admin, &workload->queue_admins)
        queue_admin_destroy(*admin);
    if (workload->backup)
        backup_destroy(workload->backup);
    VECTOR_FREE(&workload->queue_admins);
    VECTOR_FREE(&workload->mortal_clients);
    VECTOR_FREE(&workload->clients);
    VECTOR_FREE(&workload->producers);
    VECTOR_FREE(&workload->consumers);
    VECTOR_FREE(&workload->queues);
    free(workload->queue_operator);
    free(workload);
    world->hosts[HOST_WORKLOAD].life++;
}

void workload_burst(struct world *world)
{
    struct workload *workload = world->workload;
    size_t left_out = workload->paged_queue_beside;
    size_t producer = world_between(world, 0, workload->producers.count - left_out - 1);
    size_t consumer = world_between(world, 0, workload->consumers.count - left_out - 1);
    producer_burst(world, workload->producers.items[producer]);
    consumer_wake(world, workload->consumers.items[consumer]);
}

bool workload_produced(const struct world *world)
{
    const struct workload *workload = world->workload;
    VECTOR_EACH (producer, &workload->producers)
        if (!producer_done(*producer))
            return false;
    VECTOR_EACH (admin, &workload->queue_admins)
        if (!queue_admin_done(*admin))
            return false;
    return !workload->queue_operator || !workload->queue_operator->busy;
}

void workload_drain(struct world *world)
{
    world->workload->phase = WORKLOAD_DRAINING;
    VECTOR_EACH (consumer, &world->workload->consumers)
        consumer_wake(world, *consumer);
}

/* ---- The end */

static const struct client_result *describe(struct world *world, const struct queue_model *queue)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    const struct client_result *result =
        client_await(admin_client(world), &REQUEST(DESCRIBE, describe, &empty), queue->name);
    if (!queue->by_name || result->status != SHARDQ_NO_QUEUE)
        REQUIRE_OK(world, result, "describing a queue");
    return result;
}

static bool is_empty(struct world *world, const struct queue_model *queue)
{
    const struct client_answer *answer = describe(world, queue)->answers;
    for (; answer; answer = answer->next) {
        const Wire__PartitionState *state = answer->response->partition;
        REQUIRE(world, !state->n_damaged, "%s reports messages with no intact copy", queue->name);
        for (size_t i = 0; i < state->n_groups; i++)
            if (state->groups[i]->depth || state->groups[i]->redriving)
                return false;
    }
    return true;
}

const char *workload_find_backlog(struct world *world)
{
    VECTOR_EACH (admin, &world->workload->queue_admins)
        queue_admin_undo_late_pause(world, *admin);
    if (world->workload->backup && !backup_done(world->workload->backup))
        return IMPORTED_QUEUE;
    /* Dead letters flow both ways, so their queue is asked before and after the others. */
    VECTOR_EACH (queue, &world->workload->queues)
        if (!is_empty(world, *queue))
            return (*queue)->name;
    VECTOR_EACH (queue, &world->workload->queues)
        if ((*queue)->source && !is_empty(world, *queue))
            return (*queue)->name;
    return NULL;
}

void workload_take_last(struct world *world)
{
    VECTOR_EACH (consumer, &world->workload->consumers)
        consumer_take_last(world, *consumer);
}

void workload_audit(struct world *world)
{
    VECTOR_EACH (each, &world->workload->queues) {
        if ((*each)->source)
            continue;
        uint64_t asked_tick = world_tick(world);
        const struct client_result *result = describe(world, *each);
        for (const struct client_answer *answer = result->answers; answer; answer = answer->next) {
            struct queue_model *queue = workload_answering(world, *each, result, asked_tick);
            model_audit(world, &queue->partitions[answer->partition], answer->response->partition);
            queue->audited = true;
        }
    }
    if (world->workload->backup)
        backup_audit(world, world->workload->backup);
    VECTOR_EACH (queue, &world->model->queues)
        REQUIRE(world, (*queue)->audited || (*queue)->deleting || (*queue)->source || !(*queue)->id,
                "%s is gone, though nobody deleted it", (*queue)->name);
}
