#include "ring/simulation.h"

#include "base/invariant.h"
#include "base/memory.h"
#include "base/random.h"

#include <math.h>
#include <stdio.h>

enum {
    SMALLEST_BODY_BYTES = 64,
    BODY_DOUBLINGS = 10,
    LOOKUPS_PER_READING = 1 << 12,
    TABLE_LOOKUPS = 1 << 24,
};
static const double timing_seconds = 0.05;

/* ---- Imagined clusters */

/* The scenario's first `nodes` nodes, but for the one numbered `lost`. Nodes are numbered from 1,
 * and keep that number as their store id from one plan to the next. */
static struct snapshot_plan plan_of(const struct scenario *scenario, uint32_t nodes, uint32_t lost)
{
    struct snapshot_member *members = memory_zeroed(nodes, sizeof(*members));
    size_t count = 0;
    for (uint32_t i = 0; i < nodes; i++) {
        if (i + 1 == lost)
            continue;
        struct snapshot_member *member = &members[count++];
        snprintf(member->id, sizeof(member->id), "node-%u", i + 1);
        if (scenario->zones)
            snprintf(member->zone, sizeof(member->zone), "zone-%u", i % scenario->zones + 1);
        member->store_id = i + 1;
        member->weight = scenario->weights[i % scenario->weight_count];
    }
    return (struct snapshot_plan){.epoch = 1,
                                  .hash = scenario->hash,
                                  .seed = scenario->seed,
                                  .shards = scenario->shards,
                                  .vnodes = scenario->vnodes,
                                  .replicas = scenario->replicas,
                                  .member_count = count,
                                  .members = members};
}

/* One scheme's placement of every shard on one cluster. */
struct layout {
    struct snapshot_plan plan;
    struct placer *placer;
    uint16_t *table; /* shards x replicas indexes into plan.members */
    double weight;
};

static uint16_t *layout_row(const struct layout *layout, uint64_t shard)
{
    return layout->table + shard * layout->plan.replicas;
}

/* Takes over the plan's members. */
static void layout_fill(struct layout *layout, enum scheme scheme, struct snapshot_plan plan)
{
    *layout = (struct layout){.plan = plan};
    layout->placer = placer_create(scheme, &layout->plan);
    layout->table = memory_zeroed((size_t)plan.shards * plan.replicas, sizeof(uint16_t));
    for (uint32_t shard = 0; shard < plan.shards; shard++) {
        char text[SNAPSHOT_SHARD_KEY_BYTES];
        placer_place(layout->placer, snapshot_shard_key(shard, text), layout_row(layout, shard));
    }
    for (size_t i = 0; i < plan.member_count; i++)
        layout->weight += plan.members[i].weight;
}

static void layout_free(struct layout *layout)
{
    placer_free(layout->placer);
    free(layout->table);
    free((void *)layout->plan.members);
}

/* ---- Balance */

enum measure {
    KEYS,
    BYTES,
    REQUESTS,
    MEASURE_COUNT,
};

struct broker_load {
    double of[MEASURE_COUNT];
    uint64_t last_batch;
};

static void send_messages(const struct scenario *scenario, const struct layout *layout,
                          struct broker_load *loads)
{
    uint64_t random = scenario->seed;
    for (uint64_t seq = 1; seq <= scenario->messages; seq++) {
        uint64_t batch = (seq - 1) / scenario->batch + 1;
        uint64_t size = (uint64_t)SMALLEST_BODY_BYTES << random_below(&random, BODY_DOUBLINGS + 1);
        const uint16_t *row = layout_row(layout, seq % scenario->shards);
        for (uint32_t i = 0; i < scenario->replicas; i++) {
            struct broker_load *load = &loads[row[i]];
            load->of[KEYS]++;
            load->of[BYTES] += (double)size;
            load->of[REQUESTS] += load->last_batch != batch;
            load->last_batch = batch;
        }
    }
}

static double total_of(const struct layout *layout, const struct broker_load *loads,
                       enum measure measure)
{
    double total = 0;
    for (size_t i = 0; i < layout->plan.member_count; i++)
        total += loads[i].of[measure];
    return total;
}

static struct simulated_skew skew_of(const struct layout *layout, const struct broker_load *loads,
                                     enum measure measure)
{
    double per_weight = total_of(layout, loads, measure) / layout->weight;
    struct simulated_skew skew = {0};
    double squares = 0;
    for (size_t i = 0; i < layout->plan.member_count; i++) {
        double ratio = loads[i].of[measure] / (per_weight * layout->plan.members[i].weight);
        skew.max_over_mean = fmax(skew.max_over_mean, ratio);
        squares += (ratio - 1) * (ratio - 1);
    }
    skew.variation = sqrt(squares / (double)layout->plan.member_count);
    return skew;
}

static void measure_balance(const struct scenario *scenario, const struct layout *layout,
                            struct simulation *result)
{
    struct broker_load *loads = memory_zeroed(scenario->nodes, sizeof(*loads));
    send_messages(scenario, layout, loads);
    result->keys = skew_of(layout, loads, KEYS);
    result->bytes = skew_of(layout, loads, BYTES);
    result->requests = skew_of(layout, loads, REQUESTS);
    result->brokers_per_batch =
        total_of(layout, loads, REQUESTS) / ceil((double)scenario->messages / scenario->batch);
    double copies = total_of(layout, loads, KEYS);
    for (uint32_t i = 0; i < scenario->nodes; i++)
        result->fullest = fmax(result->fullest, loads[i].of[KEYS] / copies);
    for (uint32_t shard = 0; shard < scenario->shards; shard++)
        result->zone_shortfall += placer_shares_zone(layout->placer, layout_row(layout, shard));
    free(loads);
}

/* ---- Movement */

static uint64_t holder(const struct layout *layout, uint32_t shard, uint32_t replica)
{
    return layout->plan.members[layout_row(layout, shard)[replica]].store_id;
}

static bool holds(const struct layout *layout, uint32_t shard, uint64_t store_id)
{
    for (uint32_t replica = 0; replica < layout->plan.replicas; replica++)
        if (holder(layout, shard, replica) == store_id)
            return true;
    return false;
}

static struct movement measure_movement(const struct layout *before, enum scheme scheme,
                                        struct snapshot_plan plan)
{
    struct layout after;
    layout_fill(&after, scheme, plan);
    struct movement movement = {.fair = fabs(after.weight - before->weight) /
                                        fmax(after.weight, before->weight)};
    for (uint32_t shard = 0; shard < plan.shards; shard++) {
        movement.firsts += holder(&after, shard, 0) != holder(before, shard, 0);
        for (uint32_t replica = 0; replica < plan.replicas; replica++)
            movement.copies += !holds(before, shard, holder(&after, shard, replica));
    }
    movement.firsts /= plan.shards;
    movement.copies /= (double)plan.shards * plan.replicas;
    layout_free(&after);
    return movement;
}

/* ---- Look-ups */

static double time_placer(const struct scenario *scenario, struct placer *placer)
{
    double start = scenario->seconds();
    for (uint64_t key = 0;;) {
        uint16_t members[SNAPSHOT_MAX_REPLICAS];
        for (int i = 0; i < LOOKUPS_PER_READING; i++, key++)
            placer_place(placer, (struct slice){(const uint8_t *)&key, sizeof(key)}, members);
        double elapsed = scenario->seconds() - start;
        if (elapsed >= timing_seconds)
            return (double)key / elapsed;
    }
}

static double time_table(const struct scenario *scenario, const struct snapshot *snapshot)
{
    double start = scenario->seconds();
    for (uint64_t seq = 1; seq <= TABLE_LOOKUPS; seq++) {
        /* Volatile, or the compiler would drop reads that nothing uses. */
        const volatile uint16_t *row = snapshot_replicas(snapshot, seq % scenario->shards);
        for (uint32_t replica = 0; replica < scenario->replicas; replica++)
            (void)row[replica];
    }
    return TABLE_LOOKUPS / (scenario->seconds() - start);
}

/* ---- The whole */

static struct snapshot *snapshot_of(const struct scenario *scenario, uint32_t nodes,
                                    const char **error)
{
    struct snapshot_plan plan = plan_of(scenario, nodes, 0);
    struct snapshot *snapshot = snapshot_build(&plan, error);
    free((void *)plan.members);
    return snapshot;
}

const char *simulation_run(const struct scenario *scenario, enum scheme scheme,
                           struct simulation *result)
{
    INVARIANT(scenario->weight_count && scenario->messages && scenario->batch);
    const char *error = NULL;
    snapshot_free(snapshot_of(scenario, scenario->nodes + 1, &error));
    struct snapshot *snapshot = error ? NULL : snapshot_of(scenario, scenario->nodes, &error);
    if (!snapshot)
        return error;

    struct layout layout;
    layout_fill(&layout, scheme, plan_of(scenario, scenario->nodes, 0));
    *result = (struct simulation){.can_lose = scenario->nodes > scenario->replicas};
    measure_balance(scenario, &layout, result);
    result->join = measure_movement(&layout, scheme, plan_of(scenario, scenario->nodes + 1, 0));
    if (result->can_lose)
        result->loss = measure_movement(
            &layout, scheme, plan_of(scenario, scenario->nodes, (scenario->nodes + 1) / 2));
    if (scenario->seconds)
        result->lookups_per_second = time_placer(scenario, layout.placer);
    if (scheme == SCHEME_RING) {
        result->snapshot_bytes = snapshot->encoded.size;
        result->table_bytes = (size_t)scenario->shards * scenario->replicas * sizeof(uint16_t);
        result->table_lookups_per_second = scenario->seconds ? time_table(scenario, snapshot) : 0;
    }
    layout_free(&layout);
    snapshot_free(snapshot);
    return NULL;
}
