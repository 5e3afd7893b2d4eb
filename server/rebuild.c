/* A node acts on no record that is not in its copy, so the latest version of each record in all the
 * members' copies is etcd as far as anyone knew it. The cluster's own record is written last: until
 * then no node starts. */
#include "server/rebuild.h"

#include "metadata/copy.h"
#include "proto/binary.h"
#include "proto/metadata.pb-c.h"
#include "proto/metadata_keys.h"
#include "server/folder.h"
#include "server/log.h"

#include <event2/event.h>
#include <unistd.h>

enum {
    SWAP_BYTES = 256 << 10,
    ATTEMPTS = 3,
    UNHEARD_TERMS = 1000,
};

struct rebuild {
    const struct rebuild_plan *plan;
    struct folder *folders; /* held, and so locked, to the end */
    struct copied *records;
    struct arena arena;

    struct event_base *base;
    struct metadata *etcd;
    bool answered;
    enum metadata_outcome outcome;
    struct metadata_error error;
};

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

    struct metadata_error error = {"it has no " FOLDER_METADATA_COPY};
    char *copy = folder_path(folder, FOLDER_METADATA_COPY);
    bool loaded =
        folder_has(folder, FOLDER_METADATA_COPY) && copy_load(&rebuild->records, copy, &error);
    free(copy);
    return loaded || LOG_FAILURE("cannot use %s: %s. To do without it, give --without %s instead.",
                                 folder->path, error.text, folder->node_id);
}

static void *decode(struct rebuild *rebuild, const ProtobufCMessageDescriptor *type,
                    const struct copied *row)
{
    return row ? arena_decode(&rebuild->arena, type, row->value.data, row->value.size) : NULL;
}

static bool accounted_for(const struct rebuild *rebuild, const char *id)
{
    for (size_t i = 0; i < rebuild->plan->folder_count; i++)
        if (strcmp(rebuild->folders[i].node_id, id) == 0)
            return true;
    for (size_t i = 0; i < rebuild->plan->absent_count; i++)
        if (strcmp(rebuild->plan->absent[i], id) == 0)
            return true;
    return false;
}

static bool check_members(struct rebuild *rebuild, size_t *count)
{
    bool complete = true;
    for (const struct copied *row = rebuild->records; row; row = row->hh.next) {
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
    for (const struct copied *row = rebuild->records; row; row = row->hh.next) {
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
            struct copied *missing =
                copy_advance(&rebuild->records, key_of_partition(record->queue->id + i).text, 0);
            if (missing)
                binary_encode(&missing->value, &made.base);
        }
    }
    return count;
}

/* A lost node may have taken terms that no other heard of. Were one taken again, the entries that
 * brokers hold from its first use could pass for new ones. */
static void pass_unheard_terms(struct rebuild *rebuild)
{
    for (struct copied *row = rebuild->records; row; row = row->hh.next) {
        Wire__PartitionRecord *record =
            key_after(row->key, PARTITION_KEYS)
                ? decode(rebuild, &wire__partition_record__descriptor, row)
                : NULL;
        if (!record || record->deleted)
            continue;
        record->term += UNHEARD_TERMS;
        row->value.size = 0;
        binary_encode(&row->value, &record->base);
    }
}

static void on_done(void *context, const struct metadata_result *result)
{
    struct rebuild *rebuild = context;
    rebuild->answered = true;
    rebuild->outcome = result->outcome;
    if (result->outcome == METADATA_UNKNOWN)
        metadata_fail(&rebuild->error, "%s", result->error);
}

static void on_changed(void *context, const struct metadata_item *item)
{
    (void)context, (void)item;
}

static bool write_unless_cluster_exists(struct rebuild *rebuild, const struct metadata_item *writes,
                                        size_t count)
{
    struct metadata_item absent = {.key = KEY_OF_CLUSTER.text};
    struct metadata_request request = {.ticket = 1,
                                       .op = METADATA_SWAP,
                                       .checks = &absent,
                                       .check_count = 1,
                                       .writes = writes,
                                       .write_count = count};
    rebuild->outcome = METADATA_UNKNOWN;
    for (int attempt = 0; attempt < ATTEMPTS && rebuild->outcome == METADATA_UNKNOWN; attempt++) {
        metadata_submit(rebuild->etcd, &request);
        for (rebuild->answered = false; !rebuild->answered;)
            event_base_loop(rebuild->base, EVLOOP_ONCE);
    }
    if (rebuild->outcome == METADATA_UNKNOWN)
        return LOG_FAILURE("etcd does not answer: %s. Run this again once it does.",
                           rebuild->error.text);
    return rebuild->outcome == METADATA_DONE ||
           LOG_FAILURE("etcd has a cluster named '%s' already, and only an empty one is filled. "
                       "Empty it, or choose another name with --cluster, for the nodes too.",
                       rebuild->plan->etcd.cluster);
}

static bool write_records(struct rebuild *rebuild, const struct copied *cluster)
{
    for (const struct copied *row = rebuild->records; row;) {
        struct metadata_item writes[METADATA_MAX_ITEMS];
        size_t count = 0;
        for (size_t bytes = 0; row && count < COUNT_OF(writes) && bytes < SWAP_BYTES;
             row = row->hh.next) {
            if (row != cluster)
                writes[count++] = (struct metadata_item){row->key, buffer_slice(&row->value), 0};
            bytes += row->value.size;
        }
        if (!write_unless_cluster_exists(rebuild, writes, count))
            return false;
    }
    struct metadata_item last = {cluster->key, buffer_slice(&cluster->value), 0};
    return write_unless_cluster_exists(rebuild, &last, 1);
}

/* etcd's revisions start again, so the records' ranks must go on from a higher generation. */
static const struct copied *next_generation(struct rebuild *rebuild)
{
    struct copied *row = copy_find(rebuild->records, KEY_OF_CLUSTER.text);
    Wire__ClusterRecord *cluster = decode(rebuild, &wire__cluster_record__descriptor, row);
    if (!cluster || cluster->format > FORMAT_NEWEST) {
        log_event(NODE_ERROR, "these folders hold no cluster of format %d, which this shardq knows",
                  FORMAT_NEWEST);
        return NULL;
    }
    cluster->generation++;
    row->value.size = 0;
    binary_encode(&row->value, &cluster->base);
    return row;
}

static bool carry_out(struct rebuild *rebuild, struct rebuilt *rebuilt)
{
    for (size_t i = 0; i < rebuild->plan->folder_count; i++)
        if (!read_folder(rebuild, i))
            return false;
    const struct copied *cluster = next_generation(rebuild);
    if (!cluster || !check_members(rebuild, &rebuilt->nodes))
        return false;
    rebuilt->queues = complete_queues(rebuild);
    if (rebuild->plan->absent_count)
        pass_unheard_terms(rebuild);
    struct metadata_listener listener = {rebuild, on_done, on_changed};
    rebuild->etcd =
        metadata_open_etcd(rebuild->base, &rebuild->plan->etcd, &listener, &rebuild->error);
    return rebuild->etcd ? write_records(rebuild, cluster) : LOG_FAILURE("%s", rebuild->error.text);
}

bool rebuild_run(const struct rebuild_plan *plan, struct rebuilt *rebuilt)
{
    struct rebuild rebuild = {
        .plan = plan,
        .folders = memory_zeroed(plan->folder_count, sizeof(struct folder)),
        .base = memory_must(event_base_new()),
    };
    *rebuilt = (struct rebuilt){0};
    bool done = carry_out(&rebuild, rebuilt);
    if (rebuild.etcd)
        metadata_close(rebuild.etcd);
    event_base_free(rebuild.base);
    for (size_t i = 0; i < plan->folder_count; i++)
        folder_close(&rebuild.folders[i]);
    free(rebuild.folders);
    copy_free(&rebuild.records);
    arena_free(&rebuild.arena);
    return done;
}
