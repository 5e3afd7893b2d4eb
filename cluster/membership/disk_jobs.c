/* Requests to the node's own store, and the watch on its disk. A disk that neither finishes its
 * work nor fails it leaves the node answering heartbeats, so nobody else would notice. The node
 * says so in its reports: it is then unfit to own partitions, and reads go to other brokers. */
#include "base/invariant.h"
#include "cluster/state.h"

enum {
    HUNG_MS = 3000
};

static struct disk_lane *lane_of(struct node *node, const struct broker_job *job)
{
    return job->writes ? &node->writing : &node->reading;
}

void disk_jobs_start(struct node *node, uint64_t connection, const Wire__BrokerRequest *request,
                     struct arena *arena)
{
    struct broker_job *job = NEW(struct broker_job);
    job->writes = request->op <= WIRE__BROKER_REQUEST__OP__DROP ||
                  (request->op == WIRE__BROKER_REQUEST__OP__START && connection == LOOPBACK);
    job->adds_messages =
        request->op == WIRE__BROKER_REQUEST__OP__APPEND && request->log == LOG_MESSAGES;
    job->size = arena->used_bytes;
    job->connection = connection;
    job->request = request;
    job->arena = *arena;
    *arena = (struct arena){0};
    struct disk_lane *lane = lane_of(node, job);
    if (!lane->jobs++)
        lane->moved_at_ms = node->now.steady_ms;
    stats_count_job(node, request);
    node->io.disk(node->io.context, job);
}

void disk_jobs_done(struct node *node, const struct broker_job *job)
{
    struct disk_lane *lane = lane_of(node, job);
    INVARIANT(lane->jobs > 0);
    lane->jobs--;
    lane->moved_at_ms = node->now.steady_ms;
    node->self->store.writes = greater(node->self->store.writes, job->store_writes);
}

/* The store's threads stand still with the process, which is no fault of the disk. A standalone
 * node sleeps between its deadlines, so it sets short ones while it waits. */
static bool hangs(struct node *node, struct disk_lane *lane)
{
    if (!lane->jobs)
        return false;
    lane->moved_at_ms = lesser(node->now.steady_ms, lane->moved_at_ms + node_paused_ms(node));
    node_reached(node, (node->now.steady_ms / HEARTBEAT_MS + 1) * HEARTBEAT_MS);
    return lane->moved_at_ms + HUNG_MS <= node->now.steady_ms;
}

void disk_jobs_step(struct node *node)
{
    bool reads_hang = hangs(node, &node->reading);
    bool writes_hang = hangs(node, &node->writing);
    bool hung = reads_hang || writes_hang || node->metadata_disk_hung;
    if (hung == node->self->link.disk_hung)
        return;
    node->self->link.disk_hung = hung;
    if (hung)
        node_log(node, NODE_ERROR,
                 "the disk hangs: what the node asked of it seconds ago has not finished");
    else
        node_log(node, NODE_INFO, "the disk works again");
}
