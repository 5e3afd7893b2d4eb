/* What a node counts, and the stats that it gives of itself and its partitions. */
#include "cluster/state.h"

#include "base/invariant.h"
#include "cluster/budget.h"

void stats_count_answer(struct node *node, const struct request *request, Wire__Status status)
{
    struct node_counters *counters = &node->counters;
    const Wire__Request *message = request->call.request;
    INVARIANT((unsigned)message->op_case < COUNTED_OPS && (unsigned)status < COUNTED_STATUSES);
    counters->requests[message->op_case]++;
    counters->statuses[status]++;
    enum timed_op op = TIMED_OPS;
    if (message->op_case == WIRE__REQUEST__OP_ENQUEUE)
        op = TIMED_ENQUEUE;
    else if (message->op_case == WIRE__REQUEST__OP_TAKE && !message->take->wait_ms)
        op = TIMED_TAKE;
    else if (message->op_case == WIRE__REQUEST__OP_SETTLE)
        op = TIMED_SETTLE;
    if (op != TIMED_OPS && status == WIRE__STATUS__OK)
        durations_add(&counters->durations[op],
                      1000 * (node->now.steady_ms - request->arrived_at_ms));
}

void stats_count_job(struct node *node, const Wire__BrokerRequest *request)
{
    node->self->report.requests++;
    node->counters.stale_epoch += request->epoch && request->epoch < node->ledger_env.epoch;
}

void stats_count_reply(struct node *node, const Wire__BrokerReply *reply)
{
    node->counters.stale_term +=
        reply->result == WIRE__BROKER_REPLY__RESULT__SEALED && reply->sealed_term > reply->term;
}

struct node_stats node_stats(struct node *node, struct instant now, struct arena *arena)
{
    node->now = now;
    const struct ledger_env *ledgers = &node->ledger_env;
    const struct coordinator_env *coordinators = &node->coordinator_env;
    bool member = node->phase == NODE_RUNNING || node->phase == NODE_LEAVING;
    const Wire__Cluster *cluster = member ? status_describe(node, arena) : NULL;
    struct node_stats stats = {
        .id = node->config.id,
        .counters = node->counters,
        .disk = node->disk,
        .epoch = ledgers->epoch,
        .ready = !node_problem(node),
        .metadata_down = ledgers->metadata_down,
        .disk_hung = node->self->link.disk_hung,
        .requests = node->requests,
        .partitions = node->owned,
        .unready_partitions = node->self->report.unready,
        .broker_requests = node->self->report.requests,
        .moved_bytes = ledgers->moved_bytes,
        .move_bytes_left = node->self->report.move_bytes_left,
        .memory =
            {
                [MEMORY_REQUESTS] = {node->request_bytes,
                                     budget_bytes(node->config.max_memory_bytes, BUDGET_REQUESTS)},
                [MEMORY_UNCOMMITTED] = {ledgers->uncommitted_bytes,
                                        ledgers->uncommitted_limit_bytes},
                [MEMORY_CACHE] = {ledgers->cache.used_bytes, ledgers->cache.limit_bytes},
                [MEMORY_INDEXES] = {coordinators->index_bytes, coordinators->index_limit_bytes},
                [MEMORY_TABLES] = {coordinators->table_bytes, coordinators->table_limit_bytes},
            },
        .cluster = cluster,
    };
    for (const struct connection *each = node->connections; each; each = each->hh.next)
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
    EACH_PARTITION (partition, node) {
        const Wire__Queue *queue =
            partition_ready(partition) ? catalog_queue_of(node, partition) : NULL;
        for (size_t i = 0; queue && i < queue->n_groups; i++) {
            Wire__GroupStats *row = memory_must(arena_allocate(arena, sizeof(*row)));
            wire__group_stats__init(row);
            row->queue = keep(arena, queue->name);
            row->partition = (uint32_t)(partition->id - queue->id);
            row->group = keep(arena, queue->groups[i]->name);
            row->term = ledger_term(partition->ledger);
            coordinator_stats(partition->coordinator, queue->groups[i]->id,
                              clocks_agreed(node, now), row);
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

void node_each_queue(const struct node *node, void (*visit)(void *context, const Wire__Queue *),
                     void *context)
{
    for (const struct queue *queue = node->queues; queue; queue = queue->hh.next)
        if (!queue->record->deleted)
            visit(context, queue->record->queue);
}

const struct snapshot *node_current_ring(const struct node *node)
{
    return node_ring(node);
}

const struct snapshot *node_former_ring(const struct node *node)
{
    const struct placement *settled =
        node->ring ? catalog_placement(node, node->cluster->settled_epoch) : NULL;
    return settled && settled->ring != node_ring(node) ? settled->ring : NULL;
}
