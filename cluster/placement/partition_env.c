/* What a node lends the ledgers and coordinators of its partitions.
 *
 * Partitions may step on several threads at once. Meanwhile nothing else runs, so the catalog and
 * the links stand still and may be read freely. Whatever changes the node takes its lock. */
#include "cluster/budget.h"
#include "cluster/state.h"
#include "sequencer/dedup.h"

static void host_send(void *context, struct link *link, Wire__BrokerRequest *request)
{
    struct node *node = context;
    lock_take(&node->lock);
    peer_ask_broker(node, OWNER_OF(link, struct peer, link), request);
    lock_release(&node->lock);
}

static const struct placement *host_placement(void *context, uint64_t epoch)
{
    struct node *node = context;
    const struct placement *placement = catalog_placement(node, epoch);
    if (!placement) {
        lock_take(&node->lock);
        queries_poll_soon(node);
        lock_release(&node->lock);
    }
    return placement;
}

static void host_swap(void *context, uint64_t id, struct slice record, uint64_t revision,
                      uint64_t epoch)
{
    struct node *node = context;
    struct query *query = partition_query(catalog_partition(node, id), QUERY_LEDGER, METADATA_SWAP);
    query_check(query, key_of_partition(id), revision);
    /* No segment may open on a ring that the planner might already count as unused. */
    if (epoch)
        query_check(query, key_of_ring(epoch + 1), 0);
    query_write_bytes(query, key_of_partition(id), record);
    lock_take(&node->lock);
    query_send(node, query);
    lock_release(&node->lock);
}

static void host_answer(void *context, struct call *call, Wire__Response *response)
{
    struct node *node = context;
    lock_take(&node->lock);
    routing_answer(node, OWNER_OF(call, struct request, call), response);
    lock_release(&node->lock);
}

static void host_transfer(void *context, uint64_t target, const Wire__Transfer *transfer)
{
    struct node *node = context;
    lock_take(&node->lock);
    routing_transfer(node, target, transfer);
    lock_release(&node->lock);
}

static void host_clock_corrected(void *context, const Wire__Queue *queue, uint64_t ahead_ms)
{
    struct node *node = context;
    lock_take(&node->lock);
    node->counters.clock_corrections++;
    node_log(node, NODE_WARNING,
             "queue %.*s has messages that were stamped %" PRIu64 " s ahead of this node's clock; "
             "their delays, times to live and dedup windows count from now",
             (int)queue->name.len, (const char *)queue->name.data, (ahead_ms + 500) / 1000);
    lock_release(&node->lock);
}

static const Wire__Queue *host_queue_named(void *node, struct slice name)
{
    return catalog_live_queue(node, name);
}

static const Wire__Queue *host_queue_of(void *node, uint64_t id)
{
    const struct partition *partition = catalog_partition(node, id);
    return partition ? catalog_queue_of(node, partition) : NULL;
}

static size_t host_unsent_bytes(void *context)
{
    const struct node *node = context;
    return node->io.unsent_bytes ? node->io.unsent_bytes(node->io.context) : 0;
}

void partition_env_init(struct node *node)
{
    uint64_t memory = node->config.max_memory_bytes;
    node->ledger_env = (struct ledger_env){
        .context = node,
        .send = host_send,
        .placement = host_placement,
        .swap = host_swap,
        .node_id = node->config.id,
        .round_bytes = node->config.round_bytes,
        .uncommitted_limit_bytes = budget_bytes(memory, BUDGET_UNCOMMITTED),
        .lag_limit_bytes = budget_bytes(memory, BUDGET_LAG),
        .fetch_limit_bytes = budget_bytes(memory, BUDGET_FETCHES),
        .cache.limit_bytes = budget_bytes(memory, BUDGET_CACHE),
        .move_bytes_per_second = node->config.move_bytes_per_second,
    };
    node->coordinator_env = (struct coordinator_env){
        .context = node,
        .answer = host_answer,
        .queue_named = host_queue_named,
        .queue_of = host_queue_of,
        .transfer = host_transfer,
        .clock_corrected = host_clock_corrected,
        .may_return = rights_to_return,
        .round_bytes = node->config.round_bytes,
        .index_limit_bytes = budget_bytes(memory, BUDGET_INDEXES),
        .table_limit_bytes = lesser(budget_bytes(memory, BUDGET_TABLE), DEDUP_MAX_BYTES),
        .reply_limit_bytes = budget_bytes(memory, BUDGET_ANSWERS) / 2,
        .unsent_bytes = host_unsent_bytes,
    };
}
