/* What a node lends the ledgers and coordinators of its partitions. These functions may be called
 * on several threads at once, under the rules in cluster/env.h. */
#include "cluster/budget.h"
#include "cluster/requests/handlers.h"
#include "sequencer/dedup.h"

static void on_send(void *context, struct link *link, Wire__BrokerRequest *request,
                    const struct payloads *blocks)
{
    struct node *node = context;
    peers_ask_broker(&node->peers, PEER_OF(link), request, blocks);
}

static const struct placement *on_placement(void *context, uint64_t epoch)
{
    struct node *node = context;
    const struct placement *placement = catalog_placement(&node->catalog, epoch);
    if (!placement) {
        env_lock(&node->env);
        metadata_client_poll_soon(&node->metadata);
        env_unlock(&node->env);
    }
    return placement;
}

static void on_swap(void *context, uint64_t id, struct slice record, uint64_t revision,
                    uint64_t epoch)
{
    struct node *node = context;
    struct txn *txn =
        partition_txn(catalog_partition(&node->catalog, id), TXN_LEDGER, METADATA_SWAP);
    txn_check(txn, key_of_partition(id), revision);
    /* No segment may open on a ring that the planner might already count as unused. */
    if (epoch)
        txn_check(txn, key_of_ring(epoch + 1), 0);
    txn_write_bytes(txn, key_of_partition(id), record);
    env_lock(&node->env);
    txn_send(&node->metadata, txn);
    env_unlock(&node->env);
}

static void on_clock_corrected(void *context, const Wire__Queue *queue, uint64_t ahead_ms)
{
    struct node *node = context;
    env_lock(&node->env);
    node->env.counters.clock_corrections++;
    env_log(&node->env, NODE_WARNING,
            "queue %.*s has messages that were stamped %" PRIu64 " s ahead of this node's clock; "
            "their delays, times to live and dedup windows count from now",
            (int)queue->name.len, (const char *)queue->name.data, (ahead_ms + 500) / 1000);
    env_unlock(&node->env);
}

static const Wire__Queue *on_queue_named(void *context, struct slice name)
{
    const struct node *node = context;
    return catalog_live_queue(&node->catalog, name);
}

static const Wire__Queue *on_queue_of(void *context, uint64_t id)
{
    const struct node *node = context;
    const struct partition *partition = catalog_partition(&node->catalog, id);
    return partition ? catalog_queue_of(&node->catalog, partition) : NULL;
}

/* Whether a redrive may send dead letters back to that queue. */
static bool on_may_return(void *context, const struct call *call, const Wire__Queue *origin)
{
    const struct node *node = context;
    return rights_allow(&node->env, call, ACCESS_PRODUCE, binary_slice(origin->name));
}

static size_t on_unsent_bytes(void *context)
{
    const struct node *node = context;
    return node->env.io.unsent_bytes ? node->env.io.unsent_bytes(node->env.io.context) : 0;
}

enum {
    LEAST_SESSION_BYTES = 32 << 10,
    SPILLS_PER_BUDGET = 8,
    MOST_SPILL_BYTES = 8 << 20,
};

void partition_env_init(struct node *node)
{
    uint64_t memory = node->env.config.max_memory_bytes;
    size_t waiting_bytes = lesser(budget_bytes(memory, BUDGET_WAITING), DEDUP_MAX_BYTES);
    node->ledger_env = (struct ledger_env){
        .context = node,
        .send = on_send,
        .placement = on_placement,
        .swap = on_swap,
        .node_id = node->env.config.id,
        .round_bytes = node->env.config.round_bytes,
        .uncommitted_limit_bytes = budget_bytes(memory, BUDGET_UNCOMMITTED),
        .lag_limit_bytes = budget_bytes(memory, BUDGET_LAG),
        .fetch_limit_bytes = budget_bytes(memory, BUDGET_FETCHES),
        .cache.limit_bytes = budget_bytes(memory, BUDGET_CACHE),
        .move_bytes_per_second = node->env.config.move_bytes_per_second,
    };
    node->coordinator_env = (struct coordinator_env){
        .context = node,
        .answer = routing_answer,
        .queue_named = on_queue_named,
        .queue_of = on_queue_of,
        .transfer = routing_transfer,
        .clock_corrected = on_clock_corrected,
        .may_return = on_may_return,
        .round_bytes = node->env.config.round_bytes,
        .spill_bytes = node->env.config.spill_bytes
                           ? node->env.config.spill_bytes
                           : lesser(waiting_bytes / SPILLS_PER_BUDGET, MOST_SPILL_BYTES),
        .waiting_limit_bytes = waiting_bytes,
        .session_limit_bytes = greater(budget_bytes(memory, BUDGET_SESSIONS), LEAST_SESSION_BYTES),
        .reply_limit_bytes = budget_bytes(memory, BUDGET_ANSWERS) / 2,
        .unsent_bytes = on_unsent_bytes,
    };
}
