#include "tests/sim/admin.h"

struct change {
    Wire__ChangeCluster__Action action;
    const struct machine *machine;
    uint64_t value;
    uint64_t delay_us;
};

struct admin {
    struct caller caller;
    struct client *client;
    VECTOR(struct change) changes; /* the first is under way */
    const struct machine *removed;
};

static void change_due(struct world *world, const struct event *event)
{
    (void)event;
    struct admin *admin = world->admin;
    const struct change *next = admin->changes.items;
    Wire__ChangeCluster change = WIRE__CHANGE_CLUSTER__INIT;
    change.action = next->action;
    change.value = next->value;
    if (next->machine)
        change.node = binary_of_text(machine_name(next->machine));
    client_start(admin->client, &admin->caller, &REQUEST(CHANGE_CLUSTER, change_cluster, &change),
                 NULL, ANY_PARTITION);
}

static void schedule_first(struct world *world)
{
    world_after(world, world->admin->changes.items->delay_us, (struct event){.run = change_due});
}

static void change_finished(struct world *world, struct caller *caller,
                            const struct client_result *result)
{
    struct admin *admin = (struct admin *)caller;
    struct counters *counters = world->counters;
    uint64_t *accepted[] = {
        [WIRE__CHANGE_CLUSTER__ACTION__DRAIN] = &counters->drains,
        [WIRE__CHANGE_CLUSTER__ACTION__REMOVE] = &counters->removes,
        [WIRE__CHANGE_CLUSTER__ACTION__REWEIGHT] = &counters->reweights,
        [WIRE__CHANGE_CLUSTER__ACTION__CANCEL] = &counters->cancels,
        [WIRE__CHANGE_CLUSTER__ACTION__RESEED] = &counters->reseeds,
        [WIRE__CHANGE_CLUSTER__ACTION__REHASH] = &counters->rehashes,
        [WIRE__CHANGE_CLUSTER__ACTION__FINALIZE_UPGRADE] = &counters->upgrades_finalized,
    };
    const struct change *change = admin->changes.items;
    bool too_early = change->action == WIRE__CHANGE_CLUSTER__ACTION__REHASH &&
                     world->shape.upgrades && result->status == SHARDQ_UNSUPPORTED;
    /* A refusal that follows a lost attempt leaves the outcome unknown. */
    if (!too_early && result->status != SHARDQ_INVALID && result->status != SHARDQ_OUTCOME_UNKNOWN)
        REQUIRE_OK(world, result, "a ring change");
    ++*(result->status == SHARDQ_OK ? accepted[change->action] : &counters->changes_refused);
    if (change->action == WIRE__CHANGE_CLUSTER__ACTION__REMOVE && result->status == SHARDQ_OK)
        admin->removed = change->machine;
    if (change->action == WIRE__CHANGE_CLUSTER__ACTION__CANCEL)
        admin->removed = NULL;

    VECTOR_REMOVE(&admin->changes, 0, 1);
    /* What has not begun when the faults end is given up, so that the run can settle. */
    if (!world_faulty(world))
        admin->changes.count = 0;
    if (admin->changes.count)
        schedule_first(world);
}

void admin_create(struct world *world)
{
    world->admin = NEW(struct admin);
    world->admin->caller.finished = change_finished;
    world->admin->client = client_create(world, "admin");
}

void admin_destroy(struct world *world)
{
    client_destroy(world->admin->client);
    VECTOR_FREE(&world->admin->changes);
    free(world->admin);
}

struct client *admin_client(const struct world *world)
{
    return world->admin->client;
}

const Wire__Cluster *admin_status(struct world *world)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    const struct client_result *result =
        client_await(world->admin->client, &REQUEST(GET_CLUSTER, get_cluster, &empty), NULL);
    REQUIRE_OK(world, result, "status");
    return result->answers->response->cluster;
}

static void add_change(struct world *world, struct change change)
{
    VECTOR_PUSH(&world->admin->changes, change);
    if (world->admin->changes.count == 1)
        schedule_first(world);
}

void admin_change(struct world *world, Wire__ChangeCluster__Action action,
                  const struct machine *machine, uint64_t value)
{
    /* An operator removes a node once it shows as down. */
    uint64_t delay_us =
        action == WIRE__CHANGE_CLUSTER__ACTION__REMOVE ? world_between(world, 0, 1200 * MS) : 0;
    add_change(world, (struct change){action, machine, value, delay_us});
    admin_maybe_cancel(world);
}

void admin_maybe_cancel(struct world *world)
{
    if (!world_chance(world, world->shape.cancel_permille))
        return;
    uint64_t delay_us = world_between(world, 0, ONE_OF(world, 50, 500) * MS);
    add_change(world, (struct change){WIRE__CHANGE_CLUSTER__ACTION__CANCEL, NULL, 0, delay_us});
}

bool admin_idle(const struct world *world)
{
    return !world->admin->changes.count;
}

bool admin_removing(const struct world *world, const struct machine *machine)
{
    return !admin_idle(world) || world->admin->removed == machine;
}
