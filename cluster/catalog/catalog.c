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
    if (!partition)
        HASH_FIND(hh, catalog->deleted_partitions, &id, sizeof(id), partition);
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
    if (name.size && !queue)
        HASH_FIND(hh, catalog->deleted_queues, name.data, name.size, queue);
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
    /* A listing from before the cluster was founded is not one that later ones can continue. */
    if (!catalog->cluster)
        catalog->listed_revision = 0;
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

/* Only what has been listed is forgotten. So a live record that is no later than a forgotten
 * tombstone is either in the catalog already, or has been replaced. It may come from a late hint or
 * a slow read, and must not bring a deleted queue back. */
static bool is_news(const struct catalog *catalog, const struct metadata_item *item)
{
    return item->revision > catalog->forgotten_revision;
}

static struct queue_entry **table_of(struct catalog *catalog, const struct queue_entry *queue)
{
    return queue->record->deleted ? &catalog->deleted_queues : &catalog->queues;
}

static Wire__QueueRecord *apply_queue(struct catalog *catalog, struct slice name,
                                      const struct metadata_item *item)
{
    struct queue_entry *queue = catalog_queue(catalog, name);
    if (!name_valid(name.data, name.size) || (queue && item->revision <= queue->revision))
        return NULL;
    Wire__QueueRecord *record = decode(catalog, &wire__queue_record__descriptor, item);
    if (!record || !(record->deleted ||
                     (record->queue && record->queue->settings && is_news(catalog, item)))) {
        catalog_free_record(record);
        return NULL;
    }
    if (queue) {
        struct queue_entry **table = table_of(catalog, queue);
        HASH_DEL(*table, queue);
    } else {
        queue = NEW(struct queue_entry);
        memcpy(queue->name, name.data, name.size);
        catalog->queue_keys += is_news(catalog, item);
    }
    Wire__QueueRecord *replaced = queue->record;
    queue->record = record;
    queue->revision = item->revision;
    queue->applied_at_ms = catalog->peers->env->now.steady_ms;
    struct queue_entry **table = table_of(catalog, queue);
    HASH_ADD(hh, *table, name, name.size, queue);
    return replaced;
}

static struct partition *apply_partition(struct catalog *catalog, uint64_t id,
                                         const struct metadata_item *item)
{
    struct partition *partition = catalog_partition(catalog, id);
    if (partition && (item->revision <= partition->revision || partition->record->deleted))
        return NULL;
    Wire__PartitionRecord *record = decode(catalog, &wire__partition_record__descriptor, item);
    if (!record || !(record->deleted || is_news(catalog, item))) {
        catalog_free_record(record);
        return NULL;
    }
    if (!partition) {
        partition = NEW(struct partition);
        partition->id = id;
        HASH_ADD(hh, catalog->partitions, id, sizeof(id), partition);
    }
    if (record->deleted) {
        HASH_DEL(catalog->partitions, partition);
        HASH_ADD(hh, catalog->deleted_partitions, id, sizeof(id), partition);
        if (!catalog->next_to_drop)
            catalog->next_to_drop = partition;
    }
    catalog_free_record(partition->record);
    partition->record = record;
    partition->revision = item->revision;
    partition->applied_at_ms = catalog->peers->env->now.steady_ms;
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

static void free_first_queue(struct queue_entry **table)
{
    struct queue_entry *queue = *table;
    INVARIANT(!queue->hh.prev);
    HASH_DEL(*table, queue);
    catalog_free_record(queue->record);
    free(queue);
}

static void free_first_partition(struct partition **table)
{
    struct partition *partition = *table;
    INVARIANT(!partition->hh.prev);
    HASH_DEL(*table, partition);
    catalog_free_record(partition->record);
    VECTOR_FREE(&partition->dropped_on);
    free(partition);
}

/* uthash never shrinks a table, and a node that starts fills these with every tombstone that there
 * is. Adding the entries to a new table keeps their order. */
#define SHRINK_IF_SPARSE(type, table)                                       \
    if ((table) && (table)->hh.tbl->num_buckets > 64 * HASH_COUNT(table)) { \
        type *entry = (table);                                              \
        HASH_CLEAR(hh, table);                                              \
        for (type * next; entry; entry = next) {                            \
            UT_hash_handle old = entry->hh;                                 \
            next = old.next;                                                \
            HASH_ADD_KEYPTR(hh, table, old.key, old.keylen, entry);         \
        }                                                                   \
    }

static void note_forgotten(struct catalog *catalog, uint64_t revision)
{
    INVARIANT(revision <= catalog->listed_revision);
    catalog->forgotten_revision = greater(catalog->forgotten_revision, revision);
}

void catalog_forget_queue(struct catalog *catalog)
{
    note_forgotten(catalog, catalog->deleted_queues->revision);
    free_first_queue(&catalog->deleted_queues);
    SHRINK_IF_SPARSE(struct queue_entry, catalog->deleted_queues)
}

void catalog_forget_partition(struct catalog *catalog)
{
    const struct partition *partition = catalog->deleted_partitions;
    INVARIANT(partition != catalog->next_to_drop && !partition->ledger && !partition->awake);
    note_forgotten(catalog, partition->revision);
    free_first_partition(&catalog->deleted_partitions);
    SHRINK_IF_SPARSE(struct partition, catalog->deleted_partitions)
}

void catalog_free(struct catalog *catalog)
{
    while (catalog->partitions)
        free_first_partition(&catalog->partitions);
    while (catalog->deleted_partitions)
        free_first_partition(&catalog->deleted_partitions);
    while (catalog->queues)
        free_first_queue(&catalog->queues);
    while (catalog->deleted_queues)
        free_first_queue(&catalog->deleted_queues);
    VECTOR_EACH (ring, &catalog->rings)
        snapshot_free((struct snapshot *)(*ring)->placement.ring);
    catalog_free_record(catalog->cluster);
    HASH_CLEAR(hh, catalog->stores);
    VECTOR_FREE(&catalog->rings);
    arena_free(&catalog->entries);
}

struct slice catalog_group_name(const struct catalog *catalog, const struct partition *partition,
                                uint32_t group_id)
{
    const Wire__Queue *queue = catalog_queue_of(catalog, partition);
    for (size_t i = 0; queue && i < queue->n_groups; i++)
        if (queue->groups[i]->id == group_id)
            return binary_slice(queue->groups[i]->name);
    return (struct slice){0};
}
