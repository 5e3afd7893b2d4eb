#include "tests/sim/run.h"

#include "proto/formats.h"
#include "tests/sim/absence.h"
#include "tests/sim/admin.h"
#include "tests/sim/checks.h"
#include "tests/sim/copies.h"
#include "tests/sim/disk.h"
#include "tests/sim/faults.h"
#include "tests/sim/metadata_store.h"
#include "tests/sim/mirroring.h"
#include "tests/sim/network.h"
#include "tests/sim/observer.h"
#include "tests/sim/paging.h"
#include "tests/sim/rescuer.h"
#include "tests/sim/workload.h"

#include <stdio.h>

enum {
    DEMAND_TIMEOUT_US = 30000000, /* for each thing that is demanded */
    POLL_US = 200000,
    TRANSFER_US = 1200000,     /* two of its attempts */
    EMPTY_STORE_BYTES = 16384, /* with a few rounds of each journal on top */
    JOURNAL_ROUNDS = 8,
    TINY_SPILL_BYTES = 300,
    TINY_PAGES_BYTES = 16384, /* what the dedup ids that stay take more, in pages of three rows */
};

/* Why the run cannot go on yet. */
struct obstacle {
    char text[256];
};

#define NOT_YET(obstacle, ...) \
    ((void)snprintf((obstacle)->text, sizeof((obstacle)->text), __VA_ARGS__), false)

static void demand(struct world *world, const char *what,
                   bool (*reached)(struct world *, struct obstacle *))
{
    TRACE(world, "==== demanding that %s", what);
    uint64_t limit_us = world->now_us + DEMAND_TIMEOUT_US;
    for (struct obstacle obstacle; !reached(world, &obstacle); world_run_for(world, POLL_US))
        REQUIRE(world, world->now_us < limit_us, "waited in vain until %s: %s", what,
                obstacle.text);
}

static bool is_member(const Wire__Cluster *cluster, const struct machine *machine)
{
    for (size_t i = 0; i < cluster->n_nodes; i++)
        if (strcmp(cluster->nodes[i]->id, machine_name(machine)) == 0)
            return true;
    return false;
}

static bool healthy(struct world *world, struct obstacle *obstacle)
{
    const Wire__Cluster *cluster = admin_status(world);
    if (!cluster->healthy || cluster->changing)
        return NOT_YET(obstacle, "%s",
                       cluster->n_problems ? cluster->problems[0] : "it is changing");
    for (int host = 0; host < MAX_MACHINES; host++) {
        struct machine *machine = world->machines[host];
        if (!machine->installed)
            continue;
        if (!machine->node || machine->leaving || !is_member(cluster, machine))
            return NOT_YET(obstacle, "%s neither serves nor has left", machine_name(machine));
        if (disk_is_old_copy(machine->disk))
            return NOT_YET(obstacle, "%s serves from an old copy", machine_name(machine));
        if (node_problem(machine->node))
            return NOT_YET(obstacle, "%s: %s", machine_name(machine), node_problem(machine->node));
    }
    return true;
}

static bool healed(struct world *world, struct obstacle *obstacle)
{
    faults_heal(world);
    if (rescuer_needed(world))
        return healthy(world, obstacle) && NOT_YET(obstacle, "a recovery does not end");
    if (!admin_idle(world) || !workload_produced(world))
        return NOT_YET(obstacle, "an enqueue or an operator's call does not succeed");
    if (!healthy(world, obstacle))
        return false;
    const struct message *message = copies_find_short(world);
    return !message || NOT_YET(obstacle, "it says so, but " SEQ_FORMAT " is short of replicas",
                               SEQ_OF(message->partition, message->seq));
}

static bool has_dead_letter_queue(const struct world *world)
{
    VECTOR_EACH (queue, &world->workload->queues)
        if ((*queue)->source)
            return true;
    return false;
}

static bool drained(struct world *world, struct obstacle *obstacle)
{
    const char *queue = workload_find_backlog(world);
    /* A dead letter that is given up on its way still arrives, and no depth counts it meanwhile. */
    if (!queue && has_dead_letter_queue(world) &&
        world_has(world, FEATURE_PURGE | FEATURE_SKIP | FEATURE_SEEK | FEATURE_GROUP_DELETION)) {
        world_run_for(world, TRANSFER_US);
        queue = workload_find_backlog(world);
    }
    return !queue || NOT_YET(obstacle, "%s has messages", queue);
}

static bool calls_finished(struct world *world, struct obstacle *obstacle)
{
    return !world->workload->open_calls || NOT_YET(obstacle, "some are open");
}

static bool shrunk(struct world *world, struct obstacle *obstacle)
{
    for (int host = 0; host < MAX_MACHINES; host++) {
        const struct machine *machine = world->machines[host];
        const struct message *message = copies_find_on(world, host);
        size_t bytes = disk_stored_bytes(machine->disk);
        if (message)
            return NOT_YET(obstacle, "%s keeps message %u, " SEQ_FORMAT, machine_name(machine),
                           message->index, SEQ_OF(message->partition, message->seq));
        if (bytes > EMPTY_STORE_BYTES + (size_t)JOURNAL_ROUNDS * world->shape.round_bytes +
                        (world->shape.spill_bytes ? TINY_PAGES_BYTES : 0))
            return NOT_YET(obstacle, "%s keeps %zu bytes", machine_name(machine), bytes);
        if (disk_damaged(machine->disk))
            return NOT_YET(obstacle, "%s keeps a damaged block", machine_name(machine));
    }
    return healthy(world, obstacle);
}

static bool paged(struct world *world, struct obstacle *obstacle)
{
    return !paging_lack(world) || NOT_YET(obstacle, "%s", paging_lack(world));
}

static bool mirrored(struct world *world, struct obstacle *obstacle)
{
    const char *queue = mirroring_find_lag(world);
    return !queue || NOT_YET(obstacle, "that of %s is not", queue);
}

static bool finalized(struct world *world, struct obstacle *obstacle)
{
    if (observer_format(world) == FORMAT_NEWEST && admin_idle(world))
        return true;
    if (admin_idle(world))
        admin_change(world, WIRE__CHANGE_CLUSTER__ACTION__FINALIZE_UPGRADE, NULL, 0);
    return NOT_YET(obstacle, "the cluster has format %u", observer_format(world));
}

static void build(struct world *world)
{
    shape_choose(world);
    network_create(world);
    metadata_store_create(world);
    model_create(world);
    copies_create(world);
    observer_create(world);
    paging_create(world);
    faults_create(world);
    for (int host = 0; host < MAX_MACHINES; host++)
        world->machines[host] = machine_create(world, host);
    for (uint32_t host = 0; host < world->shape.nodes; host++)
        machine_start(world->machines[host]);
    admin_create(world);
}

static void dismantle(struct world *world)
{
    admin_destroy(world);
    rescuer_destroy(world);
    for (int host = 0; host < MAX_MACHINES; host++)
        machine_destroy(world->machines[host]);
    world_discard_events(world);
    faults_destroy(world);
    paging_destroy(world);
    observer_destroy(world);
    copies_destroy(world);
    model_destroy(world);
    metadata_store_destroy(world);
    network_destroy(world);
    free(world);
}

static void endure_faults(struct world *world)
{
    TRACE(world, "==== faults begin");
    faults_begin(world);
    while (world_faulty(world)) {
        world_run_for(world, 2 * (uint64_t)POLL_US);
        uint64_t asked_us = world->now_us;
        if (admin_status(world)->healthy)
            faults_cluster_healthy(world, asked_us);
    }
}

/* Once the faults have ended. */
static void wind_up(struct world *world)
{
    demand(world, "the cluster is healthy", healed);
    workload_drain(world);
    demand(world, "the queues drain", drained);
    world->workload->phase = WORKLOAD_ENDING;
    demand(world, "all calls finish", calls_finished);
    workload_take_last(world);
    demand(world, "the last takes finish", calls_finished);
    workload_audit(world);
    if (world->mirroring) {
        demand(world, "the upgrade is finalized", finalized);
        demand(world, "every copy is level with its source, or promoted", mirrored);
        mirroring_end(world);
    }
    workload_destroy(world);
    absence_outlast_sessions(world);
    demand(world, "the stores shrink", shrunk);
}

/* For a run that has not yet had a takeover in the middle of a merge. It comes after the first act
 * has been wound up, so that the first format, and queues that never spill, are tested to the end.
 */
static void play_second_act(struct world *world)
{
    world->counters->second_acts++;
    world->shape.cancel_permille = 0;
    demand(world, "the upgrade is finalized", finalized);
    if (!world->shape.spill_bytes) {
        world->shape.spill_bytes = TINY_SPILL_BYTES;
        for (int host = 0; host < MAX_MACHINES; host++)
            if (world->machines[host]->node)
                machine_crash(world->machines[host], false, MS);
    }
    workload_create_paged(world);
    faults_begin_for_merges(world);
    demand(world, "pages are merged and taken over", paged);
    faults_end(world);
    wind_up(world);
}

uint64_t run_seed(uint64_t seed, bool tracing, struct counters *counters)
{
    struct world *world = NEW(struct world);
    world->seed = world->random = seed;
    world->tracing = tracing;
    world->counters = counters;
    counters->seeds++;
    checks_watch(world);
    build(world);
    counters->standalone_seeds += world->shape.standalone;
    counters->seeds_with_wrong_clocks += world->shape.wrong_clocks;

    demand(world, "the cluster forms", healthy);
    if (world->shape.mirrors)
        mirroring_create(world);
    workload_create(world);
    if (world->mirroring)
        mirroring_begin(world);
    endure_faults(world);
    wind_up(world);
    if (paging_lack(world))
        play_second_act(world);

    counters->virtual_ms += world->now_us / MS;
    uint64_t hash = world->trace_hash;
    dismantle(world);
    return hash;
}
