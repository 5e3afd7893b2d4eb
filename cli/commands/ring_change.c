/* shardq node drain, remove, reweight and cancel, and ring reseed and rehash. The cluster carries a
 * change out by itself. These commands only record the desired state and watch, so ending one
 * changes nothing.
 */
#include "base/timing.h"
#include "cli/commands/commands.h"
#include "cli/commands/ring.h"
#include "cli/commands/status.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/progress.h"

#include <inttypes.h>

/* The node that describes the cluster may learn of a change later than the node that recorded it.
 * So a change counts as cancelled only after the ring has been at rest for this long. */
enum {
    PROPAGATION_TIMEOUT_MS = 3000
};

struct ring_change {
    shardq_change change;
    const char *node;
    uint64_t value;
    struct phrase result; /* what is true when it is done */
};

static const shardq_node *find_node(const shardq_cluster *cluster, const char *id)
{
    for (size_t i = 0; id && i < cluster->node_count; i++)
        if (strcmp(cluster->nodes[i].id, id) == 0)
            return &cluster->nodes[i];
    return NULL;
}

static bool has_hash(const struct invocation *call, uint64_t epoch, uint64_t hash)
{
    struct snapshot *ring = fetch_snapshot(call);
    bool has = ring && ring->plan.epoch == epoch && ring->plan.hash == hash;
    snapshot_free(ring);
    return has;
}

/* This may make another call of the client, which ends the life of `cluster`. */
static bool is_done(const struct invocation *call, const struct ring_change *wanted,
                    const shardq_cluster *cluster)
{
    if (wanted->change == SHARDQ_REHASH)
        return has_hash(call, cluster->epoch, wanted->value);
    const shardq_node *node = find_node(cluster, wanted->node);
    if (wanted->change == SHARDQ_REWEIGHT)
        return node && node->weight == wanted->value;
    return !node;
}

static struct phrase describe_progress(const struct ring_change *wanted,
                                       const shardq_cluster *cluster)
{
    const shardq_node *node = find_node(cluster, wanted->node);
    struct phrase subject =
        node ? phrase("%s is %s", node->id, node->state) : phrase("the ring is changing");
    struct phrase move = cluster_move_text(cluster);
    for (size_t i = 0; i < cluster->node_count; i++)
        if (!cluster->nodes[i].up && &cluster->nodes[i] != node)
            return phrase("%s: %s; %s is down", subject.text, move.text, cluster->nodes[i].id);
    return phrase("%s: %s", subject.text, move.text);
}

static enum exit_status follow(const struct invocation *call, const struct ring_change *wanted)
{
    struct progress progress = {0};
    uint64_t changing_ms = clock_ms(CLOCK_MONOTONIC);
    const shardq_cluster *cluster = NULL;
    uint64_t epoch = 0;
    bool done = false;
    shardq_status status;
    while ((status = shardq_cluster_describe(call->client, &cluster)) == SHARDQ_OK) {
        uint64_t now_ms = clock_ms(CLOCK_MONOTONIC);
        struct phrase news = describe_progress(wanted, cluster);
        epoch = cluster->epoch;
        changing_ms = cluster->changing ? now_ms : changing_ms;
        done = !cluster->changing && is_done(call, wanted, cluster);
        if (done || now_ms - changing_ms > PROPAGATION_TIMEOUT_MS)
            break;
        progress_show(&progress, news.text);
    }
    progress_clear(&progress);
    if (status != SHARDQ_OK) {
        report("%s", shardq_error(call->client));
        report("the change is recorded and goes on; 'shardq status' follows it");
        return EXIT_UNKNOWN;
    }
    if (!done) {
        report("the change was cancelled or overtaken by another; see 'shardq status'");
        return EXIT_FAILED;
    }
    print_result(call, json_pack("{sb sI}", "done", true, "epoch", (json_int_t)epoch),
                 "%s; the ring is at epoch %" PRIu64, wanted->result.text, epoch);
    return EXIT_DONE;
}

static enum exit_status request(const struct invocation *call, const struct ring_change *wanted)
{
    shardq_status status =
        shardq_cluster_change(call->client, wanted->change, wanted->node, wanted->value);
    if (status != SHARDQ_OK)
        return connection_outcome(call->client, status);
    if (!option_switch(call, "no-wait"))
        return follow(call, wanted);
    print_result(call, json_pack("{sb}", "done", false),
                 "the change is recorded; 'shardq status' follows it");
    return EXIT_DONE;
}

static enum exit_status take_out(const struct invocation *call, shardq_change change,
                                 const char *consequence)
{
    const char *node = call->arguments[0];
    if (!confirm(call, phrase("Take %s out of the cluster, %s?", node, consequence).text))
        return EXIT_FAILED;
    return request(call, &(struct ring_change){change, node, 0, phrase("%s is removed", node)});
}

static enum exit_status run_drain(const struct invocation *call)
{
    return take_out(call, SHARDQ_DRAIN, "once its data has moved to the others");
}

static enum exit_status run_remove(const struct invocation *call)
{
    return take_out(call, SHARDQ_REMOVE, "and give up the data on its disk");
}

static enum exit_status run_reweight(const struct invocation *call)
{
    const struct option_spec weight = {
        .kind = OPTION_NUMBER, .least = 1, .most = SNAPSHOT_MAX_WEIGHT};
    struct ring_change wanted = {.change = SHARDQ_REWEIGHT, .node = call->arguments[0]};
    if (!option_check(&weight, "WEIGHT", call->arguments[1], &wanted.value))
        return EXIT_USAGE;
    wanted.result = phrase("%s has the weight %" PRIu64, wanted.node, wanted.value);
    return request(call, &wanted);
}

static enum exit_status run_cancel(const struct invocation *call)
{
    return request(call,
                   &(struct ring_change){.change = SHARDQ_CANCEL, .result = {"no change is left"}});
}

static enum exit_status run_reseed(const struct invocation *call)
{
    const struct option_spec seed = {.kind = OPTION_NUMBER, .most = INT64_MAX};
    struct ring_change wanted = {.change = SHARDQ_RESEED,
                                 .result = {"the change of seed has ended"}};
    if (!option_check(&seed, "SEED", call->arguments[0], &wanted.value))
        return EXIT_USAGE;
    if (!confirm(call, "Change the ring's seed, which moves most of the data?"))
        return EXIT_FAILED;
    return request(call, &wanted);
}

static enum exit_status run_rehash(const struct invocation *call)
{
    _Static_assert((int)SHARDQ_HASH_XXH64 == RING_HASH_XXH64, "the library numbers hashes alike");
    enum ring_hash hash;
    if (!read_hash("HASH", call->arguments[0], &hash))
        return EXIT_USAGE;
    if (!confirm(call, "Change the ring's hash, which moves most of the data?"))
        return EXIT_FAILED;
    return request(call, &(struct ring_change){SHARDQ_REHASH, NULL, hash,
                                               phrase("the hash is %s", ring_hash_name(hash))});
}

static const struct option_spec change_options[] = {
    NO_WAIT_OPTION,
    {0},
};

#define RING_CHANGE .client = true, .options = change_options

const struct command node_drain_command = {
    .name = "node drain",
    .arguments = "ID",
    .summary = "Move a node's data and partitions to the others, then remove it",
    .details = "Ctrl-C only stops watching; 'shardq node cancel' turns the change back.",
    .example = "shardq node drain node-3",
    RING_CHANGE,
    .run = run_drain,
};

const struct command node_remove_command = {
    .name = "node remove",
    .arguments = "ID",
    .summary = "Remove a dead node, and rebuild its share from the other replicas",
    .example = "shardq node remove node-3 --yes",
    RING_CHANGE,
    .run = run_remove,
};

const struct command node_reweight_command = {
    .name = "node reweight",
    .arguments = "ID WEIGHT",
    .summary = "Give a node a larger or smaller share of the data",
    .example = "shardq node reweight node-3 2",
    RING_CHANGE,
    .run = run_reweight,
};

const struct command node_cancel_command = {
    .name = "node cancel",
    .summary = "Turn back the ring change that is under way",
    .example = "shardq node cancel",
    RING_CHANGE,
    .run = run_cancel,
};

const struct command ring_reseed_command = {
    .name = "ring reseed",
    .arguments = "SEED",
    .summary = "Place every shard anew, with another seed for the hash",
    .example = "shardq ring reseed 42 --no-wait",
    RING_CHANGE,
    .run = run_reseed,
};

const struct command ring_rehash_command = {
    .name = "ring rehash",
    .arguments = "HASH",
    .summary = "Place every shard anew, with another hash",
    .details = "HASH is " RING_HASH_NAMES ". A cluster begins with the first.",
    .example = "shardq ring rehash xxh64 --no-wait",
    RING_CHANGE,
    .run = run_rehash,
};
