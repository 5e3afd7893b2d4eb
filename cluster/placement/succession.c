/* Which partitions this node should take over. Every node ranks the sequencer nodes in the same
 * order for a partition, and the first that is fit acts. A wrong decision costs a takeover and
 * nothing else: the term, not this file, keeps two owners apart. */
#include "cluster/state.h"

#include <xxhash.h>

enum {
    STEADY_MS = 1500, /* before a partition is taken from an owner that is doing well */
    BLIND_MS = 2000,  /* before it is taken from one that serves, but alone has lost the metadata */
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

bool succession_fit(const struct peer *peer)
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
    VECTOR_EACH (other, &node->peers) {
        if (*other == peer || !may_own(*other))
            continue;
        nodes++;
        ahead += score(*other, partition) > own;
    }
    return (ahead + nodes - partition % LIMIT_PARTITIONS % nodes) % nodes;
}

static bool first_in_line(const struct node *node, uint64_t partition)
{
    size_t own = rank(node, node->self, partition);
    VECTOR_EACH (peer, &node->peers)
        if (own && *peer != node->self && succession_fit(*peer) &&
            !has_resigned(*peer, partition) && rank(node, *peer, partition) < own)
            return false;
    return true;
}

struct peer *succession_live_owner(const struct node *node, const struct partition *partition)
{
    struct peer *owner = peer_find(node, partition->record->owner);
    bool live = owner && owner->link.up && owner->record &&
                owner->report.incarnation == partition->record->incarnation;
    return live ? owner : NULL;
}

static bool reached(struct node *node, uint64_t at_ms)
{
    if (at_ms > node->now.steady_ms)
        node->succession_at_ms = lesser(node->succession_at_ms, at_ms);
    return node_reached(node, at_ms);
}

/* An owner that has lost the metadata serves on, but it can finish no takeover and no roll, and it
 * hears of no new settings, groups or owners. If that shows, it goes at once. If not, it gets the
 * time in which nodes notice, one after the other, that the store is down or up for all. */
static bool owner_is_blind(struct node *node, const struct peer *owner)
{
    uint64_t since_ms = greater(owner->metadata_changed_at_ms, node->self->metadata_changed_at_ms);
    return owner->report.metadata_down &&
           (owner->report.unready || owner->report.epoch < node->ledger_env.epoch ||
            reached(node, since_ms + BLIND_MS));
}

static bool owner_should_go(struct node *node, const struct partition *partition)
{
    const Wire__PartitionRecord *record = partition->record;
    const struct peer *owner = peer_find(node, record->owner);
    if (!*record->owner || owner == node->self)
        return true;
    if (!owner || !owner->record)
        return false;
    if (owner->record->removed ||
        greater(owner->record->incarnation, owner->report.incarnation) > record->incarnation)
        return true;
    if (!owner->link.up)
        return report_agree_down(node, owner);
    if (!may_keep(owner) || has_resigned(owner, partition->id) || owner_is_blind(node, owner))
        return true;
    return rank(node, node->self, partition->id) < rank(node, owner, partition->id) &&
           node->self->report.n_silent <= owner->report.n_silent &&
           reached(node,
                   greater(node->links_changed_at_ms + STEADY_MS, node->on_probation_until_ms));
}

/* A node that cannot read the partition takes it only from the dead, and only if no fit node might
 * do better, so that clients are still told why it has stopped. */
static bool should_claim(struct node *node, const struct partition *partition)
{
    if (!partition->resigned)
        return first_in_line(node, partition->id) && owner_should_go(node, partition);
    VECTOR_EACH (peer, &node->peers)
        if (*peer != node->self && succession_fit(*peer) && !has_resigned(*peer, partition->id))
            return false;
    const struct peer *owner = succession_live_owner(node, partition);
    return (!owner || owner == node->self) && owner_should_go(node, partition);
}

void succession_consider(struct node *node, struct partition *partition)
{
    if (node->phase == NODE_RUNNING && node->ring && !partition->ledger &&
        !partition->record->deleted && succession_fit(node->self) &&
        should_claim(node, partition) && reached(node, partition->rest_until_ms))
        partition_take_over(node, partition);
}

void succession_step(struct node *node)
{
    if (!node_reached(node, node->succession_at_ms) && !node->view_changed)
        return;
    node->view_changed = false;
    node->succession_at_ms = NEVER;
    EACH_PARTITION (partition, node)
        succession_consider(node, partition);
}
