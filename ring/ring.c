#include "ring/ring.h"

#include "base/invariant.h"
#include "base/vector.h"

#include <inttypes.h>
#include <stdio.h>

struct ring_entry {
    char id[LIMIT_NAME_BYTES + 1];
    char zone[LIMIT_NAME_BYTES + 1];
    uint32_t weight;
    uint16_t zone_number; /* the number of its zone's first node */
    uint16_t zone_rank;   /* how many nodes of its zone come before it */
};

struct token {
    uint64_t position;
    uint16_t node;
};

struct ring {
    ring_hash_fn *hash;
    uint64_t seed;
    uint32_t vnodes;
    VECTOR(struct ring_entry) nodes;
    struct token *tokens; /* by position, then node id */
    size_t token_count;
    size_t *zones_above; /* [n]: how many zones have more than n nodes */
};

struct ring *ring_create(ring_hash_fn *hash, uint64_t seed, uint32_t vnodes)
{
    INVARIANT(vnodes > 0);
    struct ring *ring = NEW(struct ring);
    *ring = (struct ring){.hash = hash, .seed = seed, .vnodes = vnodes};
    return ring;
}

void ring_free(struct ring *ring)
{
    if (!ring)
        return;
    VECTOR_FREE(&ring->nodes);
    free(ring->tokens);
    free(ring->zones_above);
    free(ring);
}

const char *ring_node_id(const struct ring *ring, size_t number)
{
    INVARIANT(number < ring->nodes.count);
    return ring->nodes.items[number].id;
}

/* ---- Changing */

/* The node count if there is none of that id. */
static size_t find_node(const struct ring *ring, const char *id)
{
    size_t number = 0;
    while (number < ring->nodes.count && strcmp(ring->nodes.items[number].id, id) != 0)
        number++;
    return number;
}

static void count_zones(struct ring *ring)
{
    free(ring->zones_above);
    ring->zones_above = memory_zeroed(ring->nodes.count, sizeof(size_t));
    for (size_t number = 0; number < ring->nodes.count; number++) {
        struct ring_entry *node = &ring->nodes.items[number];
        node->zone_number = (uint16_t)number;
        node->zone_rank = 0;
        for (const struct ring_entry *earlier = ring->nodes.items; earlier < node; earlier++) {
            if (node->zone[0] && strcmp(earlier->zone, node->zone) == 0) {
                node->zone_number = earlier->zone_number;
                node->zone_rank++;
            }
        }
        ring->zones_above[node->zone_rank]++;
    }
}

static int compare_tokens(const void *left, const void *right, void *ring)
{
    const struct token *a = left;
    const struct token *b = right;
    if (a->position != b->position)
        return a->position < b->position ? -1 : 1;
    return strcmp(ring_node_id(ring, a->node), ring_node_id(ring, b->node));
}

static void append_tokens(struct ring *ring, size_t number)
{
    const struct ring_entry *node = &ring->nodes.items[number];
    for (uint32_t index = 0; index < node->weight * ring->vnodes; index++) {
        char name[sizeof(node->id) + sizeof("#4294967295")];
        snprintf(name, sizeof(name), "%s#%" PRIu32, node->id, index);
        ring->tokens[ring->token_count++] =
            (struct token){ring->hash(slice_of_text(name), ring->seed), (uint16_t)number};
    }
}

static bool text_is_name(const char *text)
{
    return name_valid((const uint8_t *)text, strlen(text));
}

/* Lists the node, as yet without tokens, and adds those it will need to `*tokens`. */
static const char *admit(struct ring *ring, const struct ring_node *wanted, uint64_t *tokens)
{
    const char *zone = wanted->zone ? wanted->zone : "";
    *tokens += (uint64_t)wanted->weight * ring->vnodes;
    if (!text_is_name(wanted->id))
        return "a node id must be " NAME_RULE;
    if (zone[0] && !text_is_name(zone))
        return "a zone must be " NAME_RULE;
    if (wanted->weight < 1)
        return "a node's weight must be at least 1";
    if (find_node(ring, wanted->id) < ring->nodes.count)
        return "the ring already has a node of that id; give each node its own";
    if (ring->nodes.count == RING_MAX_NODES)
        return "a ring may have at most 65535 nodes";
    if (*tokens > RING_MAX_TOKENS)
        return "the weights times the vnodes may add up to at most 4194304; lower either";

    struct ring_entry node = {.weight = wanted->weight};
    memcpy(node.id, wanted->id, strlen(wanted->id) + 1);
    memcpy(node.zone, zone, strlen(zone) + 1);
    VECTOR_PUSH(&ring->nodes, node);
    return NULL;
}

const char *ring_add_nodes(struct ring *ring, const struct ring_node *nodes, size_t count)
{
    size_t first = ring->nodes.count;
    uint64_t tokens = ring->token_count;
    for (size_t i = 0; i < count; i++) {
        const char *error = admit(ring, &nodes[i], &tokens);
        if (error) {
            ring->nodes.count = first;
            return error;
        }
    }
    ring->tokens = memory_resize(ring->tokens, tokens * sizeof(struct token));
    for (size_t number = first; number < ring->nodes.count; number++)
        append_tokens(ring, number);
    qsort_r(ring->tokens, ring->token_count, sizeof(struct token), compare_tokens, ring);
    count_zones(ring);
    return NULL;
}

const char *ring_add_node(struct ring *ring, struct ring_node node)
{
    return ring_add_nodes(ring, &node, 1);
}

void ring_remove_node(struct ring *ring, const char *id)
{
    size_t number = find_node(ring, id);
    if (number == ring->nodes.count)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < ring->token_count; i++) {
        struct token token = ring->tokens[i];
        if (token.node == number)
            continue;
        token.node -= token.node > number;
        ring->tokens[kept++] = token;
    }
    ring->token_count = kept;
    VECTOR_REMOVE(&ring->nodes, number, 1);
    count_zones(ring);
}

/* ---- Looking up */

/* The first token at or after the key, on a ring that has some. */
static size_t find_token(const struct ring *ring, struct slice key)
{
    uint64_t position = ring->hash(key, ring->seed);
    size_t low = 0;
    for (size_t span = ring->token_count; span > 1; span -= span / 2)
        low += ring->tokens[low + span / 2 - 1].position < position ? span / 2 : 0;
    low += ring->tokens[low].position < position;
    return low == ring->token_count ? 0 : low;
}

const char *ring_get_node(const struct ring *ring, struct slice key)
{
    if (ring->nodes.count == 0)
        return NULL;
    return ring_node_id(ring, ring->tokens[find_token(ring, key)].node);
}

/* Whether `candidate` is not yet chosen, and its zone has at most `lap` nodes that are. */
static bool may_choose(const struct ring *ring, uint16_t candidate, size_t lap,
                       const uint16_t *chosen, size_t count)
{
    const struct ring_entry *nodes = ring->nodes.items;
    size_t in_zone = 0;
    for (size_t i = 0; i < count; i++) {
        if (chosen[i] == candidate)
            return false;
        in_zone += nodes[chosen[i]].zone_number == nodes[candidate].zone_number;
    }
    return in_zone <= lap;
}

struct ring_choice ring_get_replicas(const struct ring *ring, struct slice key, size_t wanted,
                                     uint16_t *numbers)
{
    struct ring_choice choice = {0};
    if (ring->nodes.count == 0)
        return choice;
    wanted = MIN(wanted, ring->nodes.count);

    /* Each lap starts at the key and takes one more node from every zone that has one. */
    size_t start = find_token(ring, key);
    for (size_t lap = 0; choice.count < wanted; lap++) {
        size_t lap_end = choice.count + ring->zones_above[lap];
        for (size_t at = start; choice.count < wanted && choice.count < lap_end;) {
            uint16_t candidate = ring->tokens[at].node;
            if (may_choose(ring, candidate, lap, numbers, choice.count))
                numbers[choice.count++] = candidate;
            at = at + 1 == ring->token_count ? 0 : at + 1;
        }
        choice.shares_zone = lap > 0;
    }
    return choice;
}
