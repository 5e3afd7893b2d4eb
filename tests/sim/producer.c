#include "tests/sim/producer.h"

#include "proto/limits.h"
#include "tests/sim/paging.h"

#include <stdio.h>

enum {
    TENANTS = 3,
    MOST_IN_BATCH = 12,
    MOST_IN_FLIGHT = 6,
    DEDUP_IDS = 12,
    AMPLE_MEMORY_BYTES = 1 << 20,
    RETRY_PAUSE_US = 200000,
};

struct batch {
    struct caller caller;
    struct producer *producer;
    uint32_t partition;
    uint32_t first, count; /* its messages in the model */
    uint64_t sent_tick, answered_tick;
    bool after_faults;
    bool refused;
    const struct message *first_message;
    uint64_t first_seq; /* 0 unless it has stored a message */
};

struct producer {
    struct client *client;
    struct queue_model *queue;
    struct producer_style style;
    VECTOR(struct batch *) batches;
    uint32_t in_flight;
    bool done;
};

static void check_pair(struct world *world, const struct batch *earlier, const struct batch *later)
{
    if (earlier->partition != later->partition || !later->first_seq ||
        earlier->first_message->forfeited)
        return;
    REQUIRE(world, earlier->first_seq < later->first_seq,
            "message %u is stored after %u, which its producer sent later", earlier->first,
            later->first);
    REQUIRE(world, !earlier->refused || earlier->answered_tick < later->sent_tick,
            "message %u slipped past %u, which was refused", later->first, earlier->first);
}

static void check_pipeline(struct world *world, const struct batch *batch)
{
    VECTOR_EACH (other, &batch->producer->batches) {
        if ((*other)->first < batch->first)
            check_pair(world, *other, batch);
        else if ((*other)->first > batch->first)
            check_pair(world, batch, *other);
    }
}

static void batch_stored(struct world *world, struct batch *batch,
                         const struct client_result *result)
{
    const Wire__Enqueued *enqueued = result->answers->response->enqueued;
    struct queue_model *queue =
        workload_answering(world, batch->producer->queue, result, batch->sent_tick);
    model_enqueued(world, &queue->partitions[batch->partition], batch->first, batch->count,
                   enqueued);
    if (enqueued->n_duplicate_indexes < batch->count)
        batch->first_seq = enqueued->first_seq;
    batch->producer->done |= batch->after_faults && !batch->first_message->forfeited;
}

/* A batch of nothing but duplicates leaves no trace in the log. If its answer is lost and its ids
 * then leave the window, the next owner cannot say what became of it. */
static bool may_be_forgotten(const struct world *world, const struct producer *producer)
{
    return client_excused(producer->client) ||
           (producer->queue->sent_only_dedup_ids &&
            (world->shape.wrong_clocks || world_has(world, FEATURE_SHORT_DEDUP_WINDOW)));
}

static void batch_finished(struct world *world, struct caller *caller,
                           const struct client_result *result)
{
    struct batch *batch = (struct batch *)caller;
    struct producer *producer = batch->producer;
    const struct shape *shape = &world->shape;
    batch->answered_tick = world_tick(world);
    producer->in_flight--;
    world->workload->open_calls--;
    bool may_be_full = shape->fault_weights[FAULT_FULL_DISK] ||
                       producer->queue->settings.max_bytes ||
                       (producer->style.dedup_ids && shape->upgrades &&
                        shape->max_memory_bytes < AMPLE_MEMORY_BYTES);
    /* Those behind a batch of unknown outcome are refused, if they cannot have run. */
    bool forgotten = may_be_forgotten(world, producer);
    /* After a lost attempt a client calls any refusal unknown. This one comes after the session's
     * answers are consulted, so the model holds it to being a refusal. */
    bool full = result->status == SHARDQ_FULL ||
                (result->status != SHARDQ_OK && strstr(result->error, " is full"));
    if (result->status != SHARDQ_OK && batch->first_message->forfeited) {
        TRACE(world, "the batch of message %u fails with the lost disks", batch->first);
    } else if (result->status == SHARDQ_OUTCOME_UNKNOWN && forgotten) {
        world->counters->enqueues_unknown++;
    } else if ((full && may_be_full) || (result->status == SHARDQ_UNAVAILABLE && forgotten)) {
        batch->refused = true;
        /* Its consumers may take nothing until the drain. */
        producer->done |= batch->after_faults && strstr(result->error, "--max-bytes");
        model_refused(world, batch->first, batch->count);
    } else if (!workload_excuses(producer->queue, result)) {
        REQUIRE_OK(world, result, "an enqueue");
        batch_stored(world, batch, result);
    }
    if (!producer->queue->by_name)
        check_pipeline(world, batch);
}

static void choose_key(struct world *world, const struct producer *producer,
                       struct message *message)
{
    uint32_t partitions = producer->queue->settings.partitions;
    if (!producer->style.keys || world_chance(world, 100))
        return;
    uint32_t number = (uint32_t)world_between(world, 1, producer->style.keys) * 10;
    uint32_t tenant = number / 10 % TENANTS;
    do
        snprintf(message->key, sizeof(message->key), "%u/%u", tenant, number++ % 1000);
    while (key_partition((const uint8_t *)message->key, strlen(message->key), partitions) !=
           message->partition->index);
}

struct batch_column {
    uint32_t sizes[MOST_IN_BATCH];
    struct buffer bytes;
};

static void add_value(struct batch_column *column, uint32_t row, struct slice value)
{
    column->sizes[row] = (uint32_t)value.size;
    buffer_append(&column->bytes, value.data, value.size);
}

static void start_call(struct world *world, struct batch *batch)
{
    struct batch_column bodies = {0}, keys = {0}, dedup_ids = {0};
    uint32_t delays_ms[MOST_IN_BATCH];
    bool delayed = false;
    for (uint32_t i = 0; i < batch->count; i++) {
        const struct message *message = world->model->messages.items[batch->first + i];
        add_value(&bodies, i, message->body);
        add_value(&keys, i, slice_of_text(message->key));
        add_value(&dedup_ids, i, slice_of_text(message->dedup_id));
        bool own_delay = message->delay_ms != batch->producer->queue->settings.delay_ms;
        delays_ms[i] = own_delay ? message->delay_ms : 0;
        delayed |= own_delay;
    }
    Wire__Batch columns = WIRE__BATCH__INIT;
    columns.n_body_sizes = batch->count;
    columns.body_sizes = bodies.sizes;
    columns.bodies = (ProtobufCBinaryData){bodies.bytes.size, bodies.bytes.data};
    columns.n_key_sizes = keys.bytes.size ? batch->count : 0;
    columns.key_sizes = keys.sizes;
    columns.keys = (ProtobufCBinaryData){keys.bytes.size, keys.bytes.data};
    columns.n_dedup_id_sizes = dedup_ids.bytes.size ? batch->count : 0;
    columns.dedup_id_sizes = dedup_ids.sizes;
    columns.dedup_ids = (ProtobufCBinaryData){dedup_ids.bytes.size, dedup_ids.bytes.data};
    columns.n_delays_ms = delayed ? batch->count : 0;
    columns.delays_ms = delays_ms;
    client_start(batch->producer->client, &batch->caller, &REQUEST(ENQUEUE, enqueue, &columns),
                 batch->producer->queue->name, batch->partition);
    buffer_free(&bodies.bytes);
    buffer_free(&keys.bytes);
    buffer_free(&dedup_ids.bytes);
}

static void send_batch(struct world *world, struct producer *producer)
{
    struct batch *batch = NEW(struct batch);
    *batch = (struct batch){.caller = {batch_finished},
                            .producer = producer,
                            .first = (uint32_t)world->model->messages.count,
                            .sent_tick = world_tick(world),
                            .after_faults = !world_faulty(world)};
    batch->partition = (uint32_t)world_between(world, 0, producer->queue->settings.partitions - 1);
    batch->count = ONE_OF(world, 1, 1, 1, 2, 3, 5, MOST_IN_BATCH);
    if (producer->style.for_pages && !batch->after_faults)
        batch->count = MOST_IN_BATCH;
    bool only_dedup_ids = true;
    for (uint32_t i = 0; i < batch->count; i++) {
        struct message *message =
            model_add_message(world, &producer->queue->partitions[batch->partition],
                              ONE_OF(world, 12, 12, 12, 40, 40, 200));
        choose_key(world, producer, message);
        message->batch = batch->first;
        message->delay_ms = producer->queue->settings.delay_ms;
        if (producer->style.delays && world_chance(world, 200))
            message->delay_ms = ONE_OF(world, 20, 200, 900);
        if (producer->style.dedup_ids && !batch->after_faults && world_chance(world, 400))
            snprintf(message->dedup_id, sizeof(message->dedup_id), "d%u",
                     (uint8_t)world_between(world, 1, DEDUP_IDS));
        only_dedup_ids &= message->dedup_id[0] != '\0';
    }
    producer->queue->sent_only_dedup_ids |= only_dedup_ids;
    batch->first_message = world->model->messages.items[batch->first];
    VECTOR_PUSH(&producer->batches, batch);
    producer->in_flight++;
    world->workload->open_calls++;
    start_call(world, batch);
}

static void batch_due(struct world *world, const struct event *event)
{
    struct producer *producer = event->subject;
    if (world_faulty(world) &&
        producer->in_flight < (producer->style.for_pages ? 1 : MOST_IN_FLIGHT))
        send_batch(world, producer);
}

void producer_burst(struct world *world, struct producer *producer)
{
    if (producer->style.for_pages ? !paging_lack(world)
                                  : producer->batches.count > 2 * (size_t)producer->style.batches)
        return;
    for (uint32_t left = ONE_OF(world, 1, 2, 3); left > 0; left--)
        workload_after(world, world_between(world, 0, world->shape.disk_us),
                       (struct event){.run = batch_due, .subject = producer});
}

static void turn_due(struct world *world, const struct event *event)
{
    struct producer *producer = event->subject;
    if (world_faulty(world)) {
        producer_burst(world, producer);
        uint64_t gap_us = 4 * MS * world->shape.faults_ms / producer->style.batches;
        uint64_t left_us = world->faults_end_us - world->now_us;
        uint64_t pause_us = world_between(world, 0, 2 * gap_us);
        workload_after(world, pause_us < left_us ? pause_us : left_us, *event);
    } else if (!producer->done) {
        if (!producer->in_flight)
            send_batch(world, producer);
        workload_after(world, RETRY_PAUSE_US, *event);
    }
}

struct producer *producer_create(struct world *world, struct client *client,
                                 struct queue_model *queue, struct producer_style style)
{
    struct producer *producer = NEW(struct producer);
    *producer = (struct producer){.client = client, .queue = queue, .style = style};
    workload_after(world, 0, (struct event){.run = turn_due, .subject = producer});
    return producer;
}

void producer_destroy(struct producer *producer)
{
    VECTOR_EACH (batch, &producer->batches)
        free(*batch);
    VECTOR_FREE(&producer->batches);
    free(producer);
}

bool producer_done(const struct producer *producer)
{
    return producer->done && !producer->in_flight;
}
