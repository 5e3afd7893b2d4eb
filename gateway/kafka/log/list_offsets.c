/* ListOffsets: a partition's earliest offset, its next one, or the first at or after a time. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/records/record.h"
#include "gateway/kafka/topics.h"

enum {
    LATEST = -1,
    EARLIEST = -2,
    CALLS_AT_ONCE = 16,
};

/* A request's topics and partitions become those of its response. */
struct partition {
    int32_t index, leader_epoch;
    int64_t timestamp_ms, offset;
    int16_t error;
    int64_t asked; /* the request's timestamp */
};

struct topic {
    struct slice name;
    KAFKA_ARRAY(struct partition) partitions;
};

struct message {
    int32_t replica_id, throttle_time_ms;
    int8_t isolation_level;
    KAFKA_ARRAY(struct topic) topics;
};

LAYOUT_AS(asked_partition, partition, FIELD(partition, index),
          FIELD(partition, leader_epoch, .since = 4), FIELD(partition, timestamp_ms));
LAYOUT_AS(asked_topic, topic, FIELD(topic, name),
          ARRAY(topic, partitions, .of = &asked_partition_layout));
LAYOUT_AS(request, message, FIELD(message, replica_id), FIELD(message, isolation_level, .since = 2),
          ARRAY(message, topics, .of = &asked_topic_layout));

LAYOUT(partition, FIELD(partition, index), FIELD(partition, error), FIELD(partition, timestamp_ms),
       FIELD(partition, offset), FIELD(partition, leader_epoch, .since = 4));
LAYOUT(topic, FIELD(topic, name), ARRAY(topic, partitions, .of = &partition_layout));
LAYOUT_AS(response, message, FIELD(message, throttle_time_ms, .since = 2),
          ARRAY(message, topics, .of = &topic_layout));

struct progress {
    size_t topic, partition;                 /* the next to ask */
    struct partition *asking[CALLS_AT_ONCE]; /* for each call */
};

static void take_answer(struct partition *partition, const Wire__Response *answer)
{
    int64_t asked = partition->asked;
    if (asked < 0) {
        const Wire__PartitionState *state = answer->partition;
        partition->offset = (int64_t)(asked == LATEST ? state->tail + 1 : state->oldest_stored);
        return;
    }
    const Wire__Messages *found = answer->messages;
    struct batch_row row;
    if (found->n_seq_steps && batch_next(&(struct batch_cursor){.batch = found->batch}, &row)) {
        partition->offset = (int64_t)found->seq_steps[0];
        partition->timestamp_ms = kafka_record_load(&row, found->time_steps[0]).timestamp_ms;
    }
}

static const Wire__Request *question(struct kafka_job *job, int64_t timestamp_ms)
{
    static const Wire__Empty empty = WIRE__EMPTY__INIT;
    static const Wire__Request describe = REQUEST_OF(DESCRIBE, describe, (Wire__Empty *)&empty);
    if (timestamp_ms < 0)
        return &describe;
    Wire__Read *read = kafka_allocate(job, 1, sizeof(*read));
    wire__read__init(read);
    read->max_count = 1;
    read->from_time_ms = (uint64_t)timestamp_ms;
    Wire__Request *request = kafka_allocate(job, 1, sizeof(*request));
    *request = (Wire__Request)REQUEST_OF(READ, read, read);
    return request;
}

static void ask(struct kafka_job *job, const struct topic *topic, struct partition *partition)
{
    partition->asked = partition->timestamp_ms;
    partition->timestamp_ms = partition->offset = partition->leader_epoch = -1;
    if (partition->asked < EARLIEST)
        partition->error = KAFKA_UNSUPPORTED_VERSION;
    else
        partition->error = kafka_check_topic(job, topic->name).error;
    if (partition->error)
        return;
    struct progress *progress = job->state;
    size_t call = kafka_call_partition(job, question(job, partition->asked),
                                       (const char *)topic->name.data, partition->index);
    progress->asking[call] = partition;
}

/* A look-up by time brings a whole message, so the partitions are asked a few at a time. */
static void advance(struct kafka_job *job)
{
    struct progress *progress = job->state;
    for (size_t call = 0; call < job->core.calls.count; call++) {
        const struct client_result *result = job_result(&job->core, call);
        progress->asking[call]->error = kafka_partition_failure(result).error;
        if (result->status == SHARDQ_OK)
            take_answer(progress->asking[call], result->answers->response);
    }
    job_clear_calls(&job->core);
    struct message *response = job->response;
    *response = *(const struct message *)job->request;
    while (progress->topic < response->topics.count && job->core.calls.count < CALLS_AT_ONCE) {
        const struct topic *topic = &response->topics.items[progress->topic];
        if (progress->partition < topic->partitions.count) {
            ask(job, topic, &topic->partitions.items[progress->partition++]);
        } else {
            progress->topic++;
            progress->partition = 0;
        }
    }
    if (job->core.calls.count)
        kafka_then(job, advance);
}

const struct kafka_api kafka_list_offsets_api = {
    .name = "ListOffsets",
    .key = 2,
    .oldest = 1,
    .newest = 5,
    .flexible_since = 6,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct progress),
    .start = advance,
};
