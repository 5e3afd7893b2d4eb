#include "cluster/directory.h"

#include "cluster/state.h"

static struct node_member member_of(const struct peer *peer)
{
    if (!peer || !peer_is_member(peer))
        return (struct node_member){.id = "", .zone = "", .kafka_address = ""};
    return (struct node_member){.id = peer->link.id,
                                .zone = peer->record->zone,
                                .kafka_address = peer->record->kafka_address,
                                .up = peer->link.up};
}

size_t node_member_count(const struct node *node)
{
    return node->peers.all.count;
}

struct node_member node_member_at(const struct node *node, size_t index)
{
    return member_of(node->peers.all.items[index]);
}

struct node_member node_member_named(const struct node *node, const char *id)
{
    return member_of(peers_find(&node->peers, id));
}

const char *node_own_id(const struct node *node)
{
    return node->env.config.id;
}

uint64_t node_cluster_id(const struct node *node)
{
    return node->catalog.cluster ? node->catalog.cluster->id : 0;
}

const Wire__ClusterRecord *node_cluster_record(const struct node *node)
{
    return node->catalog.cluster;
}

struct slice node_queue_name(const struct node *node, uint64_t queue_id)
{
    const struct partition *partition = catalog_partition(&node->catalog, queue_id);
    if (!partition || partition->record->deleted || queue_id % LIMIT_PARTITIONS)
        return (struct slice){0};
    return binary_slice(partition->record->queue);
}
