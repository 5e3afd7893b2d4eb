/* A snapshot means the same on every node, or is refused. */
#include "ring/snapshot.h"

#include "base/memory.h"
#include "proto/ring.pb-c.h"
#include "tests/unit/suite.h"

#include <stdio.h>
#include <xxhash.h>

static const struct snapshot_member members[] = {
    {.id = "c", .zone = "east", .store_id = 3, .weight = 1},
    {.id = "a", .zone = "east", .store_id = 1, .weight = 2},
    {.id = "b", .zone = "west", .store_id = UINT64_MAX, .weight = 1, .filling = true},
    {.id = "d", .store_id = 4, .weight = 1},
};

static const struct snapshot_plan small_plan = {.epoch = 7,
                                                .seed = 11,
                                                .activated_at_ms = 1234,
                                                .shards = 64,
                                                .vnodes = 8,
                                                .replicas = 3,
                                                .member_count = COUNT_OF(members),
                                                .members = members};

static struct snapshot *build(struct snapshot_plan plan)
{
    const char *error = NULL;
    struct snapshot *snapshot = snapshot_build(&plan, &error);
    ck_assert_pstr_eq(error, NULL);
    return snapshot;
}

static struct snapshot_plan plan_with(enum ring_hash hash)
{
    struct snapshot_plan plan = small_plan;
    plan.hash = hash;
    return plan;
}

static bool holds(const struct snapshot *snapshot, uint32_t shard, const char *id)
{
    for (uint32_t i = 0; i < snapshot->plan.replicas; i++)
        if (strcmp(snapshot->plan.members[snapshot_replicas(snapshot, shard)[i]].id, id) == 0)
            return true;
    return false;
}

START_TEST(a_decoded_snapshot_is_the_one_that_was_built)
{
    struct snapshot *built = build(plan_with(_i));
    const char *error = NULL;
    struct snapshot *decoded = snapshot_decode(built->encoded, &error);
    ck_assert_pstr_eq(error, NULL);
    ck_assert_mem_eq(decoded->table, built->table, sizeof(uint16_t[64][3]));
    ck_assert(slice_equal(decoded->encoded, built->encoded));
    ck_assert_uint_eq(decoded->plan.epoch, 7);
    ck_assert_int_eq(decoded->plan.hash, _i);
    ck_assert_uint_eq(decoded->plan.seed, 11);
    ck_assert_uint_eq(decoded->plan.activated_at_ms, 1234);
    const struct snapshot_member *b = snapshot_member(decoded, "b");
    ck_assert_ptr_eq(b, &decoded->plan.members[1]);
    ck_assert(b->filling && b->store_id == UINT64_MAX);
    ck_assert_str_eq(b->zone, "west");
    ck_assert_ptr_null(snapshot_member(decoded, "bb"));
    snapshot_free(built);
    snapshot_free(decoded);
}

static uint64_t position(enum ring_hash hash, const char *name, uint32_t number)
{
    char text[128];
    snprintf(text, sizeof(text), "%.*s#%u", LIMIT_NAME_BYTES, name, number);
    return (hash == RING_HASH_XXH64 ? XXH64 : XXH3_64bits_withSeed)(text, strlen(text),
                                                                    small_plan.seed);
}

/* Stored data depends on this rule, so it is worked out here the slow way, without the ring. */
START_TEST(a_shard_goes_to_the_nearest_token_clockwise)
{
    struct snapshot *snapshot = build(plan_with(_i));
    for (uint32_t shard = 0; shard < small_plan.shards; shard++) {
        uint64_t nearest = UINT64_MAX;
        const char *owner = "";
        for (size_t i = 0; i < COUNT_OF(members); i++) {
            for (uint32_t index = 0; index < members[i].weight * small_plan.vnodes; index++) {
                uint64_t distance =
                    position(_i, members[i].id, index) - position(_i, "shard", shard);
                owner = distance < nearest ? members[i].id : owner;
                nearest = distance < nearest ? distance : nearest;
            }
        }
        ck_assert_str_eq(snapshot->plan.members[snapshot_replicas(snapshot, shard)[0]].id, owner);
        ck_assert(holds(snapshot, shard, "b") && holds(snapshot, shard, "d"));
    }
    ck_assert_uint_eq(snapshot->zone_shortfall, 0);
    snapshot_free(snapshot);
}

START_TEST(too_few_zones_are_counted_by_shard)
{
    struct snapshot_plan plan = small_plan;
    plan.member_count = 3;
    struct snapshot *snapshot = build(plan);
    ck_assert_uint_eq(snapshot->zone_shortfall, plan.shards);
    snapshot_free(snapshot);
}

START_TEST(what_is_not_a_ring_is_refused_with_its_cause)
{
    static const struct snapshot_member twins[] = {{.id = "a", .weight = 1},
                                                   {.id = "a", .weight = 1}};
    static const struct snapshot_member heavy = {.id = "a", .weight = SNAPSHOT_MAX_WEIGHT + 1};
    static const struct {
        uint32_t shards, vnodes, replicas, member_count;
        const struct snapshot_member *members;
        const char *cause;
    } refused[] = {
        {0, 8, 3, 4, members, "shards"},
        {SNAPSHOT_MAX_SHARDS + 1, 8, 3, 4, members, "shards"},
        {8, 0, 3, 4, members, "vnodes"},
        {8, SNAPSHOT_MAX_VNODES + 1, 3, 4, members, "vnodes"},
        {8, 8, 0, 4, members, "replicas must"},
        {8, 8, 3, 2, members, "fewer brokers"},
        {8, 8, 1, 0, NULL, "fewer brokers"},
        {8, 8, 1, 2, twins, "already"},
        {8, 8, 1, 1, &heavy, "weight"},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct snapshot_plan plan = {.shards = refused[i].shards,
                                     .vnodes = refused[i].vnodes,
                                     .replicas = refused[i].replicas,
                                     .member_count = refused[i].member_count,
                                     .members = refused[i].members};
        const char *error = NULL;
        ck_assert_ptr_null(snapshot_build(&plan, &error));
        ck_assert_msg(strstr(error, refused[i].cause), "case %zu: %s", i, error);
    }
}

START_TEST(any_flipped_bit_or_truncation_is_refused)
{
    struct snapshot *snapshot = build(small_plan);
    size_t size = snapshot->encoded.size;
    uint8_t *bytes = memory_copy(snapshot->encoded.data, size);
    const char *error = NULL;
    for (size_t bit = 0; bit < 8 * size; bit++) {
        bytes[bit / 8] ^= 1U << bit % 8;
        ck_assert_ptr_null(snapshot_decode((struct slice){bytes, size}, &error));
        bytes[bit / 8] ^= 1U << bit % 8;
        ck_assert_ptr_null(snapshot_decode((struct slice){bytes, bit / 8}, &error));
    }
    free(bytes);
    snapshot_free(snapshot);
}

static void expect_refusal(const Wire__RingContents *contents, const char *cause)
{
    uint8_t inner[512];
    uint8_t outer[600];
    Wire__RingSnapshot sealed = WIRE__RING_SNAPSHOT__INIT;
    sealed.contents = (ProtobufCBinaryData){wire__ring_contents__pack(contents, inner), inner};
    sealed.checksum = XXH3_64bits(inner, sealed.contents.len);
    const char *error = NULL;
    struct slice encoded = {outer, wire__ring_snapshot__pack(&sealed, outer)};
    ck_assert_ptr_null(snapshot_decode(encoded, &error));
    ck_assert_msg(strstr(error, cause), "%s", error);
}

START_TEST(an_intact_snapshot_that_this_version_cannot_follow_is_refused)
{
    Wire__RingMember member = WIRE__RING_MEMBER__INIT;
    member.id = "a";
    member.weight = 1;
    Wire__RingMember *list = &member;
    Wire__RingContents contents = WIRE__RING_CONTENTS__INIT;
    contents.shards = contents.vnodes = contents.replicas = 1;
    contents.n_members = 1;
    contents.members = &list;

    contents.format = 2;
    expect_refusal(&contents, "format");
    contents.format = 1;
    contents.hash = "murmur3";
    expect_refusal(&contents, "names a hash");
    contents.hash = "xxh3-64";
    expect_refusal(&contents, "place shards differently");
    char long_id[LIMIT_NAME_BYTES + 2] = "";
    member.id = memset(long_id, 'a', LIMIT_NAME_BYTES + 1);
    expect_refusal(&contents, NAME_RULE);
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, a_decoded_snapshot_is_the_one_that_was_built, 0, RING_HASH_COUNT);
    tcase_add_loop_test(tests, a_shard_goes_to_the_nearest_token_clockwise, 0, RING_HASH_COUNT);
    tcase_add_test(tests, too_few_zones_are_counted_by_shard);
    tcase_add_test(tests, what_is_not_a_ring_is_refused_with_its_cause);
    tcase_add_test(tests, any_flipped_bit_or_truncation_is_refused);
    tcase_add_test(tests, an_intact_snapshot_that_this_version_cannot_follow_is_refused);
}
