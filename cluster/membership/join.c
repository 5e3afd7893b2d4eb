/* A node's start, from NODE_STARTING to NODE_RUNNING:
 *
 *   1. List the metadata, and create the cluster's record if there is none.
 *   2. Check that the data folder and the settings fit that cluster.
 *   3. If the node's id is registered at another address, call that address. A node that answers to
 *      the id is still running, and this one is refused.
 *   4. Start the store, which counts as a write, and check that it is no old copy (old_copies.c).
 *   5. Register as the next incarnation, in one swap with the store's count of writes.
 *
 * join_step() decides the next step afresh from the catalog each time. So a conflict needs no code
 * of its own, and a write with an unknown outcome is simply looked for: the node's record carries a
 * random nonce, and the node runs once it sees its own nonce there. A later record with another
 * nonce means that another process has taken the id, and this one stops. */
#include "cluster/state.h"

#include "base/random.h"

enum {
    DEFAULT_SHARDS = 4096,
    DEFAULT_REPLICAS = 3,
    DEFAULT_VNODES = 256,
    RETRY_MS = 200,
    PROBE_MS = 1000,
};

static void send_txn(struct node *node, struct txn *txn)
{
    INVARIANT(!node->join.waiting);
    node->join.waiting = true;
    txn_send(&node->metadata, txn);
}

void join_txn_done(struct node *node, const struct txn *txn, enum metadata_outcome outcome)
{
    INVARIANT(node->join.waiting);
    node->join.waiting = false;
    node->join.listed |= txn->op == METADATA_LIST && outcome == METADATA_DONE;
    node->join.maybe_registered |= node->join.store_started && outcome == METADATA_UNKNOWN;
    if (outcome == METADATA_UNKNOWN)
        node->join.retry_at_ms = node->env.now.steady_ms + RETRY_MS;
}

static void create_cluster(struct node *node)
{
    const struct node_config *config = &node->env.config;
    if (config->cluster_id) {
        env_refuse(
            &node->env,
            "this data folder belongs to cluster %016" PRIx64 ", which the metadata "
            "store does not have; check --etcd and --cluster, or if etcd has lost its data, run "
            "`shardq rebuild-etcd`",
            config->cluster_id);
        return;
    }
    Wire__ClusterRecord record = WIRE__CLUSTER_RECORD__INIT;
    record.format = FORMAT_NEWEST;
    record.id = random_next(&node->env.random) | 1;
    record.shards = config->shards ? config->shards : DEFAULT_SHARDS;
    record.vnodes = config->vnodes ? config->vnodes : DEFAULT_VNODES;
    record.replicas = config->replicas ? config->replicas : DEFAULT_REPLICAS;
    if (config->standalone)
        record.replicas = 1;
    struct txn *txn = txn_create(TXN_JOIN, METADATA_SWAP);
    txn_check(txn, KEY_OF_CLUSTER, 0);
    txn_write(txn, KEY_OF_CLUSTER, &record.base);
    send_txn(node, txn);
}

static bool agrees(struct node *node, const char *flag, uint32_t ours, uint32_t theirs)
{
    if (ours && ours != theirs)
        env_refuse(&node->env,
                   "--%s %u contradicts the cluster's %u, which was fixed when it was made; "
                   "leave the setting out",
                   flag, ours, theirs);
    return !ours || ours == theirs;
}

static bool fits_cluster(struct node *node)
{
    const struct node_config *config = &node->env.config;
    const Wire__ClusterRecord *cluster = node->catalog.cluster;
    if (config->cluster_id && config->cluster_id != cluster->id)
        env_refuse(&node->env,
                   "this data folder belongs to another cluster (%016" PRIx64 ", not %016" PRIx64
                   "); check --etcd and --cluster, or use an empty --data folder",
                   config->cluster_id, cluster->id);
    else if (*node->catalog.unreadable)
        env_refuse(&node->env, "%.400s", node->catalog.unreadable);
    else if (!config->broker && catalog_member(&node->catalog, config->id))
        env_refuse(&node->env,
                   "node %s holds shards, so it needs the broker role; to change its roles, "
                   "drain it first",
                   config->id);
    return node->env.phase != NODE_REFUSED &&
           agrees(node, "shards", config->shards, cluster->shards) &&
           agrees(node, "replicas", config->replicas, cluster->replicas) &&
           agrees(node, "vnodes", config->vnodes, cluster->vnodes);
}

void join_probed(struct node *node, struct slice message)
{
    struct arena arena = {0};
    const Wire__Response *response =
        arena_decode(&arena, &wire__response__descriptor, message.data, message.size);
    if (response && strcmp(handshake_name_in(response), node->env.config.id) == 0)
        env_refuse(&node->env,
                   "node %s is already running at %s; give this one another --node-id, and an "
                   "empty data folder",
                   node->env.config.id, node->peers.self->record->address);
    arena_free(&arena);
    if (node->join.probe)
        node->env.io.close(node->env.io.context, node->join.probe);
    node->join.probe = 0;
    node->join.retry_at_ms = 0;
}

/* Neither a mistyped --node-id nor a copy of its data folder may push a healthy node out. */
static void probe_registered_address(struct node *node)
{
    node->join.probed = true;
    node->join.probe = node->env.io.dial(node->env.io.context, node->peers.self->record->address);
    node->join.retry_at_ms = node->env.now.steady_ms + PROBE_MS;
    handshake_ask_name(node, node->join.probe);
    env_due(&node->env, node->join.retry_at_ms);
}

static void start_store(struct node *node)
{
    struct arena arena = {0};
    Wire__BrokerRequest *request = memory_must(arena_allocate(&arena, sizeof(*request)));
    wire__broker_request__init(request);
    request->op = WIRE__BROKER_REQUEST__OP__START;
    request->known_writes = catalog_store(&node->catalog, node->env.config.store_id).writes;
    request->accept_old_copy = node->env.config.accept_old_copy;
    if (request->accept_old_copy)
        env_log(&node->env, NODE_WARNING,
                "--accept-old-copy: the store is trusted even if it lacks acknowledged writes; "
                "leave the setting out at the next start");
    node->join.waiting = true;
    disk_jobs_start(node, LOOPBACK, request, &arena);
}

/* A store that cannot even count a write is damaged, which the driver hears of from the job. */
void join_store_started(struct node *node, const Wire__BrokerReply *reply)
{
    node->join.waiting = false;
    node->join.store_started = true;
    if (reply->result == WIRE__BROKER_REPLY__RESULT__OK)
        node->peers.self->report.writes_at_start = reply->store_writes - 1;
    else if (reply->result == WIRE__BROKER_REPLY__RESULT__WRONG_STORE)
        old_copies_found(&node->env, NULL);
    else
        node->peers.self->store.id = 0;
}

/* A peer may have recorded a higher count since the store was started, so the check is repeated
 * before each attempt to register. A count one above the starting count may be this node's own
 * record, from a swap whose outcome is unknown. */
static bool store_falls_short(const struct node *node)
{
    const struct peer *self = node->peers.self;
    return catalog_store(&node->catalog, self->store.id).writes >
           self->report.writes_at_start + node->join.maybe_registered;
}

static void register_node(struct node *node)
{
    const struct node_config *config = &node->env.config;
    const Wire__NodeRecord *old = node->peers.self->record;
    Wire__NodeRecord record = WIRE__NODE_RECORD__INIT;
    record.address = (char *)config->address;
    record.zone = (char *)config->zone;
    record.kafka_address = (char *)config->kafka_address;
    record.weight = record.started_weight = config->weight;
    record.broker = config->broker;
    record.sequencer = config->sequencer;
    record.store_id = config->store_id;
    record.nonce = node->join.nonce;
    record.format = FORMAT_NEWEST;
    record.version = SHARDQ_VERSION;
    record.incarnation = old ? old->incarnation + 1 : 1;
    if (old && !old->removed) {
        record.desired_state = old->desired_state;
        if (old->started_weight == config->weight)
            record.weight = old->weight;
    }
    struct txn *txn = txn_create(TXN_JOIN, METADATA_SWAP);
    txn_write_node(txn, node->peers.self, &record);
    if (node->join.store_started && node->peers.self->store.id)
        old_copies_write(&node->catalog, txn, node->peers.self);
    send_txn(node, txn);
}

static void start_running(struct node *node)
{
    INVARIANT(node->env.phase == NODE_STARTING && node->catalog.cluster);
    node->env.phase = NODE_RUNNING;
    node->ledger_env.incarnation = node->peers.self->record->incarnation;
    node->metadata.polled_at_ms = node->peers.up_changed_at_ms = node->env.now.steady_ms;
    EACH_PEER (peer, &node->peers)
        peer->changed_at_ms = node->env.now.steady_ms;
    EACH_PARTITION (partition, &node->catalog)
        partition_record_changed(node, partition);
}

/* A removed node's id is free for a new data folder, but the removed node's own folder must stay
 * out, although it has a new store by now. That folder is known by being bound to the cluster. So a
 * new folder that takes such an id is bound only after it has registered. */
static void enrol(struct node *node)
{
    const struct node_config *config = &node->env.config;
    const Wire__NodeRecord *record = node->peers.self->record;
    bool retired = peer_is_retired(node->peers.self);
    if (!retired && !config->cluster_id) {
        node->env.config.cluster_id = node->catalog.cluster->id;
        node->env.io.bind(node->env.io.context, config->cluster_id);
    }
    if (!node->join.nonce)
        node->join.nonce = random_next(&node->env.random) | 1;
    if (retired && (config->cluster_id || record->store_id == config->store_id))
        node->env.phase = NODE_REMOVED;
    else if (record && record->nonce == node->join.nonce)
        start_running(node);
    else if (config->standalone)
        register_node(node);
    else if (record && !record->removed && !node->join.probed &&
             strcmp(record->address, config->address) != 0)
        probe_registered_address(node);
    else if (!node->join.store_started)
        start_store(node);
    else if (store_falls_short(node))
        old_copies_found(&node->env, NULL);
    else
        register_node(node);
}

/* A standalone node has no peer that might be unable to read the newest format. */
static void raise_format(struct node *node)
{
    Wire__ClusterRecord cluster = *node->catalog.cluster;
    cluster.format = FORMAT_NEWEST;
    send_txn(node, txn_swap_cluster(&node->catalog, TXN_JOIN, &cluster));
}

void join_step(struct node *node)
{
    if (node->join.waiting || !env_due(&node->env, node->join.retry_at_ms))
        return;
    if (node->join.probe)
        join_probed(node, (struct slice){0});
    if (!node->join.listed)
        send_txn(node, txn_create(TXN_JOIN, METADATA_LIST));
    else if (!node->catalog.cluster)
        create_cluster(node);
    else if (!fits_cluster(node))
        return;
    else if (node->env.config.standalone && node->catalog.cluster->format < FORMAT_NEWEST)
        raise_format(node);
    else
        enrol(node);
}

void join_own_record_changed(struct node *node)
{
    const Wire__NodeRecord *record = node->peers.self->record;
    if (!env_joined(&node->env))
        return;
    if (record->nonce != node->join.nonce)
        env_refuse(&node->env,
                   "another process, at %s, has registered as node %s; give each node its "
                   "own --node-id",
                   record->address, node->env.config.id);
    else if (peer_is_retired(node->peers.self))
        node->env.phase = NODE_REMOVED;
}
