/* What a node counts, and the stats that it gives of itself and its partitions. */
#include "cluster/budget.h"
#include "cluster/requests/handlers.h"
#include "journal/budget.h"

struct node_stats node_stats(struct node *node, struct instant now, struct arena *arena)
{
    node->env.now = now;
    const struct ledger_env *ledgers = &node->ledger_env;
    const struct coordinator_env *coordinators = &node->coordinator_env;
    size_t request_limit = budget_bytes(node->env.config.max_memory_bytes, BUDGET_REQUESTS);
    const Wire__Cluster *cluster = env_joined(&node->env) ? status_describe(node, arena) : NULL;
    struct node_stats stats = {
        .id = node->env.config.id,
        .counters = node->env.counters,
        .disk = node->disk,
        .epoch = ledgers->epoch,
        .ready = !node_problem(node),
        .metadata_down = node->metadata.down,
        .disk_hung = node->peers.self->link.disk_hung,
        .requests = node->requests.count,
        .partitions = node->scheduler.owned,
        .unready_partitions = node->peers.self->report.unready,
        .broker_requests = node->peers.self->report.requests,
        .moved_bytes = ledgers->moved_bytes,
        .move_bytes_left = node->peers.self->report.move_bytes_left,
        .memory =
            {
                [MEMORY_REQUESTS] = {node->requests.bytes, request_limit},
                [MEMORY_UNCOMMITTED] = {ledgers->uncommitted_bytes,
                                        ledgers->uncommitted_limit_bytes},
                [MEMORY_CACHE] = {ledgers->cache.used_bytes, ledgers->cache.limit_bytes},
                [MEMORY_SUMMARIES] = {coordinators->summary_bytes,
                                      budget_summary_room(coordinators)},
                [MEMORY_INDEXES] = {coordinators->index_bytes + coordinators->dedup_bytes,
                                    coordinators->waiting_limit_bytes},
                [MEMORY_TABLES] = {coordinators->session_bytes, coordinators->session_limit_bytes},
            },
        .cluster = cluster,
    };
    for (const struct inbound *each = node->requests.connections; each; each = each->hh.next)
        stats.clients += !each->peer;
    return stats;
}

static ProtobufCBinaryData keep(struct arena *arena, ProtobufCBinaryData name)
{
    name.data = memory_must(arena_copy(arena, name.data, name.len));
    return name;
}

Wire__Stats *node_partition_stats(const struct node *node, struct instant now, struct arena *arena)
{
    VECTOR(Wire__GroupStats *) rows = {0};
    EACH_PARTITION (partition, &node->catalog) {
        const Wire__Queue *queue =
            partition_ready(partition) ? catalog_queue_of(&node->catalog, partition) : NULL;
        for (size_t i = 0; queue && i < queue->n_groups; i++) {
            Wire__GroupStats *row = memory_must(arena_allocate(arena, sizeof(*row)));
            wire__group_stats__init(row);
            row->queue = keep(arena, queue->name);
            row->partition = (uint32_t)(partition->id - queue->id);
            row->group = keep(arena, queue->groups[i]->name);
            row->term = ledger_term(partition->ledger);
            if (queue->settings->max_bytes)
                row->max_bytes =
                    greater(queue->settings->max_bytes / queue->settings->partitions, 1);
            coordinator_stats(partition->coordinator, queue->groups[i]->id,
                              clocks_agreed(&node->clocks, now), arena, row);
            VECTOR_PUSH(&rows, row);
        }
    }
    Wire__Stats *stats = memory_must(arena_allocate(arena, sizeof(*stats)));
    wire__stats__init(stats);
    stats->taken_at_ms = now.steady_ms;
    stats->n_groups = rows.count;
    stats->groups = memory_must(arena_copy(arena, rows.items, rows.count * sizeof(void *)));
    VECTOR_FREE(&rows);
    return stats;
}

const Wire__Queue *node_queue(const struct node *node, struct slice name)
{
    const struct queue_entry *entry = catalog_queue(&node->catalog, name);
    return entry ? entry->record->queue : NULL;
}

void node_each_queue(const struct node *node, void (*visit)(void *context, const Wire__Queue *),
                     void *context)
{
    for (const struct queue_entry *queue = node->catalog.queues; queue; queue = queue->hh.next)
        visit(context, queue->record->queue);
}

const struct snapshot *node_current_ring(const struct node *node)
{
    return catalog_ring(&node->catalog);
}

const struct snapshot *node_former_ring(const struct node *node)
{
    const struct catalog *catalog = &node->catalog;
    const struct placement *settled =
        catalog->ring ? catalog_placement(catalog, catalog->cluster->settled_epoch) : NULL;
    return settled && settled->ring != catalog_ring(catalog) ? settled->ring : NULL;
}
