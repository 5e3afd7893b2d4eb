/* Capacity planning without a cluster: how evenly a scheme spreads one queue's messages over
 * imagined brokers, and what it moves when one joins or is lost. All but the look-up rates follow
 * from the scenario alone. */
#pragma once

#include "ring/placer.h"

struct scenario {
    uint32_t nodes;
    uint32_t zones;          /* dealt to the nodes in turn; 0 gives each node its own */
    const uint32_t *weights; /* dealt likewise; at least one */
    size_t weight_count;
    uint32_t shards;
    uint32_t vnodes;
    uint32_t replicas;
    enum ring_hash hash;
    uint64_t seed;
    uint64_t messages; /* at least 1, of 64 B, 128 B, ... 64 KiB with equal odds */
    uint32_t batch;    /* at least 1. A batch is one request to each broker that it touches. */
    double (*seconds)(void); /* a clock for the look-up rates, or NULL to do without them */
};

/* How uneven the brokers' loads are, each taken against its weight's share. */
struct simulated_skew {
    double max_over_mean;
    double variation; /* standard deviation / mean */
};

/* Fractions from 0 to 1. */
struct movement {
    double copies; /* of all shards' copies, those made on a broker that had none */
    double firsts; /* of the shards, those whose first replica changes */
    double fair;   /* the changed broker's share of the weight */
};

struct simulation {
    struct simulated_skew keys, bytes, requests;
    double fullest;           /* the largest fraction of all copies on one broker */
    double brokers_per_batch; /* on average */
    uint32_t zone_shortfall;  /* shards that have two replicas in one zone */
    struct movement join;     /* of the node that would be dealt next */
    struct movement loss;     /* of the middle node; all zero unless `can_lose` */
    bool can_lose;
    double lookups_per_second; /* working out a key's replicas afresh */

    /* Of the ring's snapshot, and zero for the other schemes. */
    size_t snapshot_bytes;
    size_t table_bytes;
    double table_lookups_per_second;
};

/* NULL, or a static sentence on what is wrong with the scenario. */
const char *simulation_run(const struct scenario *scenario, enum scheme scheme,
                           struct simulation *result);
