/* What the store of metadata_open_etcd() offers beyond metadata.h. */
#ifndef SHARDQ_METADATA_ETCD_ETCD_H
#define SHARDQ_METADATA_ETCD_ETCD_H

#include "metadata/metadata.h"

/* Has `gap` called, with the listener's context, whenever the hints that follow may not continue
 * those before: a key was deleted, or the watch has begun anew. */
void etcd_report_gaps(struct metadata *store, void (*gap)(void *context));

/* What every key of the cluster begins with in etcd. */
const char *etcd_prefix(const struct metadata *store);

#endif
