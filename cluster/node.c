#include "cluster/state.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    DEFAULT_MOVE_BYTES_PER_SECOND = 64 << 20,
    DEFAULT_REPLACE_AFTER_MS = 10 * 60 * 1000,
    DEFAULT_ROUND_BYTES = 65536 - 16, /* with LMDB's page header, sixteen whole pages */
    LEAVE_MS = 5000,
    DAMAGE_NEWS_MS = 5 * HEARTBEAT_MS,
};

void node_log(struct node *node, enum node_log_level level, const char *format, ...)
{
    char text[2 * SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    node->io.log(node->io.context, level, text);
}

void node_refuse(struct node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(node->problem, sizeof(node->problem), format, arguments);
    va_end(arguments);
    node->phase = NODE_REFUSED;
}

uint64_t node_paused_ms(const struct node *node)
{
    uint64_t gap_ms = node->now.steady_ms - node->stepped_at_ms;
    return gap_ms > 2 * (uint64_t)HEARTBEAT_MS ? gap_ms - HEARTBEAT_MS : 0;
}

void node_send(struct node *node, uint64_t connection, const ProtobufCMessage *message)
{
    /* Encoding copies the payload, for which the other partitions need not wait. */
    if (node->spreading)
        lock_release(&node->lock);
    struct frame *frame = memory_must(frame_encode(message));
    if (node->spreading)
        lock_take(&node->lock);
    if (connection == LOOPBACK)
        VECTOR_PUSH(&node->loopback_frames, frame);
    else
        node->io.send(node->io.context, connection, frame);
}

static void set_time(struct node *node, struct instant now)
{
    node->now = now;
    node->ledger_env.now_ms = now.steady_ms;
}

static uint64_t or_default(uint64_t value, uint64_t otherwise)
{
    return value ? value : otherwise;
}

struct node *node_create(const struct node_config *config, const struct node_io *io,
                         struct instant now)
{
    struct node *node = NEW(struct node);
    struct node_config *own = &node->config;
    *own = *config;
    own->id = memory_must(strdup(config->id));
    own->address = memory_must(strdup(config->address));
    own->zone = memory_must(strdup(config->zone ? config->zone : ""));
    own->weight = (uint32_t)or_default(own->weight, 1);
    own->max_memory_bytes = or_default(own->max_memory_bytes, NODE_DEFAULT_MEMORY_BYTES);
    own->replace_after_ms = or_default(own->replace_after_ms, DEFAULT_REPLACE_AFTER_MS);
    own->move_bytes_per_second =
        or_default(own->move_bytes_per_second, DEFAULT_MOVE_BYTES_PER_SECOND);
    own->round_bytes = (uint32_t)or_default(own->round_bytes, DEFAULT_ROUND_BYTES);
    node->io = *io;
    node->random = config->seed;
    node->stepped_at_ms = now.steady_ms;
    node->succession_at_ms = NEVER;
    partition_env_init(node);
    set_time(node, now);

    node->self = peer_ensure(node, own->id);
    node->self->link.local = node->self->link.up = node->self->tried = true;
    node->self->store.id = own->store_id;
    node->loopback = (struct connection){.id = LOOPBACK, .greeted = true, .peer = node->self};
    return node;
}

static void drop_frame(void *context, uint64_t connection, struct frame *frame)
{
    (void)context;
    (void)connection;
    free(frame);
}

void node_destroy(struct node *node)
{
    node->io.send = drop_frame;
    while (node->connections)
        connection_closed(node, node->connections);
    EACH_PARTITION (partition, node)
        partition_stop(node, partition);
    queries_free(node);
    catalog_free(node);
    peers_free(node);
    VECTOR_EACH (frame, &node->loopback_frames)
        free(*frame);
    VECTOR_FREE(&node->loopback_frames);
    VECTOR_FREE(&node->summary.silent);
    VECTOR_FREE(&node->summary.behind);
    VECTOR_FREE(&node->summary.resigned);
    VECTOR_FREE(&node->awake);
    VECTOR_FREE(&node->timers);
    free((char *)node->config.id);
    free((char *)node->config.address);
    free((char *)node->config.zone);
    free(node);
}

void node_frame(struct node *node, struct instant now, uint64_t connection, struct slice message)
{
    set_time(node, now);
    if (node->phase == NODE_OUTDATED)
        return;
    struct connection *inbound = connection_find(node, connection);
    struct peer *dialled = inbound ? NULL : peer_on(node, connection);
    if (dialled)
        peer_answered(node, dialled, message);
    else if (connection == node->join.probe)
        join_probed(node, message);
    else if (inbound && inbound->peer)
        peer_called(node, inbound, message);
    else
        request_arrived(node, connection_ensure(node, connection), NULL, message);
}

void node_closed(struct node *node, struct instant now, uint64_t connection)
{
    set_time(node, now);
    struct connection *inbound = connection_find(node, connection);
    struct peer *dialled = inbound ? NULL : peer_on(node, connection);
    if (inbound) {
        connection_closed(node, inbound);
    } else if (dialled) {
        dialled->connection = 0;
        peer_disconnect(node, dialled, "its connection closed");
    } else if (connection == node->join.probe) {
        node->join.probe = 0;
        join_probed(node, (struct slice){0});
    }
}

enum node_standing node_standing(const struct node *node, uint64_t connection)
{
    const struct connection *inbound = connection_find(node, connection);
    if (!inbound)
        return peer_on(node, connection) ? NODE_PEER : NODE_STRANGER;
    if (inbound->peer)
        return NODE_PEER;
    return inbound->greeted ? NODE_CLIENT : NODE_STRANGER;
}

void node_disk_done(struct node *node, struct instant now, struct broker_job *job)
{
    set_time(node, now);
    disk_jobs_done(node, job);
    if (job->connection == LOOPBACK) {
        peer_answered(node, node->self, frame_message(job->reply));
    } else {
        node->io.send(node->io.context, job->connection, job->reply);
        job->reply = NULL;
    }
    broker_job_free(job);
}

void node_metadata_done(struct node *node, struct instant now, const struct metadata_result *result)
{
    set_time(node, now);
    queries_done(node, result);
}

void node_metadata_changed(struct node *node, struct instant now, const struct metadata_item *item)
{
    set_time(node, now);
    catalog_apply(node, item);
}

void node_disk_changed(struct node *node, struct node_disk disk)
{
    if (disk.damage_found != node->disk.damage_found || disk.condemned != node->disk.condemned) {
        node->self->link.suspicions++;
        node->links_changed = true;
        /* Until the owners report what they are repairing, the cluster must not look healthy. */
        node->damage_news_until_ms = node->now.steady_ms + DAMAGE_NEWS_MS;
    }
    if (disk.full != node->disk.full)
        node->report_urgent = node->links_changed = true;
    node->self->link.full = disk.full;
    node->self->link.condemned = disk.condemned;
    node->disk = disk;
}

static void take_loopback(struct node *node)
{
    for (size_t i = 0; i < node->loopback_frames.count; i++) {
        struct frame *frame = node->loopback_frames.items[i];
        peer_called(node, &node->loopback, frame_message(frame));
        free(frame);
    }
    node->loopback_frames.count = 0;
}

static bool has_successor(const struct node *node)
{
    VECTOR_EACH (peer, &node->peers)
        if (succession_fit(*peer))
            return !node->ledger_env.metadata_down;
    return false;
}

static void step_member(struct node *node)
{
    queries_step(node);
    peers_step(node);
    disk_jobs_step(node);
    old_copies_step(node);
    clocks_step(node);
    report_step(node);
    succession_step(node);
    planner_step(node);
    requests_step(node);
    do {
        take_loopback(node);
        partitions_step(node);
    } while (node->loopback_frames.count);
    peers_send_heartbeats(node);
    node->wake_at_ms =
        lesser(node->wake_at_ms, cache_evict(&node->ledger_env.cache, node->now.steady_ms));
    bool handed_over = !node->owned || !has_successor(node);
    bool recorded = !node->old_copies.recording || node->ledger_env.metadata_down;
    if (node->phase == NODE_LEAVING &&
        ((handed_over && recorded) || node_reached(node, node->leave_by_ms)))
        node->phase = NODE_STOPPED;
}

uint64_t node_step(struct node *node, struct instant now)
{
    set_time(node, now);
    node->wake_at_ms = NEVER;
    if (node->phase == NODE_STARTING)
        join_step(node);
    if (node->phase == NODE_RUNNING || node->phase == NODE_LEAVING)
        step_member(node);
    node->stepped_at_ms = now.steady_ms;
    return node->wake_at_ms;
}

void node_leave(struct node *node, struct instant now)
{
    set_time(node, now);
    if (node->phase == NODE_STARTING)
        node->phase = NODE_STOPPED;
    if (node->phase != NODE_RUNNING)
        return;
    node->phase = NODE_LEAVING;
    node->leave_by_ms = now.steady_ms + LEAVE_MS;
    node->old_copies.record_own_at_ms = now.steady_ms;
}

enum node_phase node_phase(const struct node *node)
{
    return node->phase;
}

const char *node_problem(struct node *node)
{
    char *text = node->problem;
    char missing[SENTENCE_BYTES / 2];
    if (node->phase == NODE_REFUSED || node->phase == NODE_OUTDATED)
        return text;
    if (*node->unreadable)
        return node->unreadable;
    if (node->phase == NODE_STARTING && node->ledger_env.metadata_down) {
        snprintf(text, SENTENCE_BYTES, "waiting for etcd: %.490s", node->metadata_error);
    } else if (node->phase != NODE_RUNNING) {
        return node->phase == NODE_STARTING ? "starting" : "stopping";
    } else if (!node->ring) {
        snprintf(text, SENTENCE_BYTES, "the cluster needs %u brokers to start, and has %zu",
                 node->cluster->replicas, planner_serving_brokers(node, NULL));
    } else if (node->self->report.cut_off) {
        peers_name_missing(node, missing, sizeof(missing));
        snprintf(text, SENTENCE_BYTES, "no quorum, as these nodes are missing: %s; bring them back",
                 missing);
    } else {
        return NULL;
    }
    return text;
}
