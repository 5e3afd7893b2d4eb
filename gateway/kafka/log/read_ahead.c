#include "gateway/kafka/log/read_ahead.h"

#include "gateway/kafka/records/records.h"
#include "gateway/kafka/topics.h"

#include <utlist.h>

enum {
    MOST_OF_A_CONNECTION = 16,
    COPIES = 2,    /* of each message: in the answer, and as a record */
    LIFE_MS = 250, /* for the read, and again for its answer */
};

/* The state of a background job, which is parked once it has its answer. */
struct read_ahead {
    struct read_ahead *prev, *next;
    struct reads_ahead *owner;
    struct kafka_job *job;
    struct native_name queue;
    int32_t partition;
    bool is_next; /* it is for the next fetch, and not for the one after */
    bool finished;
    Wire__Read read;
    Wire__Request request;
    struct prepared_read prepared;
};

struct reads_ahead {
    struct kafka_connection *connection;
    struct read_ahead *all;
    size_t count;
    struct kafka_job *waiting_fetch;
};

static void cancel_all(void *state)
{
    struct reads_ahead *reads = state;
    reads->waiting_fetch = NULL;
    while (reads->all)
        job_cancel(&reads->all->job->core);
}

static const struct kafka_extension extension = {sizeof(struct reads_ahead), cancel_all};
static const struct kafka_extension memory = {.size = sizeof(size_t)};

size_t *fetch_memory_bytes(struct kafka_gateway *gateway)
{
    return kafka_gateway_state(gateway, &memory);
}

static void expire(struct kafka_job *job)
{
    (void)job;
}

static void begin_successor(const struct read_ahead *self);

static void keep(struct kafka_job *job)
{
    struct read_ahead *self = job->state;
    const struct client_result *result = job_last_result(&job->core);
    struct prepared_read *prepared = &self->prepared;
    if (result->status == SHARDQ_OK) {
        prepared->messages = result->answers->response->messages;
        prepared->record_count =
            records_write(&prepared->records, prepared->messages, self->read.max_bytes, false);
    }
    if (!prepared->record_count)
        buffer_free(&prepared->records);
    self->finished = true;
    if (self->is_next)
        begin_successor(self);
    if (self->owner->waiting_fetch)
        job_wake(&self->owner->waiting_fetch->core);
    job_park(&job->core, kafka_now_ms(job) + LIFE_MS);
    kafka_then(job, expire);
}

static void start(struct kafka_job *job)
{
    struct read_ahead *self = job->state;
    kafka_call_partition(job, &self->request, self->queue.text, self->partition);
    job_limit_calls(&job->core, kafka_now_ms(job) + LIFE_MS);
    kafka_then(job, keep);
}

static void release(struct kafka_job *job)
{
    struct read_ahead *self = job->state;
    DL_DELETE(self->owner->all, self);
    self->owner->count--;
    *fetch_memory_bytes(job->gateway) -= (size_t)COPIES * self->read.max_bytes;
    buffer_free(&self->prepared.records);
}

static const struct kafka_api reading_ahead = {
    .state_bytes = sizeof(struct read_ahead), .start = start, .release = release};

static struct read_ahead *find(const struct reads_ahead *reads, struct log_position position)
{
    struct read_ahead *each = reads->all;
    while (each &&
           (each->read.first_seq != position.next_seq || each->partition != position.partition ||
            strcmp(each->queue.text, position.queue) != 0))
        each = each->next;
    return each;
}

/* NULL if the node's fetches would then hold more than `limit_bytes`. */
static struct read_ahead *begin(struct kafka_gateway *gateway, struct reads_ahead *reads,
                                struct log_position position, size_t max_bytes, size_t limit_bytes)
{
    size_t *used_bytes = fetch_memory_bytes(gateway);
    if (reads->count == MOST_OF_A_CONNECTION || *used_bytes + COPIES * max_bytes > limit_bytes)
        return NULL;
    struct kafka_job *job = kafka_spawn(gateway, &reading_ahead, reads->connection);
    struct read_ahead *self = job->state;
    *self = (struct read_ahead){.owner = reads,
                                .job = job,
                                .partition = position.partition,
                                .read = WIRE__READ__INIT,
                                .request = REQUEST_OF(READ, read, &self->read)};
    kafka_queue_name(slice_of_text(position.queue), &self->queue);
    self->read.first_seq = position.next_seq;
    self->read.max_bytes = (uint32_t)max_bytes;
    DL_APPEND(reads->all, self);
    reads->count++;
    *used_bytes += COPIES * max_bytes;
    return self;
}

/* It leaves half of the memory and of the connection's places to the reads that are needed sooner.
 */
static void begin_successor(const struct read_ahead *self)
{
    const struct prepared_read *prepared = &self->prepared;
    struct log_position position = {self->queue.text, self->partition, 1};
    for (size_t i = 0; i < prepared->record_count; i++)
        position.next_seq += prepared->messages->seq_steps[i];
    struct kafka_gateway *gateway = self->job->gateway;
    if (prepared->record_count && position.next_seq <= prepared->messages->tail &&
        self->owner->count < MOST_OF_A_CONNECTION / 2 && !find(self->owner, position))
        begin(gateway, self->owner, position, self->read.max_bytes,
              gateway->config.memory_bytes / 2);
}

void read_ahead_begin(struct kafka_job *fetch, struct log_position position, size_t max_bytes)
{
    if (kafka_must_hurry(fetch))
        return;
    struct reads_ahead *reads = kafka_connection_state(fetch->connection, &extension);
    reads->connection = fetch->connection;
    struct read_ahead *self = find(reads, position);
    if (self && self->finished && !self->prepared.messages) {
        job_cancel(&self->job->core);
        self = NULL;
    }
    if (!self)
        self =
            begin(fetch->gateway, reads, position, max_bytes, fetch->gateway->config.memory_bytes);
    if (!self)
        return;
    self->is_next = true;
    if (!self->finished)
        return;
    if (self->job->core.parked)
        job_park(&self->job->core, kafka_now_ms(fetch) + LIFE_MS);
    begin_successor(self);
}

bool reads_ahead_await(struct kafka_job *fetch)
{
    struct reads_ahead *reads = kafka_connection_state(fetch->connection, &extension);
    for (const struct read_ahead *each = reads->all; each; each = each->next) {
        if (!each->is_next || each->finished || kafka_must_hurry(fetch))
            continue;
        reads->waiting_fetch = fetch;
        job_park(&fetch->core, kafka_now_ms(fetch) + LIFE_MS);
        return false;
    }
    return true;
}

struct prepared_read *read_ahead_find(struct kafka_job *fetch, struct log_position position)
{
    struct read_ahead *self = find(kafka_connection_state(fetch->connection, &extension), position);
    if (!self || !self->prepared.messages ||
        !kafka_allows(fetch, ACCESS_CONSUME, slice_of_text(position.queue)))
        return NULL;
    self->is_next = true;
    return &self->prepared;
}

void reads_ahead_end(struct kafka_connection *connection)
{
    struct reads_ahead *reads = kafka_connection_state(connection, &extension);
    reads->waiting_fetch = NULL;
    struct read_ahead *each, *next;
    DL_FOREACH_SAFE (reads->all, each, next)
        if (each->is_next)
            job_cancel(&each->job->core);
}
