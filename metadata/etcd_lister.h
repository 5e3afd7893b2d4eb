/* Listings, one at a time. Each first reads the store's revision, which costs etcd one look-up and
 * no write. Only if that has moved does it read the keys: a page at a time, all at that revision.
 */
#ifndef SHARDQ_METADATA_ETCD_LISTER_H
#define SHARDQ_METADATA_ETCD_LISTER_H

#include "metadata/etcd_gateway.h"

struct etcd_lister;

struct etcd_lister *etcd_lister_create(struct metadata *store, struct etcd_gateway *gateway);
void etcd_lister_destroy(struct etcd_lister *lister);

void etcd_lister_take(struct etcd_lister *lister, struct inquiry *inquiry);

#endif
