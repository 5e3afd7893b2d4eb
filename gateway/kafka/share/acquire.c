#include "gateway/kafka/share/acquire.h"

#include "gateway/kafka/records/records.h"
#include "gateway/kafka/topics.h"
#include "proto/binary.h"

enum {
    TAKE_WAIT_MS = 5000, /* a partition that is stuck holds up the others no longer */
    WATCH_MS = 10000,
    ERROR_PAUSE_MS = 200, /* clients repeat a failed fetch at once */
    FALSE_ALARM_PAUSE_MS = 5,
    MOST_FALSE_ALARMS = 20,
    LEAST_TAKE_BYTES = 64 << 10, /* all that a fetch asks for while memory is short */
};

/* ---- Watches */

struct watch {
    struct share_session *session;
    struct share_partition *partition;
};

static void wake_fetch(struct kafka_job *job)
{
    const struct watch *watch = job->state;
    const struct client_result *result = job_last_result(&job->core);
    if (result->status == SHARDQ_OK && !result->answers->response->count)
        watch->partition->false_alarms = 0;
    if (watch->session->request)
        job_wake(&watch->session->request->core);
}

static void await_messages(struct kafka_job *job)
{
    const struct watch *watch = job->state;
    Wire__Await *await = kafka_allocate(job, 1, sizeof(*await));
    wire__await__init(await);
    await->wait_ms = WATCH_MS;
    Wire__Request *request = kafka_allocate(job, 1, sizeof(*request));
    *request = (Wire__Request)REQUEST_OF(AWAIT, await, await);
    request->group = binary_of(slice_of_text(watch->session->group.text));
    kafka_call_partition(job, request, watch->partition->queue.text, watch->partition->index);
    kafka_then(job, wake_fetch);
}

/* A take can find nothing after an Await has found something: another member was quicker, or the
 * tenant is at its limit on leases. A pause that grows keeps the two from spinning. */
static void pause_watch(struct kafka_job *job)
{
    struct share_partition *partition = ((struct watch *)job->state)->partition;
    if (partition->false_alarms)
        job_park(&job->core,
                 kafka_now_ms(job) + (uint64_t)partition->false_alarms * FALSE_ALARM_PAUSE_MS);
    partition->false_alarms = MIN(partition->false_alarms + 1, MOST_FALSE_ALARMS);
    kafka_then(job, await_messages);
}

static void end_watch(struct kafka_job *job)
{
    ((struct watch *)job->state)->partition->watch = NULL;
}

static void start_watch(struct acquisition *self, struct kafka_job *job,
                        struct share_partition *partition)
{
    static const struct kafka_api watching = {
        .state_bytes = sizeof(struct watch), .start = pause_watch, .release = end_watch};
    if (partition->watch)
        return;
    partition->watch = kafka_spawn(job->gateway, &watching, job->connection);
    *(struct watch *)partition->watch->state = (struct watch){self->session, partition};
}

/* ---- What a take brings */

static void fail(struct acquisition *self, struct kafka_job *job, struct share_partition *partition,
                 enum kafka_error error, const char *message)
{
    partition->outcome.fetching =
        (struct kafka_failure){error, (const char *)kafka_copy(job, slice_of_text(message)).data};
    self->failed = true;
    self->until_ms = MIN(self->until_ms, kafka_now_ms(job) + ERROR_PAUSE_MS);
}

/* Clients expect only a few errors here. The member's next heartbeat makes a missing group. */
static enum kafka_error error_of_take(const struct client_result *result)
{
    enum kafka_error error = kafka_change_failure(result).error;
    if (error == KAFKA_GROUP_ID_NOT_FOUND)
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    return error == KAFKA_REQUEST_TIMED_OUT ? KAFKA_NOT_LEADER_OR_FOLLOWER : error;
}

static void list_acquired(struct share_outcome *outcome, const Wire__Messages *messages)
{
    int64_t offset = 0;
    for (size_t i = 0; i < messages->n_seq_steps; i++) {
        offset += (int64_t)messages->seq_steps[i];
        uint32_t earlier = messages->n_earlier_deliveries ? messages->earlier_deliveries[i] : 0;
        int16_t count = (int16_t)(MIN(earlier, INT16_MAX - 1) + 1);
        struct acquired_range *last = i ? &VECTOR_LAST(&outcome->acquired) : NULL;
        if (last && last->last + 1 == offset && last->delivery_count == count)
            last->last = offset;
        else
            VECTOR_PUSH(&outcome->acquired, (struct acquired_range){offset, offset, count});
    }
}

/* Every message that was leased is sent, whatever its size. To give one back would count as one of
 * its deliveries. */
static void hand_out(struct acquisition *self, struct kafka_job *job,
                     struct share_partition *partition, const struct client_result *result)
{
    const Wire__Messages *messages = result->answers->response->messages;
    leases_add(&partition->leases, result->queue_id + (uint64_t)partition->index, messages,
               kafka_now_ms(job));
    records_write(&partition->outcome.records, messages, SIZE_MAX, true);
    list_acquired(&partition->outcome, messages);
    partition->record_bytes = partition->outcome.records.size / messages->n_seq_steps;
    partition->false_alarms = 0;
    self->acquired += messages->n_seq_steps;
}

static void take_result(struct acquisition *self, struct kafka_job *job,
                        struct share_partition *partition, const struct client_result *result)
{
    if (result->status == SHARDQ_OK || result->answers)
        partition->attempt = 0;
    struct kafka_uuid topic_id = kafka_topic_id(job, result->queue_id);
    if (result->answers && memcmp(&topic_id, &partition->topic_id, sizeof(topic_id)) == 0) {
        hand_out(self, job, partition, result);
        return;
    }
    if (result->answers)
        fail(self, job, partition, KAFKA_UNKNOWN_TOPIC_ID, "the topic has been made again");
    else if (result->status != SHARDQ_OK)
        fail(self, job, partition, error_of_take(result), result->error);
    if (result->status == SHARDQ_DAMAGED)
        kafka_warn(job->gateway, "cannot deliver from %s: %s", partition->queue.text,
                   result->error);
    start_watch(self, job, partition);
}

/* ---- Taking */

/* What the takes of all fetches may bring. */
static const struct kafka_extension total_bytes = {.size = sizeof(size_t)};

/* Returns false, and reserves nothing, if the node has not that much to spare. */
static bool reserve(struct acquisition *self, struct kafka_job *job, size_t bytes)
{
    size_t *total = kafka_gateway_state(job->gateway, &total_bytes);
    *total -= self->reserved_bytes;
    self->reserved_bytes = *total + bytes <= job->gateway->config.memory_bytes ? bytes : 0;
    *total += self->reserved_bytes;
    return self->reserved_bytes == bytes;
}

static bool is_due(const struct acquisition *self, const struct kafka_job *job,
                   const struct share_partition *partition)
{
    if (!partition->fetched || partition->outcome.fetching.error)
        return false;
    if (kafka_now_ms(job) < self->until_ms)
        return !partition->watch;
    return !self->failed && !partition->outcome.asked && (!partition->watch || !self->waits);
}

static bool find_queue(struct acquisition *self, struct kafka_job *job,
                       struct share_partition *partition)
{
    struct native_name queue;
    if (!kafka_topic_name(job, partition->topic_id, &queue))
        fail(self, job, partition, KAFKA_UNKNOWN_TOPIC_ID, "there is no topic with that id");
    else if (!kafka_require(job, ACCESS_CONSUME, slice_of_text(queue.text), &self->session->group))
        fail(self, job, partition, KAFKA_TOPIC_AUTHORIZATION_FAILED,
             "the access key lacks the right to consume from that topic in this group");
    else
        partition->queue = queue;
    return !partition->outcome.fetching.error;
}

/* The partitions take turns, from one fetch to the next as well. */
static size_t choose_partitions(struct acquisition *self, struct kafka_job *job, size_t most)
{
    struct share_session *session = self->session;
    size_t count = 0;
    for (size_t i = 0; i < session->partitions.count && count < most; i++) {
        session->next_partition %= session->partitions.count;
        struct share_partition *partition = session->partitions.items[session->next_partition++];
        if (is_due(self, job, partition) && find_queue(self, job, partition))
            self->taking[count++] = partition;
    }
    return count;
}

/* A take has no limit in bytes, so one is turned into a count by the size of the last records. */
static size_t records_within(const struct share_partition *partition, size_t bytes)
{
    if (bytes >= LIMIT_ANSWER_BYTES)
        return SIZE_MAX;
    return partition->record_bytes ? MAX(bytes / partition->record_bytes, 1) : 1;
}

/* A take that is given up may have leased messages. The next one repeats its attempt, and so gets
 * those, where they would otherwise hold up their keys until their lease lapsed. */
static void take(struct acquisition *self, struct kafka_job *job, struct share_partition *partition,
                 size_t max_count)
{
    if (!partition->attempt)
        job->gateway->config.io.random(&partition->attempt, sizeof(partition->attempt));
    partition->outcome.asked = true;
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = (uint32_t)max_count;
    take.lease = take.key_by_key = true;
    take.attempt = partition->attempt;
    Wire__Request request = REQUEST_OF(TAKE, take, &take);
    request.group = binary_of(slice_of_text(self->session->group.text));
    job_call(&job->core, (struct client_request){.request = &request,
                                                 .queue = partition->queue.text,
                                                 .pinned = true,
                                                 .partition = (uint32_t)partition->index,
                                                 .one_answer = true});
}

static void start_takes(struct acquisition *self, struct kafka_job *job)
{
    size_t room = share_session_room(self->session);
    size_t records = MIN(self->max_records, room);
    size_t count = choose_partitions(self, job, MIN(records, TAKES_AT_ONCE));
    size_t bytes = self->max_bytes;
    if (!reserve(self, job, count * LIMIT_ANSWER_BYTES))
        bytes = MIN(bytes, LEAST_TAKE_BYTES);
    for (size_t i = 0; i < count; i++) {
        size_t fitting = records_within(self->taking[i], bytes / count);
        take(self, job, self->taking[i], MIN((records + i) / count, fitting));
    }
}

bool acquisition_step(struct acquisition *self, struct kafka_job *job)
{
    for (size_t call = 0; call < job->core.calls.count; call++)
        take_result(self, job, self->taking[call], job_result(&job->core, call));
    job_clear_calls(&job->core);
    bool revoked = gateway_keys(job->core.gateway) && !kafka_key(job->connection);
    if (self->acquired || kafka_must_hurry(job) || revoked)
        return true;
    start_takes(self, job);
    if (job->core.calls.count)
        job_limit_calls(&job->core, kafka_now_ms(job) + TAKE_WAIT_MS);
    else if (kafka_now_ms(job) < self->until_ms)
        job_park(&job->core, self->until_ms);
    else
        return true;
    return false;
}

void acquisition_end(struct acquisition *self, struct kafka_job *job)
{
    reserve(self, job, 0);
}
