/* What `shardq status` works out for itself from the cluster's description. */
#pragma once

#include "base/units.h"
#include "client/shardq.h"

/* The load of the busiest broker over the mean, both per unit of weight: 1 is even. Brokers that
 * are down or hold no shard are left out. */
struct cluster_skew {
    double shards;
    double bytes;
    double requests;
};

struct cluster_skew cluster_skew(const shardq_cluster *cluster);

/* Describes the bytes left, the rate and the time left of a ring change. */
struct phrase cluster_move_text(const shardq_cluster *cluster);
