/* A weighted consistent-hash ring. A node has weight x vnodes tokens, at hash("<id>#<index>"), and
 * a key belongs to the first token at or after its own hash. Tokens that tie go by node id, so
 * the answers depend on which nodes there are, never on the order they came in. */
#pragma once

#include "base/bytes.h"
#include "proto/limits.h"
#include "ring/hash.h"

enum {
    RING_MAX_NODES = UINT16_MAX,
    RING_MAX_TOKENS = 1 << 22,
};

struct ring_node {
    const char *id;
    const char *zone; /* NULL or empty: a zone of its own */
    uint32_t weight;
};

/* What ring_get_replicas() found. On a small ring that may be fewer nodes than wanted, or two in
 * one zone. It never names a node twice. */
struct ring_choice {
    size_t count;
    bool shares_zone;
};

/* `vnodes` is at least 1. */
struct ring *ring_create(ring_hash_fn *hash, uint64_t seed, uint32_t vnodes);
void ring_free(struct ring *ring);

/* Both give NULL, or a static sentence and leave the ring as it was. Names are copied. */
const char *ring_add_node(struct ring *ring, struct ring_node node);
const char *ring_add_nodes(struct ring *ring, const struct ring_node *nodes, size_t count);

/* An unknown id changes nothing. */
void ring_remove_node(struct ring *ring, const char *id);

/* Nodes are numbered from 0 in the order they were added, closing up when one is removed. An id
 * is valid until the ring next changes. */
const char *ring_node_id(const struct ring *ring, size_t number);

/* The id of the node that owns `key`, or NULL on an empty ring. */
const char *ring_get_node(const struct ring *ring, struct slice key);

/* Puts in `numbers` up to `wanted` distinct nodes, clockwise from `key`, its owner first. No zone
 * gets another while a zone with fewer still has a node to give. */
struct ring_choice ring_get_replicas(const struct ring *ring, struct slice key, size_t wanted,
                                     uint16_t *numbers);
