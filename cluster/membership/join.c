/* A node's start: list the metadata, make the cluster if there is none, check that this node fits
 * it and that its store is not an old copy, and register as a new incarnation. Each step is decided
 * afresh from the catalog, so a write with an unknown outcome is simply looked for. */
#include "base/random.h"
#include "cluster/state.h"

#include <inttypes.h>

enum {
    DEFAULT_SHARDS = 4096,
    DEFAULT_REPLICAS = 3,
    DEFAULT_VNODES = 256,
    RETRY_MS = 200,
    PROBE_MS = 1000,
};

static void send_query(struct node *node, struct query *query)
{
    node->join.waiting = true;
    query_send(node, query);
}

void join_done(struct node *node, const struct query *query, enum metadata_outcome outcome)
{
    node->join.waiting = false;
    node->join.listed |= query->op == METADATA_LIST && outcome == METADATA_DONE;
    node->join.maybe_registered |= node->join.store_started && outcome == METADATA_UNKNOWN;
    if (outcome == METADATA_UNKNOWN)
        node->join.retry_at_ms = node->now.steady_ms + RETRY_MS;
}

static void create_cluster(struct node *node)
{
    const struct node_config *config = &node->config;
    if (config->cluster_id) {
        node_refuse(
            node,
            "this data folder belongs to cluster %016" PRIx64 ", which the metadata "
            "store does not have; check --etcd and --cluster, or if etcd has lost its data, run "
            "`shardq rebuild-etcd`",
            config->cluster_id);
        return;
    }
    Wire__ClusterRecord record = WIRE__CLUSTER_RECORD__INIT;
    record.format = FORMAT_NEWEST;
    record.id = random_next(&node->random) | 1;
    record.shards = config->shards ? config->shards : DEFAULT_SHARDS;
    record.vnodes = config->vnodes ? config->vnodes : DEFAULT_VNODES;
    record.replicas = config->replicas ? config->replicas : DEFAULT_REPLICAS;
    if (config->standalone)
        record.replicas = 1;
    struct query *query = query_create(QUERY_JOIN, METADATA_SWAP);
    query_check(query, KEY_OF_CLUSTER, 0);
    query_write(query, KEY_OF_CLUSTER, &record.base);
    send_query(node, query);
}

static bool agrees(struct node *node, const char *flag, uint32_t ours, uint32_t theirs)
{
    if (ours && ours != theirs)
        node_refuse(node,
                    "--%s %u contradicts the cluster's %u, which was fixed when it was made; "
                    "leave the setting out",
                    flag, ours, theirs);
    return !ours || ours == theirs;
}

static bool fits_cluster(struct node *node)
{
    const struct node_config *config = &node->config;
    const Wire__ClusterRecord *cluster = node->cluster;
    if (config->cluster_id && config->cluster_id != cluster->id)
        node_refuse(node,
                    "this data folder belongs to another cluster (%016" PRIx64 ", not %016" PRIx64
                    "); check --etcd and --cluster, or use an empty --data folder",
                    config->cluster_id, cluster->id);
    else if (*node->unreadable)
        node_refuse(node, "%.400s", node->unreadable);
    else if (!config->broker && node->ring && snapshot_member(node_ring(node), config->id))
        node_refuse(node,
                    "node %s holds shards, so it needs the broker role; to change its roles, "
                    "drain it first",
                    config->id);
    return node->phase != NODE_REFUSED && agrees(node, "shards", config->shards, cluster->shards) &&
           agrees(node, "replicas", config->replicas, cluster->replicas) &&
           agrees(node, "vnodes", config->vnodes, cluster->vnodes);
}

void join_probed(struct node *node, struct slice message)
{
    struct arena arena = {0};
    const Wire__Response *response =
        arena_decode(&arena, &wire__response__descriptor, message.data, message.size);
    if (response && strcmp(greeting_name_in(response), node->config.id) == 0)
        node_refuse(node,
                    "node %s is already running at %s; give this one another --node-id, and an "
                    "empty data folder",
                    node->config.id, node->self->record->address);
    arena_free(&arena);
    if (node->join.probe)
        node->io.close(node->io.context, node->join.probe);
    node->join.probe = 0;
    node->join.retry_at_ms = 0;
}

/* Neither a mistyped --node-id nor a copy of its data folder may push a healthy node out. */
static void probe_namesake(struct node *node)
{
    node->join.probed = true;
    node->join.probe = node->io.dial(node->io.context, node->self->record->address);
    node->join.retry_at_ms = node->now.steady_ms + PROBE_MS;
    greeting_ask_name(node, node->join.probe);
    node_reached(node, node->join.retry_at_ms);
}

static void start_store(struct node *node)
{
    struct arena arena = {0};
    Wire__BrokerRequest *request = memory_must(arena_allocate(&arena, sizeof(*request)));
    wire__broker_request__init(request);
    request->op = WIRE__BROKER_REQUEST__OP__START;
    request->known_writes = catalog_store(node, node->config.store_id).writes;
    request->accept_old_copy = node->config.accept_old_copy;
    if (request->accept_old_copy)
        node_log(node, NODE_WARNING,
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
        node->self->report.writes_at_start = reply->store_writes - 1;
    else if (reply->result == WIRE__BROKER_REPLY__RESULT__WRONG_STORE)
        old_copies_found(node, "etcd");
    else
        node->self->store.id = 0;
}

/* A peer may have recorded more of the store's writes since it was started. One more than it began
 * with may be this node's own record, of a swap whose outcome is unknown. */
static bool store_falls_short(const struct node *node)
{
    const struct peer *self = node->self;
    return catalog_store(node, self->store.id).writes >
           self->report.writes_at_start + node->join.maybe_registered;
}

static void register_node(struct node *node)
{
    const struct node_config *config = &node->config;
    const Wire__NodeRecord *old = node->self->record;
    Wire__NodeRecord record = WIRE__NODE_RECORD__INIT;
    record.address = (char *)config->address;
    record.zone = (char *)config->zone;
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
    struct query *query = query_create(QUERY_JOIN, METADATA_SWAP);
    planner_write_node(query, node->self, &record);
    if (node->join.store_started && node->self->store.id)
        old_copies_write(node, query, node->self);
    send_query(node, query);
}

static void start_running(struct node *node)
{
    node->phase = NODE_RUNNING;
    node->ledger_env.incarnation = node->self->record->incarnation;
    node->polled_at_ms = node->links_changed_at_ms = node->now.steady_ms;
    VECTOR_EACH (peer, &node->peers)
        (*peer)->changed_at_ms = node->now.steady_ms;
    EACH_PARTITION (partition, node)
        partition_record_changed(node, partition);
}

static void bind_folder(struct node *node)
{
    if (node->config.cluster_id)
        return;
    node->config.cluster_id = node->cluster->id;
    node->io.bind(node->io.context, node->config.cluster_id);
}

/* A retired node's id is free for a new data folder, but its own folder stays retired, although it
 * has a new store by now. So a folder that takes such an id is bound only once it has the id. */
static void enrol(struct node *node)
{
    const struct node_config *config = &node->config;
    const Wire__NodeRecord *record = node->self->record;
    bool retired = record && record->removed &&
                   record->desired_state != WIRE__NODE_RECORD__DESIRED_STATE__REPLACE;
    if (!retired)
        bind_folder(node);
    if (!node->join.nonce)
        node->join.nonce = random_next(&node->random) | 1;
    if (retired && (config->cluster_id || record->store_id == config->store_id))
        node->phase = NODE_REMOVED;
    else if (record && record->nonce == node->join.nonce)
        start_running(node);
    else if (config->standalone)
        register_node(node);
    else if (record && !record->removed && !node->join.probed &&
             strcmp(record->address, config->address) != 0)
        probe_namesake(node);
    else if (!node->join.store_started)
        start_store(node);
    else if (store_falls_short(node))
        old_copies_found(node, "etcd");
    else
        register_node(node);
}

/* A standalone node has no peer to wait for. */
static void raise_format(struct node *node)
{
    Wire__ClusterRecord cluster = *node->cluster;
    cluster.format = FORMAT_NEWEST;
    send_query(node, planner_swap(node, QUERY_JOIN, &cluster));
}

void join_step(struct node *node)
{
    if (node->join.waiting || !node_reached(node, node->join.retry_at_ms))
        return;
    if (node->join.probe)
        join_probed(node, (struct slice){0});
    if (!node->join.listed)
        send_query(node, query_create(QUERY_JOIN, METADATA_LIST));
    else if (!node->cluster)
        create_cluster(node);
    else if (!fits_cluster(node))
        return;
    else if (node->config.standalone && node->cluster->format < FORMAT_NEWEST)
        raise_format(node);
    else
        enrol(node);
}
