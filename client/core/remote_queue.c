#include "client/core/remote_queue.h"

#include "base/random.h"
#include "client/core/state.h"

struct remote_queue *remote_queue_hold(struct client_session *session, const char *name)
{
    struct remote_queue *remote;
    HASH_FIND_STR(session->remote_queues, name, remote);
    if (!remote) {
        remote = calloc(1, sizeof(*remote));
        if (!remote)
            return NULL;
        SET_TEXT(remote->name, name);
        HASH_ADD_STR(session->remote_queues, name, remote);
        if (!remote->hh.tbl) {
            free(remote);
            return NULL;
        }
    }
    remote->holders++;
    return remote;
}

static void drop_partitions(struct client_session *session, struct remote_queue *remote)
{
    for (uint32_t i = 0; i < remote->partition_count; i++) {
        struct remote_partition *partition = &remote->partitions[i];
        exchange_drop(session, &partition->route.probe);
        owner_session_close(session, &partition->enqueues);
        owner_session_close(session, &partition->others);
    }
    free(remote->partitions);
    remote->partitions = NULL;
    remote->partition_count = 0;
}

static void forget(struct client_session *session, struct remote_queue *remote)
{
    drop_partitions(session, remote);
    HASH_DEL(session->remote_queues, remote);
    free(remote);
}

void remote_queue_release(struct client_session *session, struct remote_queue *remote)
{
    remote->used_at = session->now;
    if (--remote->holders == 0 && (remote->gone || !remote->partitions))
        forget(session, remote);
}

void remote_queues_expire(struct client_session *session, uint64_t used_before)
{
    struct remote_queue *remote, *next;
    HASH_ITER (hh, session->remote_queues, remote, next)
        if (!remote->holders && remote->used_at < used_before)
            forget(session, remote);
}

static bool make_partitions(struct client_session *session, struct remote_queue *remote,
                            const Wire__Queue *queue)
{
    uint32_t count = queue->settings->partitions;
    drop_partitions(session, remote);
    remote->partitions = calloc(count, sizeof(*remote->partitions));
    if (!remote->partitions)
        return false;
    remote->id = queue->id;
    remote->partition_count = count;
    remote->next_enqueue = remote->next_take = (uint32_t)random_below(&session->random, count);
    for (uint32_t i = 0; i < count; i++) {
        struct remote_partition *partition = &remote->partitions[i];
        partition->route.partition = queue->id + i;
        partition->enqueues.route = partition->others.route = &partition->route;
        partition->enqueues.ordered = true;
    }
    return true;
}

shardq_status remote_queue_learn(struct client_session *session, struct remote_queue *remote,
                                 const Wire__Queue *queue)
{
    bool same = remote->partitions && remote->id == queue->id;
    if (remote->users && (!same || remote->gone)) {
        remote->gone = true;
        return SHARDQ_OK;
    }
    if (!same && !make_partitions(session, remote, queue))
        return SHARDQ_NO_MEMORY;
    remote->gone = false;
    for (uint32_t i = 0; i < remote->partition_count; i++) {
        struct client_route *route = &remote->partitions[i].route;
        route->version = MAX(route->version, queue->version);
        route_learn(session, route, i < queue->n_routes ? queue->routes[i] : NULL);
    }
    return SHARDQ_OK;
}
