/* Who owns a partition, and which endpoint its requests go through: the owner's if that can be
 * reached, and otherwise any node's, which relays them. While the owner is in doubt, other nodes
 * are probed for a higher term. */
#pragma once

#include "client/core/exchange.h"

/* A route with partition 0 leads to any node. */
struct client_route {
    uint64_t partition;
    uint64_t version; /* of the queue */
    uint64_t term;    /* never goes down */
    char owner[LIMIT_NAME_BYTES + 1];
    char address[ADDRESS_BYTES];

    struct endpoint *endpoint; /* the last one chosen */
    bool open;                 /* whether to send through it now */
    uint64_t chosen_in_pass;
    uint64_t generation; /* grows when everything unanswered must be sent again */
    uint64_t rotate_at;  /* when to try another node than `endpoint`; 0 while that one serves */
    uint64_t answered_at;
    bool unavailable; /* the last answer was "not now", and named no newer owner */
    char problem[ERROR_BYTES - 64];

    struct exchange probe;
    struct endpoint *probed;
    uint64_t probe_at;
    uint32_t probes;
};

/* Starts an exchange that is not numbered. */
void route_start(struct client_session *session, struct client_route *route,
                 struct exchange *exchange);
/* Takes in what a node says of the owner, unless that is of an older term. `told` may be NULL. */
void route_learn(struct client_session *session, struct client_route *route,
                 const Wire__Route *told);
/* Where to send now, or NULL to wait. */
struct endpoint *route_choose(struct client_session *session, struct client_route *route);
/* Fills in the fields that say where a request goes. */
void route_address(const struct client_route *route, Wire__Request *request);
/* These note a final answer, and one that said "not now". */
void route_served(struct client_session *session, struct client_route *route);
void route_deferred(struct client_session *session, struct client_route *route,
                    const Wire__Response *response);
/* Asks other nodes whether the partition has a newer owner. Call it at every step while the owner
 * is in doubt. */
void route_probe(struct client_session *session, struct client_route *route);
/* Says, for the user, why requests on this route get no answer. */
void route_explain(const struct client_session *session, const struct client_route *route,
                   char *text, size_t size);
