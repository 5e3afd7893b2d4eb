#include "cluster/catalog/catalog.h"

const struct snapshot *catalog_ring(const struct catalog *catalog)
{
    return catalog->ring ? catalog->ring->placement.ring : NULL;
}

const struct snapshot_member *catalog_member(const struct catalog *catalog, const char *id)
{
    return catalog->ring ? snapshot_member(catalog_ring(catalog), id) : NULL;
}

const struct placement *catalog_placement(const struct catalog *catalog, uint64_t epoch)
{
    for (size_t i = catalog->rings.count; i-- > 0;)
        if (catalog->rings.items[i]->placement.ring->plan.epoch == epoch)
            return &catalog->rings.items[i]->placement;
    return NULL;
}

struct partition *catalog_partition(const struct catalog *catalog, uint64_t id)
{
    struct partition *partition;
    HASH_FIND(hh, catalog->partitions, &id, sizeof(id), partition);
    return partition;
}

static struct store_entry *find_store(const struct catalog *catalog, uint64_t id)
{
    struct store_entry *store;
    HASH_FIND(hh, catalog->stores, &id, sizeof(id), store);
    return store;
}

struct store_entry catalog_store(const struct catalog *catalog, uint64_t id)
{
    const struct store_entry *store = find_store(catalog, id);
    return store ? *store : (struct store_entry){0};
}

struct queue_entry *catalog_queue(const struct catalog *catalog, struct slice name)
{
    struct queue_entry *queue = NULL;
    if (name.size)
        HASH_FIND(hh, catalog->queues, name.data, name.size, queue);
    return queue;
}

const Wire__Queue *catalog_live_queue(const struct catalog *catalog, struct slice name)
{
    const struct queue_entry *queue = catalog_queue(catalog, name);
    return queue && !queue->record->deleted ? queue->record->queue : NULL;
}

const Wire__Queue *catalog_queue_of(const struct catalog *catalog,
                                    const struct partition *partition)
{
    const Wire__Queue *queue = catalog_live_queue(catalog, binary_slice(partition->record->queue));
    return queue && partition->id - queue->id < queue->settings->partitions ? queue : NULL;
}

struct peer *catalog_live_owner(const struct catalog *catalog, const struct partition *partition)
{
    struct peer *owner = peers_find(catalog->peers, partition->record->owner);
    bool live = owner && owner->link.up && owner->record &&
                owner->report.incarnation == partition->record->incarnation;
    return live ? owner : NULL;
}

static void note_unreadable(struct catalog *catalog, const struct metadata_item *item,
                            const char *why)
{
    snprintf(catalog->unreadable, sizeof(catalog->unreadable),
             "refusing the metadata record %s: %s", item->key, why);
    env_log(catalog->peers->env, NODE_ERROR, "%s", catalog->unreadable);
}

static void *decode(struct catalog *catalog, const ProtobufCMessageDescriptor *type,
                    const struct metadata_item *item)
{
    void *record = protobuf_c_message_unpack(type, NULL, item->value.size, item->value.data);
    if (!record)
        note_unreadable(catalog, item, "it does not decode");
    return record;
}

static void *new_entry(struct catalog *catalog, size_t size)
{
    return memset(memory_must(arena_allocate(&catalog->entries, size)), 0, size);
}

void catalog_free_record(void *record)
{
    protobuf_c_message_free_unpacked(record, NULL);
}

static bool apply_cluster(struct catalog *catalog, const struct metadata_item *item)
{
    if (item->revision <= catalog->cluster_revision)
        return false;
    Wire__ClusterRecord *record = decode(catalog, &wire__cluster_record__descriptor, item);
    if (!record)
        return false;
    /* A running node stops too: it would misread the others' records, and write over them. */
    if (record->format > FORMAT_NEWEST)
        env_refuse(catalog->peers->env,
                   "the metadata has format %u and this shardq knows format %d; upgrade it",
                   record->format, FORMAT_NEWEST);
    catalog_free_record(catalog->cluster);
    catalog->cluster = record;
    catalog->cluster_revision = item->revision;
    return true;
}

static struct peer *apply_node(struct catalog *catalog, const char *id,
                               const struct metadata_item *item)
{
    if (!name_valid((const uint8_t *)id, strlen(id)))
        return NULL;
    struct peer *peer = peers_ensure(catalog->peers, id);
    Wire__NodeRecord *record = item->revision > peer->revision
                                   ? decode(catalog, &wire__node_record__descriptor, item)
                                   : NULL;
    if (!record)
        return NULL;
    catalog_free_record(peer->record);
    peer->record = record;
    peer->revision = item->revision;
    peer->dial_at_ms = 0;
    peer->link.given_up = record->desired_state == DESIRED(REMOVE);
    peer->link.store_id = record->store_id;
    catalog->peers->view_changed = true;
    return peer;
}

/* A ring never changes, so there is no revision to compare. Earlier rings are kept, because
 * segments name them. */
static bool apply_ring(struct catalog *catalog, uint64_t epoch, const struct metadata_item *item)
{
    if (catalog_placement(catalog, epoch))
        return false;
    const char *error = "it is stored under another epoch";
    struct snapshot *snapshot = snapshot_decode(item->value, &error);
    if (!snapshot || snapshot->plan.epoch != epoch) {
        note_unreadable(catalog, item, error);
        snapshot_free(snapshot);
        return false;
    }
    struct ring_epoch *ring = new_entry(catalog, sizeof(struct ring_epoch));
    ring->revision = item->revision;
    ring->placement.ring = snapshot;
    ring->placement.links = new_entry(catalog, snapshot->plan.member_count * sizeof(void *));
    for (size_t i = 0; i < snapshot->plan.member_count; i++)
        ring->placement.links[i] =
            &peers_ensure(catalog->peers, snapshot->plan.members[i].id)->link;
    VECTOR_PUSH(&catalog->rings, ring);
    if (epoch < catalog->epoch)
        return false;
    catalog->ring = ring;
    catalog->epoch = epoch;
    catalog->peers->view_changed = true;
    return true;
}

static Wire__QueueRecord *apply_queue(struct catalog *catalog, struct slice name,
                                      const struct metadata_item *item)
{
    struct queue_entry *queue = catalog_queue(catalog, name);
    if (!name_valid(name.data, name.size) || (queue && item->revision <= queue->revision))
        return NULL;
    Wire__QueueRecord *record = decode(catalog, &wire__queue_record__descriptor, item);
    if (!record || !(record->deleted || (record->queue && record->queue->settings))) {
        catalog_free_record(record);
        return NULL;
    }
    if (!queue) {
        queue = new_entry(catalog, sizeof(struct queue_entry));
        memcpy(queue->name, name.data, name.size);
        HASH_ADD(hh, catalog->queues, name, name.size, queue);
    }
    Wire__QueueRecord *replaced = queue->record;
    queue->record = record;
    queue->revision = item->revision;
    return replaced;
}

static struct partition *apply_partition(struct catalog *catalog, uint64_t id,
                                         const struct metadata_item *item)
{
    struct partition *partition = catalog_partition(catalog, id);
    if (partition && item->revision <= partition->revision)
        return NULL;
    Wire__PartitionRecord *record = decode(catalog, &wire__partition_record__descriptor, item);
    if (!record)
        return NULL;
    if (!partition) {
        partition = new_entry(catalog, sizeof(struct partition));
        partition->id = id;
        HASH_ADD(hh, catalog->partitions, id, sizeof(id), partition);
    }
    catalog_free_record(partition->record);
    partition->record = record;
    partition->revision = item->revision;
    return partition;
}

static void apply_store(struct catalog *catalog, uint64_t id, const struct metadata_item *item)
{
    struct store_entry *store = find_store(catalog, id);
    if (store && item->revision <= store->revision)
        return;
    Wire__StoreRecord *record = decode(catalog, &wire__store_record__descriptor, item);
    if (!record)
        return;
    if (!store) {
        store = new_entry(catalog, sizeof(struct store_entry));
        store->id = id;
        HASH_ADD(hh, catalog->stores, id, sizeof(id), store);
    }
    store->writes = record->writes;
    store->revision = item->revision;
    catalog_free_record(record);
}

struct catalog_change catalog_apply(struct catalog *catalog, const struct metadata_item *item)
{
    const char *key = item->key;
    struct catalog_change change = {0};
    if (key_after(key, PARTITION_KEYS))
        change.partition =
            apply_partition(catalog, strtoull(key_after(key, PARTITION_KEYS), NULL, 16), item);
    else if (key_after(key, QUEUE_KEYS))
        change.replaced_queue =
            apply_queue(catalog, slice_of_text(key_after(key, QUEUE_KEYS)), item);
    else if (key_after(key, NODE_KEYS))
        change.peer = apply_node(catalog, key_after(key, NODE_KEYS), item);
    else if (key_after(key, RING_KEYS))
        change.ring = apply_ring(catalog, strtoull(key_after(key, RING_KEYS), NULL, 10), item);
    else if (key_after(key, STORE_KEYS))
        apply_store(catalog, strtoull(key_after(key, STORE_KEYS), NULL, 16), item);
    else if (strcmp(key, KEY_OF_CLUSTER.text) == 0)
        change.cluster = apply_cluster(catalog, item);
    return change;
}

void catalog_free(struct catalog *catalog)
{
    EACH_PARTITION (partition, catalog) {
        catalog_free_record(partition->record);
        VECTOR_FREE(&partition->dropped_on);
    }
    for (struct queue_entry *queue = catalog->queues; queue; queue = queue->hh.next)
        catalog_free_record(queue->record);
    VECTOR_EACH (ring, &catalog->rings)
        snapshot_free((struct snapshot *)(*ring)->placement.ring);
    catalog_free_record(catalog->cluster);
    HASH_CLEAR(hh, catalog->partitions);
    HASH_CLEAR(hh, catalog->queues);
    HASH_CLEAR(hh, catalog->stores);
    VECTOR_FREE(&catalog->rings);
    arena_free(&catalog->entries);
}
