/* The simulation's stats, against cases whose answers are known from theory. */
#include "ring/simulation.h"

#include "base/memory.h"
#include "tests/unit/suite.h"

static const uint32_t equal_weights[] = {1};

static struct scenario scenario_of(uint32_t nodes, uint32_t zones, uint32_t replicas)
{
    return (struct scenario){.nodes = nodes,
                             .zones = zones,
                             .weights = equal_weights,
                             .weight_count = 1,
                             .shards = 4096,
                             .vnodes = 256,
                             .replicas = replicas,
                             .seed = suite_seed(),
                             .messages = 40960,
                             .batch = 100};
}

static struct simulation run(struct scenario scenario, enum scheme scheme)
{
    struct simulation result;
    ck_assert_pstr_eq(simulation_run(&scenario, scheme, &result), NULL);
    return result;
}

START_TEST(among_120_nodes_a_join_moves_its_share_where_modulo_moves_nearly_all)
{
    struct simulation result = run(scenario_of(120, 3, 3), _i);
    ck_assert_uint_eq(result.zone_shortfall, 0);
    ck_assert_double_eq_tol(result.join.fair, 1 / 121.0, 1e-9);
    ck_assert_double_eq_tol(result.brokers_per_batch, 110, 2);
    if (_i == SCHEME_MODULO)
        ck_assert_double_eq_tol(result.join.firsts, 120 / 121.0, 0.007);
    else if (_i == SCHEME_JUMP)
        ck_assert_double_eq_tol(result.join.firsts, 1 / 121.0, 0.006);
    else
        ck_assert_double_eq_tol(result.join.copies, 1 / 121.0, 0.005);
    /* Numbered buckets shift when one goes from the middle. */
    if (_i == SCHEME_MODULO || _i == SCHEME_JUMP)
        ck_assert_double_gt(result.loss.copies, 0.4);
    else
        ck_assert_double_eq_tol(result.loss.copies, 1 / 120.0, 0.005);
}

START_TEST(as_many_nodes_as_replicas_hold_everything_and_cannot_lose_one)
{
    struct simulation result = run(scenario_of(3, 2, 3), _i);
    ck_assert_double_eq_tol(result.bytes.max_over_mean, 1, 1e-9);
    ck_assert_double_eq_tol(result.requests.variation, 0, 1e-9);
    ck_assert_double_eq_tol(result.fullest, 1 / 3.0, 1e-9);
    ck_assert_uint_eq(result.zone_shortfall, 4096);
    ck_assert(!result.can_lose);
}

START_TEST(a_node_alone_in_its_zone_holds_a_copy_of_everything)
{
    struct simulation result = run(scenario_of(5, 3, 3), _i);
    ck_assert_double_eq_tol(result.keys.max_over_mean, 5 / 3.0, 1e-9);
    ck_assert_double_eq_tol(result.keys.variation, 1 / 3.0, 0.03);
}

START_TEST(load_is_judged_against_weight)
{
    static const uint32_t weights[] = {1, 2, 4};
    struct scenario scenario = scenario_of(3, 0, 1);
    scenario.weights = weights;
    scenario.weight_count = COUNT_OF(weights);
    struct simulation result = run(scenario, _i);
    ck_assert_double_lt(result.keys.max_over_mean, 1.3);
    ck_assert_double_eq_tol(result.fullest, 4 / 7.0, 0.08);
}

START_TEST(more_vnodes_even_the_ring_out)
{
    struct scenario few = scenario_of(30, 3, 3);
    few.vnodes = 4;
    ck_assert_double_gt(run(few, SCHEME_RING).keys.variation,
                        2 * run(scenario_of(30, 3, 3), SCHEME_RING).keys.variation);
}

START_TEST(the_simulated_ring_is_the_one_a_cluster_uses)
{
    struct snapshot_member members[] = {{.id = "a", .zone = "x", .weight = 1},
                                        {.id = "b", .zone = "x", .weight = 2},
                                        {.id = "c", .weight = 1}};
    struct snapshot_plan plan = {
        .shards = 64, .vnodes = 8, .replicas = 2, .member_count = 3, .members = members};
    const char *error = NULL;
    struct snapshot *snapshot = snapshot_build(&plan, &error);
    struct placer *placer = placer_create(SCHEME_RING, &plan);
    for (uint32_t shard = 0; shard < plan.shards; shard++) {
        char text[SNAPSHOT_SHARD_KEY_BYTES];
        uint16_t row[2];
        placer_place(placer, snapshot_shard_key(shard, text), row);
        ck_assert_mem_eq(row, snapshot_replicas(snapshot, shard), sizeof(row));
    }
    placer_free(placer);
    snapshot_free(snapshot);
}

START_TEST(a_scenario_that_is_no_cluster_is_refused)
{
    struct simulation result;
    struct scenario scenario = scenario_of(2, 0, 3);
    ck_assert_ptr_nonnull(strstr(simulation_run(&scenario, _i, &result), "fewer brokers"));
    scenario.nodes = SNAPSHOT_MAX_MEMBERS;
    ck_assert_ptr_nonnull(strstr(simulation_run(&scenario, _i, &result), "at most 1024"));
}

void suite_fill(TCase *tests)
{
    tcase_add_loop_test(tests, among_120_nodes_a_join_moves_its_share_where_modulo_moves_nearly_all,
                        0, SCHEME_COUNT);
    tcase_add_loop_test(tests, as_many_nodes_as_replicas_hold_everything_and_cannot_lose_one, 0,
                        SCHEME_COUNT);
    tcase_add_loop_test(tests, a_node_alone_in_its_zone_holds_a_copy_of_everything, 0,
                        SCHEME_COUNT);
    tcase_add_loop_test(tests, load_is_judged_against_weight, 0, SCHEME_COUNT);
    tcase_add_test(tests, more_vnodes_even_the_ring_out);
    tcase_add_test(tests, the_simulated_ring_is_the_one_a_cluster_uses);
    tcase_add_loop_test(tests, a_scenario_that_is_no_cluster_is_refused, 0, SCHEME_COUNT);
}
