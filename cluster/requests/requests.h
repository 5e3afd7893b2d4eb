/* The connections that others have opened to this node, and the requests in progress on them.
 *
 * A request is held by a coordinator or by a metadata transaction, and its holder frees it. If its
 * client hangs up, or the node answers in the holder's stead, it is abandoned: it stays until the
 * holder is done, and the holder's answer goes nowhere. So each request is answered at most once,
 * and its memory is charged until it is freed. What a request means is dispatch.c's business. */
#pragma once

#include "cluster/env.h"
#include "partition/coordinator.h"

#include <uthash.h>
#include <utlist.h>

#define RESPONSE(RESULT, field, value)                                      \
    ((Wire__Response){PROTOBUF_C_MESSAGE_INIT(&wire__response__descriptor), \
                      .result_case = WIRE__RESPONSE__RESULT_##RESULT, .field = (value)})

#define FAILURE(its_status, why)                                            \
    ((Wire__Response){PROTOBUF_C_MESSAGE_INIT(&wire__response__descriptor), \
                      .status = (its_status), .error = (char *)(why)})

/* A connection that this node did not dial. */
struct inbound {
    uint64_t id;
    bool established;             /* its handshake has ended well */
    bool told_no_cluster;         /* it was welcomed before this node had first joined one */
    bool follows_members;         /* as its hello has asked */
    uint64_t told_addresses;      /* a hash of those in its last welcome */
    uint32_t version;             /* of the protocol, as the handshake has settled it */
    struct peer *peer;            /* NULL for a client */
    uint64_t incarnation;         /* the peer's, once a heartbeat has said it */
    const struct access_key *key; /* once it is established, unless the node has no keys */
    struct key_claim *claim;      /* while it is challenged */
    struct request *requests;     /* oldest first */
    size_t request_bytes;
    VECTOR(struct peer *) forwarded_to;
    UT_hash_handle hh;
};

/* What the node has done for an administrative request, whatever its client has been told. */
enum request_effect {
    EFFECT_NONE,
    EFFECT_POSSIBLE, /* a coordinator has had it, or its write has had no answer */
    EFFECT_CERTAIN,  /* its change of the metadata is written */
};

struct request {
    struct call call;
    struct arena arena;
    struct requests *table;
    struct inbound *connection; /* NULL once it is abandoned */
    uint64_t client;            /* Forwarded.client, or 0 if it was not forwarded */
    uint64_t arrived_at_ms;
    size_t charged_bytes; /* to the table and to its connection */
    bool shortens_ttl;    /* a change of a queue does, which no longer shows once it is written */
    struct request *prev, *next;

    /* For the audit log. */
    uint64_t connection_id;
    const struct node_client *forwarded_for; /* if the forwarding node has said */
    Wire__AuditPart *audit;                  /* NULL unless it is administrative */
    enum request_effect effect;
    bool writes_dead_letter; /* the write under way makes its queue's dead-letter queue */
    Wire__Denial denial;     /* why it is DENIED, if not for lack of a right */
    bool answered, counted;  /* by its last answer, even one that went nowhere */
    Wire__Status status;
    uint64_t count;
};

struct requests {
    struct node_env *env;
    struct inbound *connections;
    struct inbound loopback; /* which is not among them, and never closes */
    size_t count;
    size_t bytes;
    uint64_t sweep_at_ms;
    struct request *ended; /* freed, but kept until the audit log has had them */
};

struct inbound *inbound_find(const struct requests *table, uint64_t id);
struct inbound *inbound_ensure(struct requests *table, uint64_t id);
/* Its requests have been abandoned. */
void inbound_free(struct requests *table, struct inbound *connection);
bool inbound_has_forwarded_to(const struct inbound *connection, const struct peer *peer);

/* NULL if the message is malformed. `via` is NULL unless another node has forwarded it. */
struct request *request_create(struct requests *table, struct inbound *connection,
                               const Wire__Forwarded *via, struct slice message,
                               struct payload *payload);
/* Charges the request to the node's memory. If there is no room, it is refused and freed. */
bool request_admit(struct request *request);
/* Memory that lasts as long as the request. */
void *request_allocate(struct request *request, size_t size);
void request_abandon(struct request *request);
bool request_was_denied(const struct request *request);
/* Releases one of the table's `ended`. */
void request_dispose(struct request *request);

/* All that follow take the lock. The first answers, and leaves the request for its holder to free.
 */
void request_respond(struct request *request, Wire__Response *response);
void request_free(struct request *request);
/* These answer and free. */
void request_answer(struct request *request, Wire__Response *response);
PRINTF(3) void request_fail(struct request *request, Wire__Status status, const char *format, ...);
