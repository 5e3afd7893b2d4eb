/* DescribeCluster: the same brokers as Metadata gives. Any of them serves administrative requests,
 * so the first is named as the controller. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/brokers.h"

enum {
    ENDPOINTS_OF_BROKERS = 1
};

struct broker {
    struct kafka_broker shown;
    bool fenced; /* never, since a node that is down is left out */
};

struct message {
    bool wants_operations, wants_fenced;
    int8_t endpoint_type;

    int32_t throttle_time_ms, controller, operations;
    int16_t error;
    struct slice error_message, cluster_id;
    KAFKA_ARRAY(struct broker) brokers;
};

LAYOUT_AS(request, message, FIELD(message, wants_operations),
          FIELD(message, endpoint_type, .since = 1, .absent = ENDPOINTS_OF_BROKERS),
          FIELD(message, wants_fenced, .since = 2));
LAYOUT(broker, FIELD(broker, shown.id), FIELD(broker, shown.host), FIELD(broker, shown.port),
       FIELD(broker, shown.rack, .nullable = true), FIELD(broker, fenced, .since = 2));
LAYOUT_AS(response, message, FIELD(message, throttle_time_ms), FIELD(message, error),
          FIELD(message, error_message, .nullable = true),
          FIELD(message, endpoint_type, .since = 1), FIELD(message, cluster_id),
          FIELD(message, controller), ARRAY(message, brokers, .of = &broker_layout),
          FIELD(message, operations));

/* As in Metadata, the authorized operations are not given, since access keys are not ACLs. */
static void describe(struct kafka_job *job)
{
    const struct message *request = job->request;
    struct message *response = job->response;
    *response = (struct message){.endpoint_type = ENDPOINTS_OF_BROKERS,
                                 .controller = -1,
                                 .operations = INT32_MIN,
                                 .cluster_id = kafka_cluster_id(job)};
    if (request->endpoint_type != ENDPOINTS_OF_BROKERS) {
        response->error = KAFKA_MISMATCHED_ENDPOINT_TYPE;
        response->error_message = slice_of_text("shardq has no controllers; ask for its brokers");
        return;
    }
    struct kafka_brokers brokers = kafka_brokers(job);
    KAFKA_RESIZE(job, &response->brokers, brokers.count);
    for (size_t i = 0; i < brokers.count; i++)
        response->brokers.items[i].shown = brokers.items[i];
    if (brokers.count)
        response->controller = brokers.items[0].id;
}

const struct kafka_api kafka_describe_cluster_api = {
    .name = "DescribeCluster",
    .key = 60,
    .newest = 2,
    .request = &request_layout,
    .response = &response_layout,
    .start = describe,
};
