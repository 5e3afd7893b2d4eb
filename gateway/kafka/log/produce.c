/* Produce. Each partition's batch becomes one native batch, which is stored whole or not at all.
 * An idempotent producer's goes as a native `produce`, which the partition recognises if it comes
 * again. Any other goes as an enqueue, which the native session keeps in order and never repeats.
 *
 * Every setting of `acks` waits for the full quorum. With 0 there is just no response. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/log/streams.h"
#include "gateway/kafka/topics.h"

enum {
    REQUEST_RECORD_BYTES = 2 * LIMIT_BATCH_BYTES, /* once decompressed */
    AWAIT_MEMORY_MS = 2,
};

struct record_error {
    int32_t index;
    struct slice message;
};

/* A request's topics and partitions become those of its response. */
struct partition {
    int32_t index;
    struct slice records;
    int16_t error;
    int64_t base_offset, append_time_ms, log_start_offset;
    KAFKA_ARRAY(struct record_error) record_errors;
    struct slice message;
};

struct topic {
    struct slice name;
    KAFKA_ARRAY(struct partition) partitions;
};

struct message {
    struct slice transactional_id;
    int16_t acks;
    int32_t timeout_ms, throttle_time_ms;
    KAFKA_ARRAY(struct topic) topics;
};

LAYOUT_AS(sent_partition, partition, FIELD(partition, index),
          FIELD(partition, records, .bytes = true, .nullable = true));
LAYOUT_AS(sent_topic, topic, FIELD(topic, name),
          ARRAY(topic, partitions, .of = &sent_partition_layout));
LAYOUT_AS(request, message, FIELD(message, transactional_id, .since = 3, .nullable = true),
          FIELD(message, acks), FIELD(message, timeout_ms),
          ARRAY(message, topics, .of = &sent_topic_layout));

LAYOUT(record_error, FIELD(record_error, index), FIELD(record_error, message, .nullable = true));
LAYOUT(partition, FIELD(partition, index), FIELD(partition, error), FIELD(partition, base_offset),
       FIELD(partition, append_time_ms, .since = 2), FIELD(partition, log_start_offset, .since = 5),
       ARRAY(partition, record_errors, .since = 8, .of = &record_error_layout),
       FIELD(partition, message, .since = 8, .nullable = true));
LAYOUT(topic, FIELD(topic, name), ARRAY(topic, partitions, .of = &partition_layout));
LAYOUT_AS(response, message, ARRAY(message, topics, .of = &topic_layout),
          FIELD(message, throttle_time_ms, .since = 1));

/* One batch on its way to its partition. */
struct append {
    const char *queue;
    struct partition *partition;
    struct received_batch received;
    uint64_t stream; /* if its producer is idempotent */
    Wire__Batch batch;
    Wire__Produce produce;
    Wire__Request request;
    size_t call;
    bool pending; /* it has no outcome yet */
};

struct production {
    VECTOR(struct append *) appends;
    size_t held_bytes;
    bool repeated; /* the batches that were out of order have been sent a second time */
};

/* The memory of all the batches that are on their way. */
static const struct kafka_extension total_bytes = {.size = sizeof(size_t)};

static void fail(struct kafka_job *job, struct partition *partition, struct kafka_failure failure)
{
    partition->error = failure.error;
    partition->message = kafka_copy(job, slice_of_text(failure.message));
    /* Only the loss of its connection tells a producer that expects no response of a failure. */
    job->closes |= job->silent;
    if (failure.error == KAFKA_STORAGE_ERROR || job->silent)
        kafka_warn(job->gateway, "refused a batch from %s: %s", job->connection->host,
                   failure.message);
}

static void send_append(struct kafka_job *job, struct append *append)
{
    append->call =
        kafka_call_partition(job, &append->request, append->queue, append->partition->index);
    append->pending = true;
}

/* A batch whose numbers have been forgotten may or may not be stored. Kafka calls that out of order
 * too, since a producer takes DUPLICATE_SEQUENCE_NUMBER for a success. */
static void take_verdict(struct kafka_job *job, struct append *append, const Wire__Produced *answer)
{
    const struct production *production = job->state;
    stream_answered(job, append->stream);
    if (answer->verdict == WIRE__PRODUCED__VERDICT__STORED)
        append->partition->base_offset = (int64_t)answer->first_seq;
    else if (answer->verdict == WIRE__PRODUCED__VERDICT__OLD_EPOCH)
        fail(
            job, append->partition,
            (struct kafka_failure){KAFKA_INVALID_PRODUCER_EPOCH, "the producer has a later epoch"});
    else if (answer->verdict == WIRE__PRODUCED__VERDICT__OUT_OF_ORDER && !production->repeated)
        append->pending = true;
    else
        fail(job, append->partition,
             (struct kafka_failure){KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER,
                                    "the batch does not follow the producer's last one"});
}

static void take_outcome(struct kafka_job *job, struct append *append)
{
    const struct client_result *result = job_result(&job->core, append->call);
    bool idempotent = append->received.producer_id >= 0;
    append->pending = false;
    if (result->status != SHARDQ_OK) {
        fail(job, append->partition, kafka_change_failure(result));
        if (idempotent)
            stream_failed(job, append->stream, append->received.sequence);
    } else if (idempotent) {
        take_verdict(job, append, result->answers->response->produced);
    } else {
        append->partition->base_offset = (int64_t)result->answers->response->enqueued->first_seq;
    }
}

static void take_outcomes(struct kafka_job *job);

/* The batch that was missing may be an earlier one of this connection, which the gateway was still
 * retrying. A producer whose first batch in flight is called out of order starts a new epoch, and
 * may then write duplicates, so that is said only once the earlier ones have ended. */
static void send_again(struct kafka_job *job)
{
    struct production *production = job->state;
    if (!kafka_await_earlier(job)) {
        kafka_then(job, send_again);
        return;
    }
    production->repeated = true;
    VECTOR_EACH (append, &production->appends)
        if ((*append)->pending)
            send_append(job, *append);
    kafka_then(job, take_outcomes);
}

static void take_outcomes(struct kafka_job *job)
{
    struct production *production = job->state;
    VECTOR_EACH (append, &production->appends) {
        if ((*append)->pending)
            take_outcome(job, *append);
        if ((*append)->pending)
            kafka_then(job, send_again);
    }
}

static void prepare_request(struct append *append)
{
    const struct received_batch *received = &append->received;
    append->batch = batch_builder_view(&received->builder);
    if (received->producer_id < 0) {
        append->request = (Wire__Request)REQUEST_OF(ENQUEUE, enqueue, &append->batch);
        return;
    }
    wire__produce__init(&append->produce);
    append->produce.batch = &append->batch;
    append->produce.producer = (uint64_t)received->producer_id;
    append->produce.epoch = (uint32_t)received->epoch;
    append->produce.sequence = (uint32_t)received->sequence;
    append->request = (Wire__Request)REQUEST_OF(PRODUCE, produce, &append->produce);
}

static struct kafka_failure check(struct kafka_job *job, const struct topic *topic)
{
    const struct message *request = job->request;
    const struct production *production = job->state;
    if (request->acks < -1 || request->acks > 1)
        return (struct kafka_failure){KAFKA_INVALID_REQUIRED_ACKS, "acks must be 0, 1 or all"};
    if (production->appends.count == KAFKA_REQUEST_PARTITIONS)
        return (struct kafka_failure){KAFKA_INVALID_REQUEST,
                                      "a request may write to at most 4096 partitions"};
    return kafka_check_topic(job, topic->name);
}

/* Returns whether later batches may be sent before this one has ended. */
static bool start_append(struct kafka_job *job, const struct topic *topic,
                         struct partition *partition, size_t *room_bytes)
{
    struct production *production = job->state;
    partition->base_offset = partition->append_time_ms = partition->log_start_offset = -1;
    struct kafka_failure failure = check(job, topic);
    if (failure.error) {
        fail(job, partition, failure);
        return true;
    }
    struct append *append = kafka_allocate(job, 1, sizeof(*append));
    *append = (struct append){.queue = (const char *)topic->name.data, .partition = partition};
    VECTOR_PUSH(&production->appends, append);
    failure = records_read(partition->records, room_bytes, &append->received);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        production->held_bytes += append->received.builder.columns[i].capacity;

    enum stream_standing standing = STREAM_ESTABLISHED;
    if (!failure.error && append->received.producer_id >= 0) {
        append->stream = stream_id(topic->name, partition->index, &append->received);
        standing = stream_standing(job, append->stream, append->received.sequence);
    }
    if (standing == STREAM_BLOCKED)
        failure = (struct kafka_failure){KAFKA_NOT_LEADER_OR_FOLLOWER,
                                         "an earlier batch has failed; send that again first"};
    if (failure.error) {
        fail(job, partition, failure);
    } else {
        prepare_request(append);
        send_append(job, append);
    }
    /* A garbled batch is sent again. It cannot say whose it is, so nothing may run behind it. */
    job->closes |= append->received.garbled;
    return standing != STREAM_NEW && !job->closes;
}

static void start_appends(struct kafka_job *job)
{
    size_t *total = kafka_gateway_state(job->gateway, &total_bytes);
    if (*total > job->gateway->config.memory_bytes) {
        job_park(&job->core, kafka_now_ms(job) + AWAIT_MEMORY_MS);
        kafka_then(job, start_appends);
        return;
    }
    struct message *response = job->response;
    *response = *(const struct message *)job->request;
    job->silent = response->acks == 0;
    size_t room_bytes = REQUEST_RECORD_BYTES;
    bool overlaps = true;
    VECTOR_EACH (topic, &response->topics)
        VECTOR_EACH (partition, &topic->partitions)
            overlaps &= start_append(job, topic, partition, &room_bytes);
    *total += ((const struct production *)job->state)->held_bytes;
    kafka_drop_request_bytes(job);
    if (overlaps)
        kafka_allow_overlap(job);
    kafka_then(job, take_outcomes);
}

static void release(struct kafka_job *job)
{
    struct production *production = job->state;
    *(size_t *)kafka_gateway_state(job->gateway, &total_bytes) -= production->held_bytes;
    VECTOR_EACH (append, &production->appends)
        batch_builder_clear(&(*append)->received.builder, 0);
    VECTOR_FREE(&production->appends);
}

const struct kafka_api kafka_produce_api = {
    .name = "Produce",
    .key = 0,
    .newest = 8,
    .flexible_since = 9,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct production),
    .start = start_appends,
    .release = release,
};
