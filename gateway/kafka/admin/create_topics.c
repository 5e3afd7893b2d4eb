/* CreateTopics, and CreatePartitions, which is always refused.
 *
 * A native creation succeeds if the queue exists with the same settings, while Kafka's fails, so
 * each topic is looked up first. */
#include "cluster/directory.h"
#include "gateway/core/queue_cache.h"
#include "gateway/kafka/admin/configs.h"
#include "gateway/kafka/admin/verdict.h"
#include "gateway/kafka/apis.h"
#include "gateway/kafka/topics.h"
#include "proto/metadata.pb-c.h"
#include "proto/settings.h"

enum {
    BY_DEFAULT = -1,
    TOPIC_CONFIGS = 256,
};

struct placement {
    int32_t partition;
    KAFKA_ARRAY(int32_t) brokers;
};

/* A request's topics become those of its response. */
struct topic {
    struct slice name;
    int32_t partitions;
    int16_t replicas;
    KAFKA_ARRAY(struct placement) placements;
    struct config_changes changes;

    struct kafka_uuid id;
    struct verdict verdict;
    struct configs configs;
};

struct message {
    KAFKA_ARRAY(struct topic) topics;
    int32_t timeout_ms, throttle_time_ms;
    bool validate_only;
};

LAYOUT(placement, FIELD(placement, partition), ARRAY(placement, brokers));
LAYOUT(config_change, FIELD(config_change, name), FIELD(config_change, value, .nullable = true));
LAYOUT_AS(new_topic, topic, FIELD(topic, name), FIELD(topic, partitions), FIELD(topic, replicas),
          ARRAY(topic, placements, .of = &placement_layout),
          ARRAY(topic, changes, .of = &config_change_layout, .most = TOPIC_CONFIGS));
LAYOUT_AS(request, message,
          ARRAY(message, topics, .of = &new_topic_layout, .most = KAFKA_REQUEST_TOPICS),
          FIELD(message, timeout_ms), FIELD(message, validate_only, .since = 1));

LAYOUT(config, FIELD(config, name), FIELD(config, value, .nullable = true),
       FIELD(config, read_only), FIELD(config, source), FIELD(config, sensitive));
LAYOUT(topic, FIELD(topic, name), FIELD(topic, id, .since = 7), FIELD(topic, verdict.error),
       FIELD(topic, verdict.message, .since = 1, .nullable = true),
       FIELD(topic, partitions, .since = 5), FIELD(topic, replicas, .since = 5),
       ARRAY(topic, configs, .since = 5, .nullable = true, .of = &config_layout));
LAYOUT_AS(response, message, FIELD(message, throttle_time_ms, .since = 2),
          ARRAY(message, topics, .of = &topic_layout));

static int16_t cluster_replicas(const struct kafka_job *job)
{
    return (int16_t)node_cluster_record(kafka_node(job))->replicas;
}

static struct kafka_failure check_shape(struct kafka_job *job, const struct topic *topic)
{
    if (topic->placements.count)
        return (struct kafka_failure){KAFKA_INVALID_REPLICA_ASSIGNMENT,
                                      "the ring places all replicas; give a number of partitions"};
    if (topic->partitions != BY_DEFAULT &&
        (topic->partitions < 1 || topic->partitions > LIMIT_PARTITIONS))
        return (struct kafka_failure){KAFKA_INVALID_PARTITIONS,
                                      setting_named("partitions")->refusal};
    if (topic->replicas == BY_DEFAULT || topic->replicas == cluster_replicas(job))
        return (struct kafka_failure){0};
    struct slice message =
        kafka_format(job, "every topic has the cluster's replication factor; give %d, or -1",
                     cluster_replicas(job));
    return (struct kafka_failure){KAFKA_INVALID_REPLICATION_FACTOR, (const char *)message.data};
}

static void answer(struct kafka_job *job)
{
    queue_cache_invalidate(job->core.gateway);
    VECTOR_EACH (topic, &((struct message *)job->response)->topics) {
        const Wire__Queue *queue = verdict_collect(&topic->verdict, job);
        if (queue)
            topic->id = kafka_topic_id(job, queue->id);
        topic->replicas = topic->verdict.error ? BY_DEFAULT : cluster_replicas(job);
        if (topic->verdict.error) {
            topic->partitions = BY_DEFAULT;
            topic->configs = (struct configs){0};
        }
    }
}

static void create(struct kafka_job *job, struct topic *topic)
{
    verdict_set(&topic->verdict, check_shape(job, topic));
    if (topic->verdict.error)
        return;
    Wire__PutQueue *put = kafka_topic_defaults(job, topic->name);
    Wire__Settings settings = settings_default();
    settings.ttl_ms = put->settings->ttl_ms;
    settings.retain_ms = put->settings->retain_ms;
    *put->settings = settings;
    if (topic->partitions != BY_DEFAULT)
        configs_put_number(put, "partitions", (uint64_t)topic->partitions);
    verdict_set(&topic->verdict, configs_apply(job, RESOURCE_TOPIC, topic->changes, NULL, put));
    topic->partitions = (int32_t)put->settings->partitions;
    topic->configs = configs_describe(job, RESOURCE_TOPIC, put->settings);
    if (!topic->verdict.error && !((const struct message *)job->request)->validate_only)
        verdict_call(&topic->verdict, job,
                     &(Wire__Request)REQUEST_OF(CREATE_QUEUE, create_queue, put));
}

static void create_missing(struct kafka_job *job)
{
    VECTOR_EACH (topic, &((struct message *)job->response)->topics) {
        if (verdict_collect(&topic->verdict, job))
            verdict_set(&topic->verdict, (struct kafka_failure){KAFKA_TOPIC_ALREADY_EXISTS,
                                                                "the topic exists already"});
        else if (topic->verdict.error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
            create(job, topic);
    }
    kafka_then(job, answer);
}

static void look_up(struct kafka_job *job)
{
    struct message *response = job->response;
    response->topics = ((const struct message *)job->request)->topics;
    VECTOR_EACH (topic, &response->topics)
        verdict_look_up(&topic->verdict, job, topic->name, ACCESS_ADMIN);
    kafka_then(job, create_missing);
}

const struct kafka_api kafka_create_topics_api = {
    .name = "CreateTopics",
    .key = 19,
    .newest = 7,
    .flexible_since = 5,
    .request = &request_layout,
    .response = &response_layout,
    .start = look_up,
};

/* ---- CreatePartitions */

LAYOUT_AS(added_placement, placement, ARRAY(placement, brokers));
LAYOUT_AS(growing_topic, topic, FIELD(topic, name), FIELD(topic, partitions),
          ARRAY(topic, placements, .nullable = true, .of = &added_placement_layout));
LAYOUT_AS(growth_request, message,
          ARRAY(message, topics, .of = &growing_topic_layout, .most = KAFKA_REQUEST_TOPICS),
          FIELD(message, timeout_ms), FIELD(message, validate_only));
LAYOUT_AS(refused_topic, topic, FIELD(topic, name), FIELD(topic, verdict.error),
          FIELD(topic, verdict.message));
LAYOUT_AS(growth_response, message, FIELD(message, throttle_time_ms),
          ARRAY(message, topics, .of = &refused_topic_layout));

static void refuse_growth(struct kafka_job *job)
{
    struct message *response = job->response;
    response->topics = ((const struct message *)job->request)->topics;
    VECTOR_EACH (topic, &response->topics)
        verdict_set(&topic->verdict,
                    (struct kafka_failure){KAFKA_INVALID_PARTITIONS,
                                           "a topic's partitions are fixed, so that every key "
                                           "keeps its order; make a new topic"});
}

const struct kafka_api kafka_create_partitions_api = {
    .name = "CreatePartitions",
    .key = 37,
    .newest = 3,
    .flexible_since = 2,
    .request = &growth_request_layout,
    .response = &growth_response_layout,
    .start = refuse_growth,
};
