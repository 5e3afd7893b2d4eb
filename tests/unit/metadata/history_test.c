/* What a node remembers of deleted partitions, given etcd's answers by hand. */
#include "metadata/copy/history.h"
#include "proto/binary.h"
#include "proto/metadata.pb-c.h"
#include "proto/metadata_keys.h"
#include "tests/unit/suite.h"

enum {
    CLUSTER_ID = 7,
    DELETED = 1000,
    REVISION = 5000,
};

START_TEST(tombstones_are_forgotten_once_listed_and_one_that_is_undone_is_a_loss)
{
    struct buffer cluster = {0}, tombstone = {0};
    loss_mark_encode(&cluster, (struct lineage){.id = CLUSTER_ID});
    Wire__PartitionRecord record = WIRE__PARTITION_RECORD__INIT;
    record.deleted = true;
    binary_encode(&tombstone, &record.base);
    struct item_list all = {0};
    item_list_add(&all, slice_of_text("cluster"), buffer_slice(&cluster), 1);
    for (uint64_t id = 1; id <= DELETED; id++)
        item_list_add(&all, slice_of_text(key_of_partition(id).text), buffer_slice(&tombstone),
                      1 + id);
    struct metadata_request list = {.op = METADATA_LIST, .after_revision = 1};
    struct metadata_result result = {.revision = REVISION,
                                     .items = all.list.items,
                                     .item_count = all.list.count,
                                     .key_count = all.list.count};
    struct history history;
    history_init(&history, CLUSTER_ID, NULL);
    history_accept(&history, &list, &result);
    ck_assert_uint_eq(HASH_COUNT(history.seen), 1 + DELETED);

    list.after_revision = 0;
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(history_check(&history, history.baseline, &list, &result), VERDICT_SOUND);
        history_accept(&history, &list, &result);
        ck_assert_uint_eq(HASH_COUNT(history.seen), 1);
        ck_assert_uint_eq(history.baseline.key_count, 1 + DELETED);
    }
    all.list.items[1].value = slice_of_text("live");
    ck_assert_int_eq(history_check(&history, history.baseline, &list, &result), VERDICT_LOST);

    copy_free(&history.seen);
    item_list_free(&all);
    buffer_free(&cluster);
    buffer_free(&tombstone);
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, tombstones_are_forgotten_once_listed_and_one_that_is_undone_is_a_loss);
}
