/* Fetch. A pass reads each partition that may have something, a few at a time and without waiting.
 * If that gives less than the client's minimum, the job is parked until a watch ends or its wait is
 * over, and then makes another pass, which adds to what it has.
 *
 * There are no fetch sessions. Every response says so, and clients then send full requests. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/log/read_ahead.h"
#include "gateway/kafka/log/watches.h"
#include "gateway/kafka/records/records.h"
#include "gateway/kafka/topics.h"

enum {
    READS_AT_ONCE = 16,
    RESPONSE_BYTES = 4 << 20,
    LEAST_READ_BYTES = 64 << 10, /* and all that a fetch reads at once while memory is short */
    READ_WAIT_MS = 5000,         /* a partition that is stuck holds up the others no longer */
};

struct aborted_transaction {
    int64_t producer_id, first_offset;
};

/* A request's topics and partitions become those of its response. */
struct partition {
    int32_t index, leader_epoch, max_bytes, preferred_replica;
    int64_t offset, log_start_offset, high_watermark;
    int16_t error;
    KAFKA_ARRAY(struct aborted_transaction) aborted;
    struct slice records;

    struct log_position position; /* of the next read */
    struct buffer written;
    bool read_ahead; /* this pass has had its messages without a read */
};

struct topic {
    struct slice name;
    KAFKA_ARRAY(struct partition) partitions;
};

struct forgotten_topic {
    struct slice name;
    KAFKA_ARRAY(int32_t) partitions;
};

struct message {
    int32_t replica_id, max_wait_ms, min_bytes, max_bytes, session_id, session_epoch;
    int8_t isolation_level;
    KAFKA_ARRAY(struct topic) topics;
    KAFKA_ARRAY(struct forgotten_topic) forgotten;
    struct slice rack;
    int32_t throttle_time_ms;
    int16_t error;
};

LAYOUT_AS(asked_partition, partition, FIELD(partition, index),
          FIELD(partition, leader_epoch, .since = 9), FIELD(partition, offset),
          FIELD(partition, log_start_offset, .since = 5), FIELD(partition, max_bytes));
LAYOUT_AS(asked_topic, topic, FIELD(topic, name),
          ARRAY(topic, partitions, .of = &asked_partition_layout));
LAYOUT(forgotten_topic, FIELD(forgotten_topic, name), ARRAY(forgotten_topic, partitions));
LAYOUT_AS(request, message, FIELD(message, replica_id), FIELD(message, max_wait_ms),
          FIELD(message, min_bytes), FIELD(message, max_bytes), FIELD(message, isolation_level),
          FIELD(message, session_id, .since = 7), FIELD(message, session_epoch, .since = 7),
          ARRAY(message, topics, .of = &asked_topic_layout),
          ARRAY(message, forgotten, .since = 7, .of = &forgotten_topic_layout),
          FIELD(message, rack, .since = 11, .nullable = true));

LAYOUT(aborted_transaction, FIELD(aborted_transaction, producer_id),
       FIELD(aborted_transaction, first_offset));
/* Without transactions, the last stable offset, which follows the high watermark, is the same. */
LAYOUT(partition, FIELD(partition, index), FIELD(partition, error),
       FIELD(partition, high_watermark), FIELD(partition, high_watermark),
       FIELD(partition, log_start_offset, .since = 5),
       ARRAY(partition, aborted, .of = &aborted_transaction_layout),
       FIELD(partition, preferred_replica, .since = 11), FIELD(partition, records, .bytes = true));
LAYOUT(topic, FIELD(topic, name), ARRAY(topic, partitions, .of = &partition_layout));
LAYOUT_AS(response, message, FIELD(message, throttle_time_ms), FIELD(message, error, .since = 7),
          FIELD(message, session_id, .since = 7), ARRAY(message, topics, .of = &topic_layout));

struct reading {
    struct partition *partition;
    Wire__Read read;
    Wire__Request request;
};

struct fetch {
    VECTOR(struct partition *) partitions;
    size_t next; /* in this pass */
    struct reading readings[READS_AT_ONCE];
    size_t bytes, limit_bytes;
    size_t buffer_bytes; /* the capacity of what its partitions have written */
    size_t held_bytes;   /* its part of the node's */
    uint64_t until_ms;
    bool begun;  /* it waits for no reads ahead */
    bool urgent; /* there is an error to report, a record that did not fit, or no room to wait */
    bool behind; /* a read of this pass has stopped short of its partition's end */
};

/* A fetch holds its request, what it has written, and what its reads may bring. Returns whether the
 * node's fetches now hold too much. */
static bool hold(struct kafka_job *job, size_t bytes)
{
    struct fetch *fetch = job->state;
    size_t *total = fetch_memory_bytes(job->gateway);
    *total += bytes - fetch->held_bytes;
    fetch->held_bytes = bytes;
    return *total > job->gateway->config.memory_bytes;
}

static size_t room_for(const struct fetch *fetch, const struct partition *partition)
{
    size_t own = (size_t)MAX(partition->max_bytes, 0);
    return MIN(own - MIN(own, partition->written.size),
               fetch->limit_bytes - MIN(fetch->limit_bytes, fetch->bytes));
}

/* As in Kafka, the first record of a response is sent whatever its size, so that a consumer with a
 * small limit is never stuck. */
static size_t write_records(const struct fetch *fetch, struct partition *partition,
                            struct prepared_read *read)
{
    struct buffer *written = &partition->written;
    size_t room = room_for(fetch, partition);
    if (written->data || !read->record_count || read->records.size > room)
        return records_write(written, read->messages, written->size + room, !fetch->bytes);
    size_t count = read->record_count;
    *written = read->records;
    *read = (struct prepared_read){.messages = read->messages};
    return count;
}

static void take_messages(struct kafka_job *job, struct partition *partition,
                          struct prepared_read *read)
{
    struct fetch *fetch = job->state;
    const Wire__Messages *messages = read->messages;
    struct buffer *written = &partition->written;
    size_t before = written->size;
    fetch->buffer_bytes -= written->capacity;
    size_t count = write_records(fetch, partition, read);
    if (!messages->n_seq_steps && !before && messages->through == messages->tail &&
        messages->through >= (uint64_t)partition->offset)
        records_write_gap(written, (uint64_t)partition->offset, messages->through);
    if (!written->size)
        buffer_free(written);
    fetch->buffer_bytes += written->capacity;
    partition->records = buffer_slice(written);
    fetch->bytes += written->size - before;
    if (count < messages->n_seq_steps) {
        uint64_t seq = 0;
        for (size_t i = 0; i < count; i++)
            partition->position.next_seq = (seq += messages->seq_steps[i]) + 1;
        fetch->urgent = true;
        return;
    }
    partition->position.next_seq = messages->through + 1;
    if (messages->through < messages->tail)
        fetch->behind = true;
    else
        watch_begin(job, partition->position, messages->oldest_stored);
}

static enum kafka_error take_answer(struct kafka_job *job, struct partition *partition,
                                    struct prepared_read *read)
{
    const Wire__Messages *messages = read->messages;
    uint64_t seq = partition->position.next_seq;
    partition->high_watermark = (int64_t)messages->tail + 1;
    partition->log_start_offset = (int64_t)messages->oldest_stored;
    if (seq < messages->oldest_stored || seq > messages->tail + 1)
        return KAFKA_OFFSET_OUT_OF_RANGE;
    take_messages(job, partition, read);
    return KAFKA_NONE;
}

static void take_result(struct kafka_job *job, struct partition *partition,
                        const struct client_result *result)
{
    struct fetch *fetch = job->state;
    enum kafka_error error = kafka_partition_failure(result).error;
    if (result->status == SHARDQ_DAMAGED)
        kafka_warn(job->gateway, "cannot fetch from %s: %s", partition->position.queue,
                   result->error);
    if (!error)
        error =
            take_answer(job, partition,
                        &(struct prepared_read){.messages = result->answers->response->messages});
    /* A client drops the records that come with an error. Its next fetch meets the error again. */
    if (!partition->written.size)
        partition->error = error == KAFKA_REQUEST_TIMED_OUT ? KAFKA_NOT_LEADER_OR_FOLLOWER : error;
    fetch->urgent |= error != KAFKA_NONE;
}

/* A fetch that does not wait asks the owner in any case, because a watch may be about to end. */
static bool is_idle(struct kafka_job *job, struct partition *partition)
{
    const struct message *request = job->request;
    uint64_t oldest_stored;
    if (request->max_wait_ms <= 0 || !watch_is_waiting(job, partition->position, &oldest_stored))
        return false;
    partition->high_watermark = (int64_t)partition->position.next_seq;
    partition->log_start_offset = (int64_t)oldest_stored;
    return true;
}

/* The reads share what is left of the response. */
static void start_reads(struct kafka_job *job)
{
    struct fetch *fetch = job->state;
    bool short_of_memory = hold(job, job->arena.used_bytes + fetch->buffer_bytes);
    size_t room = fetch->limit_bytes - MIN(fetch->limit_bytes, fetch->bytes);
    if (short_of_memory)
        room = fetch->bytes ? 0 : MIN(room, LEAST_READ_BYTES);
    size_t most = MIN((room + LEAST_READ_BYTES - 1) / LEAST_READ_BYTES, READS_AT_ONCE);
    fetch->urgent |= !most || (short_of_memory && job->arena.used_bytes > LEAST_READ_BYTES);
    size_t count = 0;
    while (fetch->next < fetch->partitions.count && count < most) {
        struct partition *partition = fetch->partitions.items[fetch->next++];
        if (!partition->error && !partition->read_ahead && !is_idle(job, partition))
            fetch->readings[count++].partition = partition;
        partition->read_ahead = false;
    }
    for (struct reading *each = fetch->readings; each < fetch->readings + count; each++) {
        struct log_position position = each->partition->position;
        wire__read__init(&each->read);
        each->read.first_seq = position.next_seq;
        each->read.max_bytes =
            (uint32_t)MAX(MIN(room_for(fetch, each->partition), room / count), 1);
        each->request = (Wire__Request)REQUEST_OF(READ, read, &each->read);
        kafka_call_partition(job, &each->request, position.queue, position.partition);
        hold(job, fetch->held_bytes + each->read.max_bytes);
    }
}

static void read_ahead(struct kafka_job *job)
{
    struct fetch *fetch = job->state;
    hold(job, 0);
    VECTOR_EACH (each, &fetch->partitions) {
        const struct partition *partition = *each;
        if (partition->written.size >= LEAST_READ_BYTES &&
            (int64_t)partition->position.next_seq < partition->high_watermark)
            read_ahead_begin(
                job, partition->position,
                MIN((size_t)MAX(partition->max_bytes, 1), 2 * partition->written.size));
    }
}

static void advance(struct kafka_job *job)
{
    const struct message *request = job->request;
    struct fetch *fetch = job->state;
    for (size_t call = 0; call < job->core.calls.count; call++)
        take_result(job, fetch->readings[call].partition, job_result(&job->core, call));
    job_clear_calls(&job->core);
    start_reads(job);
    if (job->core.calls.count) {
        job_limit_calls(&job->core, kafka_now_ms(job) + READ_WAIT_MS);
        kafka_then(job, advance);
        return;
    }
    if (fetch->urgent || (int64_t)fetch->bytes >= request->min_bytes || kafka_must_hurry(job) ||
        kafka_now_ms(job) >= fetch->until_ms) {
        read_ahead(job);
        return;
    }
    if (!watches_any_ended(job->connection) && !fetch->behind)
        job_park(&job->core, fetch->until_ms);
    fetch->next = 0;
    fetch->behind = false;
    kafka_then(job, advance);
}

static void take_reads_ahead(struct kafka_job *job)
{
    struct fetch *fetch = job->state;
    if (!reads_ahead_await(job)) {
        kafka_then(job, take_reads_ahead);
        return;
    }
    VECTOR_EACH (each, &fetch->partitions) {
        struct partition *partition = *each;
        struct prepared_read *read =
            partition->error ? NULL : read_ahead_find(job, partition->position);
        partition->read_ahead = read && !take_answer(job, partition, read);
    }
    reads_ahead_end(job->connection);
    fetch->begun = true;
    advance(job);
}

/* Offsets begin at 1. A client that asks for 0 means the beginning, and gets that while it lasts.
 */
static void add_partition(struct kafka_job *job, const struct topic *topic,
                          struct partition *partition)
{
    struct fetch *fetch = job->state;
    partition->error = kafka_check_topic(job, topic->name).error;
    if (!partition->error && partition->offset < 0)
        partition->error = KAFKA_OFFSET_OUT_OF_RANGE;
    partition->offset = MAX(partition->offset, 1);
    partition->position = (struct log_position){(const char *)topic->name.data, partition->index,
                                                (uint64_t)partition->offset};
    partition->high_watermark = partition->log_start_offset = partition->preferred_replica = -1;
    fetch->urgent |= partition->error != KAFKA_NONE;
    VECTOR_PUSH(&fetch->partitions, partition);
}

static void begin(struct kafka_job *job)
{
    const struct message *request = job->request;
    struct message *response = job->response;
    struct fetch *fetch = job->state;
    if (request->session_id) {
        response->error = KAFKA_FETCH_SESSION_ID_NOT_FOUND;
        return;
    }
    kafka_drop_request_bytes(job);
    response->topics = request->topics;
    fetch->limit_bytes = (size_t)MIN(MAX(request->max_bytes, 1), RESPONSE_BYTES);
    fetch->until_ms =
        kafka_now_ms(job) + (uint64_t)MIN(MAX(request->max_wait_ms, 0), LIMIT_WAIT_MS);
    VECTOR_EACH (topic, &response->topics)
        VECTOR_EACH (partition, &topic->partitions)
            add_partition(job, topic, partition);
    watches_notify(job->connection, job);
    take_reads_ahead(job);
}

static void release(struct kafka_job *job)
{
    struct fetch *fetch = job->state;
    watches_notify(job->connection, NULL);
    if (!fetch->begun)
        reads_ahead_end(job->connection);
    hold(job, 0);
    VECTOR_EACH (partition, &fetch->partitions)
        buffer_free(&(*partition)->written);
    VECTOR_FREE(&fetch->partitions);
}

const struct kafka_api kafka_fetch_api = {
    .name = "Fetch",
    .key = 1,
    .oldest = 4,
    .newest = 11,
    .flexible_since = 12,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct fetch),
    .start = begin,
    .release = release,
};
