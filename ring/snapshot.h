/* One epoch of the ring: immutable, checksummed, and with its table shard -> replicas worked out
 * once, so that placing a message is an array look-up. */
#pragma once

#include "base/bytes.h"
#include "proto/limits.h"
#include "ring/hash.h"

enum {
    SNAPSHOT_MAX_SHARDS = LIMIT_SHARDS,
    SNAPSHOT_MAX_REPLICAS = 7,
    SNAPSHOT_MAX_MEMBERS = 1024,
    SNAPSHOT_MAX_VNODES = 4096,
    SNAPSHOT_MAX_WEIGHT = 100,
    SNAPSHOT_SHARD_KEY_BYTES = sizeof("shard#4294967295"),
};

struct snapshot_member {
    char id[LIMIT_NAME_BYTES + 1];
    char zone[LIMIT_NAME_BYTES + 1]; /* empty: a zone of its own */
    uint64_t store_id;
    uint32_t weight;
    bool filling; /* new or changed in this epoch */
};

struct snapshot_plan {
    uint64_t epoch;
    enum ring_hash hash;
    uint64_t seed;
    uint64_t activated_at_ms;
    uint32_t shards;
    uint32_t vnodes;
    uint32_t replicas;
    size_t member_count;
    const struct snapshot_member *members;
};

struct snapshot {
    struct snapshot_plan plan; /* with its own copy of the members, sorted by id */
    uint32_t zone_shortfall;   /* shards that have two replicas in one zone */
    const uint16_t *table;     /* shards x replicas indexes into plan.members */
    struct slice encoded;      /* a wire.RingSnapshot */
};

/* Both give NULL and a static sentence in `*error` for what is not a ring. That includes fewer
 * members than replicas, and a newer format or an unknown hash. */
struct snapshot *snapshot_build(const struct snapshot_plan *plan, const char **error);
struct snapshot *snapshot_decode(struct slice encoded, const char **error);
void snapshot_free(struct snapshot *snapshot);

/* NULL if there is none of that id. */
const struct snapshot_member *snapshot_member(const struct snapshot *snapshot, const char *id);

/* What a table is worked out from: the ring of a plan's members, numbered as the plan lists them
 * (or NULL and `*error`), and the key on it of each shard. */
struct ring *snapshot_plan_ring(const struct snapshot_plan *plan, const char **error);
struct slice snapshot_shard_key(uint32_t shard, char text[SNAPSHOT_SHARD_KEY_BYTES]);

/* Where a key lies on the ring of a plan. */
static inline uint64_t snapshot_position(const struct snapshot_plan *plan, struct slice key)
{
    return ring_hash_function(plan->hash)(key, plan->seed);
}

/* The plan.replicas members that hold a shard. */
static inline const uint16_t *snapshot_replicas(const struct snapshot *snapshot, uint32_t shard)
{
    return snapshot->table + (size_t)shard * snapshot->plan.replicas;
}
