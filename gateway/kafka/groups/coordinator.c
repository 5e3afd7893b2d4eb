/* The choice of a coordinator, and FindCoordinator, which shows it to clients. */
#include "gateway/kafka/groups/coordinator.h"

#include "cluster/directory.h"
#include "gateway/kafka/apis.h"

#include <xxhash.h>

enum {
    KEY_OF_GROUP = 0,
    KEY_OF_TRANSACTION = 1,
};

const struct kafka_broker *kafka_coordinator_of(struct kafka_brokers brokers,
                                                const struct native_name *group)
{
    const struct kafka_broker *chosen = NULL;
    uint64_t best = 0;
    VECTOR_EACH (broker, &brokers) {
        uint64_t score = XXH64(group->text, strlen(group->text), (uint64_t)broker->id);
        if (score >= best) {
            best = score;
            chosen = broker;
        }
    }
    return chosen;
}

bool kafka_coordinator_is_here(const struct kafka_job *job, struct kafka_brokers brokers,
                               const struct native_name *group)
{
    const struct kafka_broker *chosen = kafka_coordinator_of(brokers, group);
    return chosen && chosen->id == kafka_broker_id(node_own_id(kafka_node(job)));
}

enum kafka_error kafka_coordinator_check(struct kafka_job *job, struct slice group_id,
                                         struct native_name *group)
{
    if (!kafka_group_name(group_id, group))
        return KAFKA_INVALID_GROUP_ID;
    if (!kafka_coordinator_is_here(job, kafka_brokers(job), group))
        return KAFKA_NOT_COORDINATOR;
    return kafka_check_format(job).error;
}

struct request {
    struct slice key;
    int8_t key_type;
    KAFKA_ARRAY(struct slice) keys;
};
LAYOUT(request, FIELD(request, key, .before = 4), FIELD(request, key_type, .since = 1),
       ARRAY(request, keys, .since = 4));

struct found {
    struct slice key, message;
    int16_t error;
    struct kafka_broker broker;
};
LAYOUT(found, FIELD(found, key), FIELD(found, broker.id), FIELD(found, broker.host),
       FIELD(found, broker.port), FIELD(found, error), FIELD(found, message, .nullable = true));

struct response {
    int32_t throttle_time_ms;
    struct found only;
    KAFKA_ARRAY(struct found) all;
};
LAYOUT(response, FIELD(response, throttle_time_ms, .since = 1),
       FIELD(response, only.error, .before = 4),
       FIELD(response, only.message, .since = 1, .before = 4, .nullable = true),
       FIELD(response, only.broker.id, .before = 4), FIELD(response, only.broker.host, .before = 4),
       FIELD(response, only.broker.port, .before = 4),
       ARRAY(response, all, .since = 4, .of = &found_layout));

/* The refusal of a transaction is one that clients do not retry. */
static struct found find(struct kafka_job *job, struct kafka_brokers brokers, struct slice key)
{
    const struct request *request = job->request;
    struct native_name group;
    bool named = kafka_group_name(key, &group);
    const struct kafka_broker *chosen = kafka_coordinator_of(brokers, &group);
    struct kafka_failure failure = kafka_check_format(job);
    if (request->key_type == KEY_OF_TRANSACTION)
        failure = (struct kafka_failure){KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                                         "shardq has no transactions; remove transactional.id"};
    else if (request->key_type != KEY_OF_GROUP)
        failure = (struct kafka_failure){KAFKA_INVALID_REQUEST, "only groups have coordinators"};
    else if (!named)
        failure = (struct kafka_failure){KAFKA_INVALID_GROUP_ID, "a group's id may not be empty"};
    else if (!chosen)
        failure = (struct kafka_failure){KAFKA_COORDINATOR_NOT_AVAILABLE, "no broker is up"};
    if (chosen && !failure.error)
        return (struct found){.key = key, .broker = *chosen};
    return (struct found){.key = key,
                          .error = (int16_t)failure.error,
                          .message = slice_of_text(failure.message),
                          .broker = {.id = -1, .port = -1}};
}

static void find_coordinators(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct response *response = job->response;
    struct kafka_brokers brokers = kafka_brokers(job);
    response->only = find(job, brokers, request->key);
    KAFKA_RESIZE(job, &response->all, request->keys.count);
    for (size_t i = 0; i < request->keys.count; i++)
        response->all.items[i] = find(job, brokers, request->keys.items[i]);
}

const struct kafka_api kafka_find_coordinator_api = {
    .name = "FindCoordinator",
    .key = 10,
    .newest = 4,
    .flexible_since = 3,
    .request = &request_layout,
    .response = &response_layout,
    .start = find_coordinators,
};
