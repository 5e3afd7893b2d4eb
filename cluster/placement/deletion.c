/* A deleted queue's partitions. Every broker drops its own blocks when it hears of the deletion,
 * and refuses the partition from then on. An owner may hear much later, and acknowledge messages
 * meanwhile. So a deletion is in force only once no shard has a quorum of brokers that have yet to
 * drop the partition. */
#include "cluster/placement/placement.h"

static void ask_to_drop(struct peers *peers, const struct partition *partition, struct peer *peer)
{
    Wire__BrokerRequest request = WIRE__BROKER_REQUEST__INIT;
    request.op = WIRE__BROKER_REQUEST__OP__DROP;
    request.store_id = peer->record->store_id;
    request.partition = partition->id;
    request.term = UINT64_MAX;
    peers_ask_broker(peers, peer, &request);
}

void deletion_begin(struct peers *peers, const struct partition *partition)
{
    if (peers->env->config.broker && peers->env->phase != NODE_STARTING && peers->self->record)
        ask_to_drop(peers, partition, peers->self);
}

static bool has_dropped(const struct partition *partition, const struct link *link)
{
    VECTOR_EACH (peer, &partition->dropped_on)
        if (&(*peer)->link == link)
            return true;
    return false;
}

void deletion_replied(struct peers *peers, struct partition *partition, struct peer *peer,
                      const Wire__BrokerReply *reply)
{
    if (reply->result == WIRE__BROKER_REPLY__RESULT__OK && !has_dropped(partition, &peer->link))
        VECTOR_PUSH(&partition->dropped_on, peer);
    if (reply->more && peer == peers->self)
        deletion_begin(peers, partition);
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
