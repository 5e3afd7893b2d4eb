/* A deleted queue's partitions. Every broker drops its own blocks when it hears of the deletion,
 * and refuses the partition from then on. An owner may hear much later, and acknowledge messages
 * meanwhile. So a deletion is in force only once no shard has a quorum of brokers that have yet to
 * drop the partition.
 *
 * What refuses such an owner is the seal on the brokers' disks and the tombstone in the metadata
 * store, and both stay for good. The catalog's copy of the tombstone is only a cache. It is
 * forgotten once this node's store has dropped the partition, and more recent ones have filled
 * their share. */
#include "cluster/catalog/tombstone_budget.h"
#include "cluster/state.h"

enum {
    /* A node that starts finds every tombstone that there is, and must not ask for all at once. */
    MAX_DROPS_ASKED = 2 * LIMIT_PARTITIONS,
    TOMBSTONES_PER_STEP = 1024,
    /* A queue's tombstone and a partition's, with their rows in metadata/copy/. */
    TOMBSTONE_PAIR_BYTES = 1536,
    /* This lets the client that deletes a queue see the deletion in force, however many follow. */
    LEAST_KEPT_MS = 2000,
};

static void ask_to_drop(struct peers *peers, const struct partition *partition, struct peer *peer)
{
    Wire__BrokerRequest request = WIRE__BROKER_REQUEST__INIT;
    request.op = WIRE__BROKER_REQUEST__OP__DROP;
    request.store_id = peer->record->store_id;
    request.partition = partition->id;
    request.term = UINT64_MAX;
    peers_ask_broker(peers, peer, &request, NULL);
}

static void drop_from_own_store(struct node *node)
{
    struct catalog *catalog = &node->catalog;
    size_t *asked = &node->scheduler.deletions.drops_asked;
    while (catalog->next_to_drop && *asked < MAX_DROPS_ASKED) {
        struct partition *partition = catalog->next_to_drop;
        catalog->next_to_drop = partition->hh.next;
        partition->own_drop = node->env.config.broker ? DROP_ASKED : DROP_DONE;
        if (partition->own_drop == DROP_ASKED) {
            ++*asked;
            ask_to_drop(&node->peers, partition, node->peers.self);
        }
    }
}

/* A request that waits for a read of the metadata will look its partition up again. Only an owner
 * lets one get that far. */
static bool is_awaited(const struct node *node, const struct partition *partition)
{
    for (const struct txn *txn = node->metadata.pending; txn && partition->tenure;
         txn = txn->hh.next)
        if (txn->request && txn->request->call.request->partition == partition->id)
            return true;
    return false;
}

/* Whether the oldest of `count` tombstones should go now. Until a listing has passed it, nothing
 * else would keep a late record from taking its place. */
static bool is_surplus(struct node *node, size_t count, uint64_t applied_at_ms, uint64_t revision)
{
    if (count <= tombstone_budget_bytes(node->env.config.max_memory_bytes) / TOMBSTONE_PAIR_BYTES ||
        !env_due(&node->env, applied_at_ms + LEAST_KEPT_MS))
        return false;
    if (revision > node->catalog.listed_revision && !node->metadata.down)
        metadata_client_poll_soon(&node->metadata);
    return revision <= node->catalog.listed_revision;
}

static bool forget_a_queue(struct node *node)
{
    const struct queue_entry *oldest = node->catalog.deleted_queues;
    if (!oldest || !is_surplus(node, HASH_COUNT(oldest), oldest->applied_at_ms, oldest->revision))
        return false;
    catalog_forget_queue(&node->catalog);
    return true;
}

static bool forget_a_partition(struct node *node)
{
    const struct partition *oldest = node->catalog.deleted_partitions;
    if (!oldest || oldest->own_drop != DROP_DONE ||
        !is_surplus(node, HASH_COUNT(oldest), oldest->applied_at_ms, oldest->revision) ||
        is_awaited(node, oldest))
        return false;
    catalog_forget_partition(&node->catalog);
    return true;
}

void deletions_step(struct node *node)
{
    drop_from_own_store(node);
    for (size_t i = 0; i < TOMBSTONES_PER_STEP; i++)
        if (!forget_a_queue(node) && !forget_a_partition(node))
            return;
    node->env.wake_at_ms = node->env.now.steady_ms;
}

static bool has_dropped(const struct partition *partition, const struct link *link)
{
    VECTOR_EACH (peer, &partition->dropped_on)
        if (&(*peer)->link == link)
            return true;
    return false;
}

void deletion_replied(struct node *node, struct partition *partition, struct peer *peer,
                      const Wire__BrokerReply *reply)
{
    if (reply->result == WIRE__BROKER_REPLY__RESULT__OK && !has_dropped(partition, &peer->link))
        VECTOR_PUSH(&partition->dropped_on, peer);
    if (peer != node->peers.self || partition->own_drop != DROP_ASKED)
        return;
    if (reply->more) {
        ask_to_drop(&node->peers, partition, peer);
    } else {
        partition->own_drop = DROP_DONE;
        node->scheduler.deletions.drops_asked--;
    }
}

static bool leaves_a_quorum(const struct partition *partition, const struct placement *placement)
{
    const struct snapshot_plan *plan = &placement->ring->plan;
    for (uint32_t shard = 0; shard < plan->shards; shard++) {
        const uint16_t *members = snapshot_replicas(placement->ring, shard);
        uint32_t unaware = 0;
        for (uint32_t i = 0; i < plan->replicas; i++)
            unaware += !has_dropped(partition, placement->links[members[i]]);
        if (unaware > plan->replicas / 2)
            return true;
    }
    return false;
}

bool deletion_enforce(const struct catalog *catalog, const struct partition *partition)
{
    /* The owner may be on any ring, so every broker that can be reached is waited for. */
    bool asked = false;
    EACH_PEER (peer, catalog->peers) {
        if (!peer->link.up || !peer->record || !peer->record->broker ||
            has_dropped(partition, &peer->link))
            continue;
        ask_to_drop(catalog->peers, partition, peer);
        asked = true;
    }
    return !asked && catalog->ring && !leaves_a_quorum(partition, &catalog->ring->placement);
}
