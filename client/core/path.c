/* Which endpoint a partition's requests go through: its owner's if that can be reached, else any
 * node's, to be forwarded. While the owner is in doubt, other nodes are asked for a higher term. */
#include "client/core/core.h"

enum {
    DIRECT_GRACE_MS = 100, /* for a first dial to the owner, before forwarding meanwhile */
    RELAY_TRIAL_MS = 500,  /* changing relay repeats all that is in flight, so it is not hasty */
};

bool path_learn(struct client_session *session, struct path *path, const Wire__Route *route)
{
    if (!route || !path->partition || route->term < path->term)
        return false;
    bool higher = route->term > path->term;
    if (higher || *route->owner) {
        SET_TEXT(path->owner, route->owner);
        SET_TEXT(path->address, route->address);
    }
    if (higher) {
        path->term = route->term;
        path->generation++;
        path->troubled = false;
        path->answered_at = session->now;
    }
    session->stirred = true;
    return higher;
}

/* Dials the owner, and says whether that is worth waiting for. */
static bool await_owner(struct client_session *session, const struct path *path)
{
    struct endpoint *endpoint = *path->address ? endpoint_at(session, path->address) : NULL;
    if (!endpoint)
        return false;
    endpoint_dial(session, endpoint);
    return endpoint->state == ENDPOINT_DIALING && !endpoint->failures &&
           !time_reached(session, endpoint->dialed_at + DIRECT_GRACE_MS);
}

static struct endpoint *choose_any(struct client_session *session, struct path *path)
{
    struct endpoint *current = path->endpoint;
    bool rotate = path->rotate_at && session->now >= path->rotate_at;
    if (current && endpoint_healthy(session, current) && !rotate)
        return current;
    path->rotate_at = 0;
    struct endpoint *next = endpoint_next(session, current, NULL);
    if (!next || rotate)
        endpoints_widen(session);
    if (!next && current && current->state == ENDPOINT_READY)
        return current;
    return next;
}

struct endpoint *path_choose(struct client_session *session, struct path *path)
{
    if (path->chosen_in_pass != session->pass) {
        path->chosen_in_pass = session->pass;
        struct endpoint *chosen = *path->owner ? endpoint_of_node(session, path->owner) : NULL;
        if (!chosen && !await_owner(session, path))
            chosen = choose_any(session, path);
        /* A partition's requests share one connection, which keeps them in order. */
        if (chosen && chosen != path->endpoint) {
            path->generation += path->partition != 0;
            path->endpoint = chosen;
        }
        path->open = chosen != NULL;
    }
    return path->open ? path->endpoint : NULL;
}

void path_address(const struct path *path, Wire__Request *request)
{
    if (!path->partition)
        return;
    request->partition = path->partition;
    request->term = path->term;
    request->version = MAX(request->version, path->version);
    request->forward = strcmp(path->endpoint->node_id, path->owner) != 0;
}

void path_served(struct client_session *session, struct path *path)
{
    path->answered_at = session->now;
    path->troubled = false;
    path->rotate_at = 0;
    path->probes = 0;
    path->problem[0] = '\0';
}

void path_deferred(struct client_session *session, struct path *path,
                   const Wire__Response *response)
{
    /* What is missing says more than a redirection does. */
    if (*response->error && (response->status != WIRE__STATUS__MOVED || !*path->problem))
        SET_TEXT(path->problem, response->error);
    if (response->status == WIRE__STATUS__BUSY)
        return;
    path->troubled = true;
    if (!path->rotate_at)
        path->rotate_at = session->now + (path->partition ? RELAY_TRIAL_MS : 0);
}

void path_doubt(struct client_session *session, struct path *path)
{
    struct exchange *probe = &path->probe;
    if (probe->state == EXCHANGE_DUE || probe->state == EXCHANGE_SENT ||
        !time_reached(session, path->probe_at))
        return;
    path->probe_at = session->now + 2 * (uint64_t)retry_pause_ms(path->probes++);
    time_reached(session, path->probe_at);
    endpoints_widen(session);
    struct endpoint *other = endpoint_next(session, path->probed, path->owner);
    if (!other)
        return;
    path->probed = other;
    exchange_drop(session, probe);
    exchange_prepare(probe, path, WIRE__REQUEST__OP_DESCRIBE, session->now);
    probe->request.partition = path->partition;
    probe->probe = other;
    exchange_start(session, probe);
}

void path_explain(const struct client_session *session, const struct path *path, char *text,
                  size_t size)
{
    if (endpoints_explain(session, text, size))
        return;
    if (*path->problem)
        (void)snprintf(text, size, "%s", path->problem);
    else if (*path->owner)
        (void)snprintf(text, size,
                       "no answer in time from the queue's owner, node %s at %s; see "
                       "`shardq status`",
                       path->owner, path->address);
    else
        (void)snprintf(text, size, "%s; see `shardq status`",
                       path->partition ? "the queue has no owner" : "no answer in time");
}
