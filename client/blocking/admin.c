/* What an operator does to a queue's messages, and to the cluster. */
#include "client/blocking/client.h"

#include "base/timing.h"
#include "client/blocking/selector.h"
#include "proto/formats.h"

/* Runs an op that is answered with a count, on one partition or all, and adds up the counts. */
static shardq_status run_counted(shardq_client *client, Wire__Request request, const char *queue,
                                 const char *group, uint32_t partition, uint64_t *total)
{
    request.group = binary_of_text(group);
    struct result_memory memory = {0};
    const struct client_result *result;
    struct client_request where = {.request = &request,
                                   .queue = queue,
                                   .pinned = partition != SHARDQ_EVERY_PARTITION,
                                   .partition = partition};
    shardq_status status = client_run(client, where, &memory, &result);
    if (status == SHARDQ_OK && total) {
        *total = 0;
        for (const struct client_answer *answer = result->answers; answer; answer = answer->next)
            *total += answer->response->count;
    }
    result_memory_free(&memory);
    return status;
}

shardq_status shardq_queue_purge(shardq_client *client, const char *queue, const char *group,
                                 uint64_t *purged)
{
    Wire__Purge purging = WIRE__PURGE__INIT;
    return run_counted(client, (Wire__Request)REQUEST_OF(PURGE, purge, &purging), queue, group,
                       SHARDQ_EVERY_PARTITION, purged);
}

shardq_status shardq_queue_redrive(shardq_client *client, const char *queue, bool cancel,
                                   uint64_t *count)
{
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    redrive.cancel = cancel;
    return run_counted(client, (Wire__Request)REQUEST_OF(REDRIVE, redrive, &redrive), queue, NULL,
                       SHARDQ_EVERY_PARTITION, count);
}

shardq_status shardq_skip_seq(shardq_client *client, const char *queue, const char *group,
                              uint32_t partition, uint64_t seq, uint64_t *skipped)
{
    if (partition == SHARDQ_ONLY_PARTITION) {
        uint32_t partitions;
        shardq_status status = client_count_partitions(client, queue, false, &partitions);
        if (status != SHARDQ_OK)
            return status;
        if (partitions > 1)
            return client_fail(client, SHARDQ_INVALID, SEQ_NEEDS_PARTITION);
        partition = 0;
    }
    Wire__Skip skip = WIRE__SKIP__INIT;
    skip.which_case = WIRE__SKIP__WHICH_SEQ;
    skip.seq = seq;
    return run_counted(client, (Wire__Request)REQUEST_OF(SKIP, skip, &skip), queue, group,
                       partition, skipped);
}

shardq_status shardq_skip_key(shardq_client *client, const char *queue, const char *group,
                              shardq_bytes key, uint64_t *skipped)
{
    Wire__Skip skip = WIRE__SKIP__INIT;
    skip.which_case = WIRE__SKIP__WHICH_KEY;
    skip.key = binary_of((struct slice){key.data, key.size});
    return run_counted(client, (Wire__Request)REQUEST_OF(SKIP, skip, &skip), queue, group,
                       SHARDQ_EVERY_PARTITION, skipped);
}

shardq_status shardq_skip_damaged(shardq_client *client, const char *queue, uint64_t *skipped)
{
    Wire__Skip skip = WIRE__SKIP__INIT;
    skip.which_case = WIRE__SKIP__WHICH_DAMAGED;
    skip.damaged = true;
    return run_counted(client, (Wire__Request)REQUEST_OF(SKIP, skip, &skip), queue, NULL,
                       SHARDQ_EVERY_PARTITION, skipped);
}

/* A selector that was left empty by mistake must not take the whole queue. */
static shardq_status select_some(shardq_client *client, const char *queue,
                                 const shardq_selector *selector, size_t size,
                                 struct selection *selection)
{
    shardq_status status = selection_read(client, queue, selector, size, selection);
    if (status == SHARDQ_OK && !selection->conditional)
        return client_fail(client, SHARDQ_INVALID,
                           "the selector has no condition; for every message, use "
                           "shardq_queue_purge() or shardq_queue_redrive()");
    return status;
}

shardq_status shardq_skip_selected(shardq_client *client, const char *queue, const char *group,
                                   const shardq_selector *selector, size_t selector_size,
                                   uint64_t *skipped)
{
    struct selection selection;
    shardq_status status = select_some(client, queue, selector, selector_size, &selection);
    if (status != SHARDQ_OK)
        return status;
    Wire__Request request = REQUEST_OF(SKIP_SELECTED, skip_selected, &selection.wire);
    return run_counted(client, request, queue, group, selection.partition, skipped);
}

shardq_status shardq_redrive_selected(shardq_client *client, const char *queue,
                                      const shardq_selector *selector, size_t selector_size,
                                      uint64_t *count)
{
    struct selection selection;
    shardq_status status = select_some(client, queue, selector, selector_size, &selection);
    if (status != SHARDQ_OK)
        return status;
    Wire__Redrive redrive = WIRE__REDRIVE__INIT;
    Wire__RedriveSelected selected = WIRE__REDRIVE_SELECTED__INIT;
    selected.redrive = &redrive;
    selected.selector = &selection.wire;
    Wire__Request request = REQUEST_OF(REDRIVE_SELECTED, redrive_selected, &selected);
    return run_counted(client, request, queue, NULL, selection.partition, count);
}

shardq_status shardq_queue_accept_loss(shardq_client *client, const char *queue,
                                       uint64_t *recovered)
{
    Wire__AcceptLoss loss = WIRE__ACCEPT_LOSS__INIT;
    loss.id = clock_ns(CLOCK_REALTIME);
    return run_counted(client, (Wire__Request)REQUEST_OF(ACCEPT_LOSS, accept_loss, &loss), queue,
                       NULL, SHARDQ_EVERY_PARTITION, recovered);
}

shardq_status shardq_group_seek(shardq_client *client, const char *queue, const char *group,
                                uint32_t partition, shardq_seek to, uint64_t position,
                                uint64_t *depth)
{
    Wire__Seek seek = WIRE__SEEK__INIT;
    if (to == SHARDQ_SEEK_SEQ) {
        seek.to_case = WIRE__SEEK__TO_SEQ;
        seek.seq = position;
    } else if (to == SHARDQ_SEEK_TIME) {
        seek.to_case = WIRE__SEEK__TO_TIME_MS;
        seek.time_ms = position;
    } else {
        seek.to_case = WIRE__SEEK__TO_END;
        seek.end = true;
    }
    return run_counted(client, (Wire__Request)REQUEST_OF(SEEK, seek, &seek), queue, group,
                       partition, depth);
}

/* ---- The cluster */

/* shardq_cluster has a released layout, and cannot grow. Newer fields are read by functions, from
 * the answer that is kept behind it. */
struct described_cluster {
    shardq_cluster cluster;
    const Wire__Cluster *answer;
};

static const Wire__Cluster *answer_behind(const shardq_cluster *cluster)
{
    return ((const struct described_cluster *)cluster)->answer;
}

uint32_t shardq_cluster_format(const shardq_cluster *cluster)
{
    return format_named(answer_behind(cluster)->format);
}

const char *shardq_cluster_node_version(const shardq_cluster *cluster, size_t index)
{
    const char *version = answer_behind(cluster)->nodes[index]->version;
    return *version ? version : FIRST_VERSION;
}

uint32_t shardq_cluster_node_format(const shardq_cluster *cluster, size_t index)
{
    return format_named(answer_behind(cluster)->nodes[index]->format);
}

static shardq_node unpack_node(const Wire__NodeState *from)
{
    return (shardq_node){.id = from->id,
                         .address = from->address,
                         .zone = from->zone,
                         .state = from->state,
                         .weight = from->weight,
                         .up = from->up,
                         .broker = from->broker,
                         .sequencer = from->sequencer,
                         .full = from->full,
                         .verifying = from->verifying,
                         .epoch = from->epoch,
                         .shards = from->shards,
                         .partitions = from->partitions,
                         .stored_bytes = from->stored_bytes,
                         .requests = from->requests};
}

/* NULL when out of memory. */
static const shardq_cluster *unpack_cluster(struct arena *arena, const Wire__Cluster *from)
{
    struct described_cluster *described = arena_allocate(arena, sizeof(*described));
    shardq_node *nodes = arena_allocate(arena, from->n_nodes * sizeof(*nodes));
    if (!described || !nodes)
        return NULL;
    described->answer = from;
    for (size_t i = 0; i < from->n_nodes; i++)
        nodes[i] = unpack_node(from->nodes[i]);
    described->cluster = (shardq_cluster){.healthy = from->healthy,
                                          .standalone = from->standalone,
                                          .changing = from->changing,
                                          .problems = (const char *const *)from->problems,
                                          .problem_count = from->n_problems,
                                          .warnings = (const char *const *)from->warnings,
                                          .warning_count = from->n_warnings,
                                          .nodes = nodes,
                                          .node_count = from->n_nodes,
                                          .epoch = from->epoch,
                                          .epoch_age_ms = from->epoch_age_ms,
                                          .under_replicated = from->under_replicated,
                                          .shards = from->shards,
                                          .replicas = from->replicas,
                                          .queues = from->queues,
                                          .move_bytes_left = from->move_bytes_left,
                                          .move_bytes_per_second = from->move_bytes_per_second};
    return &described->cluster;
}

shardq_status shardq_cluster_describe(shardq_client *client, const shardq_cluster **cluster)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(GET_CLUSTER, get_cluster, &empty);
    struct result_memory memory = {0};
    const struct client_result *result;
    shardq_status status =
        client_run(client, (struct client_request){.request = &request}, &memory, &result);
    if (status == SHARDQ_OK &&
        !(*cluster = unpack_cluster(&memory.arena, result->answers->response->cluster)))
        status = client_out_of_memory(client);
    return client_hand_over(client, &memory, status);
}

shardq_status shardq_cluster_ring(shardq_client *client, shardq_bytes *snapshot)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(GET_RING, get_ring, &empty);
    struct result_memory memory = {0};
    const struct client_result *result;
    shardq_status status =
        client_run(client, (struct client_request){.request = &request}, &memory, &result);
    if (status == SHARDQ_OK)
        *snapshot = bytes_of_binary(result->answers->response->ring);
    return client_hand_over(client, &memory, status);
}

shardq_status shardq_cluster_change(shardq_client *client, shardq_change change, const char *node,
                                    uint64_t value)
{
    Wire__ChangeCluster asked = WIRE__CHANGE_CLUSTER__INIT;
    asked.action = (Wire__ChangeCluster__Action)change;
    asked.node = binary_of_text(node);
    asked.value = value;
    Wire__Request request = REQUEST_OF(CHANGE_CLUSTER, change_cluster, &asked);
    return client_command(client, &request);
}
