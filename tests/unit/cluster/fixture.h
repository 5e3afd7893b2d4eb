/* An environment without a node, whose driver only notes what it is asked to do. */
#pragma once

#include "cluster/catalog/catalog.h"
#include "tests/unit/suite.h"

struct fixture {
    struct node_env env; /* of node "a" */
    struct peers peers;
    struct catalog catalog;

    VECTOR(struct frame *) sent;
    size_t sent_under_lock;
    size_t logged;
    size_t metadata_requests;
    struct metadata_request last_metadata_request; /* without its items */
    struct arena arena;                            /* for what a test decodes */
};

struct fixture *fixture_create(void);
void fixture_destroy(struct fixture *fixture);

struct catalog_change fixture_apply(struct fixture *fixture, struct metadata_key key,
                                    const ProtobufCMessage *record, uint64_t revision);
/* Registers a broker. Unless it is node "a", it also connects to it and marks it up. */
struct peer *fixture_add_broker(struct fixture *fixture, const char *id);
/* A ring of "a", "b" and "c", each with every shard. */
struct catalog_change fixture_add_ring(struct fixture *fixture, uint64_t epoch);
const void *fixture_last_sent(struct fixture *fixture, const ProtobufCMessageDescriptor *type);
