/* A real node, on virtual time, that has missed the news of `upgrade finalize`. */
#include "client/blocking/client.h"
#include "cluster/state.h"
#include "gateway/core/gateway.h"
#include "tests/fuzz/rig.h"
#include "tests/unit/suite.h"

static struct slice pass_unchanged(void *context, struct slice bytes)
{
    (void)context;
    return bytes;
}

START_TEST(a_new_owner_learns_the_format_before_it_loads_the_journal)
{
    struct fuzz_rig *rig = rig_create(1, (struct tap){CHANNEL_PEERS, NULL, pass_unchanged});
    struct node *node = rig_gateway(rig)->sessions.node;
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = binary_of_text("q");
    const struct client_result *result =
        rig_call(rig, NULL, (Wire__Request)REQUEST_OF(CREATE_QUEUE, create_queue, &put));
    ck_assert_msg(result->status == SHARDQ_OK, "%s", result->error);
    struct partition *partition =
        catalog_partition(&node->catalog, result->answers->response->queue->id);
    rig_wait(rig, 100);

    node->catalog.cluster_revision--;
    node->catalog.cluster->format = node->coordinator_env.format = FORMAT_FIRST;
    partition_stop(node, partition);
    partition_take_over(node, partition);
    while (!partition_ready(partition))
        rig_turn(rig, 1);
    ck_assert_uint_eq(node->coordinator_env.format, FORMAT_NEWEST);
    rig_destroy(rig);
}
END_TEST

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_new_owner_learns_the_format_before_it_loads_the_journal);
}
