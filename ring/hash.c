#include "ring/hash.h"

#include "base/invariant.h"
#include "proto/formats.h"

#include <strings.h>
#include <xxhash.h>

static uint64_t xxh3_64(struct slice bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

static uint64_t xxh64(struct slice bytes, uint64_t seed)
{
    return XXH64(bytes.data, bytes.size, seed);
}

static const struct algorithm {
    const char *name;
    ring_hash_fn *function;
    uint32_t format;
} algorithms[RING_HASH_COUNT] = {
    [RING_HASH_XXH3_64] = {"xxh3-64", xxh3_64, FORMAT_FIRST},
    [RING_HASH_XXH64] = {"xxh64", xxh64, FORMAT_OF_HASHES},
};

static const struct algorithm *algorithm_of(enum ring_hash hash)
{
    INVARIANT(hash < RING_HASH_COUNT);
    return &algorithms[hash];
}

ring_hash_fn *ring_hash_function(enum ring_hash hash)
{
    return algorithm_of(hash)->function;
}

const char *ring_hash_name(enum ring_hash hash)
{
    return algorithm_of(hash)->name;
}

uint32_t ring_hash_format(enum ring_hash hash)
{
    return algorithm_of(hash)->format;
}

bool ring_hash_find(const char *name, enum ring_hash *hash)
{
    for (enum ring_hash each = 0; each < RING_HASH_COUNT; each++) {
        if (strcasecmp(name, algorithms[each].name) == 0) {
            *hash = each;
            return true;
        }
    }
    return false;
}
