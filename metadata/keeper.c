/* etcd, with a copy kept on the node's own disk. The listener hears of a record only once the copy
 * has it durably, so whatever any node has acted on can be rebuilt from the nodes' disks.
 *
 * Nothing is copied until etcd has shown the folder's own cluster. And an etcd that has gone back
 * in time, emptied or restored from a backup, counts as down for good: the segments that it names
 * would skip acknowledged messages. */
#include "metadata/copy.h"

#include "proto/metadata.pb-c.h"
#include "proto/metadata_keys.h"

#include <sys/param.h>
#include <utlist.h>

#define GONE_BACK                                                                       \
    "etcd has lost records that this node has seen; stop the nodes, empty it, and run " \
    "`shardq rebuild-etcd`"

struct keeper {
    struct metadata store;
    struct event_base *base;
    struct metadata_copy_config config;
    struct metadata *etcd;
    struct metadata *copy; /* NULL if it could not be opened */
    bool copy_failed;

    bool recognised; /* etcd has shown the cluster's record */
    bool gone_back;
    uint32_t generation;
    uint64_t highest_rank;
    struct copied *copied; /* without values */

    struct inquiry *asking;
    struct inquiry *held;    /* results, and with ticket 0 hints, in the order of their marks */
    uint64_t writes, landed; /* to the copy */
};

static void release(struct keeper *keeper)
{
    const struct metadata_listener *listener = &keeper->store.listener;
    while (keeper->held && keeper->held->mark <= keeper->landed) {
        struct inquiry *inquiry = keeper->held;
        DL_DELETE(keeper->held, inquiry);
        inquiry->next = NULL;
        if (inquiry->request.ticket) {
            inquiries_finish(&keeper->store, inquiry, NULL);
        } else {
            listener->changed(listener->context, inquiry->found.list.items);
            inquiries_free(inquiry);
        }
    }
}

static void hold(struct keeper *keeper, struct inquiry *inquiry)
{
    inquiry->mark = keeper->writes;
    DL_APPEND(keeper->held, inquiry);
    release(keeper);
}

/* A node must be able to serve on a full disk, so it goes on without a copy that it cannot write.
 */
static void give_up_copy(struct keeper *keeper, const char *why)
{
    if (!keeper->copy_failed)
        keeper->config.discard(keeper->store.listener.context, why);
    keeper->copy_failed = true;
}

static void on_copied(void *context, const struct metadata_result *result)
{
    struct keeper *keeper = context;
    if (result->outcome != METADATA_DONE)
        give_up_copy(keeper, result->error);
    keeper->landed = result->ticket;
    release(keeper);
}

static void ignore_hint(void *context, const struct metadata_item *item)
{
    (void)context, (void)item;
}

static void open_copy(struct keeper *keeper, struct metadata_error *error)
{
    struct metadata_listener listener = {keeper, on_copied, ignore_hint};
    keeper->copy = metadata_open_local(keeper->base, keeper->config.directory, &listener, error);
}

static void keep(struct keeper *keeper, const struct metadata_item *item, uint64_t revision)
{
    uint64_t rank = copy_rank(keeper->generation, revision);
    if (!keeper->recognised || keeper->copy_failed ||
        !copy_advance(&keeper->copied, item->key, rank))
        return;
    struct buffer stored = {0};
    if (item->value.size)
        copy_encode(&stored, rank, item->value);
    struct metadata_item write = {item->key, buffer_slice(&stored), 0};
    struct metadata_request request = {
        .ticket = ++keeper->writes, .op = METADATA_SWAP, .writes = &write, .write_count = 1};
    metadata_submit(keeper->copy, &request);
    buffer_free(&stored);
}

/* An unreadable copy is replaced only now, when etcd is known to have all that it held. */
static void recognise(struct keeper *keeper, const struct metadata_item *item)
{
    if (keeper->recognised || strcmp(item->key, KEY_OF_CLUSTER.text) != 0)
        return;
    struct arena arena = {0};
    const Wire__ClusterRecord *cluster =
        arena_decode(&arena, &wire__cluster_record__descriptor, item->value.data, item->value.size);
    uint64_t expected = keeper->config.cluster_id;
    keeper->recognised = cluster && (!expected || cluster->id == expected);
    keeper->generation = keeper->recognised ? cluster->generation : 0;
    arena_free(&arena);
    if (!keeper->recognised || keeper->copy)
        return;
    struct metadata_error error;
    keeper->config.discard(keeper->store.listener.context, NULL);
    copy_free(&keeper->copied);
    open_copy(keeper, &error);
    if (!keeper->copy)
        give_up_copy(keeper, error.text);
}

/* Whether the answer is older than what was known before the question, at rank `known`. */
static bool is_stale(const struct keeper *keeper, const struct metadata_result *result,
                     uint64_t known)
{
    for (size_t i = 0; i < result->item_count; i++) {
        const struct copied *row = copy_find(keeper->copied, result->items[i].key);
        if (row && row->rank <= known &&
            row->rank > copy_rank(keeper->generation, result->items[i].revision))
            return true;
    }
    return copy_rank(keeper->generation, result->revision) < known;
}

static void on_answer(void *context, const struct metadata_result *result)
{
    struct keeper *keeper = context;
    struct inquiry *inquiry = (struct inquiry *)(uintptr_t)result->ticket;
    const struct metadata_item *writes = inquiry->request.writes;
    size_t write_count = result->outcome == METADATA_DONE ? inquiry->request.write_count : 0;
    DL_DELETE(keeper->asking, inquiry);
    inquiry->next = NULL;
    for (size_t i = 0; i < result->item_count; i++)
        recognise(keeper, &result->items[i]);
    for (size_t i = 0; i < write_count; i++)
        recognise(keeper, &writes[i]);

    bool answered = result->outcome != METADATA_UNKNOWN;
    keeper->gone_back |= answered && keeper->recognised && is_stale(keeper, result, inquiry->mark);
    if (!answered || keeper->gone_back) {
        inquiries_finish(&keeper->store, inquiry, keeper->gone_back ? GONE_BACK : result->error);
        return;
    }
    if (keeper->recognised)
        keeper->highest_rank =
            MAX(keeper->highest_rank, copy_rank(keeper->generation, result->revision));
    inquiry->outcome = result->outcome;
    inquiry->revision = result->revision;
    for (size_t i = 0; i < result->item_count; i++) {
        const struct metadata_item *item = &result->items[i];
        item_list_add(&inquiry->found, slice_of_text(item->key), item->value, item->revision);
        keep(keeper, item, item->revision);
    }
    for (size_t i = 0; i < write_count; i++)
        keep(keeper, &writes[i], result->revision);
    hold(keeper, inquiry);
}

static void on_hint(void *context, const struct metadata_item *item)
{
    struct keeper *keeper = context;
    if (!keeper->recognised || keeper->gone_back)
        return;
    struct inquiry *hint = NEW(struct inquiry);
    item_list_add(&hint->found, slice_of_text(item->key), item->value, item->revision);
    keep(keeper, item, item->revision);
    hold(keeper, hint);
}

/* While etcd is asked, the mark is the rank that a linearizable answer cannot be below. Once etcd
 * has gone back it is only read, so that the error keeps coming at etcd's pace. */
static void keeper_take(struct metadata *store, struct inquiry *inquiry)
{
    struct keeper *keeper = (struct keeper *)store;
    struct metadata_item cluster = {.key = KEY_OF_CLUSTER.text};
    struct metadata_request request = inquiry->request;
    if (keeper->gone_back)
        request =
            (struct metadata_request){.op = METADATA_GET, .checks = &cluster, .check_count = 1};
    request.ticket = (uintptr_t)inquiry;
    inquiry->mark = keeper->highest_rank;
    DL_APPEND(keeper->asking, inquiry);
    metadata_submit(keeper->etcd, &request);
}

static void keeper_close(struct metadata *store)
{
    struct keeper *keeper = (struct keeper *)store;
    metadata_close(keeper->etcd);
    if (keeper->copy)
        metadata_close(keeper->copy);
    inquiries_free(keeper->asking);
    inquiries_free(keeper->held);
    copy_free(&keeper->copied);
    free((char *)keeper->config.directory);
    free(keeper);
}

struct metadata *metadata_open_kept(struct event_base *base,
                                    const struct metadata_etcd_config *etcd,
                                    const struct metadata_copy_config *copy,
                                    const struct metadata_listener *listener,
                                    struct metadata_error *error)
{
    struct keeper *keeper = NEW(struct keeper);
    *keeper = (struct keeper){
        .store = {*listener, keeper_take, keeper_close}, .base = base, .config = *copy};
    keeper->etcd = metadata_open_etcd(
        base, etcd, &(struct metadata_listener){keeper, on_answer, on_hint}, error);
    if (!keeper->etcd) {
        free(keeper);
        return NULL;
    }
    keeper->config.directory = memory_must(strdup(copy->directory));
    if (copy->cluster_id && copy_load(&keeper->copied, copy->directory, error))
        open_copy(keeper, error);
    for (struct copied *row = keeper->copied; row; row = row->hh.next) {
        keeper->highest_rank = MAX(keeper->highest_rank, row->rank);
        buffer_free(&row->value);
    }
    return &keeper->store;
}
