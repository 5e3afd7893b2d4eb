/* Running the partitions that this node owns: a ledger from the takeover on, and a coordinator on
 * it once it is open. A partition steps only when something has woken it, so idle ones are free. */
#include "base/invariant.h"
#include "cluster/state.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    REFRESH_MS = 50,
    REST_MS = 50,
    DUEL_REST_MS = 1000,
};

struct query *partition_query(const struct partition *partition, enum query_purpose purpose,
                              enum metadata_op op)
{
    struct query *query = query_create(purpose, op);
    query->partition = partition->id;
    query->run = partition->run;
    return query;
}

void partition_wake(struct node *node, struct partition *partition)
{
    INVARIANT(!node->spreading);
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
        ledger_create(&node->ledger_env, partition->id, partition->record, partition->revision);
    partition->run++;
    partition->settings = SETTINGS_STALE;
    partition->version_wanted = 0;
    node->owned++;
    partition_wake(node, partition);
}

void partition_stop(struct node *node, struct partition *partition)
{
    struct ledger *ledger = partition->ledger;
    if (!ledger)
        return;
    partition->ledger = NULL;
    partition->accepts_loss = false;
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
                record->incarnation == node->ledger_env.incarnation;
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
    struct query *query = partition_query(partition, purpose, METADATA_GET);
    if (purpose == QUERY_REFRESH)
        query_check(query, key_of_partition(partition->id), 0);
    if (partition->record->queue.len)
        query_check(query, key_of_queue(binary_slice(partition->record->queue)), 0);
    query_send(node, query);
}

void partition_refresh(struct node *node, struct partition *partition)
{
    if (node->now.steady_ms < partition->refresh_at_ms || node->ledger_env.metadata_down)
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

bool partition_lacks_settings(const struct node *node, const struct partition *partition)
{
    const Wire__Queue *queue = catalog_queue_of(node, partition);
    return queue && partition->version_wanted > queue->version && node->ledger_env.metadata_down;
}

/* The settings are read after the seal, so they are no older than any that the journal reflects. */
static void start_coordinator(struct node *node, struct partition *partition)
{
    enum ledger_phase phase = ledger_phase(partition->ledger);
    if (phase >= LEDGER_RECOVERING && partition->settings == SETTINGS_STALE &&
        !node->ledger_env.metadata_down) {
        partition->settings = SETTINGS_ASKED;
        read_records(node, partition, QUERY_SETTINGS);
    }
    const Wire__Queue *queue = catalog_queue_of(node, partition);
    if (phase != LEDGER_OPEN || partition->settings != SETTINGS_FRESH || !queue)
        return;
    partition->coordinator =
        coordinator_create(&node->coordinator_env, partition->ledger, partition->id, queue);
    if (ledger_loss(partition->ledger).accepted)
        coordinator_salvage(partition->coordinator, ledger_loss(partition->ledger));
    if (ledger_term(partition->ledger) > 1 && !node->config.standalone) {
        node->counters.takeovers++;
        node_log(node, NODE_INFO, "took over partition %" PRIu64 " of queue %.*s, in term %" PRIu64,
                 partition->id - queue->id, (int)queue->name.len, (char *)queue->name.data,
                 ledger_term(partition->ledger));
    }
}

/* The part of a step that may start or stop something. False if the partition has no more to do. */
static bool begin_step(struct node *node, struct partition *partition)
{
    if (!partition->ledger) {
        partition->awake = false;
        return false;
    }
    ledger_advance(partition->ledger);
    if (ledger_phase(partition->ledger) == LEDGER_DEPOSED) {
        partition->awake = false;
        partition_stop(node, partition);
        partition_refresh(node, partition);
        succession_consider(node, partition);
        return false;
    }
    if (!partition->coordinator)
        start_coordinator(node, partition);
    return true;
}

/* The part that handles messages. It reaches beyond its partition only through the hosts. */
static void work(void *context, size_t index)
{
    const struct node *node = context;
    struct partition *partition = node->awake.items[index];
    uint64_t at_ms = partition->coordinator
                         ? coordinator_step(partition->coordinator, clocks_agreed(node, node->now))
                         : NEVER;
    partition->step_at_ms = lesser(at_ms, ledger_flush(partition->ledger));
}

static void end_step(struct node *node, struct partition *partition)
{
    partition->awake = false;
    partition->resigned |= partition->coordinator && coordinator_too_old(partition->coordinator);
    if (partition->step_at_ms == NEVER)
        heap_remove(&node->timers, &partition->timer);
    else
        heap_set(&node->timers, &partition->timer, partition->step_at_ms);
    node->summary.stale = true;
}

static void step_awake(struct node *node)
{
    size_t count = 0;
    for (size_t i = 0; i < node->awake.count; i++) {
        struct partition *partition = node->awake.items[i];
        if (begin_step(node, partition))
            node->awake.items[count++] = partition;
    }
    node->awake.count = count;
    if (count > 1 && node->io.spread) {
        node->spreading = true;
        node->io.spread(node->io.context, work, node, count);
        node->spreading = false;
    } else {
        for (size_t i = 0; i < count; i++)
            work(node, i);
    }
    VECTOR_EACH (partition, &node->awake)
        end_step(node, *partition);
    node->awake.count = 0;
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
    step_awake(node);
    if (node->timers.count)
        node->wake_at_ms = lesser(node->wake_at_ms, heap_top(&node->timers)->key);
}
