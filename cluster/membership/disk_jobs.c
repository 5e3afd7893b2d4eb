/* Requests to the node's own store, and the watch on its disk. A disk that neither finishes its
 * work nor fails it leaves the node answering heartbeats, so nobody else would notice. The node
 * says so in its reports: it may then not own partitions, and reads go to other brokers. */
#include "cluster/state.h"

enum {
    HUNG_MS = 3000
};

static struct disk_lane *lane_of(struct node *node, const struct broker_job *job)
{
    return job->writes ? &node->writing : &node->reading;
}

/* Only the node itself may start its store. From a peer, START gets no write transaction. */
static bool needs_write_txn(Wire__BrokerRequest__Op op, uint64_t connection)
{
    static const bool writes[] = {
        [WIRE__BROKER_REQUEST__OP__SEAL] = true,    [WIRE__BROKER_REQUEST__OP__APPEND] = true,
        [WIRE__BROKER_REQUEST__OP__COPY] = true,    [WIRE__BROKER_REQUEST__OP__TRIM] = true,
        [WIRE__BROKER_REQUEST__OP__SHED] = true,    [WIRE__BROKER_REQUEST__OP__DROP] = true,
        [WIRE__BROKER_REQUEST__OP__REWRITE] = true,
    };
    if (op == WIRE__BROKER_REQUEST__OP__START)
        return connection == LOOPBACK;
    return (size_t)op < COUNT_OF(writes) && writes[op];
}

void disk_jobs_start(struct node *node, uint64_t connection, const Wire__BrokerRequest *request,
                     struct arena *arena)
{
    struct broker_job *job = NEW(struct broker_job);
    job->writes = needs_write_txn(request->op, connection);
    job->adds_messages =
        request->op == WIRE__BROKER_REQUEST__OP__APPEND && request->log == LOG_MESSAGES;
    job->local = connection == LOOPBACK;
    job->size = arena->used_bytes;
    job->connection = connection;
    job->request = request;
    job->arena = *arena;
    *arena = (struct arena){0};
    if (request->op == WIRE__BROKER_REQUEST__OP__APPEND)
        partitions_note_work(node, request->partition);
    struct disk_lane *lane = lane_of(node, job);
    if (!lane->jobs++)
        lane->progress_at_ms = node->env.now.steady_ms;
    node->peers.self->report.requests++;
    node->env.counters.stale_epoch += request->epoch && request->epoch < node->catalog.epoch;
    node->env.io.disk(node->env.io.context, job);
}

void disk_jobs_done(struct node *node, const struct broker_job *job)
{
    struct disk_lane *lane = lane_of(node, job);
    INVARIANT(lane->jobs > 0);
    lane->jobs--;
    lane->progress_at_ms = node->env.now.steady_ms;
    node->peers.self->store.writes = greater(node->peers.self->store.writes, job->store_writes);
}

/* The store's threads stand still with the process, which is no fault of the disk. A standalone
 * node sleeps between its deadlines, so it sets short ones while it waits. */
static bool hangs(struct node *node, struct disk_lane *lane)
{
    if (!lane->jobs)
        return false;
    lane->progress_at_ms =
        lesser(node->env.now.steady_ms, lane->progress_at_ms + env_paused_ms(&node->env));
    env_due(&node->env, (node->env.now.steady_ms / HEARTBEAT_MS + 1) * HEARTBEAT_MS);
    return lane->progress_at_ms + HUNG_MS <= node->env.now.steady_ms;
}

void disk_jobs_step(struct node *node)
{
    bool reads_hang = hangs(node, &node->reading);
    bool writes_hang = hangs(node, &node->writing);
    bool hung = reads_hang || writes_hang || node->metadata.disk_hung;
    if (hung == node->peers.self->link.disk_hung)
        return;
    node->peers.self->link.disk_hung = hung;
    if (hung)
        env_log(&node->env, NODE_ERROR,
                "the disk hangs: what the node asked of it seconds ago has not finished");
    else
        env_log(&node->env, NODE_INFO, "the disk works again");
}
