#include "base/memory.h"
#include "cli/commands/status.h"
#include "tests/unit/suite.h"

#include <string.h>

START_TEST(skew_is_by_weight_over_the_brokers_that_are_up)
{
    shardq_node nodes[] = {
        {.up = true, .weight = 1, .shards = 100, .stored_bytes = 200},
        {.up = true, .weight = 3, .shards = 300, .stored_bytes = 200},
        {.up = false, .weight = 1, .shards = 900},
        {.up = true, .weight = 1, .stored_bytes = 900},
    };
    struct cluster_skew skew =
        cluster_skew(&(shardq_cluster){.nodes = nodes, .node_count = COUNT_OF(nodes)});
    ck_assert_double_eq(skew.shards, 1);
    ck_assert_double_eq(skew.bytes, 2);
    ck_assert_double_eq(skew.requests, 1);
}

START_TEST(time_left_is_given_only_with_a_rate)
{
    shardq_cluster cluster = {.move_bytes_left = 90 << 20};
    struct phrase move = cluster_move_text(&cluster);
    ck_assert_str_eq(move.text, "90MiB left");
    cluster.move_bytes_per_second = 2 << 20;
    move = cluster_move_text(&cluster);
    ck_assert_str_eq(move.text, "90MiB left at 2MiB/s, about 45s");
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, skew_is_by_weight_over_the_brokers_that_are_up);
    tcase_add_test(tests, time_left_is_given_only_with_a_rate);
}
