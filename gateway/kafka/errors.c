#include "gateway/kafka/errors.h"

/* Whatever may pass becomes an error that Kafka's clients retry. Of those, only a time-out tells a
 * producer that its batch may have been stored. */
enum kafka_error kafka_error_of(shardq_status status)
{
    switch (status) {
    case SHARDQ_OK:
        return KAFKA_NONE;
    case SHARDQ_OUTCOME_UNKNOWN:
        return KAFKA_REQUEST_TIMED_OUT;
    case SHARDQ_UNAVAILABLE:
    case SHARDQ_INTERRUPTED:
    case SHARDQ_NO_MEMORY:
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    case SHARDQ_INVALID:
        return KAFKA_INVALID_REQUEST;
    case SHARDQ_TOO_LARGE:
        return KAFKA_MESSAGE_TOO_LARGE;
    case SHARDQ_NO_QUEUE:
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    case SHARDQ_NO_GROUP:
        return KAFKA_GROUP_ID_NOT_FOUND;
    case SHARDQ_EXISTS:
        return KAFKA_TOPIC_ALREADY_EXISTS;
    case SHARDQ_FULL:
    case SHARDQ_DAMAGED:
        return KAFKA_STORAGE_ERROR;
    case SHARDQ_UNSUPPORTED:
        return KAFKA_UNSUPPORTED_FOR_MESSAGE_FORMAT;
    case SHARDQ_DENIED:
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    case SHARDQ_STALE:
        return KAFKA_INVALID_RECORD_STATE;
    }
    return KAFKA_UNKNOWN_SERVER_ERROR;
}

struct kafka_failure kafka_partition_failure(const struct client_result *result)
{
    shardq_status status = result->status == SHARDQ_INVALID ? SHARDQ_NO_QUEUE : result->status;
    return (struct kafka_failure){kafka_error_of(status), status ? result->error : NULL};
}

struct kafka_failure kafka_change_failure(const struct client_result *result)
{
    if (result->status == SHARDQ_INVALID && result->queue_id)
        return (struct kafka_failure){KAFKA_POLICY_VIOLATION, result->error};
    return kafka_partition_failure(result);
}
