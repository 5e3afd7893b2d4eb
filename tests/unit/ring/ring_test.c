/* The ring's promises, over seeded keys and over hashes that put tokens exactly where wanted. */
#include "ring/ring.h"

#include "base/memory.h"
#include "base/random.h"
#include "tests/unit/suite.h"

#include <stdio.h>

enum {
    KEYS = 20000
};

static struct slice key_of(const uint64_t *number)
{
    return (struct slice){(const uint8_t *)number, sizeof(*number)};
}

/* "50#0" and "50" are both at 50. */
static uint64_t leading_number(struct slice bytes, uint64_t seed)
{
    (void)seed;
    return strtoull((const char *)bytes.data, NULL, 10);
}

static uint64_t eight_positions(struct slice bytes, uint64_t seed)
{
    return ring_hash_function(RING_HASH_XXH3_64)(bytes, seed) % 8;
}

/* Nodes of weight 1. A word is "id" or "id/zone". */
static struct ring *ring_of(ring_hash_fn *hash, uint32_t vnodes, const char *words)
{
    struct ring *ring = ring_create(hash, suite_seed(), vnodes);
    char *copy = strdup(words);
    for (char *rest = copy; rest;) {
        char *zone = strsep(&rest, " ");
        const char *id = strsep(&zone, "/");
        ck_assert_pstr_eq(ring_add_node(ring, (struct ring_node){id, zone, 1}), NULL);
    }
    free(copy);
    return ring;
}

static void expect_replicas(const struct ring *ring, const char *key, size_t wanted,
                            const char *ids, bool shares_zone)
{
    uint16_t numbers[8];
    struct ring_choice choice = ring_get_replicas(ring, slice_of_text(key), wanted, numbers);
    char text[128] = "";
    for (size_t i = 0, at = 0; i < choice.count; i++)
        at += snprintf(text + at, sizeof(text) - at, "%s%s", i ? " " : "",
                       ring_node_id(ring, numbers[i]));
    ck_assert_str_eq(text, ids);
    ck_assert_int_eq(choice.shares_zone, shares_zone);
}

static size_t keys_that_differ(const struct ring *a, const struct ring *b)
{
    size_t count = 0;
    for (uint64_t key = 0; key < KEYS; key++)
        count += strcmp(ring_get_node(a, key_of(&key)), ring_get_node(b, key_of(&key))) != 0;
    return count;
}

static double share_of(const struct ring *ring, const char *id)
{
    size_t count = 0;
    for (uint64_t key = 0; key < KEYS; key++)
        count += strcmp(ring_get_node(ring, key_of(&key)), id) == 0;
    return (double)count / KEYS;
}

START_TEST(an_empty_ring_gives_no_node)
{
    struct ring *ring = ring_create(ring_hash_function(RING_HASH_XXH3_64), 0, 4);
    ck_assert_ptr_null(ring_get_node(ring, slice_of_text("key")));
    ck_assert_ptr_null(ring_add_node(ring, (struct ring_node){"a", NULL, 1}));
    ck_assert_str_eq(ring_get_node(ring, (struct slice){0}), "a");
    ring_remove_node(ring, "a");
    ck_assert_ptr_null(ring_get_node(ring, slice_of_text("key")));
    expect_replicas(ring, "key", 3, "", false);
    ring_free(ring);
}

START_TEST(a_refused_addition_or_an_unknown_removal_changes_nothing)
{
    static const struct {
        struct ring_node node;
        const char *cause;
    } refused[] = {{{"a", NULL, 1}, "already"},        {{"new", NULL, 1}, "already"},
                   {{"c", NULL, 0}, "at least 1"},     {{"", NULL, 1}, "node id"},
                   {{"a#1", NULL, 1}, "node id"},      {{"c", "two words", 1}, "zone"},
                   {{"c", NULL, UINT32_MAX}, "add up"}};
    struct ring *ring = ring_of(ring_hash_function(RING_HASH_XXH3_64), 16, "a b");
    struct ring *untouched = ring_of(ring_hash_function(RING_HASH_XXH3_64), 16, "a b");
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct ring_node pair[] = {{"new", NULL, 1}, refused[i].node};
        const char *error = ring_add_nodes(ring, pair, COUNT_OF(pair));
        ck_assert_msg(error && strstr(error, refused[i].cause), "case %zu", i);
    }
    ring_remove_node(ring, "new");
    uint16_t numbers[3];
    ck_assert_uint_eq(ring_get_replicas(ring, slice_of_text("key"), 3, numbers).count, 2);
    ck_assert_uint_eq(keys_that_differ(ring, untouched), 0);
    ring_free(ring);
    ring_free(untouched);
}

START_TEST(a_key_goes_to_the_next_token_and_wraps_past_the_last)
{
    for (unsigned nodes = 1; nodes <= 9; nodes++) {
        char words[] = "10 20 30 40 50 60 70 80 90";
        words[3 * nodes - 1] = '\0';
        struct ring *ring = ring_of(leading_number, 1, words);
        for (unsigned position = 1; position <= 100; position++) {
            char key[16];
            snprintf(key, sizeof(key), "%u", position);
            unsigned next = position > 10 * nodes ? 10 : (position + 9) / 10 * 10;
            ck_assert_uint_eq(strtoul(ring_get_node(ring, slice_of_text(key)), NULL, 10), next);
        }
        ring_free(ring);
    }
}

START_TEST(colliding_tokens_go_by_id_and_none_is_lost)
{
    struct ring *ring = ring_of(leading_number, 3, "5c 5a 9 5b");
    expect_replicas(ring, "5", 4, "5a 5b 5c 9", false);
    ring_remove_node(ring, "5a");
    expect_replicas(ring, "6", 4, "9 5b 5c", false);
    ring_free(ring);
}

START_TEST(the_order_of_changes_does_not_matter)
{
    ring_hash_fn *hash = _i ? eight_positions : ring_hash_function(RING_HASH_XXH3_64);
    struct ring *straight = ring_of(hash, 4, "a b c d");
    struct ring *winding = ring_of(hash, 4, "d A c b B a");
    ring_remove_node(winding, "A");
    ring_remove_node(winding, "B");
    ck_assert_uint_eq(keys_that_differ(straight, winding), 0);
    ring_free(straight);
    ring_free(winding);
}

START_TEST(ids_that_are_prefixes_of_each_other_are_separate_nodes)
{
    struct ring *ring = ring_of(ring_hash_function(RING_HASH_XXH3_64), 1024, "n n1 n11 n111");
    for (size_t number = 0; number < 4; number++)
        ck_assert_double_eq_tol(share_of(ring, ring_node_id(ring, number)), 0.25, 0.05);
    struct ring *without = ring_of(ring_hash_function(RING_HASH_XXH3_64), 1024, "n n11 n111");
    ring_remove_node(ring, "n1");
    ck_assert_uint_eq(keys_that_differ(ring, without), 0);
    ring_free(ring);
    ring_free(without);
}

START_TEST(only_the_changed_nodes_keys_move)
{
    struct ring *before = ring_of(ring_hash_function(RING_HASH_XXH3_64), 256, "a b c d");
    struct ring *after = ring_of(ring_hash_function(RING_HASH_XXH3_64), 256, "a b c d e");
    for (uint64_t key = 0; key < KEYS; key++) {
        const char *owner = ring_get_node(after, key_of(&key));
        if (strcmp(owner, "e") != 0)
            ck_assert_str_eq(owner, ring_get_node(before, key_of(&key)));
    }
    ck_assert_double_eq_tol((double)keys_that_differ(before, after) / KEYS, 0.2, 0.06);

    double share = share_of(after, "b");
    struct ring *shrunk = ring_of(ring_hash_function(RING_HASH_XXH3_64), 256, "a b c d e");
    ring_remove_node(shrunk, "b");
    ck_assert_double_eq((double)keys_that_differ(after, shrunk) / KEYS, share);
    ring_free(before);
    ring_free(after);
    ring_free(shrunk);
}

START_TEST(shares_follow_the_weights)
{
    struct ring_node nodes[] = {{"one", NULL, 1}, {"two", NULL, 2}, {"four", NULL, 4}};
    struct ring *ring = ring_create(ring_hash_function(RING_HASH_XXH3_64), suite_seed(), 1024);
    ck_assert_ptr_null(ring_add_nodes(ring, nodes, COUNT_OF(nodes)));
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        ck_assert_double_eq_tol(share_of(ring, nodes[i].id), nodes[i].weight / 7.0, 0.03);
    ring_free(ring);
}

START_TEST(replicas_spread_over_zones_and_a_shortfall_is_reported)
{
    struct ring *ring = ring_of(leading_number, 2, "1/x 2/x 3/x 4/y 5/y 6");
    expect_replicas(ring, "1", 3, "1 4 6", false);
    expect_replicas(ring, "5", 3, "5 6 1", false);
    expect_replicas(ring, "1", 5, "1 4 6 2 5", true);
    expect_replicas(ring, "1", 8, "1 4 6 2 5 3", true);
    ring_remove_node(ring, "6");
    expect_replicas(ring, "2", 3, "2 4 3", true);
    ring_free(ring);
}

START_TEST(a_join_takes_at_most_one_replica_of_a_key_and_for_itself)
{
    static const char *const zones[] = {"", "x", "y", "z"};
    uint64_t random = suite_seed() + (uint64_t)_i;
    struct ring *ring =
        ring_create(_i % 2 ? eight_positions : ring_hash_function(RING_HASH_XXH3_64), random, 8);
    uint32_t holders[200] = {0};
    for (unsigned number = 0; number < 12; number++) {
        char id[] = {(char)('a' + number), '\0'};
        struct ring_node node = {id, zones[random_below(&random, COUNT_OF(zones))], 1 + number % 3};
        ck_assert_ptr_null(ring_add_node(ring, node));
        for (uint64_t key = 0; key < COUNT_OF(holders); key++) {
            uint16_t numbers[3];
            size_t count = ring_get_replicas(ring, key_of(&key), 3, numbers).count;
            uint32_t now = 0;
            for (size_t i = 0; i < count; i++)
                now |= 1U << numbers[i];
            ck_assert_int_eq(__builtin_popcount(now), number < 3 ? number + 1 : 3);
            ck_assert_uint_eq(now & ~holders[key] & ~(1U << number), 0);
            holders[key] = now;
        }
    }
    ring_free(ring);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, an_empty_ring_gives_no_node);
    tcase_add_test(tests, a_refused_addition_or_an_unknown_removal_changes_nothing);
    tcase_add_test(tests, a_key_goes_to_the_next_token_and_wraps_past_the_last);
    tcase_add_test(tests, colliding_tokens_go_by_id_and_none_is_lost);
    tcase_add_loop_test(tests, the_order_of_changes_does_not_matter, 0, 2);
    tcase_add_test(tests, ids_that_are_prefixes_of_each_other_are_separate_nodes);
    tcase_add_test(tests, only_the_changed_nodes_keys_move);
    tcase_add_test(tests, shares_follow_the_weights);
    tcase_add_test(tests, replicas_spread_over_zones_and_a_shortfall_is_reported);
    tcase_add_loop_test(tests, a_join_takes_at_most_one_replica_of_a_key_and_for_itself, 0, 20);
}
