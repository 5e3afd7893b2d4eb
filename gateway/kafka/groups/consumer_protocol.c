/* ConsumerGroupHeartbeat, of the protocol in which the broker assigns partitions (KIP-848). It gets
 * the error of a Kafka broker that has that protocol turned off, with the remedy. */
#include "gateway/kafka/apis.h"

struct owned {
    struct kafka_uuid topic_id;
    KAFKA_ARRAY(int32_t) partitions;
};
LAYOUT(owned, FIELD(owned, topic_id), ARRAY(owned, partitions));

struct request {
    struct slice group_id, member_id, instance_id, rack, pattern, assignor;
    int32_t member_epoch, rebalance_timeout_ms;
    KAFKA_ARRAY(struct slice) topics;
    KAFKA_ARRAY(struct owned) owned;
};
LAYOUT(request, FIELD(request, group_id), FIELD(request, member_id), FIELD(request, member_epoch),
       FIELD(request, instance_id, .nullable = true), FIELD(request, rack, .nullable = true),
       FIELD(request, rebalance_timeout_ms), ARRAY(request, topics, .nullable = true),
       FIELD(request, pattern, .since = 1, .nullable = true),
       FIELD(request, assignor, .nullable = true),
       ARRAY(request, owned, .nullable = true, .of = &owned_layout));

struct response {
    int32_t throttle_time_ms, member_epoch, heartbeat_interval_ms;
    int16_t error;
    struct slice message, member_id;
    int8_t has_assignment; /* -1 stands for a struct that is null */
};
LAYOUT(response, FIELD(response, throttle_time_ms), FIELD(response, error),
       FIELD(response, message, .nullable = true), FIELD(response, member_id, .nullable = true),
       FIELD(response, member_epoch), FIELD(response, heartbeat_interval_ms),
       FIELD(response, has_assignment));

static void refuse(struct kafka_job *job)
{
    *(struct response *)job->response = (struct response){
        .error = KAFKA_UNSUPPORTED_VERSION,
        .message = slice_of_text("shardq has only classic groups; set group.protocol=classic"),
        .has_assignment = -1};
}

const struct kafka_api kafka_consumer_group_heartbeat_api = {
    .name = "ConsumerGroupHeartbeat",
    .key = 68,
    .newest = 1,
    .request = &request_layout,
    .response = &response_layout,
    .start = refuse,
};
