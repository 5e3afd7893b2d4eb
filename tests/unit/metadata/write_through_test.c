/* The kept store on a disk that hangs or fails. This program's fdatasync() is the one that LMDB
 * calls. */
#include "metadata/copy/folders.h"
#include "metadata/copy/loss_mark.h"
#include "tests/unit/metadata/etcd_cluster.h"
#include "tests/unit/metadata/probe.h"
#include "tests/unit/suite.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CLUSTER_ID = 7
};

static _Atomic enum {
    DISK_SOUND,
    DISK_HANGS,
    DISK_FAILS
} disk;

__attribute__((visibility("default"))) int fdatasync(int file)
{
    while (disk == DISK_HANGS)
        usleep(POLL_MS * 1000);
    if (disk == DISK_SOUND)
        return (int)syscall(SYS_fdatasync, file);
    errno = EIO;
    return -1;
}

static struct etcd_cluster etcd;
static struct probe node, other;
static char copy[512];

static void start_node(void)
{
    struct metadata_copy_config config = {.directory = copy, .cluster_id = CLUSTER_ID};
    ck_assert(probe_open_kept(&node, etcd.endpoints, config));
}

static const struct answer *list_insistently(void)
{
    const struct answer *answer;
    while ((answer = probe_list(&node, 0))->outcome != METADATA_DONE)
        ck_assert_msg(!strstr(answer->error, "etcd has lost"), "%s", answer->error);
    return answer;
}

static void set_up(void)
{
    etcd_cluster_start(&etcd, 1);
    text_into(copy, "%s/copy", etcd.folder);
    ck_assert(probe_open_etcd(&other, (struct metadata_etcd_config){.endpoints = etcd.endpoints}));
    struct buffer record = {0};
    loss_mark_encode(&record, (struct lineage){.id = CLUSTER_ID});
    struct metadata_item cluster = {"cluster", buffer_slice(&record), 0};
    struct metadata_request request = {.op = METADATA_SWAP, .writes = &cluster, .write_count = 1};
    while (probe_ask(&other, request)->outcome != METADATA_DONE)
        continue;
    buffer_free(&record);
    start_node();
    list_insistently();
}

static void tear_down(void)
{
    probe_close(&node);
    probe_close(&other);
    etcd_cluster_stop(&etcd);
}

static bool complete_copy_has(const char *key)
{
    struct copied_record *set = NULL;
    struct metadata_error error;
    bool has = copy_folders_load_complete(&set, copy, CLUSTER_ID, &error) && copy_find(set, key);
    copy_free(&set);
    return has;
}

START_TEST(a_hung_disk_is_named_and_nothing_is_heard_that_the_copy_lacks)
{
    set_up();
    probe_await_watch(&node, &other);
    disk = DISK_HANGS;
    probe_insist(&other, "queue", 0, "1");
    const struct answer *answer;
    do {
        answer = probe_get(&node, "queue");
        ck_assert_int_eq(answer->outcome, METADATA_UNKNOWN);
    } while (!answer->disk_hung);
    ck_assert_ptr_nonnull(strstr(answer->error, "this node's disk hangs"));

    ck_assert(probe_swap(&node, "claim", 0, "1")->disk_hung);
    ck_assert_str_eq(ITEMS(probe_get(&other, "claim")), "");
    probe_insist(&other, "later", 0, "1");
    ck_assert(probe_get(&node, "later")->disk_hung);
    ck_assert(!probe_hint(&node, "queue") && !probe_hint(&node, "later"));

    disk = DISK_SOUND;
    ck_assert(!list_insistently()->disk_hung);
    probe_close(&node);
    ck_assert(complete_copy_has("queue") && complete_copy_has("later"));
    start_node();
    tear_down();
}

START_TEST(a_copy_that_cannot_be_written_is_set_aside_until_a_new_one_is_complete)
{
    set_up();
    const char *set_aside = TEXT("%s.old.1", copy);
    probe_insist(&node, "early", 0, "1");
    disk = DISK_FAILS;
    probe_insist(&node, "late", 0, "1");
    ck_assert_int_ne(access(copy, F_OK), 0);
    probe_close(&node);

    /* Neither a start without etcd nor one on the failing disk makes a copy that looks complete. */
    disk = DISK_SOUND;
    start_node();
    ck_assert_int_ne(access(copy, F_OK), 0);
    disk = DISK_FAILS;
    list_insistently();
    probe_close(&node);
    ck_assert_int_ne(access(copy, F_OK), 0);
    ck_assert_int_eq(access(set_aside, F_OK), 0);

    disk = DISK_SOUND;
    start_node();
    list_insistently();
    probe_close(&node);
    ck_assert(complete_copy_has("early") && complete_copy_has("late"));
    ck_assert_int_ne(access(set_aside, F_OK), 0);
    start_node();
    tear_down();
}

START_TEST(a_copy_that_was_set_aside_still_shows_what_etcd_has_lost)
{
    set_up();
    uint64_t revision = probe_insist(&node, "early", 0, "1");
    disk = DISK_FAILS;
    probe_insist(&node, "late", 0, "1");
    probe_close(&node);
    disk = DISK_SOUND;
    while (probe_swap(&other, "early", revision, "")->outcome == METADATA_UNKNOWN)
        continue;

    start_node();
    while (!strstr(probe_list(&node, 0)->error, "etcd has lost records"))
        continue;
    ck_assert_int_eq(access(TEXT("%s.old.1", copy), F_OK), 0);
    tear_down();
}

START_TEST(writing_an_empty_record_is_not_a_loss)
{
    set_up();
    probe_insist(&node, "empty", 0, "");
    ck_assert_uint_eq(list_insistently()->items.list.count, 1);
    tear_down();
}

#define TOMBSTONE "\x10\x01"

/* Leaves the tombstones of the queues q0 to q299. */
static void bury_queues(void)
{
    for (int first = 0; first < 300; first += METADATA_MAX_ITEMS) {
        char keys[METADATA_MAX_ITEMS][16];
        struct metadata_item writes[METADATA_MAX_ITEMS];
        for (int i = 0; i < METADATA_MAX_ITEMS; i++) {
            snprintf(keys[i], sizeof(keys[i]), "queues/q%d", first + i);
            writes[i] = (struct metadata_item){keys[i], slice_of_text(TOMBSTONE), 0};
        }
        struct metadata_request request = {
            .op = METADATA_SWAP, .writes = writes, .write_count = METADATA_MAX_ITEMS};
        while (probe_ask(&other, request)->outcome != METADATA_DONE)
            continue;
    }
}

static uint64_t revision_of(const char *key)
{
    const struct answer *answer;
    while ((answer = probe_get(&other, key))->outcome != METADATA_DONE)
        continue;
    return answer->items.list.items->revision;
}

START_TEST(a_forgotten_tombstone_is_in_the_copy_and_its_key_still_counts_once)
{
    set_up();
    bury_queues();
    list_insistently();
    probe_insist(&node, "queues/q1", revision_of("queues/q1"), "live");
    probe_insist(&other, "queues/q2", revision_of("queues/q2"), "live");
    probe_insist(&node, "queues/new", 0, "live");
    list_insistently();
    list_insistently();

    /* A new key must not hide the loss of an old one. */
    probe_insist(&other, "queues/newer", 0, "live");
    uint64_t revision = revision_of("queues/q3");
    while (probe_swap(&other, "queues/q3", revision, "")->outcome == METADATA_UNKNOWN)
        continue;
    const struct answer *answer;
    do {
        answer = probe_list(&node, 0);
        ck_assert_int_eq(answer->outcome, METADATA_UNKNOWN);
    } while (!strstr(answer->error, "etcd has lost records"));
    probe_close(&node);
    ck_assert(complete_copy_has("queues/q299") && complete_copy_has("queues/new"));
    start_node();
    tear_down();
}

void suite_fill(TCase *tests)
{
    tcase_add_test(tests, a_forgotten_tombstone_is_in_the_copy_and_its_key_still_counts_once);
    tcase_add_test(tests, writing_an_empty_record_is_not_a_loss);
    tcase_add_test(tests, a_hung_disk_is_named_and_nothing_is_heard_that_the_copy_lacks);
    tcase_add_test(tests, a_copy_that_cannot_be_written_is_set_aside_until_a_new_one_is_complete);
    tcase_add_test(tests, a_copy_that_was_set_aside_still_shows_what_etcd_has_lost);
}
