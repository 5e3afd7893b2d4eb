/* Running the partitions that this node owns: a ledger from the takeover on, and a coordinator on
 * it once it is open. A partition steps only when something has woken it, so idle ones are free. */
#include "cluster/state.h"

enum {
    REFRESH_MS = 50,
    BACKOFF_MS = 50,
    CONTESTED_BACKOFF_MS = 1000,
    ACTIVE_MS = 1000,
};

struct txn *partition_txn(const struct partition *partition, enum txn_purpose purpose,
                          enum metadata_op op)
{
    struct txn *txn = txn_create(purpose, op);
    txn->partition = partition->id;
    txn->tenure = partition->tenure;
    return txn;
}

void partition_wake(struct node *node, struct partition *partition)
{
    INVARIANT(!node->env.parallel);
    if (partition->awake)
        return;
    partition->awake = true;
    VECTOR_PUSH(&node->scheduler.awake, partition);
}

void partitions_note_work(struct node *node, uint64_t partition)
{
    struct active_queue *active = node->coordinator_env.active;
    uint64_t queue = partition / LIMIT_PARTITIONS;
    if (active[0].queue != queue)
        active[1] = active[0];
    active[0] = (struct active_queue){queue, node->env.now.steady_ms + ACTIVE_MS};
}

void partitions_wake_owned(struct node *node)
{
    EACH_PARTITION (partition, &node->catalog)
        if (partition->ledger)
            partition_wake(node, partition);
}

void partition_take_over(struct node *node, struct partition *partition)
{
    INVARIANT(!partition->ledger && !partition->coordinator && !node->env.parallel);
    partition->ledger =
        ledger_create(&node->ledger_env, partition->id, partition->record, partition->revision);
    partition->tenure++;
    partition->settings = SETTINGS_STALE;
    partition->version_wanted = 0;
    node->scheduler.owned++;
    partition_wake(node, partition);
}

void partition_stop(struct node *node, struct partition *partition)
{
    struct ledger *ledger = partition->ledger;
    if (!ledger)
        return;
    INVARIANT(node->scheduler.owned > 0 && !node->env.parallel);
    partition->ledger = NULL;
    partition->accepts_loss = false;
    if (partition->coordinator)
        coordinator_destroy(partition->coordinator);
    partition->coordinator = NULL;
    /* If this node does not hear the new owner, it would take the partition straight back, so it
     * then waits longer. */
    const struct peer *taker = peers_find(&node->peers, partition->record->owner);
    bool contested = taker && !taker->link.up && !node->peers.self->report.cut_off;
    partition->backoff_until_ms =
        node->env.now.steady_ms + (contested ? CONTESTED_BACKOFF_MS : BACKOFF_MS);
    ledger_destroy(ledger);
    heap_remove(&node->scheduler.timers, &partition->timer);
    node->scheduler.owned--;
    node->reporter.stale = true;
}

static void consider_claim(struct node *node, struct partition *partition)
{
    if (election_should_claim(node, partition))
        partition_take_over(node, partition);
}

void partitions_claim(struct node *node)
{
    if (election_review_due(node))
        EACH_PARTITION (partition, &node->catalog)
            consider_claim(node, partition);
}

void partition_record_changed(struct node *node, struct partition *partition)
{
    const Wire__PartitionRecord *record = partition->record;
    bool ours = strcmp(record->owner, node->env.config.id) == 0 &&
                record->incarnation == node->ledger_env.incarnation;
    if (partition->ledger && (record->deleted || record->term > ledger_term(partition->ledger) ||
                              (record->term == ledger_term(partition->ledger) && !ours)))
        partition_stop(node, partition);
    consider_claim(node, partition);
}

void partitions_queue_changed(struct node *node, const Wire__QueueRecord *replaced)
{
    for (uint32_t i = 0; !replaced->deleted && i < replaced->queue->settings->partitions; i++) {
        struct partition *partition = catalog_partition(&node->catalog, replaced->queue->id + i);
        if (!partition || !partition->coordinator)
            continue;
        const Wire__Queue *queue = catalog_queue_of(&node->catalog, partition);
        if (queue)
            coordinator_configure(partition->coordinator, queue);
        else
            partition_stop(node, partition);
        partition_wake(node, partition);
    }
}

static void read_records(struct node *node, struct partition *partition, enum txn_purpose purpose)
{
    struct txn *txn = partition_txn(partition, purpose, METADATA_GET);
    if (purpose == TXN_REFRESH)
        txn_read(txn, key_of_partition(partition->id));
    if (purpose == TXN_SETTINGS && node->coordinator_env.format < FORMAT_NEWEST)
        txn_read(txn, KEY_OF_CLUSTER);
    if (partition->record->queue.len)
        txn_read(txn, key_of_queue(binary_slice(partition->record->queue)));
    txn_send(&node->metadata, txn);
}

void partition_refresh(struct node *node, struct partition *partition)
{
    if (node->env.now.steady_ms < partition->refresh_at_ms || node->metadata.down)
        return;
    partition->refresh_at_ms = node->env.now.steady_ms + REFRESH_MS;
    read_records(node, partition, TXN_REFRESH);
}

void partition_txn_done(struct node *node, const struct txn *txn,
                        const struct metadata_result *result)
{
    struct partition *partition = catalog_partition(&node->catalog, txn->partition);
    if (!partition || !partition->ledger || partition->tenure != txn->tenure)
        return;
    partition_wake(node, partition);
    if (txn->purpose == TXN_SETTINGS) {
        INVARIANT(partition->settings == SETTINGS_ASKED);
        partition->settings = result->outcome == METADATA_DONE ? SETTINGS_FRESH : SETTINGS_STALE;
        return;
    }
    struct metadata_item stored = {0};
    if (result->outcome == METADATA_DONE)
        stored = txn->writes.items[0];
    for (size_t i = 0; i < result->item_count; i++)
        if (strcmp(result->items[i].key, txn->writes.items[0].key) == 0)
            stored = result->items[i];
    ledger_swapped(partition->ledger, result->outcome, stored);
}

void partition_replied(struct node *node, struct peer *peer, const Wire__BrokerReply *reply,
                       const struct payloads *blocks)
{
    struct partition *partition = catalog_partition(&node->catalog, reply->partition);
    if (partition && reply->op == WIRE__BROKER_REQUEST__OP__DROP)
        deletion_replied(node, partition, peer, reply);
    if (!partition || !partition->ledger)
        return;
    ledger_replied(partition->ledger, &peer->link, reply, blocks);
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

/* The settings and the cluster's format are read after the seal, so they are no older than any that
 * the journal reflects. An owner that had missed `upgrade finalize` would otherwise load pages that
 * it must not change. */
static void start_coordinator(struct node *node, struct partition *partition)
{
    enum ledger_phase phase = ledger_phase(partition->ledger);
    bool sealed = phase != LEDGER_CLAIMING && phase != LEDGER_SEALING;
    if (sealed && partition->settings == SETTINGS_STALE && !node->metadata.down) {
        partition->settings = SETTINGS_ASKED;
        read_records(node, partition, TXN_SETTINGS);
    }
    const Wire__Queue *queue = catalog_queue_of(&node->catalog, partition);
    if (phase != LEDGER_OPEN || partition->settings != SETTINGS_FRESH || !queue)
        return;
    INVARIANT(!partition->coordinator);
    partition->coordinator =
        coordinator_create(&node->coordinator_env, partition->ledger, partition->id, queue);
    if (ledger_loss(partition->ledger).accepted)
        coordinator_salvage(partition->coordinator, ledger_loss(partition->ledger));
    if (ledger_term(partition->ledger) > 1 && !node->env.config.standalone) {
        node->env.counters.takeovers++;
        env_log(&node->env, NODE_INFO,
                "took over partition %" PRIu64 " of queue %.*s, in term %" PRIu64,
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
        consider_claim(node, partition);
        return false;
    }
    if (!partition->coordinator)
        start_coordinator(node, partition);
    return true;
}

/* The part that handles messages. It reaches beyond its partition only through partition_env.c, and
 * may run on any thread. */
static void run_step(void *context, size_t index)
{
    const struct node *node = context;
    struct partition *partition = node->scheduler.awake.items[index];
    uint64_t at_ms =
        partition->coordinator
            ? coordinator_step(partition->coordinator, clocks_agreed(&node->clocks, node->env.now))
            : NEVER;
    partition->step_at_ms = lesser(at_ms, ledger_flush(partition->ledger));
}

static void end_step(struct node *node, struct partition *partition)
{
    partition->awake = false;
    partition->resigned |= partition->coordinator && coordinator_too_old(partition->coordinator);
    if (partition->step_at_ms == NEVER)
        heap_remove(&node->scheduler.timers, &partition->timer);
    else
        heap_set(&node->scheduler.timers, &partition->timer, partition->step_at_ms);
    node->reporter.stale = node->hold_watch.stale = true;
}

static bool yields(const struct partition *partition)
{
    return partition->coordinator && coordinator_yields(partition->coordinator);
}

/* What partitions send leaves the node only at the end of its step. So while others have work, one
 * that yields waits for the node's next step, which follows at once. It never waits for two. */
static bool put_off(struct node *node, struct partition *partition, bool others_awake)
{
    bool waits =
        partition->put_off_in_step ? partition->put_off_in_step == node->env.steps : others_awake;
    if (!waits || !yields(partition)) {
        partition->put_off_in_step = 0;
        return false;
    }
    partition->put_off_in_step = node->env.steps;
    partition->awake = false;
    heap_set(&node->scheduler.timers, &partition->timer, node->env.now.steady_ms);
    return true;
}

static void step_awake(struct node *node)
{
    bool others_awake = false;
    VECTOR_EACH (partition, &node->scheduler.awake)
        others_awake |= !yields(*partition);
    size_t count = 0;
    for (size_t i = 0; i < node->scheduler.awake.count; i++) {
        struct partition *partition = node->scheduler.awake.items[i];
        if (!put_off(node, partition, others_awake) && begin_step(node, partition))
            node->scheduler.awake.items[count++] = partition;
    }
    node->scheduler.awake.count = count;
    if (count > 1 && node->env.io.spread) {
        node->env.parallel = true;
        node->env.io.spread(node->env.io.context, run_step, node, count);
        node->env.parallel = false;
    } else {
        for (size_t i = 0; i < count; i++)
            run_step(node, i);
    }
    VECTOR_EACH (partition, &node->scheduler.awake)
        end_step(node, *partition);
    node->scheduler.awake.count = 0;
}

void partitions_step(struct node *node)
{
    if (node->peers.links_changed) {
        EACH_PARTITION (partition, &node->catalog)
            if (partition->ledger)
                ledger_links_changed(partition->ledger);
        partitions_wake_owned(node);
        node->peers.links_changed = false;
    }
    for (struct heap_node *due;
         (due = heap_top(&node->scheduler.timers)) && due->key <= node->env.now.steady_ms;) {
        heap_remove(&node->scheduler.timers, due);
        partition_wake(node, OWNER_OF(due, struct partition, timer));
    }
    step_awake(node);
    deletions_step(node);
    if (node->scheduler.timers.count)
        node->env.wake_at_ms = lesser(node->env.wake_at_ms, heap_top(&node->scheduler.timers)->key);
}
