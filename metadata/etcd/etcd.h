/* What the store of metadata_open_etcd() offers beyond metadata.h. */
#pragma once

#include "metadata/metadata.h"

/* What every key of the cluster begins with in etcd. */
const char *etcd_prefix(const struct metadata *store);
