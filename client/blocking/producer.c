/* Enqueuing: one atomic batch at a time, or a pipelined stream.
 *
 * A producer gathers messages into a load, which has a batch for each partition. A load leaves when
 * it is full, or as soon as nothing is in flight, so batching needs no timer. Loads are reported in
 * order, each once all its batches are acknowledged. */
#include "base/timing.h"
#include "client/blocking/outgoing.h"

#include <stdio.h>
#include <utlist.h>

enum {
    LOAD_BYTES = 256 << 10,
    WINDOW_BYTES = 8 << 20,
    WINDOW_LOADS = 64,
    LOADS_A_SECOND = 10, /* at a queue's rate limit, which lets a batch of any size through whole */
    MESSAGE_OVERHEAD_BYTES = 8,
    RESULTS_AT_ONCE = 1024,
};

static shardq_status gather(shardq_client *client, struct batch_builder *builder,
                            const shardq_outgoing *messages, size_t count)
{
    /* Just past a limit is far enough for the batch to be refused. */
    size_t total = 0;
    for (size_t i = 0; i < count && i <= LIMIT_BATCH_MESSAGES && total <= LIMIT_BATCH_BYTES; i++) {
        size_t bytes;
        shardq_status status = outgoing_check(client, &messages[i], &bytes);
        if (status != SHARDQ_OK)
            return status;
        if (!outgoing_add(builder, &messages[i]))
            return client_out_of_memory(client);
        total += bytes;
    }
    return SHARDQ_OK;
}

shardq_status shardq_enqueue(shardq_client *client, const char *queue,
                             const shardq_outgoing *messages, size_t count,
                             shardq_enqueued *results)
{
    struct batch_builder builder = {0};
    struct holding holding = {0};
    shardq_status status = gather(client, &builder, messages, count);
    if (status == SHARDQ_OK && count) {
        Wire__Batch batch = batch_builder_view(&builder);
        Wire__Request request = REQUEST_OF(ENQUEUE, enqueue, &batch);
        const struct client_result *result;
        status = client_run(client, (struct client_request){.request = &request, .queue = queue},
                            &holding, &result);
        struct enqueued_cursor cursor = {.answer = status == SHARDQ_OK ? result->answers : NULL};
        for (size_t i = 0; cursor.answer && results && i < count; i++)
            results[i] = enqueued_next(&cursor);
    }
    holding_free(&holding);
    batch_builder_clear(&builder, 0);
    return status;
}

struct share {
    struct batch_builder builder;
    Wire__Batch batch;
    Wire__Request request;
    struct client_call *call;
    struct enqueued_cursor cursor;
};

struct load {
    struct load *prev, *next;
    size_t count;
    size_t bytes;
    struct buffer order;   /* each message's partition, if there are several */
    struct share shares[]; /* by partition */
};

struct shardq_producer {
    shardq_client *client;
    char queue[LIMIT_NAME_BYTES + 1];
    uint32_t partitions;
    size_t load_count; /* the most messages in a load */
    uint32_t spread;   /* modulo `partitions`, where the open load's keyless messages go */
    shardq_acknowledged *acknowledged;
    void *context;

    struct load *open;
    struct load *flying; /* oldest first */
    struct load *spare;
    size_t flying_loads, flying_bytes;
    uint64_t unacknowledged;
    uint64_t turned_in_tick;
    struct client_failure failure;
};

shardq_status shardq_producer_open(shardq_client *client, const char *queue,
                                   shardq_acknowledged *acknowledged, void *context,
                                   shardq_producer **opened)
{
    *opened = NULL;
    struct holding holding = {0};
    const Wire__Queue *found;
    shardq_status status = client_look_up(client, queue, true, &holding, &found);
    uint32_t partitions = status == SHARDQ_OK ? found->settings->partitions : 0;
    uint32_t rate = status == SHARDQ_OK ? found->settings->rate : 0;
    holding_free(&holding);
    if (status != SHARDQ_OK)
        return status;
    shardq_producer *producer = *opened = malloc(sizeof(*producer));
    if (!producer)
        return client_out_of_memory(client);
    *producer = (shardq_producer){.client = client,
                                  .partitions = partitions,
                                  .load_count = rate ? rate / LOADS_A_SECOND + 1 : SIZE_MAX,
                                  .spread = (uint32_t)sockets_now_ms(),
                                  .acknowledged = acknowledged,
                                  .context = context};
    (void)snprintf(producer->queue, sizeof(producer->queue), "%s", queue);
    return SHARDQ_OK;
}

static void empty_load(const shardq_producer *producer, struct load *load, size_t keep_bytes)
{
    for (uint32_t i = 0; i < producer->partitions; i++) {
        client_call_free(load->shares[i].call);
        load->shares[i].call = NULL;
        batch_builder_clear(&load->shares[i].builder, keep_bytes / producer->partitions);
    }
    load->count = load->bytes = load->order.size = 0;
}

static void free_loads(const shardq_producer *producer, struct load *loads)
{
    while (loads) {
        struct load *load = loads;
        loads = load->next;
        empty_load(producer, load, 0);
        free(load->order.data);
        free(load);
    }
}

void shardq_producer_close(shardq_producer *producer)
{
    if (!producer)
        return;
    free_loads(producer, producer->flying);
    free_loads(producer, producer->open);
    free_loads(producer, producer->spare);
    free(producer);
}

/* ---- Acknowledgements */

static void report(const shardq_producer *producer, struct load *load)
{
    for (uint32_t i = 0; i < producer->partitions; i++) {
        struct share *share = &load->shares[i];
        if (share->call)
            share->cursor =
                (struct enqueued_cursor){.answer = client_call_result(share->call)->answers};
    }
    shardq_enqueued results[RESULTS_AT_ONCE];
    for (size_t done = 0; done < load->count;) {
        size_t count = MIN(load->count - done, RESULTS_AT_ONCE);
        for (size_t i = 0; i < count; i++, done++) {
            size_t partition = load->order.size ? load->order.data[done] : 0;
            results[i] = enqueued_next(&load->shares[partition].cursor);
        }
        producer->acknowledged(producer->context, results, count);
    }
}

/* Whether every batch is acknowledged. Notes those that have failed. */
static bool landed(shardq_producer *producer, const struct load *load)
{
    bool all = true;
    for (uint32_t i = 0; i < producer->partitions; i++) {
        const struct share *share = &load->shares[i];
        const struct client_result *result = share->call ? client_call_result(share->call) : NULL;
        if (result && result->status != SHARDQ_OK)
            client_failure_note(&producer->failure, result->status, result->error);
        all &= !share->builder.count || (result && result->status == SHARDQ_OK);
    }
    return all;
}

/* Looks at every load, so that nothing is launched behind a batch that has failed. */
static void collect(shardq_producer *producer)
{
    struct load *load, *next;
    DL_FOREACH_SAFE (producer->flying, load, next) {
        if (!landed(producer, load) || load != producer->flying)
            continue;
        if (producer->acknowledged)
            report(producer, load);
        producer->unacknowledged -= load->count;
        producer->flying_bytes -= load->bytes;
        producer->flying_loads--;
        DL_DELETE(producer->flying, load);
        empty_load(producer, load, 3 * LOAD_BYTES);
        LL_PREPEND(producer->spare, load);
    }
}

/* Waits for all that is in flight, so that the failure is true of every unreported message. */
static shardq_status conclude(shardq_producer *producer)
{
    if (producer->failure.status == SHARDQ_OK)
        return SHARDQ_OK;
    for (struct load *load = producer->flying; load; load = load->next)
        for (uint32_t i = 0; i < producer->partitions; i++)
            if (load->shares[i].call)
                client_finish(producer->client, load->shares[i].call);
    collect(producer);
    for (struct load *load = producer->flying; load; load = load->next)
        for (uint32_t i = 0; i < producer->partitions; i++)
            if (load->shares[i].call && client_call_result(load->shares[i].call)->answers)
                producer->failure.status = SHARDQ_OUTCOME_UNKNOWN;
    return client_fail(producer->client, producer->failure.status, producer->failure.error);
}

/* ---- Sending */

static bool healthy(const shardq_producer *producer)
{
    return producer->failure.status == SHARDQ_OK;
}

static bool window_full(const shardq_producer *producer)
{
    return producer->flying_bytes >= WINDOW_BYTES || producer->flying_loads >= WINDOW_LOADS;
}

/* Starts the open load's calls, if the window has room. */
static void launch(shardq_producer *producer)
{
    struct load *load = producer->open;
    collect(producer);
    if (!load || !load->count || window_full(producer) || !healthy(producer))
        return;
    for (uint32_t i = 0; i < producer->partitions; i++) {
        struct share *share = &load->shares[i];
        if (!share->builder.count)
            continue;
        share->batch = batch_builder_view(&share->builder);
        share->request = (Wire__Request)REQUEST_OF(ENQUEUE, enqueue, &share->batch);
        share->call = client_start(producer->client,
                                   &(struct client_request){.request = &share->request,
                                                            .queue = producer->queue,
                                                            .borrowed = true,
                                                            .outwaits_rate_limit = true,
                                                            .pinned = true,
                                                            .partition = i,
                                                            .partitions = producer->partitions});
        if (!share->call)
            client_failure_note(&producer->failure, SHARDQ_NO_MEMORY, "out of memory");
    }
    DL_APPEND(producer->flying, load);
    producer->flying_loads++;
    producer->flying_bytes += load->bytes;
    producer->spread++;
    producer->open = NULL;
}

static bool turn(shardq_producer *producer, bool block, int fd)
{
    bool readable = client_turn(producer->client, block, fd);
    collect(producer);
    return readable;
}

static bool add(shardq_producer *producer, const shardq_outgoing *message, size_t bytes)
{
    if (!producer->open && producer->spare) {
        producer->open = producer->spare;
        producer->spare = producer->spare->next;
        producer->open->next = NULL;
    }
    if (!producer->open)
        producer->open =
            calloc(1, sizeof(struct load) + producer->partitions * sizeof(struct share));
    struct load *load = producer->open;
    if (!load)
        return false;
    uint32_t partition = 0;
    if (producer->partitions > 1) {
        shardq_bytes key = message->key.size ? message->key : message->dedup_id;
        partition = key.size ? key_partition(key.data, key.size, producer->partitions)
                             : producer->spread % producer->partitions;
        if (!buffer_try_append(&load->order, &(uint8_t){(uint8_t)partition}, 1))
            return false;
    }
    if (!outgoing_add(&load->shares[partition].builder, message))
        return false;
    load->count++;
    load->bytes += bytes + MESSAGE_OVERHEAD_BYTES;
    producer->unacknowledged++;
    return true;
}

/* True once in each tick of the coarse clock, which is cheap enough to read for every message. It
 * lets a slow sender learn of its acknowledgements, and a fast one make few system calls. */
static bool new_tick(shardq_producer *producer)
{
    uint64_t before = producer->turned_in_tick;
    producer->turned_in_tick = clock_ns(CLOCK_MONOTONIC_COARSE);
    return producer->turned_in_tick != before;
}

shardq_status shardq_producer_send(shardq_producer *producer, const shardq_outgoing *message)
{
    if (!healthy(producer))
        return conclude(producer);
    size_t bytes;
    shardq_status status = outgoing_check(producer->client, message, &bytes);
    if (status != SHARDQ_OK)
        return status;
    if (!add(producer, message, bytes)) {
        client_failure_note(&producer->failure, SHARDQ_NO_MEMORY, "out of memory");
        return conclude(producer);
    }
    if (new_tick(producer) && producer->flying)
        turn(producer, false, -1);
    if (producer->flying && producer->open->bytes < LOAD_BYTES &&
        producer->open->count < producer->load_count)
        return conclude(producer);
    for (launch(producer); producer->open && healthy(producer); launch(producer))
        turn(producer, true, -1);
    turn(producer, false, -1);
    return conclude(producer);
}

shardq_status shardq_producer_wait_readable(shardq_producer *producer, int fd)
{
    if (fd < 0)
        return client_fail(producer->client, SHARDQ_INVALID, "the input is not open");
    /* While input is waiting and batches are in flight, the open load goes on filling. */
    bool readable = turn(producer, false, fd);
    if (readable && !producer->flying) {
        launch(producer);
        turn(producer, false, -1);
    }
    while (!readable && healthy(producer) && !producer->client->interrupted) {
        launch(producer);
        readable = healthy(producer) && turn(producer, true, fd);
    }
    if (healthy(producer) && producer->client->interrupted)
        return client_fail(producer->client, SHARDQ_INTERRUPTED, "interrupted");
    return conclude(producer);
}

shardq_status shardq_producer_wait(shardq_producer *producer, uint64_t unacknowledged)
{
    launch(producer);
    turn(producer, false, -1);
    for (launch(producer); healthy(producer) && producer->unacknowledged > unacknowledged;
         launch(producer))
        turn(producer, true, -1);
    return conclude(producer);
}

shardq_status shardq_producer_flush(shardq_producer *producer)
{
    return shardq_producer_wait(producer, 0);
}
