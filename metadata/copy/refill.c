#include "metadata/copy/refill.h"

#include "base/invariant.h"
#include "metadata/copy/loss_mark.h"
#include "metadata/etcd/etcd.h"
#include "proto/metadata_keys.h"

#include <event2/event.h>

enum {
    SWAP_BYTES = 256 << 10, /* exceeded only by a record that goes alone */
    ATTEMPTS = 3,
};

struct refill {
    const char *name; /* the cluster's */
    struct copied_record *records;
    struct metadata_error *error;
    struct event_base *base;
    struct metadata *etcd;

    bool answered;
    enum metadata_outcome outcome;
    struct item_list found; /* by the last request */
};

static void on_done(void *context, const struct metadata_result *result)
{
    struct refill *refill = context;
    refill->answered = true;
    refill->outcome = result->outcome;
    if (result->outcome == METADATA_UNKNOWN)
        metadata_fail(refill->error, "%s. Run this again once that is mended.", result->error);
    item_list_free(&refill->found);
    for (size_t i = 0; i < result->item_count; i++) {
        const struct metadata_item *item = &result->items[i];
        item_list_add(&refill->found, slice_of_text(item->key), item->value, item->revision);
    }
}

static bool ask(struct refill *refill, struct metadata_request request)
{
    request.ticket = 1;
    refill->outcome = METADATA_UNKNOWN;
    for (int attempt = 0; attempt < ATTEMPTS && refill->outcome == METADATA_UNKNOWN; attempt++) {
        metadata_submit(refill->etcd, &request);
        for (refill->answered = false; !refill->answered;)
            event_base_loop(refill->base, EVLOOP_ONCE);
    }
    return refill->outcome != METADATA_UNKNOWN;
}

static bool refuse_occupied(struct refill *refill, const char *what)
{
    return metadata_fail(
        refill->error,
        "etcd has %s named '%s' already, which is not overwritten. Delete all keys "
        "under %s, or choose another name with --cluster, for the nodes too.",
        what, refill->name, etcd_prefix(refill->etcd));
}

/* The writes happen only while the cluster's record has that revision, which is 0 for none. */
static bool write_items(struct refill *refill, uint64_t cluster_revision,
                        const struct metadata_item *writes, size_t count)
{
    struct metadata_item cluster = {.key = KEY_OF_CLUSTER.text, .revision = cluster_revision};
    if (!ask(refill, (struct metadata_request){.op = METADATA_SWAP,
                                               .checks = &cluster,
                                               .check_count = 1,
                                               .writes = writes,
                                               .write_count = count}))
        return false;
    /* A swap that was sent twice conflicts with its own write of the cluster's record. */
    const struct metadata_item *written = items_find(writes, count, cluster.key);
    struct slice stored =
        refill->found.list.count ? refill->found.list.items->value : (struct slice){0};
    return refill->outcome == METADATA_DONE || (written && slice_equal(written->value, stored)) ||
           refuse_occupied(refill, "a cluster");
}

static bool write_in_batches(struct refill *refill, const struct metadata_item *writes,
                             size_t count)
{
    for (size_t first = 0, end; first < count; first = end) {
        size_t bytes = writes[first].value.size;
        for (end = first + 1; end < count && end - first < METADATA_MAX_ITEMS; end++) {
            bytes += writes[end].value.size;
            if (bytes > SWAP_BYTES)
                break;
        }
        if (!write_items(refill, 0, writes + first, end - first))
            return false;
    }
    return true;
}

static bool is_ordinary(const char *key)
{
    return strcmp(key, KEY_OF_CLUSTER.text) != 0 && strcmp(key, LOSS_MARK_KEY) != 0;
}

/* Under this cluster's loss mark, a key that no copy has is one that no node has acted on. It goes,
 * so that the result is the same as in an empty etcd. Without the mark, it may be anyone's. */
static bool clear_remains(struct refill *refill, const struct item_list *remains,
                          uint64_t cluster_id)
{
    struct lineage cluster =
        lineage_among(remains->list.items, remains->list.count, KEY_OF_CLUSTER.text);
    struct lineage mark = lineage_among(remains->list.items, remains->list.count, LOSS_MARK_KEY);
    bool marked = loss_mark_stands(mark, cluster);
    bool ours = marked && mark.id == cluster_id;
    if (!ours && (cluster.revision || marked))
        return refuse_occupied(refill, "a cluster");

    VECTOR(struct metadata_item) deletions = {0};
    VECTOR_EACH (item, &remains->list)
        if (is_ordinary(item->key) && !copy_find(refill->records, item->key))
            VECTOR_PUSH(&deletions, (struct metadata_item){.key = item->key});
    struct metadata_item no_cluster = {.key = KEY_OF_CLUSTER.text};
    bool cleared = ours || !deletions.count || refuse_occupied(refill, "records of a cluster");
    cleared = cleared &&
              (!cluster.revision || write_items(refill, cluster.revision, &no_cluster, 1)) &&
              write_in_batches(refill, deletions.items, deletions.count);
    VECTOR_FREE(&deletions);
    return cleared;
}

static bool write_records(struct refill *refill, const struct copied_record *cluster)
{
    VECTOR(struct metadata_item) writes = {0};
    for (const struct copied_record *row = refill->records; row; row = row->hh.next)
        if (is_ordinary(row->key))
            VECTOR_PUSH(&writes, (struct metadata_item){row->key, buffer_slice(&row->value), 0});
    struct metadata_item last[] = {{cluster->key, buffer_slice(&cluster->value), 0},
                                   {.key = LOSS_MARK_KEY}};
    bool written = write_in_batches(refill, writes.items, writes.count) &&
                   write_items(refill, 0, last, COUNT_OF(last));
    VECTOR_FREE(&writes);
    return written;
}

static bool carry_out(struct refill *refill)
{
    const struct copied_record *cluster = copy_find(refill->records, KEY_OF_CLUSTER.text);
    INVARIANT(cluster);
    if (!ask(refill, (struct metadata_request){.op = METADATA_LIST}))
        return false;
    struct item_list remains = refill->found;
    refill->found = (struct item_list){0};
    bool cleared =
        clear_remains(refill, &remains, lineage_decode(buffer_slice(&cluster->value), 0).id);
    item_list_free(&remains);
    return cleared && write_records(refill, cluster);
}

bool refill_etcd(const struct metadata_etcd_config *config, struct copied_record *records,
                 struct metadata_error *error)
{
    struct refill refill = {.name = config->cluster,
                            .records = records,
                            .error = error,
                            .base = memory_must(event_base_new())};
    refill.etcd = metadata_open_etcd(
        refill.base, config, &(struct metadata_listener){&refill, on_done, NULL}, NULL, error);
    bool done = refill.etcd && carry_out(&refill);
    metadata_close(refill.etcd);
    event_base_free(refill.base);
    item_list_free(&refill.found);
    return done;
}
