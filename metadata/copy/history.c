#include "metadata/copy/history.h"

#include "base/invariant.h"
#include "proto/metadata_keys.h"

#include <sys/param.h>

enum {
    MAX_TOMBSTONES = 256
};

static bool is_record(const char *key)
{
    return strcmp(key, LOSS_MARK_KEY) != 0;
}

static bool may_be_deleted(const char *key)
{
    return key_after(key, QUEUE_KEYS) || key_after(key, PARTITION_KEYS);
}

/* Either kind of record is a tombstone when all that it has is `deleted`, its field number 2. */
static bool is_tombstone(const struct metadata_item *item)
{
    static const uint8_t deleted[] = {2 << 3, true};
    return may_be_deleted(item->key) &&
           slice_equal(item->value, (struct slice){deleted, sizeof(deleted)});
}

enum key_age {
    KEY_COUNTED,
    KEY_NEW,
    KEY_UNCERTAIN,
};

/* Whether the item's key is in the count. `first_revision` is 0 if it is not known.
 *
 * A key that was counted twice would be taken for a loss. A deleted partition is never written
 * again, but a queue's name may be used again, and only etcd can say whether it has been. */
static enum key_age age_of(const struct history *history, const struct metadata_item *item,
                           uint64_t first_revision)
{
    uint32_t generation = history->cluster.generation;
    if (copy_find(history->seen, item->key))
        return KEY_COUNTED;
    if (!history->forgotten_rank || !may_be_deleted(item->key))
        return KEY_NEW;
    if (copy_rank(generation, first_revision ? first_revision : item->revision) <=
        history->forgotten_rank)
        return KEY_COUNTED;
    return first_revision || key_after(item->key, PARTITION_KEYS) ? KEY_NEW : KEY_UNCERTAIN;
}

static uint64_t first_revision_at(const struct metadata_result *result, size_t index)
{
    return result->first_revisions ? result->first_revisions[index] : 0;
}

void history_init(struct history *history, uint64_t cluster_id, const struct copied_record *copied)
{
    INVARIANT(cluster_id || !copied);
    *history =
        (struct history){.cluster.id = cluster_id, .baseline.rank = copy_highest_rank(copied)};
    history->cluster.generation = copy_generation(history->baseline.rank);
    /* A rebuild that did without this node may rightly lack its records of earlier generations. */
    for (const struct copied_record *row = copied; row; row = row->hh.next) {
        if (is_record(row->key) && copy_generation(row->rank) == history->cluster.generation) {
            copy_advance(&history->seen, row->key, row->rank);
            history->baseline.key_count++;
        }
    }
}

static bool is_done_swap(const struct metadata_request *request,
                         const struct metadata_result *result)
{
    return request->op == METADATA_SWAP && result->outcome == METADATA_DONE;
}

/* The cluster's record as the answer leaves it. A swap that is done returns no items, but it was
 * conditional on that record, so the record is the known one or the one that it wrote. */
static struct lineage cluster_after(const struct history *history,
                                    const struct metadata_request *request,
                                    const struct metadata_result *result)
{
    if (!is_done_swap(request, result))
        return lineage_among(result->items, result->item_count, KEY_OF_CLUSTER.text);
    const struct metadata_item *written =
        items_find(request->writes, request->write_count, KEY_OF_CLUSTER.text);
    if (written)
        return lineage_decode(written->value, result->revision);
    return history->recognised ? history->cluster : (struct lineage){0};
}

/* The key's rank if it was known before the query, or else 0. */
static uint64_t known_rank(const struct history *history, struct baseline before, const char *key)
{
    const struct copied_record *row = copy_find(history->seen, key);
    return row && row->rank <= before.rank ? row->rank : 0;
}

/* Whether the item shows as live what was deleted, and forgotten, before the query. */
static bool is_undeleted(const struct history *history, struct baseline before, uint64_t rank,
                         const struct metadata_item *item)
{
    return rank <= history->forgotten_rank && history->forgotten_rank <= before.rank &&
           may_be_deleted(item->key) && !is_tombstone(item) && !copy_find(history->seen, item->key);
}

/* Whether the answer, or any key in it, is older than what was known before the query. */
static bool goes_back(const struct history *history, struct baseline before, uint32_t generation,
                      const struct metadata_result *result)
{
    for (size_t i = 0; i < result->item_count; i++) {
        const struct metadata_item *item = &result->items[i];
        uint64_t rank = copy_rank(generation, item->revision);
        if (rank < known_rank(history, before, item->key) ||
            is_undeleted(history, before, rank, item))
            return true;
    }
    return copy_rank(generation, result->revision) < before.rank;
}

/* Whether a listing counts too few keys, or any other answer misses a key that is known to exist.
 */
static bool lacks_keys(const struct history *history, struct baseline before,
                       const struct metadata_request *request, const struct metadata_result *result)
{
    if (request->op == METADATA_LIST) {
        size_t least = before.key_count;
        for (size_t i = 0; i < result->item_count; i++)
            least += age_of(history, &result->items[i], first_revision_at(result, i)) == KEY_NEW;
        return result->key_count < least;
    }
    for (size_t i = 0; i < request->check_count && !is_done_swap(request, result); i++) {
        const struct metadata_item *check = &request->checks[i];
        bool existed = check->revision ? copy_find(history->seen, check->key) != NULL
                                       : known_rank(history, before, check->key) != 0;
        if (existed && !items_find(result->items, result->item_count, check->key))
            return true;
    }
    return false;
}

enum history_verdict history_check(const struct history *history, struct baseline before,
                                   const struct metadata_request *request,
                                   const struct metadata_result *result)
{
    struct lineage own = history->cluster;
    struct lineage cluster = cluster_after(history, request, result);
    struct lineage mark = lineage_among(result->items, result->item_count, LOSS_MARK_KEY);
    bool marked = loss_mark_stands(mark, cluster);
    bool rebuilt = cluster.generation > own.generation;
    if (history->recognised) {
        if (cluster.id && (cluster.id != own.id || rebuilt))
            return VERDICT_REPLACED;
        if (!cluster.id || cluster.generation < own.generation)
            return VERDICT_LOST;
    } else if (!cluster.id || (own.id && cluster.id != own.id)) {
        return marked && !own.id ? VERDICT_MARKED : VERDICT_UNRELATED;
    }
    if (rebuilt && copy_was_missed(before.rank, cluster.rebuilt_from))
        return VERDICT_STALE_REBUILD;
    if (!rebuilt && (goes_back(history, before, cluster.generation, result) ||
                     (copy_generation(before.rank) == own.generation &&
                      lacks_keys(history, before, request, result))))
        return VERDICT_LOST;
    return marked ? VERDICT_MARKED : VERDICT_SOUND;
}

/* A key whose age is uncertain is left to the listing that will bring it again. */
static void note(struct history *history, const struct metadata_item *item, uint64_t first_revision)
{
    INVARIANT(history->recognised);
    uint64_t rank = copy_rank(history->cluster.generation, item->revision);
    history->baseline.rank = MAX(history->baseline.rank, rank);
    enum key_age age = age_of(history, item, first_revision);
    if (!is_record(item->key) || age == KEY_UNCERTAIN ||
        (age == KEY_COUNTED && rank <= history->forgotten_rank))
        return;
    history->baseline.key_count += age == KEY_NEW;
    copy_advance(&history->seen, item->key, rank);
    struct copied_record *row = copy_find(history->seen, item->key);
    if (row->rank == rank) {
        history->tombstones -= row->tombstone;
        row->tombstone = is_tombstone(item);
        history->tombstones += row->tombstone;
    }
}

void history_note(struct history *history, const struct metadata_item *item)
{
    note(history, item, 0);
}

static void note_listed(struct history *history, uint64_t revision)
{
    history->listed_revision = MAX(history->listed_revision, revision);
    if (history->tombstones <= MAX_TOMBSTONES)
        return;
    history->forgotten_rank = copy_rank(history->cluster.generation, history->listed_revision);
    history->tombstones -= copy_forget(&history->seen, history->forgotten_rank, true);
}

void history_accept(struct history *history, const struct metadata_request *request,
                    const struct metadata_result *result)
{
    struct lineage cluster = cluster_after(history, request, result);
    if (cluster.generation != history->cluster.generation) {
        INVARIANT(!history->recognised);
        copy_free(&history->seen);
        history->baseline = (struct baseline){0};
    }
    if (cluster.revision > history->cluster.revision)
        history->cluster = cluster;
    history->recognised = true;
    history->baseline.rank =
        MAX(history->baseline.rank, copy_rank(cluster.generation, result->revision));
    for (size_t i = 0; i < result->item_count; i++)
        note(history, &result->items[i], first_revision_at(result, i));
    for (size_t i = 0; i < request->write_count && is_done_swap(request, result); i++) {
        struct metadata_item write = request->writes[i];
        write.revision = result->revision;
        if (write.value.size) /* an empty record makes no key */
            note(history, &write, 0);
    }
    if (request->op == METADATA_LIST && request->after_revision <= history->listed_revision)
        note_listed(history, result->revision);
}
