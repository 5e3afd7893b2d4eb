#include "metadata/copy/loss_mark.h"

#include "proto/binary.h"
#include "proto/metadata.pb-c.h"

struct lineage lineage_decode(struct slice record, uint64_t revision)
{
    struct arena arena = {0};
    const Wire__ClusterRecord *cluster =
        arena_decode(&arena, &wire__cluster_record__descriptor, record.data, record.size);
    struct lineage lineage = {.revision = revision};
    if (cluster) {
        lineage.id = cluster->id;
        lineage.generation = cluster->generation;
        lineage.rebuilt_from = cluster->rebuilt_from;
    }
    arena_free(&arena);
    return lineage;
}

struct lineage lineage_among(const struct metadata_item *items, size_t count, const char *key)
{
    const struct metadata_item *item = items_find(items, count, key);
    return item ? lineage_decode(item->value, item->revision) : (struct lineage){0};
}

void loss_mark_encode(struct buffer *value, struct lineage lost)
{
    Wire__ClusterRecord record = WIRE__CLUSTER_RECORD__INIT;
    record.id = lost.id;
    record.generation = lost.generation;
    binary_encode(value, &record.base);
}

bool loss_mark_stands(struct lineage mark, struct lineage cluster)
{
    return mark.revision &&
           (!cluster.id || (mark.id == cluster.id && mark.generation >= cluster.generation));
}
