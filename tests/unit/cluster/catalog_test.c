#include "tests/unit/cluster/fixture.h"

#define FIRST_ID (PARTITION_ID_BIT | LIMIT_PARTITIONS)
#define NAME slice_of_text("q")

static struct catalog_change put_queue(struct fixture *fixture, uint64_t id, uint64_t revision)
{
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    settings.partitions = 1;
    Wire__Queue queue = WIRE__QUEUE__INIT;
    queue.id = id;
    queue.version = revision;
    queue.settings = &settings;
    Wire__QueueRecord record = WIRE__QUEUE_RECORD__INIT;
    record.queue = &queue;
    return fixture_apply(fixture, key_of_queue(NAME), &record.base, revision);
}

static struct partition *put_partition(struct fixture *fixture, uint64_t term, uint64_t revision)
{
    Wire__PartitionRecord record = WIRE__PARTITION_RECORD__INIT;
    record.queue = binary_of(NAME);
    record.term = term;
    record.owner = "b";
    record.incarnation = 7;
    return fixture_apply(fixture, key_of_partition(FIRST_ID), &record.base, revision).partition;
}

START_TEST(a_late_or_repeated_record_changes_nothing)
{
    struct fixture *fixture = fixture_create();
    const struct partition *partition = put_partition(fixture, 2, 20);
    ck_assert_ptr_eq(partition, catalog_partition(&fixture->catalog, FIRST_ID));
    ck_assert_ptr_null(put_partition(fixture, 1, 10));
    ck_assert_ptr_null(put_partition(fixture, 2, 20));
    ck_assert_uint_eq(partition->record->term, 2);
    ck_assert_ptr_eq(put_partition(fixture, 3, 30), partition);
    ck_assert_uint_eq(partition->record->term, 3);
    fixture_destroy(fixture);
}

START_TEST(a_replaced_queue_record_lasts_until_the_caller_frees_it)
{
    struct fixture *fixture = fixture_create();
    ck_assert_ptr_null(put_queue(fixture, FIRST_ID, 1).replaced_queue);
    const Wire__Queue *held = catalog_live_queue(&fixture->catalog, NAME);
    Wire__QueueRecord *replaced = put_queue(fixture, FIRST_ID, 2).replaced_queue;
    ck_assert_ptr_eq(replaced->queue, held);
    ck_assert_uint_eq(held->version, 1);
    ck_assert_uint_eq(catalog_live_queue(&fixture->catalog, NAME)->version, 2);
    catalog_free_record(replaced);
    fixture_destroy(fixture);
}

START_TEST(a_partition_does_not_belong_to_a_later_queue_of_the_same_name)
{
    struct fixture *fixture = fixture_create();
    put_queue(fixture, FIRST_ID, 1);
    const struct partition *partition = put_partition(fixture, 1, 1);
    ck_assert_ptr_nonnull(catalog_queue_of(&fixture->catalog, partition));
    catalog_free_record(put_queue(fixture, FIRST_ID + LIMIT_PARTITIONS, 2).replaced_queue);
    ck_assert_ptr_null(catalog_queue_of(&fixture->catalog, partition));
    fixture_destroy(fixture);
}

START_TEST(an_earlier_ring_is_kept_and_does_not_become_the_latest)
{
    struct fixture *fixture = fixture_create();
    ck_assert(fixture_add_ring(fixture, 2).ring);
    ck_assert(!fixture_add_ring(fixture, 1).ring);
    ck_assert_uint_eq(catalog_ring(&fixture->catalog)->plan.epoch, 2);
    const struct placement *earlier = catalog_placement(&fixture->catalog, 1);
    ck_assert_ptr_eq(earlier->links[1], &peers_find(&fixture->peers, "b")->link);
    fixture_destroy(fixture);
}

START_TEST(an_owner_is_live_only_as_the_process_that_the_record_names)
{
    struct fixture *fixture = fixture_create();
    struct peer *owner = fixture_add_broker(fixture, "b");
    const struct partition *partition = put_partition(fixture, 1, 1);
    owner->report.incarnation = 8;
    ck_assert_ptr_null(catalog_live_owner(&fixture->catalog, partition));
    owner->report.incarnation = 7;
    ck_assert_ptr_eq(catalog_live_owner(&fixture->catalog, partition), owner);
    peers_mark_down(&fixture->peers, owner);
    ck_assert_ptr_null(catalog_live_owner(&fixture->catalog, partition));
    fixture_destroy(fixture);
}

START_TEST(a_record_that_does_not_decode_is_named_and_leaves_the_last_one)
{
    struct fixture *fixture = fixture_create();
    put_queue(fixture, FIRST_ID, 1);
    catalog_apply(&fixture->catalog, &(struct metadata_item){"queues/q", slice_of_text("\xff"), 2});
    ck_assert_ptr_nonnull(strstr(fixture->catalog.unreadable, "queues/q"));
    ck_assert_uint_eq(catalog_live_queue(&fixture->catalog, NAME)->version, 1);
    fixture_destroy(fixture);
}

START_TEST(a_later_format_stops_the_node)
{
    struct fixture *fixture = fixture_create();
    Wire__ClusterRecord record = WIRE__CLUSTER_RECORD__INIT;
    record.format = FORMAT_NEWEST;
    ck_assert(fixture_apply(fixture, KEY_OF_CLUSTER, &record.base, 1).cluster);
    ck_assert_int_eq(fixture->env.phase, NODE_RUNNING);
    record.format++;
    fixture_apply(fixture, KEY_OF_CLUSTER, &record.base, 2);
    ck_assert_int_eq(fixture->env.phase, NODE_REFUSED);
    fixture_destroy(fixture);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_late_or_repeated_record_changes_nothing);
    tcase_add_test(tests, a_replaced_queue_record_lasts_until_the_caller_frees_it);
    tcase_add_test(tests, a_partition_does_not_belong_to_a_later_queue_of_the_same_name);
    tcase_add_test(tests, an_earlier_ring_is_kept_and_does_not_become_the_latest);
    tcase_add_test(tests, an_owner_is_live_only_as_the_process_that_the_record_names);
    tcase_add_test(tests, a_record_that_does_not_decode_is_named_and_leaves_the_last_one);
    tcase_add_test(tests, a_later_format_stops_the_node);
}
