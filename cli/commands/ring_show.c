/* shardq ring show and locate: placement, worked out here from the cluster's current snapshot. */
#include "cli/commands/commands.h"
#include "cli/commands/ring.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/table.h"

#include <inttypes.h>

struct snapshot *fetch_snapshot(const struct invocation *call)
{
    shardq_bytes encoded = {0};
    if (connection_outcome(call->client, shardq_cluster_ring(call->client, &encoded)) != EXIT_DONE)
        return NULL;
    const char *error = NULL;
    struct snapshot *snapshot = snapshot_decode(slice_of_bytes(encoded), &error);
    if (!snapshot)
        report("cannot use the cluster's ring: %s", error);
    return snapshot;
}

bool read_hash(const char *origin, const char *text, enum ring_hash *hash)
{
    if (ring_hash_find(text, hash))
        return true;
    report("%s must be " RING_HASH_NAMES ", not '%s'", origin, text);
    return false;
}

static const char *replica_id(const struct snapshot *snapshot, uint32_t shard, uint32_t replica)
{
    return snapshot->plan.members[snapshot_replicas(snapshot, shard)[replica]].id;
}

static json_t *replicas_json(const struct snapshot *snapshot, uint32_t shard)
{
    json_t *ids = json_array();
    for (uint32_t i = 0; i < snapshot->plan.replicas; i++)
        json_array_append_new(ids, json_string(replica_id(snapshot, shard, i)));
    return ids;
}

static json_t *snapshot_json(const struct snapshot *snapshot)
{
    const struct snapshot_plan *plan = &snapshot->plan;
    json_t *object = json_object();
    json_set_number(object, "epoch", plan->epoch);
    json_set_text(object, "hash", ring_hash_name(plan->hash));
    json_set_number(object, "seed", plan->seed);
    json_set_number(object, "vnodes", plan->vnodes);
    json_set_number(object, "replicas", plan->replicas);
    json_set_text(object, "activated_at", format_time(plan->activated_at_ms).text);
    json_t *members = json_set_array(object, "members");
    for (size_t i = 0; i < plan->member_count; i++) {
        const struct snapshot_member *member = &plan->members[i];
        json_array_append_new(members, json_pack("{ss ss si}", "id", member->id, "zone",
                                                 member->zone, "weight", member->weight));
    }
    json_t *shards = json_set_array(object, "shards");
    for (uint32_t shard = 0; shard < plan->shards; shard++)
        json_array_append_new(shards, replicas_json(snapshot, shard));
    return object;
}

static void print_snapshot(const struct snapshot *snapshot)
{
    const struct snapshot_plan *plan = &snapshot->plan;
    struct table table = {0};
    table_row(&table, "epoch\t%" PRIu64 ", since %s", plan->epoch,
              format_time(plan->activated_at_ms).text);
    table_row(&table, "shards\t%" PRIu32, plan->shards);
    table_row(&table, "replicas\t%" PRIu32, plan->replicas);
    table_row(&table, "vnodes\t%" PRIu32, plan->vnodes);
    table_row(&table, "hash\t%s", ring_hash_name(plan->hash));
    table_row(&table, "seed\t%" PRIu64, plan->seed);
    if (snapshot->zone_shortfall)
        table_row(&table, "warning\t%" PRIu32 " shards have two replicas in one zone",
                  snapshot->zone_shortfall);
    table_print(&table);
    putchar('\n');

    size_t copies = (size_t)plan->shards * plan->replicas;
    uint32_t *held = memory_zeroed(plan->member_count, sizeof *held);
    for (size_t i = 0; i < copies; i++)
        held[snapshot->table[i]]++;
    table_row(&table, "NODE\tZONE\tWEIGHT\tSHARDS\tSHARE");
    for (size_t i = 0; i < plan->member_count; i++) {
        const struct snapshot_member *member = &plan->members[i];
        table_row(&table, "%s\t%s\t%" PRIu32 "\t%" PRIu32 "\t%.1f%%", member->id,
                  *member->zone ? member->zone : "-", member->weight, held[i],
                  100.0 * held[i] / (double)copies);
    }
    table_print(&table);
    free(held);
}

static enum exit_status run_show(const struct invocation *call)
{
    struct snapshot *snapshot = fetch_snapshot(call);
    if (!snapshot)
        return EXIT_FAILED;
    if (option_switch(call, "json"))
        print_json(snapshot_json(snapshot));
    else
        print_snapshot(snapshot);
    snapshot_free(snapshot);
    return EXIT_DONE;
}

static enum exit_status run_locate(const struct invocation *call)
{
    uint64_t seq = 0;
    if (!option_check(&SEQ_ID_ARGUMENT, "SEQ_ID", call->arguments[0], &seq))
        return EXIT_USAGE;
    struct snapshot *snapshot = fetch_snapshot(call);
    if (!snapshot)
        return EXIT_FAILED;
    uint32_t shard = (uint32_t)(seq % snapshot->plan.shards);
    if (option_switch(call, "json")) {
        print_json(json_pack("{sI si sI ss so}", "seq", (json_int_t)seq, "shard", shard, "epoch",
                             (json_int_t)snapshot->plan.epoch, "hash",
                             ring_hash_name(snapshot->plan.hash), "replicas",
                             replicas_json(snapshot, shard)));
    } else {
        printf("seq_id %" PRIu64 " is in shard %" PRIu32 ", on", seq, shard);
        for (uint32_t i = 0; i < snapshot->plan.replicas; i++)
            printf(" %s", replica_id(snapshot, shard, i));
        printf(" (epoch %" PRIu64 ")\n", snapshot->plan.epoch);
    }
    snapshot_free(snapshot);
    return EXIT_DONE;
}

const struct command ring_show_command = {
    .name = "ring show",
    .summary = "Show the ring and each node's share; --json lists every shard",
    .example = "shardq ring show",
    .client = true,
    .run = run_show,
};

const struct command ring_locate_command = {
    .name = "ring locate",
    .arguments = "SEQ_ID",
    .summary = "Show the shard of a seq_id, and the nodes that hold it",
    .details = "This holds for every queue but those created with --stripe.",
    .example = "shardq ring locate 1000000",
    .client = true,
    .run = run_locate,
};
