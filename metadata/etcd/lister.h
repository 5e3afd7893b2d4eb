/* Listings, one at a time. Each first takes a census: the store's revision, the number of keys, and
 * the keys of the request's `checks`, which are listed whatever their age. Only if the revision has
 * moved does it read the other keys: a page at a time, all at that revision.
 *
 * etcd bounds a page by keys and not by bytes, so each page's length follows from the size of the
 * one before, and a page that turns out too large or too slow is asked for again, shorter. */
#pragma once

#include "metadata/etcd/gateway.h"

struct etcd_lister;

struct etcd_lister *etcd_lister_create(struct metadata *store, struct etcd_gateway *gateway);
void etcd_lister_destroy(struct etcd_lister *lister);

void etcd_lister_take(struct etcd_lister *lister, struct metadata_job *job);
