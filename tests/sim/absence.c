#include "tests/sim/absence.h"

#include "proto/limits.h"
#include "tests/sim/copies.h"
#include "tests/sim/workload.h"

enum {
    SUSPENSION_MS = SESSION_IDLE_MS + 1000,
    WAKING_MS = 1200,
    MOST_SUSPENSIONS = 4,
};

/* About how long a call takes. */
static uint64_t call_us(struct world *world)
{
    return world_between(world, 0, 3 * world->shape.network_us + 3 * world->shape.disk_us);
}

static void burst_due(struct world *world, const struct event *event)
{
    (void)event;
    workload_burst(world);
    workload_burst(world);
}

/* Schedules an event, and calls for it to meet in flight. */
static void strike_after(struct world *world, uint64_t delay_us, struct event event)
{
    workload_after(world, delay_us - lesser(delay_us, call_us(world)),
                   (struct event){.run = burst_due});
    workload_after(world, delay_us, event);
}

static void kill_due(struct world *world, const struct event *event)
{
    (void)event;
    VECTOR_EACH (client, &world->workload->mortal_clients)
        if (world_chance(world, 500))
            client_kill(*client);
}

static void suspension_due(struct world *world, const struct event *event)
{
    (void)event;
    world_suspend(world, SUSPENSION_MS * MS);
    VECTOR_EACH (client, &world->workload->clients)
        client_note_suspension(*client);
    /* A dequeue's messages are let go with its session, before its client hears of that. */
    VECTOR_EACH (queue, &world->workload->queues)
        model_release(world, *queue, UINT32_MAX);
    world->counters->suspensions++;
}

void absence_plan(struct world *world)
{
    uint64_t faults_us = world->shape.faults_ms * MS;
    if (world_has(world, FEATURE_CLIENT_DEATHS))
        for (uint32_t kills = ONE_OF(world, 1, 2, 4); kills > 0; kills--)
            strike_after(world, world_between(world, 0, faults_us - 1),
                         (struct event){.run = kill_due});
    /* At the faults' last moment, since a node that one restarted would run alone for minutes. */
    if (world_has(world, FEATURE_SESSION_EXPIRY))
        strike_after(world, faults_us - 1, (struct event){.run = suspension_due});
}

static bool any_message_stored(const struct world *world)
{
    for (int host = 0; host < MAX_MACHINES; host++)
        if (copies_find_on(world, host))
            return true;
    return false;
}

void absence_outlast_sessions(struct world *world)
{
    if (!world_has(world, FEATURE_CLIENT_DEATHS | FEATURE_SESSION_EXPIRY))
        return;
    /* A new owner gives each session its full time again, and the ring may still be settling. */
    for (int left = MOST_SUSPENSIONS; left > 0 && any_message_stored(world); left--) {
        world_suspend(world, SUSPENSION_MS * MS);
        world_run_for(world, (SUSPENSION_MS + WAKING_MS) * MS);
    }
}
