/* The addresses that a session knows, and its connection to each.
 *
 * An endpoint carries requests only once it has been welcomed, so nothing is ever entrusted to a
 * frozen node, whose kernel still accepts connections, or to a node of another cluster. A node that
 * owes answers and falls silent is pinged. It is unhealthy if the ping goes unanswered, and is hung
 * up on some time after that.
 *
 * An endpoint only counts the attempts that it carries. Whoever sees a ready one go down must
 * recall them, with dispatch_recall_lost(). */
#pragma once

#include "client/core/session.h"
#include "proto/limits.h"

enum {
    ERROR_BYTES = 512,
    ADDRESS_BYTES = 264,
    QUIET_MS = 250, /* this much silence from a node that owes an answer is worth looking into */
};

struct endpoint {
    struct endpoint *next;
    enum {
        ENDPOINT_DOWN,
        ENDPOINT_DIALING,
        ENDPOINT_READY
    } state;
    uint64_t connection;
    uint32_t outstanding;                      /* attempts that it has yet to answer */
    uint32_t failures;                         /* since the last welcome */
    uint32_t dial_timeout_ms, ping_timeout_ms; /* before hanging up */
    uint32_t handshake_ms;
    uint64_t dialed_at, redial_at, heard_at;
    uint64_t pinged_at;    /* from when a ping counts as unanswered; 0 if none is */
    size_t burst_bytes;    /* sent since it last owed no answer */
    bool ping_leads;       /* little was sent ahead of that ping, so nothing can delay it */
    bool has_answered;     /* an attempt, on this connection */
    uint64_t deferring_at; /* since when its answers have said that it cannot serve, or 0 */
    bool redialing;        /* it was hung up on only to see if its address leads to another node */
    shardq_status refusal; /* of the last hello */
    char node_id[LIMIT_NAME_BYTES + 1];
    char address[ADDRESS_BYTES];
    char problem[ERROR_BYTES / 2];
};

/* Finds the endpoint with this address, or adds it. Returns NULL when out of memory. */
struct endpoint *endpoint_at(struct client_session *session, const char *address);
struct endpoint *endpoint_of_connection(const struct client_session *session, uint64_t connection);
/* A ready endpoint that reaches this node, by whatever address. */
struct endpoint *endpoint_of_node(const struct client_session *session, const char *node_id);
/* The first healthy one after `after`, going round, that is not the node `avoid`; else NULL. */
struct endpoint *endpoint_next(const struct client_session *session, const struct endpoint *after,
                               const char *avoid);
bool endpoint_healthy(const struct client_session *session, const struct endpoint *endpoint);
/* Dials if it is down and its pause is over. */
void endpoint_dial(struct client_session *session, struct endpoint *endpoint);
/* Gives the request a new id. False when out of memory. */
bool endpoint_send(struct client_session *session, struct endpoint *endpoint,
                   Wire__Request *request);
/* The same for an attempt, which it then owes an answer. */
bool endpoint_attempt(struct client_session *session, struct endpoint *endpoint,
                      Wire__Request *request);
/* Notes how it has answered an attempt. It may hang up if it owes no other answer. */
void endpoint_answered(struct client_session *session, struct endpoint *endpoint,
                       Wire__Status status);
/* Takes the answer to a hello or to a proof. */
void endpoint_greeted(struct client_session *session, struct endpoint *endpoint,
                      const Wire__Response *response);
/* Takes the addresses in a welcome, which a node repeats when they change. */
void endpoints_learn(struct client_session *session, const Wire__Welcome *welcome);
/* Both take the endpoint down. The second also has the driver close the connection. */
void endpoint_lost(struct client_session *session, struct endpoint *endpoint, const char *reason);
void endpoint_hang_up(struct client_session *session, struct endpoint *endpoint,
                      const char *reason);
/* Dials one more address, unless enough connections are healthy. */
void endpoints_dial_another(struct client_session *session);
/* Pings silent nodes, and hangs up on dead ones. Returns whether that has stranded any attempt. */
bool endpoints_step(struct client_session *session);
/* The refusal, if every endpoint has refused the hello. */
shardq_status endpoints_refusal(const struct client_session *session);
/* Says why no node answers, or returns false if one does. */
bool endpoints_explain(const struct client_session *session, char *text, size_t size);
