/* Proposing epochs. The nodes' records say what is wished, and the first fit sequencer node makes
 * the ring follow, a step at a time:
 *
 *   propose  a ring of the brokers that are to serve; owners then roll, copy and switch
 *   settle   record that no segment names an earlier epoch
 *   retire   mark the nodes that nothing needs any more as removed
 *
 * Wishes that arrive during a change wait for the next. Every step is one compare-and-swap over the
 * cluster's record, so two nodes that both think they are first do no harm. */
#include "cluster/state.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PLAN_MS = 100,
    NO_QUORUM_REPLACE_MS = 15000,
    RETURNED_MS = 1000,
};

struct members {
    struct snapshot_member *items;
    size_t count;
    size_t capacity;
};

struct query *planner_swap(struct node *node, enum query_purpose purpose,
                           const Wire__ClusterRecord *cluster)
{
    struct query *query = query_create(purpose, METADATA_SWAP);
    query_check(query, KEY_OF_CLUSTER, node->cluster_revision);
    query_check(query, key_of_ring(node->ledger_env.epoch + 1), 0);
    query_write(query, KEY_OF_CLUSTER, &cluster->base);
    return query;
}

void planner_write_node(struct query *query, const struct peer *peer,
                        const Wire__NodeRecord *record)
{
    query_check(query, key_of_node(peer->link.id), peer->revision);
    query_write(query, key_of_node(peer->link.id), &record->base);
}

bool planner_view_complete(const struct node *node)
{
    return node->cluster_revision <= node->listed_revision;
}

bool planner_settled(const struct node *node)
{
    return node->cluster->settled_epoch >= node->ledger_env.epoch;
}

size_t planner_serving_brokers(const struct node *node, const struct peer *but)
{
    size_t count = 0;
    VECTOR_EACH (peer, &node->peers)
        count += *peer != but && peer_serves(*peer) && (*peer)->record->broker;
    return count;
}

static const struct snapshot_member *in_ring(const struct node *node, const struct peer *peer)
{
    return node->ring ? snapshot_member(node_ring(node), peer->link.id) : NULL;
}

static struct members wished_members(const struct node *node)
{
    struct members members = {0};
    VECTOR_EACH (each, &node->peers) {
        const struct peer *peer = *each;
        const struct snapshot_member *old = in_ring(node, peer);
        if (!peer_serves(peer) || !peer->record->broker || !(old || peer->link.up))
            continue;
        struct snapshot_member member = {.store_id = peer->record->store_id,
                                         .weight = peer->record->weight};
        snprintf(member.id, sizeof(member.id), "%s", peer->link.id);
        snprintf(member.zone, sizeof(member.zone), "%s", peer->record->zone);
        member.filling =
            node->ring && (!old || old->store_id != member.store_id ||
                           old->weight != member.weight || strcmp(old->zone, member.zone) != 0);
        VECTOR_PUSH(&members, member);
    }
    return members;
}

static bool differs(const struct node *node, const struct members *members)
{
    const struct snapshot *ring = node_ring(node);
    if (!ring || ring->plan.member_count != members->count ||
        ring->plan.seed != node->cluster->seed)
        return true;
    VECTOR_EACH (member, members)
        if (member->filling)
            return true;
    return false;
}

bool planner_changing(const struct node *node)
{
    struct members members = wished_members(node);
    bool changing = !planner_settled(node) || differs(node, &members);
    VECTOR_FREE(&members);
    VECTOR_EACH (peer, &node->peers)
        changing |= peer_is_member(*peer) && !peer_serves(*peer);
    return changing;
}

/* Whether the change under way can never finish, or is not to. */
static bool overtaken(const struct node *node)
{
    VECTOR_EACH (each, &node->peers) {
        const struct snapshot_member *member = in_ring(node, *each);
        const Wire__NodeRecord *record = (*each)->record;
        if (member && record &&
            (member->store_id != record->store_id ||
             record->desired_state >= WIRE__NODE_RECORD__DESIRED_STATE__REMOVE))
            return true;
    }
    return node->cluster->cancelled_epoch == node->ledger_env.epoch;
}

static struct query *write_ring(struct node *node, const struct members *members)
{
    Wire__ClusterRecord cluster = *node->cluster;
    struct snapshot_plan plan = {
        .epoch = node->ledger_env.epoch + 1,
        .seed = cluster.seed,
        .activated_at_ms = node->now.wall_ms,
        .shards = cluster.shards,
        .vnodes = cluster.vnodes,
        .replicas = cluster.replicas,
        .member_count = members->count,
        .members = members->items,
    };
    const char *error;
    struct snapshot *snapshot = snapshot_build(&plan, &error);
    if (!snapshot) {
        node_log(node, NODE_ERROR, "cannot make the next ring: %s", error);
        return NULL;
    }
    if (!node->ring)
        cluster.settled_epoch = plan.epoch;
    if (!node->config.standalone)
        node_log(node, NODE_INFO, "proposing epoch %" PRIu64 ", with %zu brokers", plan.epoch,
                 plan.member_count);
    struct query *query = planner_swap(node, QUERY_PLAN, &cluster);
    query_write_bytes(query, key_of_ring(plan.epoch), snapshot->encoded);
    snapshot_free(snapshot);
    return query;
}

static struct query *propose(struct node *node)
{
    struct members members = wished_members(node);
    struct query *query = NULL;
    if (members.count >= node->cluster->replicas && differs(node, &members) &&
        (planner_settled(node) || overtaken(node)))
        query = write_ring(node, &members);
    VECTOR_FREE(&members);
    return query;
}

static bool names_only(Wire__Segment *const *segments, size_t count, uint64_t epoch)
{
    for (size_t i = 0; i < count; i++)
        if (segments[i]->epoch != epoch)
            return false;
    return true;
}

/* The catalog is complete up to the ring's own write, after which no older segment can open. */
static struct query *settle(struct node *node)
{
    Wire__ClusterRecord cluster = *node->cluster;
    cluster.settled_epoch = node->ledger_env.epoch;
    if (planner_settled(node))
        return NULL;
    EACH_PARTITION (partition, node) {
        const Wire__PartitionRecord *record = partition->record;
        if (!names_only(record->messages, record->n_messages, cluster.settled_epoch) ||
            !names_only(record->journal, record->n_journal, cluster.settled_epoch))
            return NULL;
    }
    return planner_swap(node, QUERY_PLAN, &cluster);
}

static bool owns_any(const struct node *node, const struct peer *peer)
{
    EACH_PARTITION (partition, node)
        if (strcmp(partition->record->owner, peer->link.id) == 0)
            return true;
    return false;
}

static bool should_replace(const struct node *node, const struct peer *peer)
{
    if (!node->ring || !report_agree_down(node, peer))
        return false;
    size_t spares = 0;
    VECTOR_EACH (other, &node->peers)
        spares += (*other)->link.up && peer_serves(*other) && (*other)->record->broker;
    uint64_t silent_ms = node->now.steady_ms - peer->changed_at_ms;
    return spares >= node->cluster->replicas &&
           (silent_ms >= node->config.replace_after_ms ||
            (silent_ms >= NO_QUORUM_REPLACE_MS && peers_short_of_quorum(node)));
}

static struct query *review_node(struct node *node, const struct peer *peer)
{
    Wire__NodeRecord record = *peer->record;
    const char *news;
    if (peer_serves(peer) && should_replace(node, peer)) {
        record.desired_state = WIRE__NODE_RECORD__DESIRED_STATE__REPLACE;
        news = "has been silent too long: replacing it";
    } else if (record.desired_state == WIRE__NODE_RECORD__DESIRED_STATE__DRAIN &&
               in_ring(node, peer) && should_replace(node, peer)) {
        record.desired_state = WIRE__NODE_RECORD__DESIRED_STATE__REMOVE;
        news = "has been silent too long to be drained: doing without it";
    } else if (record.desired_state == WIRE__NODE_RECORD__DESIRED_STATE__REPLACE && peer->link.up &&
               peer->changed_at_ms + RETURNED_MS <= node->now.steady_ms) {
        record.desired_state = WIRE__NODE_RECORD__DESIRED_STATE__SERVE;
        record.removed = false;
        news = "is back: letting it join again";
    } else if (peer_is_member(peer) && !peer_serves(peer) && planner_settled(node) &&
               !in_ring(node, peer) && !owns_any(node, peer)) {
        record.removed = true;
        news = "holds nothing that is needed: removing it";
    } else {
        return NULL;
    }
    node_log(node, NODE_INFO, "node %s %s", peer->link.id, news);
    struct query *query = planner_swap(node, QUERY_PLAN, node->cluster);
    planner_write_node(query, peer, &record);
    return query;
}

static bool first_fit(const struct node *node)
{
    VECTOR_EACH (peer, &node->peers)
        if (succession_fit(*peer) || (*peer == node->self && !node->ring))
            return *peer == node->self;
    return false;
}

void planner_step(struct node *node)
{
    if (node->planning || *node->unreadable || node->now.steady_ms < node->plan_at_ms)
        return;
    node->plan_at_ms = node->now.steady_ms + PLAN_MS;
    if (!first_fit(node) || node->ledger_env.metadata_down)
        return;
    if (!planner_view_complete(node) ||
        (node->ring && node->ring->revision > node->listed_revision)) {
        queries_poll_soon(node);
        node->plan_at_ms = 0;
        return;
    }
    struct query *query = NULL;
    VECTOR_EACH (peer, &node->peers)
        if (!query && (*peer)->record)
            query = review_node(node, *peer);
    query = query ? query : propose(node);
    query = query ? query : settle(node);
    node->planning = query != NULL;
    if (query)
        query_send(node, query);
}
