/* What the store of metadata_open_etcd() offers beyond metadata.h. */
#ifndef SHARDQ_METADATA_ETCD_ETCD_H
#define SHARDQ_METADATA_ETCD_ETCD_H

#include "metadata/metadata.h"

/* What every key of the cluster begins with in etcd. */
const char *etcd_prefix(const struct metadata *store);

#endif
