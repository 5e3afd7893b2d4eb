#include "tests/sim/observer.h"

#include "proto/formats.h"
#include "proto/metadata.pb-c.h"
#include "proto/peer.pb-c.h"
#include "proto/ring.pb-c.h"
#include "ring/hash.h"
#include "tests/sim/network.h"
#include "tests/sim/printer.h"

enum {
    LOGS = 2
};

struct watched_partition {
    uint64_t id;
    uint64_t serving_term;    /* of the open segments */
    uint64_t last_held[LOGS]; /* the first seq_id of the last round that a seal has found */
};

struct observer {
    VECTOR(struct watched_partition) partitions;
    uint64_t epoch;
    uint64_t settled_epoch;
    uint32_t format;
};

void observer_create(struct world *world)
{
    world->observer = NEW(struct observer);
}

void observer_destroy(struct world *world)
{
    VECTOR_FREE(&world->observer->partitions);
    free(world->observer);
}

static struct watched_partition *watched(struct observer *observer, uint64_t id)
{
    VECTOR_EACH (partition, &observer->partitions)
        if (partition->id == id)
            return partition;
    VECTOR_PUSH(&observer->partitions, (struct watched_partition){.id = id});
    return &VECTOR_LAST(&observer->partitions);
}

static void partition_written(struct world *world, uint64_t id, const Wire__PartitionRecord *old,
                              const Wire__PartitionRecord *record)
{
    if (record->deleted)
        return;
    REQUIRE(world, !old->deleted && record->term >= old->term, "partition %lx went back", id);
    REQUIRE(world, !record->loss || world->observer->format >= FORMAT_OF_ACCEPTED_LOSS,
            "partition %lx is written in a later format than the cluster's", id);
    if (!record->n_messages || !record->n_journal)
        return;
    struct watched_partition *partition = watched(world->observer, id);
    const Wire__Segment *open[LOGS] = {record->messages[record->n_messages - 1],
                                       record->journal[record->n_journal - 1]};
    if (open[0]->term > partition->serving_term) {
        world->counters->takeovers += partition->serving_term > 0;
        for (int log = 0; log < LOGS; log++)
            world->counters->takeovers_that_cut += partition->last_held[log] >= open[log]->first;
        *partition = (struct watched_partition){.id = id, .serving_term = open[0]->term};
    } else if (old->n_messages && open[0]->epoch > old->messages[old->n_messages - 1]->epoch) {
        world->counters->rolls++;
    } else if (old->n_journal && record->journal[0]->epoch > old->journal[0]->epoch) {
        world->counters->segment_switches++;
    }
}

static void cluster_written(struct world *world, const Wire__ClusterRecord *old,
                            const Wire__ClusterRecord *record)
{
    REQUIRE(world, record->format >= old->format, "the cluster's format went back");
    REQUIRE(world, ring_hash_format(record->hash) <= format_named(record->format),
            "the cluster is to have a hash that its format lacks");
    world->observer->settled_epoch = record->settled_epoch;
    world->observer->format = record->format;
}

static const ProtobufCMessageDescriptor *type_of(const char *key)
{
    static const struct {
        const char *prefix;
        const ProtobufCMessageDescriptor *type;
    } kinds[] = {
        {"cluster", &wire__cluster_record__descriptor},
        {"nodes/", &wire__node_record__descriptor},
        {"queues/", &wire__queue_record__descriptor},
        {"partitions/", &wire__partition_record__descriptor},
        {"rings/", &wire__ring_snapshot__descriptor},
        {"stores/", &wire__store_record__descriptor},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strncmp(key, kinds[i].prefix, strlen(kinds[i].prefix)) == 0)
            return kinds[i].type;
    return NULL;
}

void observer_metadata_written(struct world *world, int host, const struct metadata_item *item,
                               struct slice old)
{
    const ProtobufCMessageDescriptor *type = type_of(item->key);
    REQUIRE(world, type, "the metadata key %s is of no known kind", item->key);
    struct arena arena = {0};
    const void *before = arena_decode(&arena, type, old.data, old.size);
    const void *after = arena_decode(&arena, type, item->value.data, item->value.size);
    struct slice shown = item->value;
    if (type == &wire__ring_snapshot__descriptor && item->value.size) {
        REQUIRE(world, !old.size, "%s is written twice", item->key);
        world->counters->epochs += world->observer->epoch++ > 0;
        const Wire__RingSnapshot *ring = after;
        type = &wire__ring_contents__descriptor;
        shown = (struct slice){ring->contents.data, ring->contents.len};
    }
    if (world->tracing) {
        world_trace(world, "%s writes %s at revision %lu:", world->hosts[host].name, item->key,
                    item->revision);
        printer_line(type, shown);
    }
    if (type == &wire__partition_record__descriptor && item->value.size)
        partition_written(world, strtoull(strchr(item->key, '/') + 1, NULL, 16), before, after);
    if (type == &wire__cluster_record__descriptor)
        cluster_written(world, before, after);
    if (type == &wire__node_record__descriptor)
        world->counters->replacements += ((const Wire__NodeRecord *)after)->desired_state ==
                                             WIRE__NODE_RECORD__DESIRED_STATE__REPLACE &&
                                         ((const Wire__NodeRecord *)before)->desired_state !=
                                             WIRE__NODE_RECORD__DESIRED_STATE__REPLACE;
    arena_free(&arena);
}

static void seal_answered(struct watched_partition *partition, const Wire__BrokerReply *reply)
{
    for (size_t log = 0; log < reply->n_logs && log < LOGS; log++) {
        const Wire__LogEnd *end = reply->logs[log];
        if (end->segment_term != partition->serving_term || !end->n_held)
            continue;
        if (partition->last_held[log] < end->held[end->n_held - 1]->first)
            partition->last_held[log] = end->held[end->n_held - 1]->first;
    }
}

static void count_job(struct world *world, const Wire__BrokerReply *reply)
{
    struct counters *counters = world->counters;
    struct watched_partition *partition = watched(world->observer, reply->partition);
    counters->refusals_by_seal += reply->result == WIRE__BROKER_REPLY__RESULT__SEALED;
    counters->refusals_by_store_id += reply->result == WIRE__BROKER_REPLY__RESULT__WRONG_STORE;
    counters->broker_failures += reply->result == WIRE__BROKER_REPLY__RESULT__FAILED;
    if (reply->result != WIRE__BROKER_REPLY__RESULT__OK)
        return;
    if (reply->op == WIRE__BROKER_REQUEST__OP__SEAL)
        seal_answered(partition, reply);
    if (reply->op == WIRE__BROKER_REQUEST__OP__APPEND)
        counters->recovery_writes += reply->term > partition->serving_term;
    counters->copies += reply->op == WIRE__BROKER_REQUEST__OP__COPY;
    counters->trims += reply->op == WIRE__BROKER_REQUEST__OP__TRIM;
    counters->rewrites += reply->op == WIRE__BROKER_REQUEST__OP__REWRITE;
    counters->evictions += reply->op == WIRE__BROKER_REQUEST__OP__EVICT;
    counters->sheds += reply->op == WIRE__BROKER_REQUEST__OP__SHED;
    counters->drops += reply->op == WIRE__BROKER_REQUEST__OP__DROP;
    counters->reads += reply->op == WIRE__BROKER_REQUEST__OP__READ;
    counters->confirms += reply->op == WIRE__BROKER_REQUEST__OP__CONFIRM;
    counters->audits += reply->op == WIRE__BROKER_REQUEST__OP__AUDIT;
}

void observer_job_begins(struct world *world, int host, const struct broker_job *job)
{
    if (!world->tracing)
        return;
    struct frame *request = memory_must(frame_encode(&job->request->base));
    world_trace(world, "%s runs:", world->hosts[host].name);
    printer_line(&wire__broker_request__descriptor, network_message_of(request));
    free(request);
}

void observer_job_ran(struct world *world, int host, const struct broker_job *job)
{
    struct slice reply = network_message_of(job->reply);
    if (world->tracing) {
        world_trace(world, "%s gives:", world->hosts[host].name);
        printer_line(&wire__peer_frame__descriptor, reply);
    }
    struct arena arena = {0};
    const Wire__PeerFrame *frame =
        arena_decode(&arena, &wire__peer_frame__descriptor, reply.data, reply.size);
    count_job(world, frame->broker_reply);
    arena_free(&arena);
}

uint32_t observer_format(const struct world *world)
{
    return format_named(world->observer->format);
}

bool observer_ring_changing(const struct world *world)
{
    return world->observer->epoch > 1 && world->observer->settled_epoch < world->observer->epoch;
}
