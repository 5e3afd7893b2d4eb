#include "gateway/kafka/brokers.h"

#include "cluster/directory.h"

#include <inttypes.h>
#include <xxhash.h>

/* Java's consumer names its coordinator by 2^31 - 1 less the broker's id. With ids of 30 bits, that
 * is never the id of another broker. */
int32_t kafka_broker_id(const char *node_id)
{
    return (int32_t)(XXH3_64bits(node_id, strlen(node_id)) >> 34);
}

/* Kafka gives the host and the port apart, and an IPv6 address without its brackets. */
static struct kafka_broker broker_of(struct kafka_job *job, const struct node_member *member)
{
    const char *address = member->kafka_address;
    const char *colon = strrchr(address, ':');
    struct slice host = {(const uint8_t *)address, (size_t)(colon - address)};
    if (host.size >= 2 && *address == '[')
        host = (struct slice){host.data + 1, host.size - 2};
    return (struct kafka_broker){
        .id = kafka_broker_id(member->id),
        .host = kafka_copy(job, host),
        .port = (int32_t)strtol(colon + 1, NULL, 10),
        .rack = *member->zone ? kafka_copy(job, slice_of_text(member->zone)) : (struct slice){0}};
}

struct kafka_brokers kafka_brokers(struct kafka_job *job)
{
    const struct node *node = kafka_node(job);
    struct kafka_brokers brokers = {0};
    brokers.items = kafka_allocate(job, node_member_count(node), sizeof(*brokers.items));
    for (size_t i = 0; i < node_member_count(node); i++) {
        struct node_member member = node_member_at(node, i);
        if (member.up && strchr(member.kafka_address, ':'))
            brokers.items[brokers.count++] = broker_of(job, &member);
    }
    return brokers;
}

struct slice kafka_cluster_id(struct kafka_job *job)
{
    return kafka_format(job, "shardq-%016" PRIx64, node_cluster_id(kafka_node(job)));
}

int32_t kafka_leader(const struct kafka_job *job, struct kafka_brokers brokers,
                     const Wire__Route *route)
{
    struct node_member owner = node_member_named(kafka_node(job), route->owner);
    if (!owner.up || !brokers.count)
        return -1;
    return *owner.kafka_address ? kafka_broker_id(owner.id)
                                : brokers.items[route->partition % brokers.count].id;
}
