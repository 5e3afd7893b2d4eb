#include "tests/sim/rescuer.h"

#include "tests/sim/workload.h"

enum {
    PAUSE_US = 200000,
    /* An owner that has not yet noticed the loss has nothing to recover. The skip that follows then
     * waits for a quorum, so the operator gives it up and begins again. */
    SKIP_TIMEOUT_MS = 2000,
    /* Heartbeats tell of damage late, so one healthy status proves little. */
    HEALTHY_ROUNDS = 8,
};

/* Each round does the first for every queue, then the second for every queue, and then looks. */
enum rescue_step {
    STEP_RECOVER,
    STEP_SKIP,
    STEP_STATUS,
    STEP_FINALIZE, /* when a recovery has been refused for the format */
};

struct rescuer {
    struct caller caller;
    struct client *client;
    bool needed;
    enum rescue_step step;
    size_t queue;
    uint32_t healthy_rounds;
};

static void call_due(struct world *world, const struct event *event)
{
    (void)event;
    struct rescuer *rescuer = world->rescuer;
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__AcceptLoss loss = WIRE__ACCEPT_LOSS__INIT;
    Wire__Skip skip = WIRE__SKIP__INIT;
    skip.which_case = WIRE__SKIP__WHICH_DAMAGED;
    skip.damaged = true;
    Wire__ChangeCluster finalize = WIRE__CHANGE_CLUSTER__INIT;
    finalize.action = WIRE__CHANGE_CLUSTER__ACTION__FINALIZE_UPGRADE;
    const Wire__Request requests[] = {
        [STEP_RECOVER] = REQUEST(ACCEPT_LOSS, accept_loss, &loss),
        [STEP_SKIP] = REQUEST(SKIP, skip, &skip),
        [STEP_STATUS] = REQUEST(GET_CLUSTER, get_cluster, &empty),
        [STEP_FINALIZE] = REQUEST(CHANGE_CLUSTER, change_cluster, &finalize),
    };
    const char *queue =
        rescuer->step < STEP_STATUS ? world->workload->queues.items[rescuer->queue]->name : NULL;
    client_set_timeout(rescuer->client, rescuer->step == STEP_SKIP ? SKIP_TIMEOUT_MS : 0);
    client_start(rescuer->client, &rescuer->caller, &requests[rescuer->step], queue, ANY_PARTITION);
}

static uint64_t sum_of(const struct client_result *result)
{
    uint64_t sum = 0;
    for (const struct client_answer *answer = result->answers; answer; answer = answer->next)
        sum += answer->response->count;
    return sum;
}

static void take_status(struct world *world, struct rescuer *rescuer, const Wire__Cluster *cluster)
{
    rescuer->healthy_rounds = cluster->healthy ? rescuer->healthy_rounds + 1 : 0;
    rescuer->needed = rescuer->healthy_rounds < HEALTHY_ROUNDS;
    rescuer->step = STEP_RECOVER;
    if (rescuer->needed)
        return;
    VECTOR_EACH (queue, &world->workload->queues)
        model_loss_over(world, *queue);
}

static void call_finished(struct world *world, struct caller *caller,
                          const struct client_result *result)
{
    struct rescuer *rescuer = (struct rescuer *)caller;
    enum rescue_step step = rescuer->step;
    bool for_format = strstr(result->error ? result->error : "", "upgrade finalize");
    if (step == STEP_RECOVER && for_format) {
        REQUIRE(world, world->shape.upgrades, "a new cluster lacks the newest format");
        rescuer->step = STEP_FINALIZE;
    } else if (step == STEP_FINALIZE) {
        REQUIRE_OK(world, result, "finalizing an upgrade");
        rescuer->step = STEP_RECOVER;
    } else if (step == STEP_STATUS) {
        take_status(world, rescuer, result->answers->response->cluster);
    } else {
        struct counters *counters = world->counters;
        if (step == STEP_RECOVER)
            REQUIRE_OK(world, result, "a recovery");
        *(step == STEP_RECOVER ? &counters->partitions_recovered
                               : &counters->messages_skipped_as_lost) += sum_of(result);
        rescuer->queue = (rescuer->queue + 1) % world->workload->queues.count;
        rescuer->step = rescuer->queue ? step : step + 1;
    }
    if (rescuer->needed)
        world_after(world, step == STEP_STATUS ? PAUSE_US : 0, (struct event){.run = call_due});
}

void rescuer_expect_loss(struct world *world)
{
    if (!world->rescuer) {
        world->rescuer = NEW(struct rescuer);
        world->rescuer->caller.finished = call_finished;
        world->rescuer->client = client_create(world, "rescuer");
    }
    world->rescuer->needed = true;
    world->rescuer->healthy_rounds = 0;
    VECTOR_EACH (queue, &world->workload->queues)
        model_accept_loss(world, *queue);
    /* An operator who looks at once may still find every owner serving, and comes back later. */
    uint64_t delay_us = world->faults_end_us - world->now_us + 2000 * MS;
    world_after(world, world_between(world, 0, delay_us), (struct event){.run = call_due});
}

bool rescuer_needed(const struct world *world)
{
    return world->rescuer && world->rescuer->needed;
}

void rescuer_destroy(struct world *world)
{
    if (world->rescuer)
        client_destroy(world->rescuer->client);
    free(world->rescuer);
}
