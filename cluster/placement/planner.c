/* Makes the ring follow the desired state, which is in the nodes' records and the cluster's. The
 * eligible node with the lowest id plans, and takes one of these steps at a time:
 *
 *   review   have a long silent node replaced, let one that has returned serve again, or mark one
 *            that nothing needs any more as removed
 *   propose  write the next epoch's ring, of the brokers that are to serve; each owner then rolls
 *            its logs to it, copies, and switches its closed segments
 *   settle   record that no segment names an earlier epoch
 *
 * Only after settling may a node that has left the ring be removed, because until then a segment
 * may still have its only copies there. A change of the desired state waits until the change under
 * way has settled, unless that one can never finish. Every step is a compare-and-swap over the
 * cluster's record and the absence of a later ring, so two nodes that both think they plan do no
 * harm. The planner keeps nothing between steps, so any node can go on where another has stopped.
 */
#include "cluster/state.h"

enum {
    PLAN_MS = 100,
    NO_QUORUM_REPLACE_MS = 15000,
    RETURNED_MS = 1000,
};

typedef VECTOR(struct snapshot_member) member_list;

bool planner_view_complete(const struct catalog *catalog)
{
    return catalog->cluster_revision <= catalog->listed_revision;
}

bool planner_settled(const struct catalog *catalog)
{
    return catalog->cluster->settled_epoch >= catalog->epoch;
}

static member_list desired_members(const struct catalog *catalog)
{
    member_list members = {0};
    EACH_PEER (peer, catalog->peers) {
        const struct snapshot_member *old = catalog_member(catalog, peer->link.id);
        if (!peer_serves(peer) || !peer->record->broker || !(old || peer->link.up))
            continue;
        struct snapshot_member member = {.store_id = peer->record->store_id,
                                         .weight = peer->record->weight};
        snprintf(member.id, sizeof(member.id), "%s", peer->link.id);
        snprintf(member.zone, sizeof(member.zone), "%s", peer->record->zone);
        member.filling =
            catalog->ring && (!old || old->store_id != member.store_id ||
                              old->weight != member.weight || strcmp(old->zone, member.zone) != 0);
        VECTOR_PUSH(&members, member);
    }
    return members;
}

static bool differs(const struct catalog *catalog, const member_list *members)
{
    const struct snapshot *ring = catalog_ring(catalog);
    if (!ring || ring->plan.member_count != members->count ||
        ring->plan.hash != catalog->cluster->hash || ring->plan.seed != catalog->cluster->seed)
        return true;
    VECTOR_EACH (member, members)
        if (member->filling)
            return true;
    return false;
}

bool planner_changing(const struct catalog *catalog)
{
    member_list members = desired_members(catalog);
    bool changing = !planner_settled(catalog) || differs(catalog, &members);
    VECTOR_FREE(&members);
    EACH_PEER (peer, catalog->peers)
        changing |= peer_is_member(peer) && !peer_serves(peer);
    return changing;
}

/* Whether the change under way has been cancelled, or may never finish: it needs a store that is
 * gone, or a node that is down and is to leave anyway. */
static bool superseded(const struct catalog *catalog)
{
    EACH_PEER (peer, catalog->peers) {
        const struct snapshot_member *member = catalog_member(catalog, peer->link.id);
        const Wire__NodeRecord *record = peer->record;
        if (member && record &&
            (member->store_id != record->store_id || record->desired_state == DESIRED(REMOVE) ||
             record->desired_state == DESIRED(REPLACE) ||
             (record->desired_state == DESIRED(DRAIN) && peers_agree_down(catalog->peers, peer))))
            return true;
    }
    return catalog->cluster->cancelled_epoch == catalog->epoch;
}

static struct txn *write_ring(struct node *node, const member_list *members)
{
    Wire__ClusterRecord cluster = *node->catalog.cluster;
    struct snapshot_plan plan = {
        .epoch = node->catalog.epoch + 1,
        .hash = cluster.hash,
        .seed = cluster.seed,
        .activated_at_ms = node->env.now.wall_ms,
        .shards = cluster.shards,
        .vnodes = cluster.vnodes,
        .replicas = cluster.replicas,
        .member_count = members->count,
        .members = members->items,
    };
    const char *error;
    struct snapshot *snapshot = snapshot_build(&plan, &error);
    if (!snapshot) {
        env_log(&node->env, NODE_ERROR, "cannot make the next ring: %s", error);
        return NULL;
    }
    if (!node->catalog.ring)
        cluster.settled_epoch = plan.epoch;
    if (!node->env.config.standalone)
        env_log(&node->env, NODE_INFO, "proposing epoch %" PRIu64 ", with %zu brokers", plan.epoch,
                plan.member_count);
    struct txn *txn = txn_swap_cluster(&node->catalog, TXN_PLAN, &cluster);
    txn_write_bytes(txn, key_of_ring(plan.epoch), snapshot->encoded);
    snapshot_free(snapshot);
    return txn;
}

static struct txn *propose(struct node *node)
{
    member_list members = desired_members(&node->catalog);
    struct txn *txn = NULL;
    if (members.count >= node->catalog.cluster->replicas && differs(&node->catalog, &members) &&
        (planner_settled(&node->catalog) || superseded(&node->catalog)))
        txn = write_ring(node, &members);
    VECTOR_FREE(&members);
    return txn;
}

static bool names_only(Wire__Segment *const *segments, size_t count, uint64_t epoch)
{
    for (size_t i = 0; i < count; i++)
        if (segments[i]->epoch != epoch)
            return false;
    return true;
}

/* No segment can open on an earlier ring once the latest is written, and planner_step() has checked
 * that the catalog is complete up to that write. So the records that are seen here cannot be
 * missing such a segment. */
static struct txn *settle(struct node *node)
{
    Wire__ClusterRecord cluster = *node->catalog.cluster;
    cluster.settled_epoch = node->catalog.epoch;
    if (planner_settled(&node->catalog))
        return NULL;
    EACH_PARTITION (partition, &node->catalog) {
        const Wire__PartitionRecord *record = partition->record;
        if (!names_only(record->messages, record->n_messages, cluster.settled_epoch) ||
            !names_only(record->journal, record->n_journal, cluster.settled_epoch))
            return NULL;
    }
    return txn_swap_cluster(&node->catalog, TXN_PLAN, &cluster);
}

static bool owns_any(const struct node *node, const struct peer *peer)
{
    EACH_PARTITION (partition, &node->catalog)
        if (strcmp(partition->record->owner, peer->link.id) == 0)
            return true;
    return false;
}

/* A silent node is replaced only if enough brokers are left to take its shards. The wait is much
 * shorter while some shard has no quorum. */
static bool should_replace(const struct node *node, const struct peer *peer)
{
    if (!node->catalog.ring || !peers_agree_down(&node->peers, peer))
        return false;
    uint64_t silent_ms = node->env.now.steady_ms - peer->changed_at_ms;
    return peers_serving(&node->peers, NULL).brokers_up >= node->catalog.cluster->replicas &&
           (silent_ms >= node->env.config.replace_after_ms ||
            (silent_ms >= NO_QUORUM_REPLACE_MS &&
             peers_short_of_quorum(&node->catalog.ring->placement)));
}

static struct txn *review_node(struct node *node, const struct peer *peer)
{
    Wire__NodeRecord record = *peer->record;
    const char *news;
    if (peer_serves(peer) && should_replace(node, peer)) {
        record.desired_state = DESIRED(REPLACE);
        news = "has been silent too long: replacing it";
    } else if (record.desired_state == DESIRED(REPLACE) && peer->link.up &&
               peer->changed_at_ms + RETURNED_MS <= node->env.now.steady_ms) {
        record.desired_state = DESIRED(SERVE);
        record.removed = false;
        news = "is back: letting it join again";
    } else if (peer_is_member(peer) && !peer_serves(peer) && planner_settled(&node->catalog) &&
               !catalog_member(&node->catalog, peer->link.id) && !owns_any(node, peer)) {
        record.removed = true;
        news = "holds nothing that is needed: removing it";
    } else {
        return NULL;
    }
    env_log(&node->env, NODE_INFO, "node %s %s", peer->link.id, news);
    struct txn *txn = txn_swap_cluster(&node->catalog, TXN_PLAN, node->catalog.cluster);
    txn_write_node(txn, peer, &record);
    return txn;
}

static bool is_planner(const struct node *node)
{
    EACH_PEER (peer, &node->peers)
        if (election_eligible(peer) || (peer == node->peers.self && !node->catalog.ring))
            return peer == node->peers.self;
    return false;
}

void planner_step(struct node *node)
{
    if (node->planner.writing || *node->catalog.unreadable ||
        node->env.now.steady_ms < node->planner.plan_at_ms)
        return;
    node->planner.plan_at_ms = node->env.now.steady_ms + PLAN_MS;
    if (!is_planner(node) || node->metadata.down)
        return;
    if (!planner_view_complete(&node->catalog) ||
        (node->catalog.ring && node->catalog.ring->revision > node->catalog.listed_revision)) {
        metadata_client_poll_soon(&node->metadata);
        node->planner.plan_at_ms = 0;
        return;
    }
    struct txn *txn = NULL;
    EACH_PEER (peer, &node->peers)
        if (!txn && peer->record)
            txn = review_node(node, peer);
    txn = txn ? txn : propose(node);
    txn = txn ? txn : settle(node);
    node->planner.writing = txn != NULL;
    if (txn)
        txn_send(&node->metadata, txn);
}
