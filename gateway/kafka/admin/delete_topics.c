/* DeleteTopics, by name or by id. */
#include "gateway/core/queue_cache.h"
#include "gateway/kafka/admin/verdict.h"
#include "gateway/kafka/apis.h"
#include "gateway/kafka/topics.h"

struct topic {
    struct slice name;
    struct kafka_uuid id;
    struct verdict verdict;
};

struct message {
    KAFKA_ARRAY(struct topic) topics;
    KAFKA_ARRAY(struct slice) names;
    int32_t timeout_ms, throttle_time_ms;
};

LAYOUT_AS(named_topic, topic, FIELD(topic, name, .nullable = true), FIELD(topic, id));
LAYOUT_AS(request, message,
          ARRAY(message, topics, .since = 6, .of = &named_topic_layout,
                .most = KAFKA_REQUEST_TOPICS),
          ARRAY(message, names, .before = 6, .most = KAFKA_REQUEST_TOPICS),
          FIELD(message, timeout_ms));
LAYOUT(topic, FIELD(topic, name, .nullable = true), FIELD(topic, id, .since = 6),
       FIELD(topic, verdict.error), FIELD(topic, verdict.message, .since = 5, .nullable = true));
LAYOUT_AS(response, message, FIELD(message, throttle_time_ms, .since = 1),
          ARRAY(message, topics, .of = &topic_layout));

static const struct kafka_failure unknown_id = {KAFKA_UNKNOWN_TOPIC_ID,
                                                "there is no topic with that id"};

static void answer(struct kafka_job *job)
{
    queue_cache_invalidate(job->core.gateway);
    VECTOR_EACH (topic, &((struct message *)job->response)->topics)
        verdict_collect(&topic->verdict, job);
}

static bool has_id(const struct topic *topic)
{
    return memcmp(&topic->id, &(struct kafka_uuid){0}, sizeof(topic->id)) != 0;
}

/* The node's copy of the metadata may still give a deleted topic's name, which a new one now has.
 */
static void delete_found(struct kafka_job *job)
{
    VECTOR_EACH (topic, &((struct message *)job->response)->topics) {
        const Wire__Queue *queue = verdict_collect(&topic->verdict, job);
        if (!queue)
            continue;
        struct kafka_uuid id = kafka_topic_id(job, queue->id);
        if (has_id(topic) && memcmp(&id, &topic->id, sizeof(id)) != 0) {
            verdict_set(&topic->verdict, unknown_id);
            continue;
        }
        topic->id = id;
        Wire__DeleteQueue deletion = WIRE__DELETE_QUEUE__INIT;
        deletion.name = queue->name;
        verdict_call(&topic->verdict, job,
                     &(Wire__Request)REQUEST_OF(DELETE_QUEUE, delete_queue, &deletion));
    }
    kafka_then(job, answer);
}

/* A client that may not see a topic does not learn its name from its id. */
static bool find_name(struct kafka_job *job, struct topic *topic)
{
    struct native_name name;
    if (!kafka_topic_name(job, topic->id, &name) ||
        !kafka_require(job, ACCESS_MONITOR, slice_of_text(name.text), NULL))
        return false;
    topic->name = kafka_copy(job, slice_of_text(name.text));
    return true;
}

static void look_up(struct kafka_job *job)
{
    const struct message *request = job->request;
    struct message *response = job->response;
    response->topics = request->topics;
    if (request->names.count)
        KAFKA_RESIZE(job, &response->topics, request->names.count);
    for (size_t i = 0; i < request->names.count; i++)
        response->topics.items[i].name = request->names.items[i];
    VECTOR_EACH (topic, &response->topics) {
        if (topic->name.data || find_name(job, topic))
            verdict_look_up(&topic->verdict, job, topic->name, ACCESS_ADMIN);
        else
            verdict_set(&topic->verdict, unknown_id);
    }
    kafka_then(job, delete_found);
}

const struct kafka_api kafka_delete_topics_api = {
    .name = "DeleteTopics",
    .key = 20,
    .newest = 6,
    .flexible_since = 4,
    .request = &request_layout,
    .response = &response_layout,
    .start = look_up,
};
