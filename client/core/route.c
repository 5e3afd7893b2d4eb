#include "client/core/route.h"

#include "client/core/state.h"

enum {
    DIRECT_GRACE_MS = 100, /* how long a first dial to the owner is waited for */
    RELAY_TRIAL_MS = 500,  /* long, as a change of relay repeats all that is in flight */
};

void route_start(struct client_session *session, struct client_route *route,
                 struct exchange *exchange)
{
    exchange->route = route;
    exchange->generation = route->generation;
    exchange_start(session, exchange);
}

void route_learn(struct client_session *session, struct client_route *route,
                 const Wire__Route *told)
{
    if (!told || !route->partition || told->term < route->term)
        return;
    bool higher = told->term > route->term;
    if (higher || *told->owner) {
        SET_TEXT(route->owner, told->owner);
        SET_TEXT(route->address, told->address);
    }
    if (higher) {
        route->term = told->term;
        route->generation++;
        route->unavailable = false;
        route->answered_at = session->now;
    }
    session->needs_pass = true;
}

/* Dials the owner, and says whether that is worth waiting for. */
static bool await_owner(struct client_session *session, const struct client_route *route)
{
    struct endpoint *endpoint = *route->address ? endpoint_at(session, route->address) : NULL;
    if (!endpoint)
        return false;
    endpoint_dial(session, endpoint);
    return endpoint->state == ENDPOINT_DIALING && !endpoint->failures &&
           !time_reached(session, endpoint->dialed_at + DIRECT_GRACE_MS);
}

static struct endpoint *choose_any(struct client_session *session, struct client_route *route)
{
    struct endpoint *current = route->endpoint;
    bool rotate = route->rotate_at && session->now >= route->rotate_at;
    if (current && endpoint_healthy(session, current) && !rotate)
        return current;
    route->rotate_at = 0;
    struct endpoint *next = endpoint_next(session, current, NULL);
    if (!next || rotate)
        endpoints_dial_another(session);
    if (!next && current && current->state == ENDPOINT_READY)
        return current;
    return next;
}

struct endpoint *route_choose(struct client_session *session, struct client_route *route)
{
    if (route->chosen_in_pass != session->pass) {
        route->chosen_in_pass = session->pass;
        struct endpoint *chosen = *route->owner ? endpoint_of_node(session, route->owner) : NULL;
        if (!chosen && !await_owner(session, route))
            chosen = choose_any(session, route);
        /* A partition's requests share one connection, which keeps them in order. */
        if (chosen && chosen != route->endpoint) {
            route->generation += route->partition != 0;
            route->endpoint = chosen;
        }
        route->open = chosen != NULL;
    }
    return route->open ? route->endpoint : NULL;
}

void route_address(const struct client_route *route, Wire__Request *request)
{
    if (!route->partition)
        return;
    request->partition = route->partition;
    request->term = route->term;
    request->version = MAX(request->version, route->version);
    request->forward = strcmp(route->endpoint->node_id, route->owner) != 0;
}

void route_served(struct client_session *session, struct client_route *route)
{
    route->answered_at = session->now;
    route->unavailable = false;
    route->rotate_at = 0;
    route->probes = 0;
    route->problem[0] = '\0';
}

void route_deferred(struct client_session *session, struct client_route *route,
                    const Wire__Response *response)
{
    /* An error that names what is missing helps the user more than a later MOVED does. */
    if (*response->error && (response->status != WIRE__STATUS__MOVED || !*route->problem))
        SET_TEXT(route->problem, response->error);
    if (response->status == WIRE__STATUS__BUSY)
        return;
    route->unavailable = true;
    if (!route->rotate_at)
        route->rotate_at = session->now + (route->partition ? RELAY_TRIAL_MS : 0);
}

void route_probe(struct client_session *session, struct client_route *route)
{
    struct exchange *probe = &route->probe;
    if (exchange_pending(probe) || !time_reached(session, route->probe_at))
        return;
    route->probe_at = session->now + 2 * (uint64_t)retry_pause_ms(route->probes++);
    time_reached(session, route->probe_at);
    endpoints_dial_another(session);
    struct endpoint *other = endpoint_next(session, route->probed, route->owner);
    if (!other)
        return;
    route->probed = other;
    exchange_drop(session, probe);
    exchange_prepare(probe, WIRE__REQUEST__OP_DESCRIBE, session->now);
    probe->request.partition = route->partition;
    probe->probe = other;
    route_start(session, route, probe);
}

void route_explain(const struct client_session *session, const struct client_route *route,
                   char *text, size_t size)
{
    if (endpoints_explain(session, text, size))
        return;
    if (*route->problem)
        (void)snprintf(text, size, "%s", route->problem);
    else if (*route->owner)
        (void)snprintf(text, size,
                       "no answer in time from the queue's owner, node %s at %s; see "
                       "`shardq status`",
                       route->owner, route->address);
    else
        (void)snprintf(text, size, "%s; see `shardq status`",
                       route->partition ? "the queue has no owner" : "no answer in time");
}
