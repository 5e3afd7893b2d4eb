/* When a node may give up a store. Healing destroys nothing: a damaged store is replaced only once
 * the other nodes hold all that it should, and a store that was set aside is deleted only once the
 * cluster is whole without it. Both verdicts rest on heartbeats, which lag, so each must hold for
 * much longer than news takes to travel. */
#include "cluster/requests/handlers.h"

enum {
    LOOK_EVERY_MS = 2 * HEARTBEAT_MS,
    SPARE_FOR_MS = 1000,
    WHOLE_FOR_MS = 3000,
};

/* Whether the condition has held at every look for that long. A long gap between looks starts the
 * time again, because nothing is known of the gap. */
static bool has_lasted(struct node *node, struct lasting_condition *condition,
                       bool (*holds)(struct node *), uint64_t duration_ms)
{
    uint64_t now_ms = node->env.now.steady_ms;
    if (node->env.phase != NODE_RUNNING || node->env.config.standalone || !node->catalog.ring ||
        node->metadata.down) {
        condition->since_ms = 0;
    } else if (condition->look_at_ms <= now_ms) {
        bool unwatched = condition->look_at_ms + duration_ms < now_ms;
        if (!holds(node))
            condition->since_ms = 0;
        else if (!condition->since_ms || unwatched)
            condition->since_ms = now_ms;
        condition->look_at_ms = now_ms + LOOK_EVERY_MS;
        return condition->since_ms && condition->since_ms + duration_ms <= now_ms;
    }
    return false;
}

/* A partition's owner says which brokers are behind only once it serves. */
static bool every_partition_serves(const struct node *node)
{
    EACH_PARTITION (partition, &node->catalog) {
        const struct peer *owner = catalog_live_owner(&node->catalog, partition);
        if (!owner || owner->report.unready)
            return false;
    }
    return true;
}

/* Whether the other brokers hold everything, and leave a quorum without this one. Of two condemned
 * stores that both hold their share, that of the lower node id is replaced first. */
static bool store_is_spare(struct node *node)
{
    const struct placement *placement = &node->catalog.ring->placement;
    const struct snapshot_plan *plan = &placement->ring->plan;
    bool own_sound = peers_in_sync(&node->peers, placement->ring, node->peers.self);
    for (size_t i = 0; i < plan->member_count; i++) {
        const struct peer *peer = PEER_OF(placement->links[i]);
        bool goes_first =
            peer->report.condemned && own_sound && strcmp(peer->link.id, node->env.config.id) < 0;
        if (peer != node->peers.self &&
            (!peers_in_sync(&node->peers, placement->ring, peer) || peer->report.verifying ||
             peer->link.disk_hung || goes_first))
            return false;
    }
    bool quorum_remains = plan->replicas - 1 > plan->replicas / 2;
    return quorum_remains && every_partition_serves(node);
}

bool node_may_replace_store(struct node *node)
{
    return has_lasted(node, &node->store_spare, store_is_spare, SPARE_FOR_MS);
}

/* Whether some partition went on without the ring in which this node had a store: any store, or
 * only one that it has since set aside. */
static bool was_in_accepted_loss(const struct node *node, bool former_only)
{
    EACH_PARTITION (partition, &node->catalog) {
        const Wire__AcceptedLoss *loss = partition->record->loss;
        const struct placement *placement =
            loss ? catalog_placement(&node->catalog, loss->epoch) : NULL;
        const struct snapshot_member *member =
            placement ? snapshot_member(placement->ring, node->env.config.id) : NULL;
        if (member && (!former_only || member->store_id != node->env.config.store_id))
            return true;
    }
    return false;
}

bool node_former_store_given_up(const struct node *node)
{
    return was_in_accepted_loss(node, true);
}

bool node_any_store_given_up(const struct node *node)
{
    return was_in_accepted_loss(node, false);
}

static bool cluster_is_whole(struct node *node)
{
    struct arena arena = {0};
    bool healthy = status_describe(node, &arena)->healthy;
    arena_free(&arena);
    return healthy;
}

bool node_cluster_whole(struct node *node)
{
    return has_lasted(node, &node->cluster_whole, cluster_is_whole, WHOLE_FOR_MS);
}
