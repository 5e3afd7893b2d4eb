#include "tests/sim/queue_admin.h"

#include "tests/sim/consumer.h"
#include "tests/sim/era.h"
#include "tests/sim/removal.h"
#include "tests/sim/selection.h"

enum {
    /* Retention has no call of its own. It is checked by describing the queue. */
    ADMIN_FEATURES = FEATURE_PURGE | FEATURE_SKIP | FEATURE_SEEK | FEATURE_PAUSE |
                     FEATURE_GROUP_DELETION | FEATURE_RETENTION,
    CALLS = 6, /* about how many it makes in a run */
    DELETED_GROUP = 1,
    WHOLE_QUEUE = MODEL_GROUPS,
};

struct queue_admin {
    struct caller caller;
    struct client *client;
    struct queue_model *queue;
    uint32_t features; /* that it still uses */

    /* The call that is open. */
    void (*answered)(struct world *world, struct queue_admin *admin,
                     const Wire__Response *response);
    struct asking asking;
    uint64_t updates_before;

    uint32_t pause_target; /* a group, or WHOLE_QUEUE */
    bool paused;
    bool pause_repeated;
};

static void start(struct queue_admin *admin, Wire__Request request, bool for_group)
{
    if (for_group)
        request.group = binary_of_text(model_group_name(admin->asking.group));
    bool to_owner = request.op_case >= WIRE__REQUEST__OP_OPEN_SESSION;
    client_start(admin->client, &admin->caller, &request, admin->queue->name,
                 to_owner ? admin->asking.partition->index : ANY_PARTITION);
}

/* A seq_id near the known tail, where the groups are, or else any. 0 if none is known. */
static uint64_t choose_seq(struct world *world, const struct queue_admin *admin)
{
    uint64_t tail = admin->asking.tail;
    return tail ? tail - world_between(world, 0, lesser(tail - 1, ONE_OF(world, 3, 10, 1000))) : 0;
}

/* ---- Purging, skipping and seeking */

static void removed(struct world *world, struct queue_admin *admin, const Wire__Response *response)
{
    removal_end(world, admin->asking.partition, response->count);
}

static void purge(struct world *world, struct queue_admin *admin)
{
    bool one_group = world_chance(world, 500);
    uint32_t groups = one_group ? 1U << admin->asking.group : UINT32_MAX;
    removal_begin(world, admin->asking.partition,
                  (struct removal){.kind = REMOVAL_PURGE, .groups = groups});
    admin->answered = removed;
    Wire__Purge purging = WIRE__PURGE__INIT;
    start(admin, REQUEST(PURGE, purge, &purging), one_group);
}

static void skip_selected(struct world *world, struct queue_admin *admin, uint64_t seq,
                          const struct message *message)
{
    bool by_key = world_chance(world, 700);
    Wire__Selector selector = selection_on_wire(
        &(struct selection){.seq = by_key ? 0 : seq, .key = by_key ? message->key : NULL});
    removal_begin(world, admin->asking.partition,
                  (struct removal){.kind = by_key ? REMOVAL_SKIP_WHOLE_KEY : REMOVAL_SKIP_SEQ,
                                   .groups = 1U << admin->asking.group,
                                   .skipped = message});
    admin->answered = removed;
    start(admin, REQUEST(SKIP_SELECTED, skip_selected, &selector), true);
    world->counters->selected_skips++;
}

static void skip(struct world *world, struct queue_admin *admin)
{
    uint64_t seq = choose_seq(world, admin);
    const struct message *message = seq ? model_slot(admin->asking.partition, seq)->message : NULL;
    if (!message)
        return;
    if (!world->shape.upgrades && world_chance(world, 500)) {
        skip_selected(world, admin, seq, message);
        return;
    }
    Wire__Skip skip = WIRE__SKIP__INIT;
    bool by_key = !admin->queue->settings.unordered && world_chance(world, 500);
    skip.which_case = by_key ? WIRE__SKIP__WHICH_KEY : WIRE__SKIP__WHICH_SEQ;
    if (by_key)
        skip.key = binary_of_text(message->key);
    else
        skip.seq = seq;
    removal_begin(world, admin->asking.partition,
                  (struct removal){.kind = by_key ? REMOVAL_SKIP_KEY : REMOVAL_SKIP_SEQ,
                                   .groups = 1U << admin->asking.group,
                                   .skipped = message});
    admin->answered = removed;
    start(admin, REQUEST(SKIP, skip, &skip), true);
}

static void sought(struct world *world, struct queue_admin *admin, const Wire__Response *response)
{
    (void)response;
    eras_sought(world, admin->asking.partition);
}

static void seek(struct world *world, struct queue_admin *admin)
{
    Wire__Seek seek = WIRE__SEEK__INIT;
    if (world_chance(world, 150)) {
        seek.to_case = WIRE__SEEK__TO_END;
        seek.end = true;
    } else if (world_chance(world, 400) && !world->shape.wrong_clocks) {
        seek.to_case = WIRE__SEEK__TO_TIME_MS;
        uint64_t now_ms = world->now_us / MS;
        seek.time_ms = WALL_START_MS + now_ms - world_between(world, 0, lesser(now_ms, 1500));
    } else {
        seek.to_case = WIRE__SEEK__TO_SEQ;
        seek.seq = choose_seq(world, admin);
    }
    eras_seeking(world, admin->asking.partition, admin->asking.group, &seek);
    admin->answered = sought;
    start(admin, REQUEST(SEEK, seek, &seek), true);
}

/* ---- Changing the queue */

struct pause_request {
    uint32_t field;
    Wire__Settings settings;
    Wire__PutQueue put;
    Wire__PauseGroup group;
};

static Wire__Request request_pause(struct pause_request *parts, const struct queue_admin *admin,
                                   bool paused)
{
    const char *queue = admin->queue->name;
    *parts = (struct pause_request){.settings = WIRE__SETTINGS__INIT,
                                    .put = WIRE__PUT_QUEUE__INIT,
                                    .group = WIRE__PAUSE_GROUP__INIT};
    if (admin->pause_target != WHOLE_QUEUE) {
        parts->group.queue = binary_of_text(queue);
        parts->group.group = binary_of_text(model_group_name(admin->pause_target));
        parts->group.paused = paused;
        return REQUEST(PAUSE_GROUP, pause_group, &parts->group);
    }
    parts->field =
        protobuf_c_message_descriptor_get_field_by_name(&wire__settings__descriptor, "paused")->id;
    parts->settings.paused = paused;
    parts->put.name = binary_of_text(queue);
    parts->put.settings = &parts->settings;
    parts->put.n_fields = 1;
    parts->put.fields = &parts->field;
    return REQUEST(UPDATE_QUEUE, update_queue, &parts->put);
}

static void note_pause(const struct queue_admin *admin, struct pause pause)
{
    for (uint32_t group = 0; group < MODEL_GROUPS; group++)
        if (admin->pause_target == WHOLE_QUEUE || admin->pause_target == group)
            admin->queue->pauses[group] = pause;
}

static void toggled(struct world *world, struct queue_admin *admin, const Wire__Response *response)
{
    (void)response;
    /* An attempt that was given up may yet run, and undo whatever update comes next. */
    bool repeated = client_updates_sent(admin->client) > admin->updates_before + 1;
    world->counters->changes_repeated += repeated;
    admin->paused = !admin->paused;
    if (admin->paused) {
        admin->pause_repeated |= repeated;
        note_pause(admin, (struct pause){.paused_tick = world_tick(world), .resumed_tick = NEVER});
        world->counters->pauses++;
        world->counters->group_pauses += admin->pause_target != WHOLE_QUEUE;
        return;
    }
    if (repeated)
        admin->features &= ~FEATURE_PAUSE;
    if (!admin->pause_repeated)
        note_pause(admin, (struct pause){.resumed_tick = world_tick(world)});
}

static void toggle_pause(struct world *world, struct queue_admin *admin)
{
    (void)world;
    note_pause(admin, (struct pause){.resumed_tick = NEVER});
    admin->updates_before = client_updates_sent(admin->client);
    admin->answered = toggled;
    struct pause_request parts;
    start(admin, request_pause(&parts, admin, !admin->paused), false);
}

void queue_admin_undo_late_pause(struct world *world, struct queue_admin *admin)
{
    if (!admin->pause_repeated)
        return;
    struct pause_request parts;
    Wire__Request request = request_pause(&parts, admin, false);
    const struct client_result *result = client_await(admin->client, &request, NULL);
    REQUIRE_OK(world, result, "a resume");
}

static void group_deleted(struct world *world, struct queue_admin *admin,
                          const Wire__Response *response)
{
    (void)response;
    eras_deleted_group(world, admin->queue, DELETED_GROUP);
}

static void delete_group(struct world *world, struct queue_admin *admin)
{
    admin->features &= ~FEATURE_GROUP_DELETION;
    eras_deleting_group(world, admin->queue, DELETED_GROUP);
    admin->answered = group_deleted;
    Wire__ChangeGroup change = WIRE__CHANGE_GROUP__INIT;
    change.queue = binary_of_text(admin->queue->name);
    change.group = binary_of_text(SECOND_GROUP);
    start(admin, REQUEST(DELETE_GROUP, delete_group, &change), false);
}

static void described(struct world *world, struct queue_admin *admin,
                      const Wire__Response *response)
{
    model_described(world, admin->asking, response->partition);
}

static void describe(struct world *world, struct queue_admin *admin)
{
    (void)world;
    admin->answered = described;
    Wire__Empty empty = WIRE__EMPTY__INIT;
    start(admin, REQUEST(DESCRIBE, describe, &empty), false);
}

/* ---- Taking turns */

static void turn_due(struct world *world, const struct event *event);

static void plan_turn(struct world *world, struct queue_admin *admin)
{
    workload_after(world, world_between(world, 0, 2 * MS * world->shape.faults_ms / CALLS),
                   (struct event){.run = turn_due, .subject = admin});
}

static void start_any_call(struct world *world, struct queue_admin *admin)
{
    static const struct {
        enum feature feature;
        void (*start)(struct world *world, struct queue_admin *admin);
    } calls[] = {
        {FEATURE_PURGE, purge},
        {FEATURE_SKIP, skip},
        {FEATURE_SEEK, seek},
        {FEATURE_PAUSE, toggle_pause},
        {FEATURE_GROUP_DELETION, delete_group},
        {FEATURE_RETENTION, describe},
    };
    size_t index;
    do
        index = world_between(world, 0, COUNT_OF(calls) - 1);
    while (!(admin->features & calls[index].feature));
    calls[index].start(world, admin);
}

static void turn_due(struct world *world, const struct event *event)
{
    struct queue_admin *admin = event->subject;
    struct queue_model *queue = admin->queue;
    uint32_t groups = eras_group_deleting(queue, DELETED_GROUP) ? 1 : queue->group_count;
    uint64_t partition = world_between(world, 0, queue->settings.partitions - 1);
    admin->asking = model_ask(world, &queue->partitions[partition],
                              (uint32_t)world_between(world, 0, groups - 1));
    if (world_faulty(world) && admin->features) {
        /* So that the call meets others in flight. */
        workload_burst(world);
        start_any_call(world, admin);
        if (!admin->answered)
            plan_turn(world, admin);
    } else if (admin->paused) {
        toggle_pause(world, admin);
    }
}

static void call_finished(struct world *world, struct caller *caller,
                          const struct client_result *result)
{
    struct queue_admin *admin = (struct queue_admin *)caller;
    struct queue_model *queue = admin->queue;
    REQUIRE_OK(world, result, "an operator's call");
    admin->answered(world, admin, result->answers->response);
    admin->answered = NULL;
    queue->released_groups &= eras_group_deleting(queue, DELETED_GROUP) ? 1U << DELETED_GROUP : 0;
    plan_turn(world, admin);
}

bool queue_admin_needed(const struct world *world)
{
    return world_has(world, (enum feature)ADMIN_FEATURES) && !world->shape.accepts_loss;
}

struct queue_admin *queue_admin_create(struct world *world, struct queue_model *queue)
{
    struct queue_admin *admin = NEW(struct queue_admin);
    *admin = (struct queue_admin){.caller = {call_finished},
                                  .client = client_create(world, "operator"),
                                  .queue = queue,
                                  .features = world->shape.features & ADMIN_FEATURES};
    if (queue->group_count <= DELETED_GROUP)
        admin->features &= ~FEATURE_GROUP_DELETION;
    uint32_t lasting_groups = admin->features & FEATURE_GROUP_DELETION ? 1 : queue->group_count;
    admin->pause_target =
        world->shape.upgrades || world_chance(world, lasting_groups > 1 ? 200 : 600)
            ? WHOLE_QUEUE
            : (uint32_t)world_between(world, 0, lasting_groups - 1);
    plan_turn(world, admin);
    return admin;
}

void queue_admin_destroy(struct queue_admin *admin)
{
    client_destroy(admin->client);
    free(admin);
}

bool queue_admin_done(const struct queue_admin *admin)
{
    return !admin->answered && !admin->paused;
}
