#include "ring/snapshot.h"

#include "base/memory.h"
#include "proto/arena.h"
#include "proto/binary.h"
#include "proto/ring.pb-c.h"
#include "ring/ring.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

enum {
    SNAPSHOT_FORMAT = 1
};

static uint64_t checksum(struct slice bytes)
{
    return XXH3_64bits(bytes.data, bytes.size);
}

/* The table's checksum is stored with the snapshot, so that a node which would place shards
 * differently refuses the snapshot. */
static uint64_t table_checksum(const struct snapshot *snapshot)
{
    size_t cells = (size_t)snapshot->plan.shards * snapshot->plan.replicas;
    struct buffer bytes = {0};
    uint8_t *at = buffer_extend(&bytes, cells * sizeof(uint16_t));
    for (size_t i = 0; i < cells; i++, at += sizeof(uint16_t))
        store_le(at, sizeof(uint16_t), snapshot->table[i]);
    uint64_t sum = checksum(buffer_slice(&bytes));
    buffer_free(&bytes);
    return sum;
}

/* ---- From a plan to a table */

static const char *check_plan(const struct snapshot_plan *plan)
{
    if (plan->hash >= RING_HASH_COUNT)
        return "this version lacks the hash; upgrade shardq";
    if (plan->shards < 1 || plan->shards > SNAPSHOT_MAX_SHARDS)
        return "the number of shards must be from 1 to 65536";
    if (plan->vnodes < 1 || plan->vnodes > SNAPSHOT_MAX_VNODES)
        return "the number of vnodes must be from 1 to 4096";
    if (plan->replicas < 1 || plan->replicas > SNAPSHOT_MAX_REPLICAS)
        return "the number of replicas must be from 1 to 7";
    if (plan->member_count > SNAPSHOT_MAX_MEMBERS)
        return "a ring may have at most 1024 brokers";
    if (plan->member_count < plan->replicas)
        return "there would be fewer brokers than replicas; add a broker first";
    for (size_t i = 0; i < plan->member_count; i++)
        if (plan->members[i].weight < 1 || plan->members[i].weight > SNAPSHOT_MAX_WEIGHT)
            return "a broker's weight must be from 1 to 100";
    return NULL;
}

static int compare_id_to_member(const void *id, const void *member)
{
    return strcmp(id, ((const struct snapshot_member *)member)->id);
}

static int compare_members(const void *left, const void *right)
{
    return compare_id_to_member(((const struct snapshot_member *)left)->id, right);
}

struct ring *snapshot_plan_ring(const struct snapshot_plan *plan, const char **error)
{
    *error = check_plan(plan);
    if (*error)
        return NULL;
    struct ring_node *nodes = memory_zeroed(plan->member_count, sizeof(*nodes));
    for (size_t i = 0; i < plan->member_count; i++) {
        const struct snapshot_member *member = &plan->members[i];
        nodes[i] = (struct ring_node){member->id, member->zone, member->weight};
    }
    struct ring *ring = ring_create(ring_hash_function(plan->hash), plan->seed, plan->vnodes);
    *error = ring_add_nodes(ring, nodes, plan->member_count);
    free(nodes);
    if (!*error)
        return ring;
    ring_free(ring);
    return NULL;
}

struct slice snapshot_shard_key(uint32_t shard, char text[SNAPSHOT_SHARD_KEY_BYTES])
{
    snprintf(text, SNAPSHOT_SHARD_KEY_BYTES, "shard#%" PRIu32, shard);
    return slice_of_text(text);
}

static void fill_table(struct snapshot *snapshot, const struct ring *ring)
{
    uint32_t replicas = snapshot->plan.replicas;
    uint16_t *row = memory_zeroed((size_t)snapshot->plan.shards * replicas, sizeof(*row));
    snapshot->table = row;
    for (uint32_t shard = 0; shard < snapshot->plan.shards; shard++, row += replicas) {
        char text[SNAPSHOT_SHARD_KEY_BYTES];
        snapshot->zone_shortfall +=
            ring_get_replicas(ring, snapshot_shard_key(shard, text), replicas, row).shares_zone;
    }
}

/* A snapshot with everything but `encoded`. */
static struct snapshot *derive(const struct snapshot_plan *plan, const char **error)
{
    struct snapshot_member *members =
        memory_copy(plan->members, plan->member_count * sizeof(*members));
    qsort(members, plan->member_count, sizeof(*members), compare_members);
    struct snapshot *snapshot = NEW(struct snapshot);
    snapshot->plan = *plan;
    snapshot->plan.members = members;

    struct ring *ring = snapshot_plan_ring(&snapshot->plan, error);
    if (!ring) {
        snapshot_free(snapshot);
        return NULL;
    }
    fill_table(snapshot, ring);
    ring_free(ring);
    return snapshot;
}

/* ---- Encoding */

static Wire__RingMember *member_to_wire(const struct snapshot_member *member, struct arena *arena)
{
    Wire__RingMember *wire = memory_must(arena_allocate(arena, sizeof(*wire)));
    wire__ring_member__init(wire);
    wire->id = (char *)member->id;
    wire->zone = (char *)member->zone;
    wire->store_id = member->store_id;
    wire->weight = member->weight;
    wire->filling = member->filling;
    return wire;
}

static void encode_contents(struct buffer *encoded, const struct snapshot *snapshot)
{
    const struct snapshot_plan *plan = &snapshot->plan;
    struct arena arena = {0};
    Wire__RingContents contents = WIRE__RING_CONTENTS__INIT;
    contents.format = SNAPSHOT_FORMAT;
    contents.epoch = plan->epoch;
    contents.hash = (char *)ring_hash_name(plan->hash);
    contents.seed = plan->seed;
    contents.shards = plan->shards;
    contents.vnodes = plan->vnodes;
    contents.replicas = plan->replicas;
    contents.activated_at_ms = plan->activated_at_ms;
    contents.table_checksum = table_checksum(snapshot);
    contents.n_members = plan->member_count;
    contents.members =
        memory_must(arena_allocate(&arena, plan->member_count * sizeof(Wire__RingMember *)));
    for (size_t i = 0; i < plan->member_count; i++)
        contents.members[i] = member_to_wire(&plan->members[i], &arena);
    binary_encode(encoded, &contents.base);
    arena_free(&arena);
}

struct snapshot *snapshot_build(const struct snapshot_plan *plan, const char **error)
{
    struct snapshot *snapshot = derive(plan, error);
    if (!snapshot)
        return NULL;
    struct buffer contents = {0}, encoded = {0};
    encode_contents(&contents, snapshot);
    Wire__RingSnapshot sealed = WIRE__RING_SNAPSHOT__INIT;
    sealed.contents = binary_of(buffer_slice(&contents));
    sealed.checksum = checksum(buffer_slice(&contents));
    binary_encode(&encoded, &sealed.base);
    snapshot->encoded = buffer_slice(&encoded);
    buffer_free(&contents);
    return snapshot;
}

/* ---- Decoding */

static const char damaged[] = "the ring snapshot is damaged: it does not match its checksum";

static const char *unseal(struct slice encoded, struct arena *arena,
                          const Wire__RingContents **contents)
{
    const Wire__RingSnapshot *sealed =
        arena_decode(arena, &wire__ring_snapshot__descriptor, encoded.data, encoded.size);
    if (!sealed)
        return damaged;
    struct slice bytes = binary_slice(sealed->contents);
    if (sealed->checksum != checksum(bytes))
        return damaged;
    *contents = arena_decode(arena, &wire__ring_contents__descriptor, bytes.data, bytes.size);
    if (!*contents)
        return damaged;
    if ((*contents)->format != SNAPSHOT_FORMAT)
        return "the ring snapshot has a format that this version cannot read; upgrade shardq";
    return NULL;
}

static bool member_from_wire(const Wire__RingMember *wire, struct snapshot_member *member)
{
    *member = (struct snapshot_member){
        .store_id = wire->store_id, .weight = wire->weight, .filling = wire->filling};
    return memccpy(member->id, wire->id, '\0', sizeof(member->id)) &&
           memccpy(member->zone, wire->zone, '\0', sizeof(member->zone));
}

static struct snapshot *derive_from_wire(const Wire__RingContents *contents, const char **error)
{
    struct snapshot_member *members = memory_zeroed(contents->n_members, sizeof(*members));
    struct snapshot_plan plan = {.epoch = contents->epoch,
                                 .seed = contents->seed,
                                 .activated_at_ms = contents->activated_at_ms,
                                 .shards = contents->shards,
                                 .vnodes = contents->vnodes,
                                 .replicas = contents->replicas,
                                 .member_count = contents->n_members,
                                 .members = members};
    if (!ring_hash_find(contents->hash, &plan.hash))
        *error = "the ring snapshot names a hash that this version lacks; upgrade shardq";
    for (size_t i = 0; i < plan.member_count && !*error; i++)
        if (!member_from_wire(contents->members[i], &members[i]))
            *error = "a node id or a zone must be " NAME_RULE;
    struct snapshot *snapshot = *error ? NULL : derive(&plan, error);
    free(members);

    if (snapshot && table_checksum(snapshot) != contents->table_checksum) {
        *error = "this version would place shards differently from the one that made the ring "
                 "snapshot; run the same version of shardq everywhere";
        snapshot_free(snapshot);
        return NULL;
    }
    return snapshot;
}

struct snapshot *snapshot_decode(struct slice encoded, const char **error)
{
    struct arena arena = {0};
    const Wire__RingContents *contents = NULL;
    *error = unseal(encoded, &arena, &contents);
    struct snapshot *snapshot = *error ? NULL : derive_from_wire(contents, error);
    arena_free(&arena);
    if (snapshot)
        snapshot->encoded = (struct slice){memory_copy(encoded.data, encoded.size), encoded.size};
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    free((void *)snapshot->plan.members);
    free((void *)snapshot->table);
    free((void *)snapshot->encoded.data);
    free(snapshot);
}

const struct snapshot_member *snapshot_member(const struct snapshot *snapshot, const char *id)
{
    return bsearch(id, snapshot->plan.members, snapshot->plan.member_count,
                   sizeof(struct snapshot_member), compare_id_to_member);
}
