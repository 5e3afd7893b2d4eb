/* The key that a node leaves in an etcd that has lost its records. While the mark stands, no node
 * uses what is left, and no new node founds another cluster. `rebuild-etcd` removes it.
 *
 * Its value is a ClusterRecord with only the id and the generation of the cluster that was lost. So
 * a mark that outlives a rebuild, or lies beside another cluster, means nothing. */
#pragma once

#include "metadata/backend.h"

#define LOSS_MARK_KEY "lost"

/* Which cluster a record speaks of. The id is 0 if the record is absent or does not decode. */
struct lineage {
    uint64_t id;
    uint32_t generation;
    uint64_t rebuilt_from; /* the highest rank that the last rebuild knew of, or 0 */
    uint64_t revision;     /* the record's, or 0 if it is absent */
};

struct lineage lineage_decode(struct slice record, uint64_t revision);
/* That of the item with this key, which is the cluster's or the mark's. */
struct lineage lineage_among(const struct metadata_item *items, size_t count, const char *key);

void loss_mark_encode(struct buffer *value, struct lineage lost);
bool loss_mark_stands(struct lineage mark, struct lineage cluster);
