/* Writes a cluster's records into an etcd that has lost them: the last step of `rebuild-etcd`.
 *
 * The cluster's own record is written last, and until then no node starts. An etcd that still has
 * a cluster's record is filled only if that cluster's nodes have left their loss mark. */
#pragma once

#include "metadata/copy/copy.h"

/* Waits for etcd. `records` include the cluster's, in its next generation. Afterwards etcd holds
 * those and no others. After a failure it is safe to call it again. */
bool refill_etcd(const struct metadata_etcd_config *config, struct copied_record *records,
                 struct metadata_error *error);
