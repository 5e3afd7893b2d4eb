/* The hashes that a ring may be made with. Stored data depends on what each of them computes, so
 * none of them ever changes, and neither does its number or its name. */
#pragma once

#include "base/bytes.h"

/* ChangeCluster and the cluster's record hold these numbers, and a snapshot holds the name. */
enum ring_hash {
    RING_HASH_XXH3_64,
    RING_HASH_XXH64,
    RING_HASH_COUNT,
};

#define RING_HASH_NAMES "xxh3-64 or xxh64"

typedef uint64_t ring_hash_fn(struct slice bytes, uint64_t seed);

ring_hash_fn *ring_hash_function(enum ring_hash hash);
const char *ring_hash_name(enum ring_hash hash);
/* The first cluster format in which every node has the hash. */
uint32_t ring_hash_format(enum ring_hash hash);

/* The hash of that name, in any letter case. False if there is none. */
bool ring_hash_find(const char *name, enum ring_hash *hash);
