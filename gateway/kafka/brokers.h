/* The cluster as Kafka's clients are shown it. A broker is a node that is up and has a Kafka port.
 * All of this comes from the node's own copy of the metadata, and needs no right. */
#pragma once

#include "gateway/kafka/job.h"

struct kafka_broker {
    int32_t id; /* follows from the node's id alone, so every node gives the same, for good */
    struct slice host;
    int32_t port;
    struct slice rack; /* its zone, or null */
};

struct kafka_brokers {
    struct kafka_broker *items; /* in the same order on every node; this node is among them */
    size_t count;
};

/* These two last as long as the job. */
struct kafka_brokers kafka_brokers(struct kafka_job *job);
struct slice kafka_cluster_id(struct kafka_job *job);

int32_t kafka_broker_id(const char *node_id);

/* The id of a partition's leader, or -1 while it has no owner that is up. The leader is the owner
 * if that is a broker. Otherwise one broker stands in for it, which any can, because a gateway
 * forwards what its own node does not own. */
int32_t kafka_leader(const struct kafka_job *job, struct kafka_brokers brokers,
                     const Wire__Route *route);
