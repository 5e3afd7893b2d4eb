/* Metadata: the brokers, and the leader of each partition. It also makes the missing topics. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/brokers.h"
#include "gateway/kafka/topics.h"

#define OPERATIONS_NOT_GIVEN INT32_MIN

LAYOUT(kafka_topic, FIELD(kafka_topic, id, .since = 10),
       FIELD(kafka_topic, name, .nullable = true));

struct request {
    KAFKA_ARRAY(struct kafka_topic) topics;
    bool create, cluster_operations, topic_operations;
};
LAYOUT(request,
       ARRAY(request, topics, .of = &kafka_topic_layout, .nullable = true,
             .most = KAFKA_REQUEST_TOPICS),
       FIELD(request, create, .since = 4, .absent = true),
       FIELD(request, cluster_operations, .since = 8, .before = 11),
       FIELD(request, topic_operations, .since = 8));

LAYOUT(kafka_broker, FIELD(kafka_broker, id), FIELD(kafka_broker, host), FIELD(kafka_broker, port),
       FIELD(kafka_broker, rack, .since = 1, .nullable = true));

struct partition {
    int16_t error;
    int32_t index, leader, leader_epoch;
    KAFKA_ARRAY(int32_t) replicas, in_sync, offline;
};
LAYOUT(partition, FIELD(partition, error), FIELD(partition, index), FIELD(partition, leader),
       FIELD(partition, leader_epoch, .since = 7), ARRAY(partition, replicas),
       ARRAY(partition, in_sync), ARRAY(partition, offline, .since = 5));

struct topic {
    int16_t error;
    struct slice name;
    struct kafka_uuid id;
    bool internal;
    KAFKA_ARRAY(struct partition) partitions;
    int32_t operations;
};
LAYOUT(topic, FIELD(topic, error), FIELD(topic, name, .nullable = true),
       FIELD(topic, id, .since = 10), FIELD(topic, internal, .since = 1),
       ARRAY(topic, partitions, .of = &partition_layout), FIELD(topic, operations, .since = 8));

struct response {
    int32_t throttle_time_ms;
    struct kafka_brokers brokers;
    struct slice cluster_id;
    int32_t controller;
    KAFKA_ARRAY(struct topic) topics;
    int32_t operations;
};
LAYOUT(response, FIELD(response, throttle_time_ms, .since = 3),
       ARRAY(response, brokers, .of = &kafka_broker_layout),
       FIELD(response, cluster_id, .since = 2), FIELD(response, controller, .since = 1),
       ARRAY(response, topics, .of = &topic_layout),
       FIELD(response, operations, .since = 8, .before = 11));

/* A partition's messages are spread over the whole ring, so it has no replicas in Kafka's sense,
 * and its leader is shown as the only one. */
static void describe_partitions(struct kafka_job *job, const Wire__Queue *queue,
                                struct topic *topic)
{
    const struct response *response = job->response;
    KAFKA_RESIZE(job, &topic->partitions, queue->n_routes);
    for (size_t i = 0; i < queue->n_routes; i++) {
        struct partition *partition = &topic->partitions.items[i];
        partition->index = (int32_t)i;
        partition->leader = kafka_leader(job, response->brokers, queue->routes[i]);
        partition->leader_epoch = (int32_t)MIN(queue->routes[i]->term, INT32_MAX);
        partition->error = partition->leader < 0 ? KAFKA_LEADER_NOT_AVAILABLE : KAFKA_NONE;
        partition->replicas.items = &partition->leader;
        partition->replicas.count = partition->leader >= 0;
        partition->in_sync = partition->replicas;
    }
}

static void answer(struct kafka_job *job)
{
    const struct kafka_topics *found = job->state;
    struct response *response = job->response;
    response->brokers = kafka_brokers(job);
    response->cluster_id = kafka_cluster_id(job);
    response->controller = response->brokers.count ? response->brokers.items[0].id : -1;
    response->operations = OPERATIONS_NOT_GIVEN;
    KAFKA_RESIZE(job, &response->topics, found->count);
    for (size_t i = 0; i < found->count; i++) {
        const struct kafka_topic *each = &found->items[i];
        struct topic *topic = &response->topics.items[i];
        *topic = (struct topic){.error = each->error,
                                .name = each->name,
                                .id = each->id,
                                .operations = OPERATIONS_NOT_GIVEN};
        if (!topic->name.data && job->version < 12)
            topic->name = slice_of_text("");
        if (each->queue)
            describe_partitions(job, each->queue, topic);
    }
}

static int compare_topics(const void *first, const void *second)
{
    const struct kafka_topic *a = first, *b = second;
    if (a->name.data && b->name.data)
        return strcmp((const char *)a->name.data, (const char *)b->name.data);
    return a->name.data ? -1 : b->name.data ? 1 : memcmp(&a->id, &b->id, sizeof(a->id));
}

/* A topic that is named many times is answered once, or a small request could ask for much. */
static void find_topics(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct kafka_topics *topics = job->state;
    if (!request->topics.items || (job->version == 0 && !request->topics.count)) {
        kafka_topics_list(job, topics, answer);
        return;
    }
    topics->items = request->topics.items;
    VECTOR_EACH (topic, &request->topics)
        if (job->version >= 10 && !topic->name.size)
            topic->name.data = NULL;
    qsort(topics->items, request->topics.count, sizeof(*topics->items), compare_topics);
    VECTOR_EACH (topic, &request->topics)
        if (!topics->count || compare_topics(topic, &VECTOR_LAST(topics)))
            topics->items[topics->count++] = *topic;
    kafka_topics_find(job, *topics, request->create, answer);
}

const struct kafka_api kafka_metadata_api = {
    .name = "Metadata",
    .key = 3,
    .newest = 12,
    .flexible_since = 9,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct kafka_topics),
    .start = find_topics,
};
