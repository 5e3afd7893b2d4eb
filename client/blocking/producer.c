/* Enqueuing as a pipelined stream.
 *
 * A producer gathers messages into a set, which has a batch for each partition. A set leaves when
 * it is full, or as soon as nothing is in flight, so batching needs no timer. Sets are reported in
 * order, each once all its batches are acknowledged. */
#include "base/timing.h"
#include "client/blocking/life.h"
#include "client/blocking/outgoing.h"

#include <stdio.h>
#include <utlist.h>

enum {
    SET_BYTES = 256 << 10,
    SETS_IN_MAX_BYTES = 16, /* a batch is refused whole, so it is kept small beside that limit */
    WINDOW_BYTES = 8 << 20,
    WINDOW_SETS = 64,
    SETS_PER_SECOND = 10, /* under a rate limit, which lets a batch of any size through whole */
    MESSAGE_OVERHEAD_BYTES = 8,
    RESULTS_AT_ONCE = 1024,
};

struct partition_batch {
    struct batch_builder builder;
    Wire__Batch batch;
    Wire__Request request;
    struct client_call *call;
    struct enqueued_cursor cursor;
};

struct batch_set {
    struct batch_set *prev, *next;
    size_t count;
    size_t bytes;
    struct buffer order;            /* each message's partition, if there are several */
    struct partition_batch parts[]; /* by partition */
};

struct shardq_producer {
    struct client_handle handle;
    char queue[LIMIT_NAME_BYTES + 1];
    uint32_t partitions;
    size_t set_messages, set_bytes; /* a set is full at either */
    uint32_t spread; /* modulo `partitions`, where the open set's keyless messages go */
    shardq_acknowledged *acknowledged;
    void *context;

    struct batch_set *open;
    struct batch_set *in_flight; /* oldest first */
    struct batch_set *spare;
    size_t in_flight_sets, in_flight_bytes;
    uint64_t unacknowledged;
    uint64_t polled_in_tick;
    struct client_failure failure;
};

static void empty_set(const shardq_producer *producer, struct batch_set *set, size_t keep_bytes)
{
    for (uint32_t i = 0; i < producer->partitions; i++) {
        client_call_free(set->parts[i].call);
        set->parts[i].call = NULL;
        batch_builder_clear(&set->parts[i].builder, keep_bytes / producer->partitions);
    }
    set->count = set->bytes = set->order.size = 0;
}

/* ---- Acknowledgements */

static void report(const shardq_producer *producer, struct batch_set *set)
{
    for (uint32_t i = 0; i < producer->partitions; i++) {
        struct partition_batch *part = &set->parts[i];
        if (part->call)
            part->cursor =
                (struct enqueued_cursor){.answer = client_call_result(part->call)->answers};
    }
    shardq_enqueued results[RESULTS_AT_ONCE];
    for (size_t done = 0; done < set->count;) {
        size_t count = MIN(set->count - done, RESULTS_AT_ONCE);
        for (size_t i = 0; i < count; i++, done++) {
            size_t partition = set->order.size ? set->order.data[done] : 0;
            results[i] = enqueued_next(&set->parts[partition].cursor);
        }
        producer->acknowledged(producer->context, results, count);
    }
}

/* Whether every batch is acknowledged. Notes those that have failed. */
static bool all_acknowledged(shardq_producer *producer, const struct batch_set *set)
{
    bool all = true;
    for (uint32_t i = 0; i < producer->partitions; i++) {
        const struct partition_batch *part = &set->parts[i];
        const struct client_result *result = part->call ? client_call_result(part->call) : NULL;
        if (result && result->status != SHARDQ_OK)
            client_failure_note(&producer->failure, result->status, result->error);
        all &= !part->builder.count || (result && result->status == SHARDQ_OK);
    }
    return all;
}

/* Looks at every set, so that nothing is sent behind a batch that has failed. */
static void collect(shardq_producer *producer)
{
    struct batch_set *set, *next;
    DL_FOREACH_SAFE (producer->in_flight, set, next) {
        if (!all_acknowledged(producer, set) || set != producer->in_flight)
            continue;
        if (producer->acknowledged)
            report(producer, set);
        producer->unacknowledged -= set->count;
        producer->in_flight_bytes -= set->bytes;
        producer->in_flight_sets--;
        DL_DELETE(producer->in_flight, set);
        empty_set(producer, set, 3 * SET_BYTES);
        LL_PREPEND(producer->spare, set);
    }
}

static void await_in_flight(shardq_producer *producer)
{
    for (struct batch_set *set = producer->in_flight; set; set = set->next) {
        for (uint32_t i = 0; i < producer->partitions; i++)
            if (set->parts[i].call)
                client_finish(producer->handle.client, set->parts[i].call);
        all_acknowledged(producer, set);
    }
}

/* Returns the producer's failure, if it has one. It first waits for all that is in flight, because
 * the failure must be true of every unreported message: if any was stored, the outcome is unknown.
 */
static shardq_status report_failure(shardq_producer *producer)
{
    if (producer->failure.status == SHARDQ_OK)
        return SHARDQ_OK;
    await_in_flight(producer);
    collect(producer);
    for (struct batch_set *set = producer->in_flight; set; set = set->next)
        for (uint32_t i = 0; i < producer->partitions; i++)
            if (set->parts[i].call && client_call_result(set->parts[i].call)->answers)
                producer->failure.status = SHARDQ_OUTCOME_UNKNOWN;
    return client_fail(producer->handle.client, producer->failure.status, producer->failure.error);
}

/* ---- Sending */

static bool healthy(const shardq_producer *producer)
{
    return producer->failure.status == SHARDQ_OK;
}

static bool window_full(const shardq_producer *producer)
{
    return producer->in_flight_bytes >= WINDOW_BYTES || producer->in_flight_sets >= WINDOW_SETS;
}

static void start_open_set(shardq_producer *producer)
{
    struct batch_set *set = producer->open;
    for (uint32_t i = 0; i < producer->partitions; i++) {
        struct partition_batch *part = &set->parts[i];
        if (!part->builder.count)
            continue;
        part->batch = batch_builder_view(&part->builder);
        part->request = (Wire__Request)REQUEST_OF(ENQUEUE, enqueue, &part->batch);
        part->call = client_start(producer->handle.client,
                                  &(struct client_request){.request = &part->request,
                                                           .queue = producer->queue,
                                                           .borrowed = true,
                                                           .outwaits_rate_limit = true,
                                                           .pinned = true,
                                                           .partition = i,
                                                           .partitions = producer->partitions});
        if (!part->call)
            client_failure_note(&producer->failure, SHARDQ_NO_MEMORY, "out of memory");
    }
    DL_APPEND(producer->in_flight, set);
    producer->in_flight_sets++;
    producer->in_flight_bytes += set->bytes;
    producer->spread++;
    producer->open = NULL;
}

/* Starts the open set's calls, if the window has room. */
static void send_open_set(shardq_producer *producer)
{
    collect(producer);
    if (producer->open && producer->open->count && !window_full(producer) && healthy(producer))
        start_open_set(producer);
}

static bool turn(shardq_producer *producer, bool block, int fd)
{
    bool readable = client_turn(producer->handle.client, block, fd);
    collect(producer);
    return readable;
}

static bool add(shardq_producer *producer, const shardq_scheduled *scheduled, size_t bytes)
{
    if (!producer->open && producer->spare) {
        producer->open = producer->spare;
        producer->spare = producer->spare->next;
        producer->open->next = NULL;
    }
    if (!producer->open)
        producer->open = calloc(1, sizeof(struct batch_set) +
                                       producer->partitions * sizeof(struct partition_batch));
    struct batch_set *set = producer->open;
    if (!set)
        return false;
    uint32_t partition = 0;
    if (producer->partitions > 1) {
        const shardq_outgoing *message = &scheduled->message;
        shardq_bytes key = message->key.size ? message->key : message->dedup_id;
        partition = key.size ? key_partition(key.data, key.size, producer->partitions)
                             : producer->spread % producer->partitions;
        if (!buffer_try_append(&set->order, &(uint8_t){(uint8_t)partition}, 1))
            return false;
    }
    if (!outgoing_add(&set->parts[partition].builder, scheduled))
        return false;
    set->count++;
    set->bytes += bytes + MESSAGE_OVERHEAD_BYTES;
    producer->unacknowledged++;
    return true;
}

/* True once in each tick of the coarse clock, which is cheap enough to read for every message. It
 * lets a slow sender learn of its acknowledgements, and a fast one make few system calls. */
static bool new_tick(shardq_producer *producer)
{
    uint64_t before = producer->polled_in_tick;
    producer->polled_in_tick = clock_ns(CLOCK_MONOTONIC_COARSE);
    return producer->polled_in_tick != before;
}

static shardq_status send_message(shardq_producer *producer, const shardq_scheduled *message)
{
    CLIENT_IN_USE(producer->handle.client);
    if (!healthy(producer))
        return report_failure(producer);
    size_t bytes;
    shardq_status status = outgoing_check(producer->handle.client, message, &bytes);
    if (status != SHARDQ_OK)
        return status;
    if (!add(producer, message, bytes)) {
        client_failure_note(&producer->failure, SHARDQ_NO_MEMORY, "out of memory");
        return report_failure(producer);
    }
    if (new_tick(producer) && producer->in_flight)
        turn(producer, false, -1);
    if (producer->in_flight && producer->open->bytes < producer->set_bytes &&
        producer->open->count < producer->set_messages)
        return report_failure(producer);
    for (send_open_set(producer); producer->open && healthy(producer); send_open_set(producer))
        turn(producer, true, -1);
    turn(producer, false, -1);
    return report_failure(producer);
}

shardq_status shardq_producer_send(shardq_producer *producer, const shardq_outgoing *message)
{
    return send_message(producer, &(shardq_scheduled){.message = *message});
}

shardq_status shardq_producer_send_scheduled(shardq_producer *producer,
                                             const shardq_scheduled *message, size_t message_size)
{
    if (message_size == sizeof(*message))
        return send_message(producer, message);
    shardq_scheduled known;
    shardq_status status = outgoing_check_size(producer->handle.client, message_size);
    if (status == SHARDQ_OK)
        status = outgoing_read(producer->handle.client, message, message_size, &known);
    return status == SHARDQ_OK ? send_message(producer, &known) : status;
}

shardq_status shardq_producer_wait_readable(shardq_producer *producer, int fd)
{
    CLIENT_IN_USE(producer->handle.client);
    if (fd < 0)
        return client_fail(producer->handle.client, SHARDQ_INVALID, "the input is not open");
    /* While input is waiting and batches are in flight, the open set goes on filling. */
    bool readable = turn(producer, false, fd);
    if (readable && !producer->in_flight) {
        send_open_set(producer);
        turn(producer, false, -1);
    }
    while (!readable && healthy(producer) && !producer->handle.client->interrupted) {
        send_open_set(producer);
        readable = healthy(producer) && turn(producer, true, fd);
    }
    if (healthy(producer) && producer->handle.client->interrupted)
        return client_fail(producer->handle.client, SHARDQ_INTERRUPTED, "interrupted");
    return report_failure(producer);
}

shardq_status shardq_producer_wait(shardq_producer *producer, uint64_t unacknowledged)
{
    CLIENT_IN_USE(producer->handle.client);
    send_open_set(producer);
    turn(producer, false, -1);
    for (send_open_set(producer); healthy(producer) && producer->unacknowledged > unacknowledged;
         send_open_set(producer))
        turn(producer, true, -1);
    return report_failure(producer);
}

shardq_status shardq_producer_flush(shardq_producer *producer)
{
    return shardq_producer_wait(producer, 0);
}

/* ---- Opening and closing */

/* The sets stay in flight, so a later call still reports them to the callback. */
static const struct client_failure *drain(struct client_handle *handle)
{
    shardq_producer *producer = (shardq_producer *)handle;
    if (!healthy(producer))
        return NULL;
    await_in_flight(producer);
    if (healthy(producer) && producer->open && producer->open->count) {
        start_open_set(producer);
        await_in_flight(producer);
    }
    return healthy(producer) ? NULL : &producer->failure;
}

static void free_sets(const shardq_producer *producer, struct batch_set **sets)
{
    while (*sets) {
        struct batch_set *set = *sets;
        *sets = set->next;
        empty_set(producer, set, 0);
        free(set->order.data);
        free(set);
    }
}

static bool abandon(struct client_handle *handle)
{
    shardq_producer *producer = (shardq_producer *)handle;
    free_sets(producer, &producer->in_flight);
    free_sets(producer, &producer->open);
    free_sets(producer, &producer->spare);
    return producer->unacknowledged != 0;
}

static struct client_failure *failure_of(struct client_handle *handle)
{
    return &((shardq_producer *)handle)->failure;
}

static const struct handle_kind producer_kind = {
    .drain = drain,
    .abandon = abandon,
    .failure = failure_of,
    .lost = "a producer's last messages may not be stored"};

shardq_status shardq_producer_open(shardq_client *client, const char *queue,
                                   shardq_acknowledged *acknowledged, void *context,
                                   shardq_producer **opened)
{
    *opened = NULL;
    struct result_memory memory = {0};
    const Wire__Queue *found;
    shardq_status status = client_look_up(client, queue, true, &memory, &found);
    uint32_t partitions = status == SHARDQ_OK ? found->settings->partitions : 0;
    uint32_t rate = status == SHARDQ_OK ? found->settings->rate : 0;
    uint64_t max_bytes = status == SHARDQ_OK ? found->settings->max_bytes : 0;
    result_memory_free(&memory);
    if (status != SHARDQ_OK)
        return status;
    uint64_t share = max_bytes ? max_bytes / partitions : UINT64_MAX;
    shardq_producer *producer = *opened = malloc(sizeof(*producer));
    if (!producer)
        return client_out_of_memory(client);
    *producer = (shardq_producer){.partitions = partitions,
                                  .set_messages = rate ? rate / SETS_PER_SECOND + 1 : SIZE_MAX,
                                  .set_bytes = MIN(SET_BYTES, share / SETS_IN_MAX_BYTES),
                                  .spread = (uint32_t)sockets_now_ms(),
                                  .acknowledged = acknowledged,
                                  .context = context};
    (void)snprintf(producer->queue, sizeof(producer->queue), "%s", queue);
    handle_attach(&producer->handle, client, &producer_kind);
    return SHARDQ_OK;
}

void shardq_producer_close(shardq_producer *producer)
{
    if (producer)
        handle_detach(&producer->handle, true);
    free(producer);
}

void shardq_producer_abort(shardq_producer *producer)
{
    if (producer)
        handle_detach(&producer->handle, false);
    free(producer);
}
