/* shardq status and node list: the cluster's description, as text or JSON. */
#include "cli/commands/status.h"

#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/json.h"
#include "cli/framework/options.h"
#include "cli/framework/table.h"
#include "ring/skew.h"

#include <inttypes.h>

struct cluster_skew cluster_skew(const shardq_cluster *cluster)
{
    struct load shards = {0};
    struct load bytes = {0};
    struct load requests = {0};
    for (size_t i = 0; i < cluster->node_count; i++) {
        const shardq_node *node = &cluster->nodes[i];
        if (!node->up || !node->shards || !node->weight)
            continue;
        load_add(&shards, node->shards, node->weight);
        load_add(&bytes, node->stored_bytes, node->weight);
        load_add(&requests, node->requests, node->weight);
    }
    return (struct cluster_skew){load_skew(shards), load_skew(bytes), load_skew(requests)};
}

struct phrase cluster_move_text(const shardq_cluster *cluster)
{
    uint64_t left = cluster->move_bytes_left;
    uint64_t rate = cluster->move_bytes_per_second;
    if (rate == 0)
        return phrase("%s left", format_size(left).text);
    return phrase("%s left at %s/s, about %s", format_size(left).text, format_size(rate).text,
                  format_duration((left + rate - 1) / rate * 1000).text);
}

static json_t *node_json(const shardq_cluster *cluster, size_t index)
{
    const shardq_node *node = &cluster->nodes[index];
    json_t *object = json_object();
    json_set_text(object, "id", node->id);
    json_set_text(object, "address", node->address);
    json_set_text(object, "zone", node->zone);
    json_set_number(object, "weight", node->weight);
    json_set_text(object, "state", node->state);
    json_set_flag(object, "up", node->up);
    json_set_flag(object, "broker", node->broker);
    json_set_flag(object, "sequencer", node->sequencer);
    json_set_flag(object, "full", node->full);
    json_set_flag(object, "verifying", node->verifying);
    json_set_number(object, "epoch", node->epoch);
    json_set_number(object, "shards", node->shards);
    json_set_number(object, "partitions", node->partitions);
    json_set_number(object, "stored_bytes", node->stored_bytes);
    json_set_number(object, "requests", node->requests);
    json_set_text(object, "version", shardq_cluster_node_version(cluster, index));
    json_set_number(object, "format", shardq_cluster_node_format(cluster, index));
    return object;
}

static void set_sentences(json_t *object, const char *name, const char *const *texts, size_t count)
{
    json_t *array = json_set_array(object, name);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(array, json_printable(slice_of_text(texts[i])));
}

static json_t *cluster_json(const shardq_cluster *cluster)
{
    json_t *object = json_object();
    json_set_flag(object, "healthy", cluster->healthy);
    json_set_flag(object, "standalone", cluster->standalone);
    json_set_number(object, "format", shardq_cluster_format(cluster));
    json_set_number(object, "epoch", cluster->epoch);
    json_set_number(object, "epoch_age_ms", cluster->epoch_age_ms);
    json_set_number(object, "under_replicated", cluster->under_replicated);
    json_set_number(object, "shards", cluster->shards);
    json_set_number(object, "replicas", cluster->replicas);
    json_set_number(object, "queues", cluster->queues);
    json_set_flag(object, "changing", cluster->changing);
    json_set_number(object, "move_bytes_left", cluster->move_bytes_left);
    json_set_number(object, "move_bytes_per_second", cluster->move_bytes_per_second);
    struct cluster_skew skew = cluster_skew(cluster);
    json_object_set_new(object, "skew",
                        json_pack("{sf sf sf}", "shards", skew.shards, "bytes", skew.bytes,
                                  "requests", skew.requests));
    set_sentences(object, "problems", cluster->problems, cluster->problem_count);
    set_sentences(object, "warnings", cluster->warnings, cluster->warning_count);
    json_t *nodes = json_set_array(object, "nodes");
    for (size_t i = 0; i < cluster->node_count; i++)
        json_array_append_new(nodes, node_json(cluster, i));
    return object;
}

static void print_nodes(const shardq_cluster *cluster)
{
    struct table table = {0};
    table_row(&table, "NODE\tADDRESS\tZONE\tWEIGHT\tROLES\tSTATE\tUP\tEPOCH\tSHARDS\tPARTITIONS\t"
                      "STORED\tREQUESTS\tVERSION\tFORMAT");
    for (size_t i = 0; i < cluster->node_count; i++) {
        const shardq_node *node = &cluster->nodes[i];
        const char *roles = !node->broker ? "sequencer" : node->sequencer ? "both" : "broker";
        table_row(&table,
                  "%s\t%s\t%s\t%" PRIu32 "\t%s\t%s%s%s\t%s\t%" PRIu64 "\t%" PRIu32 "\t%" PRIu32
                  "\t%s\t%" PRIu64 "\t%s\t%" PRIu32,
                  node->id, node->address, *node->zone ? node->zone : "-", node->weight, roles,
                  node->state, node->full ? ",full" : "", node->verifying ? ",verifying" : "",
                  node->up ? "yes" : "NO", node->epoch, node->shards, node->partitions,
                  format_size(node->stored_bytes).text, node->requests,
                  shardq_cluster_node_version(cluster, i), shardq_cluster_node_format(cluster, i));
    }
    table_print(&table);
}

static void print_summary(const shardq_cluster *cluster)
{
    struct cluster_skew skew = cluster_skew(cluster);
    struct table table = {0};
    table_row(&table, "%s\t%s", cluster->standalone ? "standalone" : "cluster",
              cluster->healthy ? "healthy" : "NOT HEALTHY");
    for (size_t i = 0; i < cluster->problem_count; i++)
        table_row(&table, "problem\t%s", cluster->problems[i]);
    for (size_t i = 0; i < cluster->warning_count; i++)
        table_row(&table, "warning\t%s", cluster->warnings[i]);
    table_row(&table, "queues\t%" PRIu32, cluster->queues);
    table_row(&table, "format\t%" PRIu32, shardq_cluster_format(cluster));
    table_row(&table, "ring\tepoch %" PRIu64 ", %s old", cluster->epoch,
              format_duration(cluster->epoch_age_ms).text);
    if (cluster->changing)
        table_row(&table, "changing\t%s", cluster_move_text(cluster).text);
    table_row(&table, "shards\t%" PRIu32 " x %" PRIu32 " replica%s, %" PRIu32 " under-replicated",
              cluster->shards, cluster->replicas, cluster->replicas == 1 ? "" : "s",
              cluster->under_replicated);
    if (!cluster->standalone)
        table_row(&table, "skew\t%.2f by shards, %.2f by bytes, %.2f by requests (max/mean)",
                  skew.shards, skew.bytes, skew.requests);
    table_print(&table);
}

static enum exit_status run_status(const struct invocation *call)
{
    const shardq_cluster *cluster = NULL;
    shardq_status status = shardq_cluster_describe(call->client, &cluster);
    if (status != SHARDQ_OK)
        return connection_outcome(call->client, status);
    if (option_switch(call, "json")) {
        print_json(cluster_json(cluster));
    } else {
        print_summary(cluster);
        putchar('\n');
        print_nodes(cluster);
    }
    return EXIT_DONE;
}

static enum exit_status run_node_list(const struct invocation *call)
{
    const shardq_cluster *cluster = NULL;
    shardq_status status = shardq_cluster_describe(call->client, &cluster);
    if (status != SHARDQ_OK)
        return connection_outcome(call->client, status);
    if (option_switch(call, "json"))
        for (size_t i = 0; i < cluster->node_count; i++)
            print_json(node_json(cluster, i));
    else
        print_nodes(cluster);
    return EXIT_DONE;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the cluster's health, its ring and its nodes",
    .details = "The exit status is 0 whenever a node has answered; \"healthy\" is in --json.",
    .example = "shardq status --server 10.0.0.1:7470,10.0.0.2:7470",
    .client = true,
    .run = run_status,
};

const struct command node_list_command = {
    .name = "node list",
    .summary = "List the cluster's nodes",
    .example = "shardq node list --json",
    .client = true,
    .run = run_node_list,
};
