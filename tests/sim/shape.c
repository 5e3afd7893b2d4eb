#include "tests/sim/shape.h"

#include "tests/sim/world.h"

enum {
    MIRRORED_EVERY = 3
};

static void choose_cluster(struct world *world, struct shape *shape)
{
    shape->standalone = world_chance(world, 120);
    shape->nodes = shape->standalone ? 1 : ONE_OF(world, 3, 3, 3, 4, 4, 5, 6);
    shape->zones = shape->standalone ? 0 : ONE_OF(world, 0, 0, 2, 3, 3);
    shape->split_roles = shape->nodes > 3 && world_chance(world, 400);
    shape->shards = ONE_OF(world, 1, 2, 5, 8, 16);
    shape->vnodes = ONE_OF(world, 1, 4, 8);
    shape->replicas = shape->standalone ? 1 : 3;
    shape->quorum = shape->standalone ? 1 : 2;

    shape->round_bytes = ONE_OF(world, 128, 256, 1024, 65536);
    shape->max_memory_bytes = ONE_OF(world, 64 << 10, 256 << 10, 64 << 20);
    shape->spill_bytes = ONE_OF(world, 300, 300, 300, 600, 1200, 0);
    shape->replace_after_ms = ONE_OF(world, 500, 1500, 600000);
    shape->move_bytes_per_second = ONE_OF(world, 20000, 200000, 100000000);

    shape->network_us = ONE_OF(world, 200, 1000, 5000);
    shape->disk_us = ONE_OF(world, 500, 3000, 15000);
    shape->metadata_us = ONE_OF(world, 1000, 5000, 20000);
}

static void choose_faults(struct world *world, struct shape *shape)
{
    static const uint32_t usual_weights[FAULT_KINDS] = {
        [FAULT_RESET] = 6,      [FAULT_PARTITION] = 4, [FAULT_FREEZE] = 3,
        [FAULT_CRASH] = 6,      [FAULT_CRASH_ALL] = 1, [FAULT_CLEAN_STOP] = 3,
        [FAULT_CLOCK_JUMP] = 1, [FAULT_FULL_DISK] = 1, [FAULT_METADATA_OUTAGE] = 1,
        [FAULT_WIPE] = 2,       [FAULT_DAMAGE] = 3,    [FAULT_LOSE_MACHINE] = 1,
        [FAULT_JOIN] = 2,       [FAULT_DRAIN] = 2,     [FAULT_REWEIGHT] = 2,
        [FAULT_RESEED] = 2,     [FAULT_HUNG_DISK] = 1, [FAULT_OLD_COPY] = 3,
        [FAULT_REHASH] = 2,
    };
    int kinds = shape->standalone ? FAULT_WIPE : FAULT_KINDS;
    for (int kind = 0; kind < kinds; kind++)
        shape->fault_weights[kind] = usual_weights[kind] * ONE_OF(world, 0, 0, 1, 3);
    shape->wrong_clocks = world_chance(world, 250);
    shape->fault_weights[FAULT_CLOCK_JUMP] = shape->wrong_clocks ? ONE_OF(world, 1, 3, 6) : 0;
    shape->accepts_loss = !shape->standalone && world_chance(world, 80);
    shape->fault_weights[FAULT_LOSE_TWO_DISKS] = shape->accepts_loss ? 8 : 0;
    shape->upgrades = world_chance(world, 200);
    shape->fault_weights[FAULT_FINALIZE_UPGRADE] = shape->upgrades ? 2 : 0;

    bool long_run = world_chance(world, 80);
    shape->faults_ms = long_run ? 10000 : world_between(world, 1000, 4000);
    shape->fault_gap_ms = long_run ? ONE_OF(world, 500, 1000) : ONE_OF(world, 100, 250, 600);
    shape->stall_permille = ONE_OF(world, 0, 3, 20);
    shape->unknown_swap_permille = ONE_OF(world, 0, 0, 100, 400);
    shape->lost_watch_permille = ONE_OF(world, 0, 100, 900);
    shape->ambush_permille = ONE_OF(world, 0, 50, 200);
    shape->merge_ambush_permille = ONE_OF(world, 300, 500, 800);
    shape->cancel_permille = ONE_OF(world, 0, 300, 800);
}

static void choose_features(struct world *world, struct shape *shape)
{
    for (uint32_t picks = ONE_OF(world, 0, 0, 1, 2, 3, 4); picks > 0; picks--)
        shape->features |= 1U << world_between(world, 0, __builtin_ctz(FEATURE_LAST));
    if (world_chance(world, 200))
        shape->features |= FEATURE_TENANTS;
    if (shape->upgrades)
        shape->features &= ~(FEATURE_TENANTS | FEATURE_MAX_BYTES);
    if (world_has(world, FEATURE_SEEK) && world_chance(world, 700))
        shape->features |= FEATURE_RETENTION;
    /* The model must learn the outcome of every call that an operator makes. */
    if (world_has(world, FEATURE_SESSION_EXPIRY))
        shape->features &= ~(FEATURE_PURGE | FEATURE_SKIP | FEATURE_SEEK | FEATURE_BACKUP);
    if (world_has(world, FEATURE_BACKUP))
        shape->features &= ~FEATURE_GROUP_DELETION;
    if (shape->accepts_loss)
        shape->features &= FEATURE_TTL | FEATURE_RETENTION | FEATURE_DELAYS |
                           FEATURE_SHORT_DEDUP_WINDOW | FEATURE_CLIENT_DEATHS | FEATURE_TENANTS;
}

/* The model cannot say what a copy may hold after an accepted loss. */
static void choose_mirrors(struct world *world, struct shape *shape)
{
    if (world->seed % MIRRORED_EVERY || shape->accepts_loss)
        return;
    shape->mirrors = ONE_OF(world, 1, 2);
    if (!shape->upgrades)
        shape->ending = ONE_OF(world, ENDING_NONE, ENDING_PLANNED, ENDING_FORCED);
    if (shape->ending == ENDING_NONE)
        shape->small_keep_bytes = ONE_OF(world, 0, 2000, 8000);
    TRACE(world, "shape: %u mirrors, ending %d, small keep of %u B", shape->mirrors, shape->ending,
          shape->small_keep_bytes);
}

void shape_choose(struct world *world)
{
    struct shape *shape = &world->shape;
    choose_cluster(world, shape);
    choose_faults(world, shape);
    choose_features(world, shape);
    choose_mirrors(world, shape);
    TRACE(world, "shape: features %#x, clocks %s", shape->features,
          shape->wrong_clocks ? "wrong" : "right");
    TRACE(world, "shape: %u nodes in %u zones, %u shards, rounds of %u B, %lu KiB of memory",
          shape->nodes, shape->zones, shape->shards, shape->round_bytes,
          shape->max_memory_bytes >> 10);
    TRACE(world, "shape: replace after %lu ms, faults for %u ms", shape->replace_after_ms,
          shape->faults_ms);
}
