/* A node acts on no record that is not in its copy, so the latest version of each record in all the
 * members' copies is etcd as far as anyone knew it. */
#include "server/disk/rebuild_etcd.h"

#include "metadata/copy/folders.h"
#include "metadata/copy/refill.h"
#include "proto/binary.h"
#include "proto/metadata.pb-c.h"
#include "proto/metadata_keys.h"
#include "server/disk/folder.h"
#include "server/log.h"

#include <unistd.h>

enum {
    SKIPPED_TERMS = 1000,
};

struct rebuild {
    const struct rebuild_plan *plan;
    struct folder *folders;  /* held, and so locked, to the end */
    uint64_t *highest_ranks; /* in each folder's copies */
    struct copied_record *records;
    struct arena arena;
};

static bool is_absent(const struct rebuild_plan *plan, const char *id)
{
    for (size_t i = 0; i < plan->absent_count; i++)
        if (strcmp(plan->absent[i], id) == 0)
            return true;
    return false;
}

/* The copies that a node has set aside are read too: their records were once in etcd, and may be
 * known to no other node. But only a complete copy is sure to hold all that the node knew. */
static bool read_copies(struct rebuild *rebuild, size_t index)
{
    const struct folder *folder = &rebuild->folders[index];
    struct copied_record *records = NULL;
    struct metadata_error error;
    path_list set_aside = {0};
    char *copy = folder_path(folder, FOLDER_METADATA_COPY);
    copy_folders_load_set_aside(&records, copy, folder->cluster_id, &set_aside);
    bool complete = copy_folders_load_complete(&records, copy, folder->cluster_id, &error);
    rebuild->highest_ranks[index] = copy_highest_rank(records);
    copy_merge(&rebuild->records, &records);
    path_list_free(&set_aside);
    free(copy);
    return complete || is_absent(rebuild->plan, folder->node_id) ||
           LOG_FAILURE("%s has no complete copy of etcd: %s. To make do with what it has, add "
                       "--without %s.",
                       folder->path, error.text, folder->node_id);
}

static bool read_folder(struct rebuild *rebuild, size_t index)
{
    const char *path = rebuild->plan->folders[index];
    struct folder *folder = &rebuild->folders[index];
    if (access(path, F_OK))
        return LOG_FAILURE("cannot read the data folder '%s': %m", path);
    if (!folder_open(folder, path))
        return false;
    if (folder->standalone || !folder->cluster_id)
        return LOG_FAILURE("%s is not the data folder of a cluster's node", folder->path);
    if (folder->cluster_id != rebuild->folders[0].cluster_id)
        return LOG_FAILURE("%s and %s are of different clusters", rebuild->folders[0].path,
                           folder->path);
    return read_copies(rebuild, index);
}

static void *decode(struct rebuild *rebuild, const ProtobufCMessageDescriptor *type,
                    const struct copied_record *row)
{
    return row ? arena_decode(&rebuild->arena, type, row->value.data, row->value.size) : NULL;
}

static bool accounted_for(const struct rebuild *rebuild, const char *id)
{
    for (size_t i = 0; i < rebuild->plan->folder_count; i++)
        if (strcmp(rebuild->folders[i].node_id, id) == 0)
            return true;
    return is_absent(rebuild->plan, id);
}

static bool check_members(struct rebuild *rebuild, size_t *count)
{
    bool complete = true;
    for (const struct copied_record *row = rebuild->records; row; row = row->hh.next) {
        const char *id = key_after(row->key, NODE_KEYS);
        const Wire__NodeRecord *node =
            id ? decode(rebuild, &wire__node_record__descriptor, row) : NULL;
        if (!node || node->removed)
            continue;
        ++*count;
        if (!accounted_for(rebuild, id))
            complete = LOG_FAILURE("the data folder of node %s is missing, and it may know the "
                                   "latest. Name it too or, if it is lost, give --without %s.",
                                   id, id);
    }
    return complete;
}

/* A queue and its partitions are written together, but a node may have heard of only some. A
 * partition that no node has heard of has never been owned, so it is as it was made. */
static size_t complete_queues(struct rebuild *rebuild)
{
    size_t count = 0;
    for (const struct copied_record *row = rebuild->records; row; row = row->hh.next) {
        const Wire__QueueRecord *record =
            key_after(row->key, QUEUE_KEYS) ? decode(rebuild, &wire__queue_record__descriptor, row)
                                            : NULL;
        if (!record || record->deleted || !record->queue || !record->queue->settings)
            continue;
        count++;
        Wire__PartitionRecord made = WIRE__PARTITION_RECORD__INIT;
        made.queue = record->queue->name;
        made.stripe = record->queue->settings->stripe;
        for (uint32_t i = 0; i < record->queue->settings->partitions; i++) {
            struct copied_record *missing =
                copy_advance(&rebuild->records, key_of_partition(record->queue->id + i).text, 0);
            if (missing)
                binary_encode(&missing->value, &made.base);
        }
    }
    return count;
}

/* A lost node may have taken terms that no other heard of. If one were taken again, the entries
 * that brokers hold from its first use could pass for new ones. */
static void skip_unknown_terms(struct rebuild *rebuild)
{
    for (struct copied_record *row = rebuild->records; row; row = row->hh.next) {
        Wire__PartitionRecord *record =
            key_after(row->key, PARTITION_KEYS)
                ? decode(rebuild, &wire__partition_record__descriptor, row)
                : NULL;
        if (!record || record->deleted)
            continue;
        record->term += SKIPPED_TERMS;
        row->value.size = 0;
        binary_encode(&row->value, &record->base);
    }
}

/* The records of a later generation outrank all others, even if they were rebuilt from old copies.
 * They would then undo what a folder with a better copy knows. */
static bool check_one_history(const struct rebuild *rebuild, const Wire__ClusterRecord *cluster)
{
    for (size_t i = 0; i < rebuild->plan->folder_count; i++)
        if (copy_was_missed(rebuild->highest_ranks[i], cluster->rebuilt_from))
            return LOG_FAILURE(
                "%s knows more than an earlier rebuild did, and other nodes have since started on "
                "that rebuild. Leave their folders out, give --without for each, and start them "
                "on empty folders.",
                rebuild->folders[i].path);
    return true;
}

/* etcd's revisions start again, so the records' ranks must go on from a higher generation. */
static bool next_generation(struct rebuild *rebuild)
{
    struct copied_record *row = copy_find(rebuild->records, KEY_OF_CLUSTER.text);
    Wire__ClusterRecord *cluster = decode(rebuild, &wire__cluster_record__descriptor, row);
    if (!cluster || cluster->format > FORMAT_NEWEST)
        return LOG_FAILURE("these folders hold no cluster of format %d, which this shardq knows",
                           FORMAT_NEWEST);
    if (!check_one_history(rebuild, cluster))
        return false;
    cluster->generation++;
    cluster->rebuilt_from = rebuild->plan->absent_count ? 0 : copy_highest_rank(rebuild->records);
    row->value.size = 0;
    binary_encode(&row->value, &cluster->base);
    return true;
}

static bool carry_out(struct rebuild *rebuild, struct rebuilt *rebuilt)
{
    for (size_t i = 0; i < rebuild->plan->folder_count; i++)
        if (!read_folder(rebuild, i))
            return false;
    if (!next_generation(rebuild) || !check_members(rebuild, &rebuilt->nodes))
        return false;
    rebuilt->queues = complete_queues(rebuild);
    if (rebuild->plan->absent_count)
        skip_unknown_terms(rebuild);
    struct metadata_error error;
    return refill_etcd(&rebuild->plan->etcd, rebuild->records, &error) ||
           LOG_FAILURE("%s", error.text);
}

bool rebuild_run(const struct rebuild_plan *plan, struct rebuilt *rebuilt)
{
    struct rebuild rebuild = {
        .plan = plan,
        .folders = memory_zeroed(plan->folder_count, sizeof(struct folder)),
        .highest_ranks = memory_zeroed(plan->folder_count, sizeof(uint64_t)),
    };
    *rebuilt = (struct rebuilt){0};
    bool done = carry_out(&rebuild, rebuilt);
    for (size_t i = 0; i < plan->folder_count; i++)
        folder_close(&rebuild.folders[i]);
    free(rebuild.folders);
    free(rebuild.highest_ranks);
    copy_free(&rebuild.records);
    arena_free(&rebuild.arena);
    return done;
}
