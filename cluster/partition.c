/* Running the partitions that this node owns: a ledger from the takeover on, and a coordinator on
 * it once it is open. A partition steps only when something has woken it, so idle ones are free. */
#include "cluster/budget.h"
#include "cluster/state.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    REFRESH_MS = 50,
    REST_MS = 50,
    DUEL_REST_MS = 1000,
};

static void host_send(void *node, struct link *link, Wire__BrokerRequest *request)
{
    peer_ask_broker(node, OWNER_OF(link, struct peer, link), request);
}

static const struct placement *host_placement(void *node, uint64_t epoch)
{
    const struct placement *placement = catalog_placement(node, epoch);
    if (!placement)
        queries_poll_soon(node);
    return placement;
}

static struct query *query_for(const struct partition *partition, enum query_purpose purpose,
                               enum metadata_op op)
{
    struct query *query = query_create(purpose, op);
    query->partition = partition->id;
    query->run = partition->run;
    return query;
}

static void host_swap(void *node, uint64_t id, struct slice record, uint64_t revision,
                      uint64_t epoch)
{
    struct query *query = query_for(catalog_partition(node, id), QUERY_LEDGER, METADATA_SWAP);
    query_check(query, key_of_partition(id), revision);
    /* No segment may open on a ring that the planner might already count as unused. */
    if (epoch)
        query_check(query, key_of_ring(epoch + 1), 0);
    query_write_bytes(query, key_of_partition(id), record);
    query_send(node, query);
}

static void host_answer(void *node, struct call *call, Wire__Response *response)
{
    routing_answer(node, OWNER_OF(call, struct request, call), response);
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

static void host_transfer(void *node, uint64_t target, const Wire__Transfer *transfer)
{
    routing_transfer(node, target, transfer);
}

void partitions_init_hosts(struct node *node)
{
    uint64_t memory = node->config.max_memory_bytes;
    node->ledger_host = (struct ledger_host){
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
    node->coordinator_host = (struct coordinator_host){
        .context = node,
        .answer = host_answer,
        .queue_named = host_queue_named,
        .queue_of = host_queue_of,
        .transfer = host_transfer,
        .may_return = rights_to_return,
        .round_bytes = node->config.round_bytes,
        .index_limit_bytes = budget_bytes(memory, BUDGET_INDEXES),
        .table_limit_bytes = budget_bytes(memory, BUDGET_TABLE),
        .reply_limit_bytes = budget_bytes(memory, BUDGET_ANSWERS) / 2,
        .unsent_bytes = node->io.unsent_bytes,
    };
}

void partition_wake(struct node *node, struct partition *partition)
{
    if (partition->awake)
        return;
    partition->awake = true;
    VECTOR_PUSH(&node->awake, partition);
}

void partitions_wake_owned(struct node *node)
{
    EACH_PARTITION (partition, node)
        if (partition->ledger)
            partition_wake(node, partition);
}

void partition_take_over(struct node *node, struct partition *partition)
{
    partition->ledger =
        ledger_create(&node->ledger_host, partition->id, partition->record, partition->revision);
    partition->run++;
    partition->settings = SETTINGS_STALE;
    node->owned++;
    partition_wake(node, partition);
}

void partition_stop(struct node *node, struct partition *partition)
{
    struct ledger *ledger = partition->ledger;
    if (!ledger)
        return;
    partition->ledger = NULL;
    if (partition->coordinator)
        coordinator_destroy(partition->coordinator);
    partition->coordinator = NULL;
    const struct peer *taker = peer_find(node, partition->record->owner);
    bool duel = taker && !taker->link.up && !node->self->report.cut_off;
    partition->rest_until_ms = node->now.steady_ms + (duel ? DUEL_REST_MS : REST_MS);
    ledger_destroy(ledger);
    heap_remove(&node->timers, &partition->timer);
    node->owned--;
    node->summary.stale = true;
}

void partition_record_changed(struct node *node, struct partition *partition)
{
    const Wire__PartitionRecord *record = partition->record;
    bool ours = strcmp(record->owner, node->config.id) == 0 &&
                record->incarnation == node->ledger_host.incarnation;
    if (partition->ledger && (record->deleted || record->term > ledger_term(partition->ledger) ||
                              (record->term == ledger_term(partition->ledger) && !ours)))
        partition_stop(node, partition);
    if (record->deleted)
        deletion_begin(node, partition);
    else
        succession_consider(node, partition);
}

void partition_queue_changed(struct node *node, struct partition *partition)
{
    if (!partition->coordinator)
        return;
    const Wire__Queue *queue = catalog_queue_of(node, partition);
    if (queue)
        coordinator_configure(partition->coordinator, queue);
    else
        partition_stop(node, partition);
    partition_wake(node, partition);
}

static void read_records(struct node *node, struct partition *partition, enum query_purpose purpose)
{
    struct query *query = query_for(partition, purpose, METADATA_GET);
    if (purpose == QUERY_REFRESH)
        query_check(query, key_of_partition(partition->id), 0);
    if (partition->record->queue.len)
        query_check(query, key_of_queue(binary_slice(partition->record->queue)), 0);
    query_send(node, query);
}

void partition_refresh(struct node *node, struct partition *partition)
{
    if (node->now.steady_ms < partition->refresh_at_ms || node->ledger_host.metadata_down)
        return;
    partition->refresh_at_ms = node->now.steady_ms + REFRESH_MS;
    read_records(node, partition, QUERY_REFRESH);
}

void partition_query_done(struct node *node, const struct query *query,
                          const struct metadata_result *result)
{
    struct partition *partition = catalog_partition(node, query->partition);
    if (!partition->ledger || partition->run != query->run)
        return;
    partition_wake(node, partition);
    if (query->purpose == QUERY_SETTINGS) {
        partition->settings = result->outcome == METADATA_DONE ? SETTINGS_FRESH : SETTINGS_STALE;
        return;
    }
    struct metadata_item stored = {0};
    if (result->outcome == METADATA_DONE)
        stored = query->writes.items[0];
    for (size_t i = 0; i < result->item_count; i++)
        if (strcmp(result->items[i].key, query->writes.items[0].key) == 0)
            stored = result->items[i];
    ledger_swapped(partition->ledger, result->outcome, stored);
}

void partition_replied(struct node *node, struct peer *peer, const Wire__BrokerReply *reply)
{
    struct partition *partition = catalog_partition(node, reply->partition);
    if (partition && reply->op == WIRE__BROKER_REQUEST__OP__DROP)
        deletion_replied(node, partition, peer, reply);
    if (!partition || !partition->ledger)
        return;
    ledger_replied(partition->ledger, &peer->link, reply);
    partition_wake(node, partition);
}

bool partition_ready(const struct partition *partition)
{
    return partition->ledger && ledger_phase(partition->ledger) == LEDGER_OPEN &&
           partition->coordinator && coordinator_ready(partition->coordinator);
}

bool partition_stalled(const struct partition *partition, unsigned needs, char *why, size_t size)
{
    const char *problem =
        partition->coordinator ? coordinator_problem(partition->coordinator) : NULL;
    if (problem)
        snprintf(why, size, "%s", problem);
    return problem || ledger_stalled(partition->ledger, needs, why, size);
}

/* The settings are read after the seal, so they are no older than any that the journal reflects. */
static void start_coordinator(struct node *node, struct partition *partition)
{
    enum ledger_phase phase = ledger_phase(partition->ledger);
    if (phase >= LEDGER_RECOVERING && partition->settings == SETTINGS_STALE &&
        !node->ledger_host.metadata_down) {
        partition->settings = SETTINGS_ASKED;
        read_records(node, partition, QUERY_SETTINGS);
    }
    const Wire__Queue *queue = catalog_queue_of(node, partition);
    if (phase != LEDGER_OPEN || partition->settings != SETTINGS_FRESH || !queue)
        return;
    partition->coordinator =
        coordinator_create(&node->coordinator_host, partition->ledger, partition->id, queue);
    if (ledger_term(partition->ledger) > 1 && !node->config.standalone)
        node_log(node, NODE_INFO, "took over partition %" PRIu64 " of queue %.*s, in term %" PRIu64,
                 partition->id - queue->id, (int)queue->name.len, (char *)queue->name.data,
                 ledger_term(partition->ledger));
}

static void step(struct node *node, struct partition *partition)
{
    ledger_advance(partition->ledger);
    if (ledger_phase(partition->ledger) == LEDGER_DEPOSED) {
        partition_stop(node, partition);
        partition_refresh(node, partition);
        succession_consider(node, partition);
        return;
    }
    if (!partition->coordinator)
        start_coordinator(node, partition);
    uint64_t at_ms =
        partition->coordinator ? coordinator_step(partition->coordinator, node->now) : NEVER;
    at_ms = lesser(at_ms, ledger_flush(partition->ledger));
    if (at_ms == NEVER)
        heap_remove(&node->timers, &partition->timer);
    else
        heap_set(&node->timers, &partition->timer, at_ms);
    node->summary.stale = true;
}

void partitions_step(struct node *node)
{
    if (node->links_changed) {
        EACH_PARTITION (partition, node)
            if (partition->ledger)
                ledger_links_changed(partition->ledger);
        partitions_wake_owned(node);
        node->links_changed = false;
    }
    for (struct heap_node *due;
         (due = heap_top(&node->timers)) && due->key <= node->now.steady_ms;) {
        heap_remove(&node->timers, due);
        partition_wake(node, OWNER_OF(due, struct partition, timer));
    }
    for (size_t i = 0; i < node->awake.count; i++) {
        struct partition *partition = node->awake.items[i];
        partition->awake = false;
        if (partition->ledger)
            step(node, partition);
    }
    node->awake.count = 0;
    if (node->timers.count)
        node->wake_at_ms = lesser(node->wake_at_ms, heap_top(&node->timers)->key);
}
