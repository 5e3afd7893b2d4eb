/* What a node's own copy of the metadata says of its cluster, for gateways whose protocols show the
 * cluster to every client. Text lasts until the next call that is given the node and the time. */
#pragma once

#include "base/bytes.h"

struct node;

/* Text is empty where nothing is known. */
struct node_member {
    const char *id;
    const char *zone;
    const char *kafka_address;
    bool up; /* it is a member, and answers this node */
};

/* The nodes are in the order of their ids, and include this one and those that have been removed.
 */
size_t node_member_count(const struct node *node);
struct node_member node_member_at(const struct node *node, size_t index);
struct node_member node_member_named(const struct node *node, const char *id);

const char *node_own_id(const struct node *node);
/* 0 until the node has found its cluster. */
uint64_t node_cluster_id(const struct node *node);
/* NULL until then. */
const struct Wire__ClusterRecord *node_cluster_record(const struct node *node);

/* The name of the queue with that id. It is empty if there is none. */
struct slice node_queue_name(const struct node *node, uint64_t queue_id);
