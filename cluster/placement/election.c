/* Which partitions this node should take over. There is no vote: every node ranks the sequencer
 * nodes in the same order for a partition, and the first that is eligible acts. A wrong decision
 * costs a takeover and nothing else, because the term, not this file, keeps two owners apart.
 *
 * A node is eligible if it is up, has the sequencer role, is to serve, and reports that it is not
 * stopping, not cut off from the brokers, not held up by its disk and not without etcd. The first
 * such node in line, leaving out those that have resigned the partition, takes it when:
 *
 *   - it has no owner, or its owner has been removed or has restarted;
 *   - the owner is down, and most brokers agree, so that one bad link deposes nobody;
 *   - the owner is up but no longer eligible, though one that only lacks etcd is given some time;
 * or
 *   - it ranks above the owner and hears as many nodes. This only restores the balance, so it waits
 *     until no node has come or gone for a while, and until its own disk and etcd have long worked.
 */
#include "cluster/state.h"

#include <xxhash.h>

enum {
    STEADY_MS = 1500, /* before a partition is taken from an owner that is doing well */
    /* The wait before it is taken from an owner that serves, but alone has lost the metadata. */
    NO_METADATA_MS = 2000,
};

static bool may_own(const struct peer *peer)
{
    return peer_serves(peer) && peer->record->sequencer;
}

static bool may_keep(const struct peer *peer)
{
    return may_own(peer) && !peer->report.leaving && !peer->report.cut_off &&
           !peer->report.disk_hung;
}

bool election_eligible(const struct peer *peer)
{
    return peer->link.up && may_keep(peer) && !peer->report.metadata_down;
}

static bool has_resigned(const struct peer *peer, uint64_t partition)
{
    for (size_t i = 0; i < peer->report.n_resigned; i++)
        if (peer->report.resigned[i] == partition)
            return true;
    return false;
}

/* Whether the peer is another node, and one that could take the partition. */
static bool is_rival(const struct peer *peer, uint64_t partition)
{
    return !peer->link.local && election_eligible(peer) && !has_resigned(peer, partition);
}

static uint64_t score(const struct peer *peer, uint64_t partition)
{
    return XXH3_64bits_withSeed(peer->link.id, strlen(peer->link.id), partition / LIMIT_PARTITIONS);
}

/* The nodes stand in a circle, by a hash of their id and the queue's. Partition i starts from the
 * i-th of them, so that a queue's partitions have different owners. */
static size_t rank(const struct node *node, const struct peer *peer, uint64_t partition)
{
    size_t nodes = 1;
    size_t ahead = 0;
    uint64_t own = score(peer, partition);
    EACH_PEER (other, &node->peers) {
        if (other == peer || !may_own(other))
            continue;
        nodes++;
        ahead += score(other, partition) > own;
    }
    return (ahead + nodes - partition % LIMIT_PARTITIONS % nodes) % nodes;
}

static bool first_in_line(const struct node *node, uint64_t partition)
{
    size_t own = rank(node, node->peers.self, partition);
    EACH_PEER (peer, &node->peers)
        if (own && is_rival(peer, partition) && rank(node, peer, partition) < own)
            return false;
    return true;
}

/* Whether that time has come. If it has not, all partitions are considered again when it does. */
static bool reached(struct node *node, uint64_t at_ms)
{
    if (at_ms > node->env.now.steady_ms)
        node->election.review_at_ms = lesser(node->election.review_at_ms, at_ms);
    return env_due(&node->env, at_ms);
}

/* An owner that has lost etcd serves on, but it can finish no takeover and no roll, and it hears of
 * no new settings, groups or owners. If that already holds something up, it goes at once. Otherwise
 * it gets some time, because when etcd fails or returns for all, the nodes notice one after the
 * other. */
static bool owner_lacks_metadata(struct node *node, const struct peer *owner)
{
    uint64_t since_ms =
        greater(owner->metadata_changed_at_ms, node->peers.self->metadata_changed_at_ms);
    return owner->report.metadata_down &&
           (owner->report.unready || owner->report.epoch < node->catalog.epoch ||
            reached(node, since_ms + NO_METADATA_MS));
}

static bool owner_should_go(struct node *node, const struct partition *partition)
{
    const Wire__PartitionRecord *record = partition->record;
    const struct peer *owner = peers_find(&node->peers, record->owner);
    if (!*record->owner || owner == node->peers.self)
        return true;
    if (!owner || !owner->record)
        return false;
    if (owner->record->removed ||
        greater(owner->record->incarnation, owner->report.incarnation) > record->incarnation)
        return true;
    if (!owner->link.up)
        return peers_agree_down(&node->peers, owner);
    if (!may_keep(owner) || has_resigned(owner, partition->id) || owner_lacks_metadata(node, owner))
        return true;
    return rank(node, node->peers.self, partition->id) < rank(node, owner, partition->id) &&
           node->peers.self->report.n_silent <= owner->report.n_silent &&
           reached(node, greater(node->peers.up_changed_at_ms + STEADY_MS,
                                 node->election.probation_until_ms));
}

/* A node that cannot read the partition takes it only from the dead, and only if no eligible node
 * might do better, so that clients are still told why it has stopped. */
static bool has_claim(struct node *node, const struct partition *partition)
{
    if (!partition->resigned)
        return first_in_line(node, partition->id) && owner_should_go(node, partition);
    EACH_PEER (peer, &node->peers)
        if (is_rival(peer, partition->id))
            return false;
    const struct peer *owner = catalog_live_owner(&node->catalog, partition);
    return (!owner || owner == node->peers.self) && owner_should_go(node, partition);
}

bool election_should_claim(struct node *node, const struct partition *partition)
{
    return node->env.phase == NODE_RUNNING && node->catalog.ring && !partition->ledger &&
           !partition->record->deleted && election_eligible(node->peers.self) &&
           has_claim(node, partition) && reached(node, partition->backoff_until_ms);
}

bool election_review_due(struct node *node)
{
    if (!env_due(&node->env, node->election.review_at_ms) && !node->peers.view_changed)
        return false;
    node->peers.view_changed = false;
    node->election.review_at_ms = NEVER;
    return true;
}
