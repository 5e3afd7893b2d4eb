#include "tests/sim/faults.h"

#include "ring/hash.h"
#include "tests/sim/admin.h"
#include "tests/sim/disk.h"
#include "tests/sim/metadata_store.h"
#include "tests/sim/network.h"
#include "tests/sim/observer.h"
#include "tests/sim/paging.h"
#include "tests/sim/rescuer.h"
#include "tests/sim/workload.h"

enum {
    HOUR_S = 3600,
    MONTH_S = 30 * 24 * HOUR_S,
    NOTICE_US = 1200000, /* by when a status must show that a disk is lost */
    LONGEST_HANG_US = 6000000,
    SECOND_ACT_US = 60000000, /* longer than the run waits for anything */
};

struct faults {
    struct machine *disk_victim; /* until the cluster is healthy again */
    uint64_t disk_lost_us;
    struct machine *lost_machine;

    /* The machine whose store was last copied. */
    struct machine *copied;
    uint32_t copied_incarnations;
    uint64_t outran_copy_us; /* when its store was seen to have gone on, or 0 */
    bool calm;               /* no fault strikes until the old copy is known */
};

void faults_create(struct world *world)
{
    world->faults = NEW(struct faults);
}

void faults_destroy(struct world *world)
{
    free(world->faults);
}

/* Too short to notice, about as long as it takes to notice, or well beyond that. */
static uint64_t duration_us(struct world *world)
{
    uint64_t wanted_us = world_between(world, 1, ONE_OF(world, 20, 200, 1200, 2500) * MS);
    uint64_t left_us = world->faults_end_us - world->now_us;
    return wanted_us < left_us ? wanted_us : left_us;
}

static void hold_until(uint64_t *until_us, uint64_t at_least_us)
{
    if (*until_us < at_least_us)
        *until_us = at_least_us;
}

static void reset(struct world *world, struct machine *machine)
{
    TRACE(world, "%s has connections reset", machine_name(machine));
    network_reset(world, machine->host, ONE_OF(world, 200, 500, 1000));
}

/* Between the machine, with some others on its side, and all or some of the rest. */
static void partition(struct world *world, struct machine *machine)
{
    uint64_t until_us = world->now_us + duration_us(world);
    uint32_t with_it = ONE_OF(world, 0, 0, 400);
    uint32_t cut = ONE_OF(world, 500, 1000, 1000);
    uint32_t directions = ONE_OF(world, 1, 2, 3, 3);
    bool inside[MAX_HOSTS];
    for (int host = 0; host < MAX_HOSTS; host++)
        inside[host] = host == machine->host ||
                       world_chance(world, host < MAX_MACHINES ? with_it : 1000 - cut / 2);
    for (int in = 0; in < MAX_HOSTS; in++) {
        for (int out = 0; inside[in] && out < MAX_HOSTS; out++) {
            if (inside[out] || !world_chance(world, cut))
                continue;
            if (directions & 1)
                hold_until(&world->hosts[in].deaf_until_us[out], until_us);
            if (directions & 2)
                hold_until(&world->hosts[out].deaf_until_us[in], until_us);
        }
    }
    TRACE(world, "%s is partitioned until %.3f", machine_name(machine), (double)until_us / MS);
    world->counters->partitions++;
}

static void freeze(struct world *world, struct machine *machine)
{
    uint64_t until_us = world->now_us + duration_us(world);
    hold_until(&world->hosts[machine->host].frozen_until_us, until_us);
    TRACE(world, "%s is frozen until %.3f", machine_name(machine), (double)until_us / MS);
    world->counters->freezes++;
}

static void crash(struct world *world, struct machine *machine)
{
    bool power_lost = world_chance(world, 250);
    world->counters->crashes++;
    world->counters->power_losses += power_lost;
    world->counters->crashes_during_change += observer_ring_changing(world);
    machine_crash(machine, power_lost, duration_us(world));
}

static void crash_all(struct world *world, struct machine *machine)
{
    (void)machine;
    world->counters->crashes_of_all++;
    for (int host = 0; host < MAX_MACHINES; host++)
        if (world->machines[host]->node)
            crash(world, world->machines[host]);
}

static void stop(struct world *world, struct machine *machine)
{
    machine_stop(machine, duration_us(world));
}

static void jump_clock(struct world *world, struct machine *machine)
{
    uint64_t error_ms = 1000 * (uint64_t)ONE_OF(world, 0, 1, 5, HOUR_S, MONTH_S, MONTH_S);
    machine->clock_offset_ms = (int64_t)world_between(world, 0, 2 * error_ms) - (int64_t)error_ms;
    if (world_chance(world, 200))
        for (int host = 0; host < MAX_MACHINES; host++)
            world->machines[host]->clock_offset_ms = machine->clock_offset_ms;
    TRACE(world, "%s has its clock %ld ms off", machine_name(machine), machine->clock_offset_ms);
    world->counters->clock_jumps++;
}

static void room_made(struct world *world, const struct event *event)
{
    (void)world;
    disk_set_full(event->subject, false);
}

static void fill_disk(struct world *world, struct machine *machine)
{
    disk_set_full(machine->disk, true);
    world_after(world, duration_us(world),
                (struct event){.run = room_made, .subject = machine->disk});
    world->counters->full_disks++;
}

static void hang_disk(struct world *world, struct machine *machine)
{
    uint64_t until_us =
        lesser(world->now_us + world_between(world, 0, LONGEST_HANG_US), world->faults_end_us);
    disk_hang(machine->disk, until_us);
    TRACE(world, "%s has its disk hang until %.3f", machine_name(machine), (double)until_us / MS);
    world->counters->hung_disks++;
}

static void cut_metadata(struct world *world, struct machine *machine)
{
    bool all = world_chance(world, 500);
    uint64_t outage_us = duration_us(world);
    for (int host = 0; host < MAX_MACHINES; host++)
        if (all || host == machine->host)
            metadata_store_cut_off(world, host, outage_us);
    TRACE(world, "%s cannot reach the metadata until %.3f", all ? "all" : machine_name(machine),
          (double)(world->now_us + outage_us) / MS);
    world->counters->metadata_outages++;
}

static bool may_lose_disk(struct world *world, struct machine *machine)
{
    struct faults *faults = world->faults;
    if (faults->disk_victim || rescuer_needed(world))
        return false;
    world->counters->later_disk_losses += faults->disk_lost_us > 0;
    faults->disk_victim = machine;
    faults->disk_lost_us = world->now_us;
    return true;
}

static void wipe_for(struct machine *machine, uint64_t downtime_us)
{
    machine_crash(machine, world_chance(machine->world, 250), downtime_us);
    TRACE(machine->world, "%s has its disk wiped", machine_name(machine));
    disk_replace(machine->disk);
    machine->cluster_id = 0;
}

static void wipe(struct world *world, struct machine *machine)
{
    if (!may_lose_disk(world, machine))
        return;
    world->counters->wiped_disks++;
    wipe_for(machine, duration_us(world));
}

static void damage(struct world *world, struct machine *machine)
{
    if (!may_lose_disk(world, machine))
        return;
    for (uint32_t flips = ONE_OF(world, 1, 1, 3); flips > 0; flips--)
        disk_flip_bit(machine->disk);
}

static void lose_machine(struct world *world, struct machine *machine)
{
    if (world->faults->lost_machine || !may_lose_disk(world, machine))
        return;
    world->counters->lost_machines++;
    world->faults->lost_machine = machine;
    wipe_for(machine, NEVER);
    machine->installed = false;
    if (world_chance(world, 700))
        admin_change(world, WIRE__CHANGE_CLUSTER__ACTION__REMOVE, machine, 0);
}

static void restore_copy(struct world *world, uint64_t downtime_us)
{
    struct machine *machine = world->faults->copied;
    world->faults->copied = NULL;
    machine_crash(machine, false, downtime_us);
    TRACE(world, "%s has an old copy of its store put back", machine_name(machine));
    disk_restore_copy(machine->disk);
    world->counters->old_copies++;
}

/* An old copy is put back only where the manual says that it is known. Here the node has started
 * since the copy was taken, which the metadata knows whatever else fails. */
static void copy_or_restore(struct world *world, struct machine *machine)
{
    struct faults *faults = world->faults;
    struct machine *copied = faults->copied;
    if (!copied) {
        disk_take_copy(machine->disk);
        faults->copied = machine;
        faults->copied_incarnations = machine->incarnations + !machine->registered;
        faults->outran_copy_us = 0;
        if (world_chance(world, 600))
            crash(world, machine);
    } else if (copied->node && copied->incarnations > faults->copied_incarnations &&
               disk_has_outrun_copy(copied->disk) && may_lose_disk(world, copied)) {
        restore_copy(world, duration_us(world));
    }
}

/* And here all its peers have heard of later writes, and live to tell. A process that has yet to
 * register neither tells nor hears, and the cluster may be healthy without it. */
static void restore_before_witnesses(struct world *world, uint64_t healthy_us)
{
    struct faults *faults = world->faults;
    struct machine *copied = faults->copied;
    if (!copied || !world_faulty(world) || !disk_has_outrun_copy(copied->disk))
        return;
    if (!faults->outran_copy_us)
        faults->outran_copy_us = world->now_us;
    for (int host = 0; host < MAX_MACHINES; host++) {
        const struct machine *machine = world->machines[host];
        uint64_t listening_since_us = greater(machine->registered_us, faults->outran_copy_us);
        if (machine->installed && (!machine->node || !machine->registered || machine->leaving ||
                                   healthy_us < listening_since_us + NOTICE_US))
            return;
    }
    if (!copied->node || !may_lose_disk(world, copied))
        return;
    faults->calm = true;
    world->counters->old_copies_of_running_nodes++;
    restore_copy(world, MS);
}

static void lose_two_disks(struct world *world, struct machine *machine)
{
    struct machine *other = world->machines[world_between(world, 0, world->shape.nodes - 1)];
    if (other == machine || !other->node || rescuer_needed(world) || world->faults->disk_victim)
        return;
    world->counters->double_disk_losses++;
    rescuer_expect_loss(world);
    wipe_for(machine, duration_us(world));
    wipe_for(other, duration_us(world));
}

static void finalize_upgrade(struct world *world, struct machine *machine)
{
    (void)machine;
    admin_change(world, WIRE__CHANGE_CLUSTER__ACTION__FINALIZE_UPGRADE, NULL, 0);
}

static void join(struct world *world, struct machine *machine)
{
    (void)machine;
    for (int host = 0; host < MAX_MACHINES; host++) {
        struct machine *spare = world->machines[host];
        if (spare->installed || spare == world->faults->lost_machine)
            continue;
        world->counters->joins++;
        spare->cluster_id = 0;
        machine_start(spare);
        admin_maybe_cancel(world);
        return;
    }
}

static void drain(struct world *world, struct machine *machine)
{
    admin_change(world, WIRE__CHANGE_CLUSTER__ACTION__DRAIN, machine, 0);
}

static void reweight(struct world *world, struct machine *machine)
{
    admin_change(world, WIRE__CHANGE_CLUSTER__ACTION__REWEIGHT, machine, ONE_OF(world, 1, 2, 5));
}

static void reseed(struct world *world, struct machine *machine)
{
    (void)machine;
    admin_change(world, WIRE__CHANGE_CLUSTER__ACTION__RESEED, NULL, ONE_OF(world, 0, 1, 2));
}

static void rehash(struct world *world, struct machine *machine)
{
    (void)machine;
    admin_change(world, WIRE__CHANGE_CLUSTER__ACTION__REHASH, NULL,
                 ONE_OF(world, RING_HASH_XXH64, RING_HASH_XXH64, RING_HASH_XXH3_64));
}

static void strike(struct world *world, struct machine *machine, int kinds)
{
    static void (*const strikes[FAULT_KINDS])(struct world *, struct machine *) = {
        [FAULT_RESET] = reset,
        [FAULT_PARTITION] = partition,
        [FAULT_FREEZE] = freeze,
        [FAULT_CRASH] = crash,
        [FAULT_CRASH_ALL] = crash_all,
        [FAULT_CLEAN_STOP] = stop,
        [FAULT_CLOCK_JUMP] = jump_clock,
        [FAULT_FULL_DISK] = fill_disk,
        [FAULT_METADATA_OUTAGE] = cut_metadata,
        [FAULT_HUNG_DISK] = hang_disk,
        [FAULT_WIPE] = wipe,
        [FAULT_DAMAGE] = damage,
        [FAULT_LOSE_MACHINE] = lose_machine,
        [FAULT_OLD_COPY] = copy_or_restore,
        [FAULT_LOSE_TWO_DISKS] = lose_two_disks,
        [FAULT_FINALIZE_UPGRADE] = finalize_upgrade,
        [FAULT_JOIN] = join,
        [FAULT_DRAIN] = drain,
        [FAULT_REWEIGHT] = reweight,
        [FAULT_RESEED] = reseed,
        [FAULT_REHASH] = rehash,
    };
    const uint32_t *weights = world->shape.fault_weights;
    uint64_t total = 0;
    for (int kind = 0; kind < kinds; kind++)
        total += weights[kind];
    struct faults *faults = world->faults;
    faults->calm = faults->calm && disk_is_old_copy(faults->disk_victim->disk);
    if (!total || !machine->node || !world_faulty(world) || faults->calm)
        return;
    int kind = 0;
    for (uint64_t pick = world_between(world, 0, total - 1); pick >= weights[kind]; kind++)
        pick -= weights[kind];
    strikes[kind](world, machine);
}

static struct machine *any_machine(struct world *world)
{
    struct machine *running[MAX_MACHINES] = {world->machines[0]};
    size_t count = 0;
    for (int host = 0; host < MAX_MACHINES; host++)
        if (world->machines[host]->node)
            running[count++] = world->machines[host];
    return running[count ? world_between(world, 0, count - 1) : 0];
}

static void strike_due(struct world *world, const struct event *event)
{
    (void)event;
    strike(world, any_machine(world), FAULT_KINDS);
}

static void fault_due(struct world *world, const struct event *event)
{
    const struct shape *shape = &world->shape;
    if (!world_faulty(world))
        return;
    workload_burst(world);
    world_after(world, world_between(world, 0, 3 * shape->network_us + 2 * shape->disk_us),
                (struct event){.run = strike_due});
    world_after(world, world_between(world, 0, 2 * MS * world->shape.fault_gap_ms), *event);
}

static void ambush_due(struct world *world, const struct event *event)
{
    strike(world, world_chance(world, 600) ? event->subject : any_machine(world), FAULT_CRASH_ALL);
}

void faults_ambush(struct world *world, int host)
{
    const struct shape *shape = &world->shape;
    if (world_faulty(world) && world_chance(world, shape->ambush_permille))
        world_after(world, world_between(world, 0, 2 * shape->metadata_us + 3 * shape->disk_us),
                    (struct event){.run = ambush_due, .subject = world->machines[host]});
}

static void merge_ambush_due(struct world *world, const struct event *event)
{
    struct machine *machine = event->subject;
    /* A small merge may have ended within the same turn of its node. */
    if (!machine->node || !world_faulty(world) || world->faults->calm || !paging_any_merge(world))
        return;
    world->counters->merges_ambushed++;
    uint64_t downtime_us = world_between(world, 1, ONE_OF(world, 20, 20, 200, 800) * MS);
    machine_crash(machine, world_chance(world, 250),
                  lesser(downtime_us, world->faults_end_us - world->now_us));
}

void faults_ambush_merge(struct world *world, int host)
{
    if (world_faulty(world) && world_chance(world, world->shape.merge_ambush_permille))
        world_after(world, 0,
                    (struct event){.run = merge_ambush_due, .subject = world->machines[host]});
}

void faults_begin_for_merges(struct world *world)
{
    memset(world->shape.fault_weights, 0, sizeof(world->shape.fault_weights));
    /* Beside the crashes, these could keep a node from starting until its clients give up. */
    world->shape.unknown_swap_permille = 0;
    world->faults->calm = false;
    world->faults_end_us = world->now_us + SECOND_ACT_US;
}

void faults_end(struct world *world)
{
    world->faults_end_us = world->now_us;
}

void faults_begin(struct world *world)
{
    world->faults_end_us = world->now_us + world->shape.faults_ms * MS;
    world_after(world, world_between(world, 0, 300 * MS), (struct event){.run = fault_due});
}

void faults_cluster_healthy(struct world *world, uint64_t asked_us)
{
    struct faults *faults = world->faults;
    if (faults->disk_victim && asked_us > faults->disk_lost_us + NOTICE_US &&
        asked_us > faults->disk_victim->started_us + NOTICE_US &&
        !disk_damaged(faults->disk_victim->disk) && !disk_is_old_copy(faults->disk_victim->disk)) {
        faults->disk_victim = NULL;
        faults->calm = false;
    }
    restore_before_witnesses(world, asked_us);
}

void faults_heal(struct world *world)
{
    struct faults *faults = world->faults;
    for (int host = 0; host < MAX_MACHINES; host++)
        world->machines[host]->clock_offset_ms = 0;
    if (faults->lost_machine && !admin_removing(world, faults->lost_machine)) {
        machine_start(faults->lost_machine);
        faults->lost_machine = NULL;
    }
}
