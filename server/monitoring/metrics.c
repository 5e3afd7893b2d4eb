#include "server/monitoring/metrics.h"

#include "base/memory.h"
#include "cluster/stats.h"
#include "ring/skew.h"
#include "server/disk/disk.h"
#include "server/http/http.h"
#include "server/http/login.h"
#include "server/monitoring/exposition.h"
#include "server/monitoring/mirror_metrics.h"
#include "server/monitoring/queue_metrics.h"
#include "server/state.h"
#include "server/system.h"

#include <stdio.h>
#include <unistd.h>

/* The few requests of an idle cluster are always uneven, and that means nothing. */
enum {
    FEWEST_REQUESTS_FOR_SKEW = 100
};

static void label(struct exposition *page, const char *name, const char *value)
{
    expose_label(page, name, slice_of_text(value));
}

static void expose_node(struct exposition *page, const struct node_stats *node)
{
    expose_family(page, "shardq_node_info", "The node's id and the program's version.");
    label(page, "node", node->id);
    label(page, "version", SHARDQ_VERSION);
    expose_count(page, 1);
    expose(page, "shardq_ready", "Whether the node can serve; /readyz says why not.", node->ready);
    expose(page, "shardq_metadata_up", "Whether the metadata store answers.", !node->metadata_down);
    expose(page, "shardq_ring_epoch", "The latest epoch that the node has.", node->epoch);
    expose(page, "shardq_partitions", "Partitions that the node owns.", node->partitions);
    expose(page, "shardq_unready_partitions", "Of those, the ones being taken over or stopped.",
           node->unready_partitions);
    expose(page, "shardq_takeovers_total", "Partitions taken over from an earlier owner.",
           node->counters.takeovers);
    expose(page, "shardq_clock_corrections_total",
           "Times that a partition's messages were found stamped in the future.",
           node->counters.clock_corrections);
    expose(page, "shardq_stale_epoch_requests_total",
           "Requests to its store from owners that were still on an earlier epoch.",
           node->counters.stale_epoch);
    expose(page, "shardq_stale_term_requests_total",
           "Its requests that a broker refused, having seen a later owner.",
           node->counters.stale_term);
    expose(page, "shardq_migration_backlog_bytes",
           "An estimate of what its partitions have yet to copy.", node->move_bytes_left);
    expose(page, "shardq_migrated_bytes_total", "Copied in ring changes and repairs.",
           node->moved_bytes);
}

static void expose_refusals(struct exposition *page, const struct node_counters *counters)
{
    expose_family(page, "shardq_refusals_total", "Answers other than OK, by their status.");
    struct buffer name = {0};
    for (unsigned i = 0; i < wire__status__descriptor.n_values; i++) {
        const ProtobufCEnumValue *status = &wire__status__descriptor.values[i];
        if (status->value == WIRE__STATUS__OK)
            continue;
        name.size = 0;
        append_lower_case(&name, status->name);
        expose_label(page, "status", buffer_slice(&name));
        expose_count(page, counters->statuses[status->value]);
    }
    buffer_free(&name);
}

static void expose_denials(struct exposition *page, const struct node_counters *counters)
{
    static const char *const protocols[COUNTED_PROTOCOLS] = {
        [WIRE__AUDIT_PROTOCOL__NATIVE] = "native",
        [WIRE__AUDIT_PROTOCOL__SQS] = "sqs",
        [WIRE__AUDIT_PROTOCOL__KAFKA] = "kafka",
        [WIRE__AUDIT_PROTOCOL__HTTP] = "http"};
    expose_family(page, "shardq_denials_total",
                  "Failed logins and denied calls, whether logged or left out.");
    for (size_t i = 0; i < COUNTED_PROTOCOLS; i++) {
        label(page, "protocol", protocols[i]);
        expose_count(page, counters->denials[i]);
    }
}

static void expose_requests(struct exposition *page, const struct node_stats *node)
{
    static const char *const timed[TIMED_OPS] = {
        [TIMED_ENQUEUE] = "enqueue", [TIMED_TAKE] = "take", [TIMED_SETTLE] = "settle"};
    const struct node_counters *counters = &node->counters;
    expose(page, "shardq_client_connections", "Open connections of clients.", node->clients);
    expose(page, "shardq_requests_in_progress", "Requests not yet answered, long polls too.",
           node->requests);
    expose_family(page, "shardq_requests_total", "Requests that the node has answered.");
    for (unsigned i = 0; i < wire__request__descriptor.n_fields; i++) {
        const ProtobufCFieldDescriptor *op = &wire__request__descriptor.fields[i];
        if (!(op->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
            continue;
        label(page, "op", op->name);
        expose_count(page, counters->requests[op->id]);
    }
    expose_family(page, "shardq_request_duration_seconds",
                  "From a request's arrival to its OK. Takes that may wait are left out.");
    for (size_t op = 0; op < TIMED_OPS; op++) {
        label(page, "op", timed[op]);
        expose_durations(page, &counters->durations[op], 1000); /* as fine as the node's clock is */
    }
    expose_refusals(page, counters);
    expose_denials(page, counters);
    expose(page, "shardq_forwarded_requests_total", "Requests passed on to their owner.",
           counters->forwarded);
}

static void expose_store(struct exposition *page, const struct node_stats *node,
                         const struct disk_stats *disk)
{
    expose(page, "shardq_broker_requests_total", "Requests to the node's store.",
           node->broker_requests);
    expose_family(page, "shardq_fsync_duration_seconds",
                  "Commits of the store: writing its pages, and their fsyncs.");
    expose_durations(page, &disk->commits, 0);
    expose(page, "shardq_store_used_bytes", "Pages of the store that hold something.",
           node->disk.stored_bytes);
    expose(page, "shardq_store_file_bytes", "The store's file, which never shrinks by itself.",
           disk->file_bytes);
    expose(page, "shardq_store_available_bytes", "What more it takes before enqueues are refused.",
           disk->available_bytes);
    expose(page, "shardq_store_full", "Whether enqueues are refused for lack of room.",
           node->disk.full);
    expose(page, "shardq_store_verifying", "Whether it is being checked after an unclean stop.",
           node->disk.verifying);
    expose(page, "shardq_store_damaged_blocks_total", "Damaged blocks that scrubs have met.",
           node->disk.damage_found);
    expose(page, "shardq_store_condemned", "Whether it is damaged, and waits to be replaced.",
           node->disk.condemned);
    expose(page, "shardq_stores_set_aside", "Former stores, kept until the cluster is whole.",
           node->disk.stores_set_aside);
    expose(page, "shardq_disk_hung", "Whether work on the disk has not finished for seconds.",
           node->disk_hung);
}

static void expose_memory(struct exposition *page, const struct node_stats *node)
{
    static const char *const uses[MEMORY_USES] = {
        [MEMORY_REQUESTS] = "requests", [MEMORY_UNCOMMITTED] = "uncommitted",
        [MEMORY_CACHE] = "cache",       [MEMORY_INDEXES] = "indexes",
        [MEMORY_TABLES] = "tables",     [MEMORY_SUMMARIES] = "summaries"};
    expose_family(page, "shardq_memory_used_bytes", "What each use takes of --max-memory.");
    for (size_t use = 0; use < MEMORY_USES; use++) {
        label(page, "use", uses[use]);
        expose_count(page, node->memory[use].used_bytes);
    }
    expose_family(page, "shardq_memory_limit_bytes", "What each use may take.");
    for (size_t use = 0; use < MEMORY_USES; use++) {
        label(page, "use", uses[use]);
        expose_count(page, node->memory[use].limit_bytes);
    }
}

/* 0 if /proc does not say. */
static size_t resident_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        return 0;
    char line[128]; /* in pages: the whole size, the resident size, ... */
    const char *resident = fgets(line, sizeof(line), file) ? strchr(line, ' ') : NULL;
    fclose(file);
    return resident ? strtoul(resident, NULL, 10) * (size_t)getpagesize() : 0;
}

static void expose_process(struct exposition *page, const struct server *server)
{
    expose_family(page, "process_start_time_seconds", "When the node started, since 1970.");
    expose_thousandths(page, server->started_at_ms);
    expose_family(page, "process_cpu_seconds_total", "User and system time.");
    expose_thousandths(page, clock_ms(CLOCK_PROCESS_CPUTIME_ID));
    expose(page, "process_resident_memory_bytes", "Resident memory, the store's mapped pages too.",
           resident_bytes());
}

static void expose_skew(struct exposition *page, const Wire__Cluster *cluster)
{
    struct load shards = {0};
    struct load bytes = {0};
    struct load requests = {0};
    for (size_t i = 0; i < cluster->n_nodes; i++) {
        const Wire__NodeState *member = cluster->nodes[i];
        if (!member->up || !member->shards || !member->weight)
            continue;
        load_add(&shards, member->shards, member->weight);
        load_add(&bytes, member->stored_bytes, member->weight);
        load_add(&requests, member->recent_requests, member->weight);
    }
    expose_family(page, "shardq_cluster_skew_ratio",
                  "The most loaded broker over the mean, for their weights. 1 is even.");
    label(page, "of", "shards");
    expose_thousandths(page, (uint64_t)(1000 * load_skew(shards)));
    label(page, "of", "bytes");
    expose_thousandths(page, (uint64_t)(1000 * load_skew(bytes)));
    label(page, "of", "requests");
    expose_thousandths(page, requests.sum < FEWEST_REQUESTS_FOR_SKEW
                                 ? 1000
                                 : (uint64_t)(1000 * load_skew(requests)));
}

static void expose_clocks(struct exposition *page, const Wire__Cluster *cluster)
{
    expose_family(page, "shardq_cluster_member_clock_skew_seconds",
                  "How far that member's clock is from the middle one, at least.");
    for (size_t i = 0; i < cluster->n_nodes; i++) {
        label(page, "member", cluster->nodes[i]->id);
        expose_thousandths(page, (uint64_t)llabs(cluster->nodes[i]->clock_skew_ms));
    }
}

static void expose_cluster(struct exposition *page, const Wire__Cluster *cluster)
{
    expose(page, "shardq_cluster_healthy", "Whether `shardq status` says healthy.",
           cluster->healthy);
    expose(page, "shardq_cluster_queues", "Queues in the cluster.", cluster->queues);
    expose(page, "shardq_cluster_under_replicated_shards",
           "Shards that are short of a replica, or still being checked.",
           cluster->under_replicated);
    expose(page, "shardq_cluster_ring_changing", "Whether a ring change is under way or queued.",
           cluster->changing);
    expose_family(page, "shardq_ring_snapshot_age_seconds",
                  "Since the latest ring that the node has was made.");
    expose_thousandths(page, cluster->epoch_age_ms);
    expose_skew(page, cluster);
    expose(page, "shardq_cluster_format", "The format in use.", cluster->format);
    expose_clocks(page, cluster);
    expose_family(page, "shardq_cluster_member_up", "Whether this node hears that member.");
    for (size_t i = 0; i < cluster->n_nodes; i++) {
        label(page, "member", cluster->nodes[i]->id);
        expose_count(page, cluster->nodes[i]->up);
    }
}

void metrics_serve(struct evhttp_request *request, void *context)
{
    struct server *server = context;
    const struct access_key *key;
    if (!login_require(request, server, &key) || !login_require_everywhere(request, server, key))
        return;
    struct instant now = system_now();
    struct arena arena = {0};
    struct exposition page = {0};
    struct node_stats node = node_stats(server->node, now, &arena);
    struct disk_stats disk = disk_stats(server->disk);
    expose_node(&page, &node);
    expose_requests(&page, &node);
    expose_store(&page, &node, &disk);
    expose_memory(&page, &node);
    expose_process(&page, server);
    certificates_expose(&server->security.certificates, &page);
    if (node.cluster)
        expose_cluster(&page, node.cluster);
    const Wire__Stats *partitions = node_partition_stats(server->node, now, &arena);
    queue_metrics_expose(&page, partitions);
    mirror_metrics_expose(&page, server->node, partitions);
    http_reply(request, HTTP_OK, EXPOSITION_TYPE, buffer_slice(&page.text));
    exposition_free(&page);
    arena_free(&arena);
}
