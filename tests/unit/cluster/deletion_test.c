/* A real node, on virtual time, whose memory has room for the tombstone of one queue. */
#include "client/blocking/client.h"
#include "cluster/state.h"
#include "gateway/core/gateway.h"
#include "tests/fuzz/rig.h"
#include "tests/unit/suite.h"

enum {
    QUEUES = 4,
    LONG_ENOUGH_MS = 5000,
};

static struct fuzz_rig *rig;

static struct slice pass_unchanged(void *context, struct slice bytes)
{
    (void)context;
    return bytes;
}

static struct node *the_node(void)
{
    return rig_gateway(rig)->sessions.node;
}

static uint64_t create_queue(const char *name)
{
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    settings.partitions = LIMIT_PARTITIONS;
    Wire__PutQueue put = WIRE__PUT_QUEUE__INIT;
    put.name = binary_of_text(name);
    put.settings = &settings;
    put.fields = &(uint32_t){1};
    put.n_fields = 1;
    const struct client_result *result =
        rig_call(rig, NULL, (Wire__Request)REQUEST_OF(CREATE_QUEUE, create_queue, &put));
    ck_assert_msg(result->status == SHARDQ_OK, "%s", result->error);
    ck_assert_uint_eq(result->answers->response->queue->n_routes, LIMIT_PARTITIONS);
    return result->answers->response->queue->id;
}

static void delete_queue(const char *name, uint64_t id)
{
    Wire__DeleteQueue deletion = WIRE__DELETE_QUEUE__INIT;
    deletion.name = binary_of_text(name);
    deletion.id = id;
    const struct client_result *result =
        rig_call(rig, name, (Wire__Request)REQUEST_OF(DELETE_QUEUE, delete_queue, &deletion));
    ck_assert_msg(result->status == SHARDQ_OK, "%s", result->error);
}

static void create_and_delete_queues(void)
{
    for (int i = 0; i < QUEUES; i++) {
        char name[] = {(char)('a' + i), 0};
        delete_queue(name, create_queue(name));
    }
    rig_wait(rig, LONG_ENOUGH_MS);
}

static void assert_forgotten(const struct catalog *catalog)
{
    ck_assert(!catalog->queues && !catalog->partitions);
    ck_assert_uint_eq(HASH_COUNT(catalog->deleted_queues), 1);
    ck_assert_uint_eq(HASH_COUNT(catalog->deleted_partitions), 1);
}

START_TEST(a_node_forgets_deleted_queues_and_no_late_record_brings_one_back)
{
    rig = rig_create(1, (struct tap){CHANNEL_REQUESTS, NULL, pass_unchanged});
    uint64_t id = create_queue("q");
    const struct catalog *catalog = &the_node()->catalog;
    const struct queue_entry *queue = catalog_queue(catalog, slice_of_text("q"));
    const struct partition *partition = catalog_partition(catalog, id);
    struct buffer values[2] = {0};
    binary_encode(&values[0], &queue->record->base);
    binary_encode(&values[1], &partition->record->base);
    struct metadata_key partition_key = key_of_partition(id);
    struct metadata_item late[] = {
        {"queues/q", buffer_slice(&values[0]), queue->revision},
        {partition_key.text, buffer_slice(&values[1]), partition->revision}};
    delete_queue("q", id);
    create_and_delete_queues();
    ck_assert_ptr_null(catalog_partition(catalog, id));

    for (size_t i = 0; i < COUNT_OF(late); i++) {
        node_metadata_changed(the_node(), rig_now(rig), &late[i]);
        buffer_free(&values[i]);
    }
    assert_forgotten(catalog);
    ck_assert_uint_ne(create_queue("q"), id);
    rig_destroy(rig);
}

START_TEST(a_node_that_starts_drops_every_deleted_partition_and_forgets_it_again)
{
    rig = rig_create(1, (struct tap){CHANNEL_REQUESTS, NULL, pass_unchanged});
    create_and_delete_queues();
    rig_restart(rig);
    rig_wait(rig, LONG_ENOUGH_MS);
    assert_forgotten(&the_node()->catalog);
    ck_assert_uint_eq(the_node()->peers.self->report.requests, (size_t)QUEUES * LIMIT_PARTITIONS);
    rig_destroy(rig);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_node_forgets_deleted_queues_and_no_late_record_brings_one_back);
    tcase_add_test(tests, a_node_that_starts_drops_every_deleted_partition_and_forgets_it_again);
}
