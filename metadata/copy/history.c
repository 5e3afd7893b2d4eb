#include "metadata/copy/history.h"

#include "base/invariant.h"
#include "proto/metadata_keys.h"

#include <sys/param.h>

static bool is_record(const char *key)
{
    return strcmp(key, LOSS_MARK_KEY) != 0;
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

/* Whether the answer, or any key in it, is older than what was known before the query. */
static bool goes_back(const struct history *history, struct baseline before, uint32_t generation,
                      const struct metadata_result *result)
{
    for (size_t i = 0; i < result->item_count; i++) {
        const struct metadata_item *item = &result->items[i];
        if (copy_rank(generation, item->revision) < known_rank(history, before, item->key))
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
            least += !copy_find(history->seen, result->items[i].key);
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

void history_note(struct history *history, const char *key, uint64_t revision)
{
    INVARIANT(history->recognised);
    uint64_t rank = copy_rank(history->cluster.generation, revision);
    history->baseline.rank = MAX(history->baseline.rank, rank);
    if (!is_record(key))
        return;
    history->baseline.key_count += !copy_find(history->seen, key);
    copy_advance(&history->seen, key, rank);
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
        history_note(history, result->items[i].key, result->items[i].revision);
    for (size_t i = 0; i < request->write_count && is_done_swap(request, result); i++)
        if (request->writes[i].value.size) /* an empty record makes no key */
            history_note(history, request->writes[i].key, result->revision);
}
