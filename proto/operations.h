/* The operations of the client protocol, and what clients and nodes must know about each.
 *
 * client.proto defines an operation's fields, and one row in operations.c gives its properties.
 * Code that routes, authorises or retries a request asks this table, so that a new operation needs
 * no change there. */
#pragma once

#include "proto/client.pb-c.h"

#include <stdbool.h>

/* What an access key may do with a queue, as bits. Every right to a queue includes MONITOR, and
 * ADMIN includes them all. */
enum access_right {
    ACCESS_MONITOR = 1 << 0, /* see that it exists, its settings and its stats */
    ACCESS_PRODUCE = 1 << 1,
    ACCESS_CONSUME = 1 << 2,
    ACCESS_ADMIN = 1 << 3,
};

/* What an operation is about. That decides who answers it, and on what its right is needed. */
enum operation_scope {
    SCOPE_UNKNOWN,     /* this version has no such operation */
    SCOPE_HANDSHAKE,   /* it opens a connection */
    SCOPE_NODE,        /* any node answers any key, and shows only what that key may see */
    SCOPE_CLUSTER,     /* any node answers, and the right is needed on every queue */
    SCOPE_NAMED_QUEUE, /* any node answers, about the queue that the operation names */
    SCOPE_PARTITION,   /* the owner of Request.partition answers */
};

struct operation {
    enum operation_scope scope;
    /* Any one of these rights admits it. With none, an operation on a partition is for nodes alone.
     */
    unsigned rights;
    /* It is about no group, so the right to consume in any one group admits it. Otherwise that
     * right is needed in the group that the request names. */
    bool groupless;
    /* It carries a session and a number, and runs at most once however often it is sent. */
    bool numbered;
    /* It may leave a lasting change, so an attempt without an answer has an unknown outcome. */
    bool mutates;
    /* It adds to the partition's message log, and so waits while that log cannot be written. */
    bool appends;
    /* It changes a queue's record, and a client's call ends only once every owner knows. */
    bool awaits_owners;
    /* One act sends it over and over, as an import does its parts. The audit log has the request
     * that begins the stream, and not these. */
    bool streamed;
    /* The cluster format that it needs, or 0 if every format has it. */
    uint32_t format;
    /* The result that a successful response carries, or 0 if that is none or varies. */
    Wire__Response__ResultCase result;
};

/* Never NULL: an operation without a row has SCOPE_UNKNOWN. */
const struct operation *operation_of(Wire__Request__OpCase op);

/* Whether the request is an administrative act: it needs ACCESS_ADMIN, or may change a queue's
 * record or the cluster's. */
bool operation_is_administrative(const Wire__Request *request);

/* The group that a request names, which is empty if it leaves that to the default or has none. A
 * settle names its group by id, and so has none here. */
ProtobufCBinaryData operation_group_name(const Wire__Request *request);

/* The queue that a request of SCOPE_NAMED_QUEUE names. It is empty for any other request. */
ProtobufCBinaryData operation_queue_name(const Wire__Request *request);
