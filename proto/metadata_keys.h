/* The keys of the metadata store. metadata.proto has their values. */
#pragma once

#include "proto/formats.h"
#include "proto/metadata_request.h"

#include <inttypes.h>
#include <stdio.h>

#define NODE_KEYS "nodes/"
#define RING_KEYS "rings/"
#define QUEUE_KEYS "queues/"
#define PARTITION_KEYS "partitions/"
#define STORE_KEYS "stores/"

struct metadata_key {
    char text[METADATA_MAX_KEY_BYTES + 1];
};

#define KEY_OF_CLUSTER ((struct metadata_key){"cluster"})

static inline struct metadata_key key_of_node(const char *id)
{
    struct metadata_key key;
    snprintf(key.text, sizeof(key.text), NODE_KEYS "%s", id);
    return key;
}

static inline struct metadata_key key_of_ring(uint64_t epoch)
{
    struct metadata_key key;
    snprintf(key.text, sizeof(key.text), RING_KEYS "%012" PRIu64, epoch);
    return key;
}

static inline struct metadata_key key_of_queue(struct slice name)
{
    struct metadata_key key;
    snprintf(key.text, sizeof(key.text), QUEUE_KEYS "%.*s", (int)name.size,
             (const char *)name.data);
    return key;
}

static inline struct metadata_key key_of_partition(uint64_t id)
{
    struct metadata_key key;
    snprintf(key.text, sizeof(key.text), PARTITION_KEYS "%016" PRIx64, id);
    return key;
}

static inline struct metadata_key key_of_store(uint64_t id)
{
    struct metadata_key key;
    snprintf(key.text, sizeof(key.text), STORE_KEYS "%016" PRIx64, id);
    return key;
}

/* What follows the prefix, or NULL if the key is of another kind. */
static inline const char *key_after(const char *key, const char *prefix)
{
    return strncmp(key, prefix, strlen(prefix)) == 0 ? key + strlen(prefix) : NULL;
}
