/* The node's copy of the metadata. Records come from watches, listings, reads and the node's own
 * writes, in any order, and the higher revision wins. It may be stale, so whatever must be safe
 * rests on a compare-and-swap or on a fresh read. */
#include "cluster/state.h"

static const struct ring_epoch *find_ring(const struct node *node, uint64_t epoch)
{
    for (size_t i = node->rings.count; i-- > 0;)
        if (node->rings.items[i]->placement.ring->plan.epoch == epoch)
            return node->rings.items[i];
    return NULL;
}

const struct placement *catalog_placement(const struct node *node, uint64_t epoch)
{
    const struct ring_epoch *ring = find_ring(node, epoch);
    return ring ? &ring->placement : NULL;
}

struct partition *catalog_partition(const struct node *node, uint64_t id)
{
    struct partition *partition;
    HASH_FIND(hh, node->partitions, &id, sizeof(id), partition);
    return partition;
}

static struct known_store *find_store(const struct node *node, uint64_t id)
{
    struct known_store *store;
    HASH_FIND(hh, node->stores, &id, sizeof(id), store);
    return store;
}

struct known_store catalog_store(const struct node *node, uint64_t id)
{
    const struct known_store *store = find_store(node, id);
    return store ? *store : (struct known_store){0};
}

struct queue *catalog_queue(const struct node *node, struct slice name)
{
    struct queue *queue = NULL;
    if (name.size)
        HASH_FIND(hh, node->queues, name.data, name.size, queue);
    return queue;
}

const Wire__Queue *catalog_live_queue(const struct node *node, struct slice name)
{
    const struct queue *queue = catalog_queue(node, name);
    return queue && !queue->record->deleted ? queue->record->queue : NULL;
}

const Wire__Queue *catalog_queue_of(const struct node *node, const struct partition *partition)
{
    const Wire__Queue *queue = catalog_live_queue(node, binary_slice(partition->record->queue));
    return queue && partition->id - queue->id < queue->settings->partitions ? queue : NULL;
}

static void note_unreadable(struct node *node, const struct metadata_item *item, const char *why)
{
    snprintf(node->unreadable, sizeof(node->unreadable), "refusing the metadata record %s: %s",
             item->key, why);
    node_log(node, NODE_ERROR, "%s", node->unreadable);
}

static void *decode(struct node *node, const ProtobufCMessageDescriptor *type,
                    const struct metadata_item *item)
{
    void *record = protobuf_c_message_unpack(type, NULL, item->value.size, item->value.data);
    if (!record)
        note_unreadable(node, item, "it does not decode");
    return record;
}

static void discard(void *record)
{
    protobuf_c_message_free_unpacked(record, NULL);
}

static void apply_cluster(struct node *node, const struct metadata_item *item)
{
    if (item->revision <= node->cluster_revision)
        return;
    Wire__ClusterRecord *record = decode(node, &wire__cluster_record__descriptor, item);
    if (!record)
        return;
    /* A running node stops too: it would misread the others' records, and write over them. */
    if (record->format > FORMAT_NEWEST)
        node_refuse(node, "the metadata has format %u and this shardq knows format %d; upgrade it",
                    record->format, FORMAT_NEWEST);
    discard(node->cluster);
    node->cluster = record;
    node->ledger_env.format = record->format;
    node->cluster_revision = item->revision;
    node->plan_at_ms = 0;
}

static void apply_own_node(struct node *node)
{
    const Wire__NodeRecord *record = node->self->record;
    if (node->phase != NODE_RUNNING && node->phase != NODE_LEAVING)
        return;
    if (record->nonce != node->join.nonce)
        node_refuse(node,
                    "another process, at %s, has registered as node %s; give each node its "
                    "own --node-id",
                    record->address, node->config.id);
    else if (record->removed && record->desired_state != WIRE__NODE_RECORD__DESIRED_STATE__REPLACE)
        node->phase = NODE_REMOVED;
}

static void apply_node(struct node *node, const char *id, const struct metadata_item *item)
{
    if (!name_valid((const uint8_t *)id, strlen(id)))
        return;
    struct peer *peer = peer_ensure(node, id);
    Wire__NodeRecord *record =
        item->revision > peer->revision ? decode(node, &wire__node_record__descriptor, item) : NULL;
    if (!record)
        return;
    discard(peer->record);
    peer->record = record;
    peer->revision = item->revision;
    peer->dial_at_ms = 0;
    peer->link.given_up = record->desired_state == WIRE__NODE_RECORD__DESIRED_STATE__REMOVE;
    peer->link.store_id = record->store_id;
    node->view_changed = true;
    node->plan_at_ms = 0;
    if (peer == node->self)
        apply_own_node(node);
}

static void apply_ring(struct node *node, uint64_t epoch, const struct metadata_item *item)
{
    if (find_ring(node, epoch))
        return;
    const char *error = "it is stored under another epoch";
    struct snapshot *snapshot = snapshot_decode(item->value, &error);
    if (!snapshot || snapshot->plan.epoch != epoch) {
        note_unreadable(node, item, error);
        if (snapshot)
            snapshot_free(snapshot);
        return;
    }
    struct ring_epoch *ring = NEW(struct ring_epoch);
    ring->revision = item->revision;
    ring->placement.ring = snapshot;
    ring->placement.links = memory_zeroed(snapshot->plan.member_count, sizeof(void *));
    for (size_t i = 0; i < snapshot->plan.member_count; i++)
        ring->placement.links[i] = &peer_ensure(node, snapshot->plan.members[i].id)->link;
    VECTOR_PUSH(&node->rings, ring);
    if (epoch < node->ledger_env.epoch)
        return;
    node->ring = ring;
    node->ledger_env.epoch = epoch;
    node->view_changed = true;
    node->plan_at_ms = 0;
    partitions_wake_owned(node);
}

static void tell_partitions(struct node *node, const Wire__QueueRecord *record)
{
    for (uint32_t i = 0; record && !record->deleted && i < record->queue->settings->partitions;
         i++) {
        struct partition *partition = catalog_partition(node, record->queue->id + i);
        if (partition)
            partition_queue_changed(node, partition);
    }
}

static void apply_queue(struct node *node, struct slice name, const struct metadata_item *item)
{
    struct queue *queue = catalog_queue(node, name);
    if (!name_valid(name.data, name.size) || (queue && item->revision <= queue->revision))
        return;
    Wire__QueueRecord *record = decode(node, &wire__queue_record__descriptor, item);
    if (!record || !(record->deleted || (record->queue && record->queue->settings))) {
        discard(record);
        return;
    }
    if (!queue) {
        queue = NEW(struct queue);
        memcpy(queue->name, name.data, name.size);
        HASH_ADD(hh, node->queues, name, name.size, queue);
    }
    Wire__QueueRecord *replaced = queue->record;
    queue->record = record;
    queue->revision = item->revision;
    tell_partitions(node, replaced);
    discard(replaced);
}

static void apply_partition(struct node *node, uint64_t id, const struct metadata_item *item)
{
    struct partition *partition = catalog_partition(node, id);
    if (partition && item->revision <= partition->revision)
        return;
    Wire__PartitionRecord *record = decode(node, &wire__partition_record__descriptor, item);
    if (!record)
        return;
    if (!partition) {
        partition = NEW(struct partition);
        partition->id = id;
        HASH_ADD(hh, node->partitions, id, sizeof(id), partition);
    }
    discard(partition->record);
    partition->record = record;
    partition->revision = item->revision;
    partition_record_changed(node, partition);
}

static void apply_store(struct node *node, uint64_t id, const struct metadata_item *item)
{
    struct known_store *store = find_store(node, id);
    if (store && item->revision <= store->revision)
        return;
    Wire__StoreRecord *record = decode(node, &wire__store_record__descriptor, item);
    if (!record)
        return;
    if (!store) {
        store = NEW(struct known_store);
        store->id = id;
        HASH_ADD(hh, node->stores, id, sizeof(id), store);
    }
    store->writes = record->writes;
    store->revision = item->revision;
    discard(record);
}

void catalog_apply(struct node *node, const struct metadata_item *item)
{
    const char *key = item->key;
    if (key_after(key, PARTITION_KEYS))
        apply_partition(node, strtoull(key_after(key, PARTITION_KEYS), NULL, 16), item);
    else if (key_after(key, QUEUE_KEYS))
        apply_queue(node, slice_of_text(key_after(key, QUEUE_KEYS)), item);
    else if (key_after(key, NODE_KEYS))
        apply_node(node, key_after(key, NODE_KEYS), item);
    else if (key_after(key, RING_KEYS))
        apply_ring(node, strtoull(key_after(key, RING_KEYS), NULL, 10), item);
    else if (key_after(key, STORE_KEYS))
        apply_store(node, strtoull(key_after(key, STORE_KEYS), NULL, 16), item);
    else if (strcmp(key, KEY_OF_CLUSTER.text) == 0)
        apply_cluster(node, item);
}

void catalog_free(struct node *node)
{
    struct partition *partition = node->partitions;
    HASH_CLEAR(hh, node->partitions);
    for (struct partition *next; partition; partition = next) {
        next = partition->hh.next;
        discard(partition->record);
        VECTOR_FREE(&partition->dropped_on);
        free(partition);
    }
    struct queue *queue = node->queues;
    HASH_CLEAR(hh, node->queues);
    for (struct queue *next; queue; queue = next) {
        next = queue->hh.next;
        discard(queue->record);
        free(queue);
    }
    struct known_store *store = node->stores;
    HASH_CLEAR(hh, node->stores);
    for (struct known_store *next; store; store = next) {
        next = store->hh.next;
        free(store);
    }
    VECTOR_EACH (ring, &node->rings) {
        snapshot_free((struct snapshot *)(*ring)->placement.ring);
        free((*ring)->placement.links);
        free(*ring);
    }
    VECTOR_FREE(&node->rings);
    discard(node->cluster);
}
