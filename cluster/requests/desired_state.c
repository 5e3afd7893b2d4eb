/* The operator's commands on the membership. Each checks a change and records it as the desired
 * state, and placement/planner.c then makes the ring follow. */
#include "cluster/requests/handlers.h"

/* False, with the request answered, if the cluster cannot do without the node. */
static bool may_leave(struct node *node, struct request *request, const struct peer *peer,
                      bool dead)
{
    const char *id = peer->link.id;
    size_t left = peers_serving(&node->peers, peer).brokers;
    if (dead && peer->link.up)
        request_fail(request, WIRE__STATUS__INVALID,
                     "node %s is up; use `shardq node drain %s`, or stop it first", id, id);
    else if (peer->record->broker && left < node->catalog.cluster->replicas && node->catalog.ring)
        request_fail(request, WIRE__STATUS__INVALID,
                     "that would leave %zu brokers, too few for %u replicas; add a node first",
                     left, node->catalog.cluster->replicas);
    else if (peer->record->sequencer && !peers_serving(&node->peers, peer).sequencers)
        request_fail(request, WIRE__STATUS__INVALID,
                     "node %s is the last with the sequencer role; add another first", id);
    else
        return true;
    return false;
}

static void change_node(struct node *node, struct request *request,
                        const Wire__ChangeCluster *change)
{
    char id[LIMIT_NAME_BYTES + 1] = "";
    if (name_valid(change->node.data, change->node.len))
        memcpy(id, change->node.data, change->node.len);
    const struct peer *peer = peers_find(&node->peers, id);
    bool reweight = change->action == WIRE__CHANGE_CLUSTER__ACTION__REWEIGHT;
    if (!peer || !peer->record || (reweight && !peer_serves(peer))) {
        request_fail(request, WIRE__STATUS__INVALID,
                     "there is no serving node of that id; `shardq node list` shows the members");
        return;
    }
    Wire__NodeRecord record = *peer->record;
    if (reweight && (change->value < 1 || change->value > SNAPSHOT_MAX_WEIGHT)) {
        request_fail(request, WIRE__STATUS__INVALID, "a weight is from 1 to %d",
                     SNAPSHOT_MAX_WEIGHT);
        return;
    }
    bool dead = change->action == WIRE__CHANGE_CLUSTER__ACTION__REMOVE;
    if (reweight)
        record.weight = (uint32_t)change->value;
    else if (!record.removed && !may_leave(node, request, peer, dead))
        return;
    else /* Only the operator calls a node dead: one that is down may have a message's last copy. */
        record.desired_state = dead ? DESIRED(REMOVE) : DESIRED(DRAIN);
    struct txn *txn = txn_swap_cluster(&node->catalog, TXN_WRITE, node->catalog.cluster);
    txn_write_node(txn, peer, &record);
    txn_send_for(&node->metadata, txn, request);
}

/* Sets the desired state back to the last settled ring. A node that was joining is drained. */
static void cancel(struct node *node, struct request *request)
{
    const struct placement *settled =
        catalog_placement(&node->catalog, node->catalog.cluster->settled_epoch);
    if (!settled || !planner_changing(&node->catalog)) {
        request_fail(request, WIRE__STATUS__INVALID, "no change is under way");
        return;
    }
    Wire__ClusterRecord cluster = *node->catalog.cluster;
    cluster.hash = settled->ring->plan.hash;
    cluster.seed = settled->ring->plan.seed;
    cluster.cancelled_epoch = node->catalog.epoch;
    struct txn *txn = txn_swap_cluster(&node->catalog, TXN_WRITE, &cluster);
    EACH_PEER (peer, &node->peers) {
        if (!peer_is_member(peer) || txn->checks.count == METADATA_MAX_ITEMS)
            continue;
        const struct snapshot_member *member = snapshot_member(settled->ring, peer->link.id);
        Wire__NodeRecord record = *peer->record;
        record.weight = member ? member->weight : record.weight;
        if (member || !record.broker)
            record.desired_state = DESIRED(SERVE);
        else if (peer_serves(peer) &&
                 (!record.sequencer || peers_serving(&node->peers, peer).sequencers))
            record.desired_state = DESIRED(DRAIN);
        if (record.desired_state != peer->record->desired_state ||
            record.weight != peer->record->weight)
            txn_write_node(txn, peer, &record);
    }
    txn_send_for(&node->metadata, txn, request);
}

/* A node that lacks the hash would refuse the next ring, and would plan one with the old hash. So
 * the hash waits for a format in which no such node can run. */
static void rehash(struct node *node, struct request *request, uint64_t hash)
{
    Wire__ClusterRecord cluster = *node->catalog.cluster;
    cluster.hash = (uint32_t)hash;
    if (hash >= RING_HASH_COUNT)
        request_fail(request, WIRE__STATUS__INVALID,
                     "this server does not know that hash; use " RING_HASH_NAMES);
    else if (ring_hash_format(cluster.hash) > cluster.format)
        request_fail(request, WIRE__STATUS__UNSUPPORTED,
                     "the hash %s needs format %u, and the cluster uses format %u; upgrade every "
                     "node, and run `shardq upgrade finalize`",
                     ring_hash_name(cluster.hash), ring_hash_format(cluster.hash), cluster.format);
    else
        txn_send_for(&node->metadata, txn_swap_cluster(&node->catalog, TXN_WRITE, &cluster),
                     request);
}

void desired_state_decide(struct node *node, struct request *request)
{
    const Wire__ChangeCluster *change = request->call.request->change_cluster;
    Wire__ClusterRecord cluster = *node->catalog.cluster;
    switch (change->action) {
    case WIRE__CHANGE_CLUSTER__ACTION__DRAIN:
    case WIRE__CHANGE_CLUSTER__ACTION__REMOVE:
    case WIRE__CHANGE_CLUSTER__ACTION__REWEIGHT:
        change_node(node, request, change);
        break;
    case WIRE__CHANGE_CLUSTER__ACTION__CANCEL:
        cancel(node, request);
        break;
    case WIRE__CHANGE_CLUSTER__ACTION__RESEED:
        cluster.seed = change->value;
        txn_send_for(&node->metadata, txn_swap_cluster(&node->catalog, TXN_WRITE, &cluster),
                     request);
        break;
    case WIRE__CHANGE_CLUSTER__ACTION__REHASH:
        rehash(node, request, change->value);
        break;
    case WIRE__CHANGE_CLUSTER__ACTION__FINALIZE_UPGRADE:
        formats_finalize(node, request);
        break;
    default:
        request_fail(request, WIRE__STATUS__UNSUPPORTED, "this server does not know that change");
    }
}
