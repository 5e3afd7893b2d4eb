#include "tests/sim/orders.h"

#include "proto/limits.h"
#include "tests/sim/workload.h"

#include <stdio.h>

enum {
    MOST_IN_CALL = 4,
    BATCHES_UNDER_FAULTS = 24,
    LEASE_MS = 300,
    POISON_EVERY = 3,
};

/* A call that is open, or the next one. */
struct order_call {
    struct caller caller;
    struct orders *orders;
    uint32_t count;
    uint32_t indexes[MOST_IN_CALL];

    /* A settle is for one order. */
    Wire__Settle__Action action;
    uint64_t partition;
    uint32_t group_id;
    uint64_t seq, delivery;
};

Wire__Request orders_enqueue(struct order_batch *parts, const uint32_t *indexes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        parts->sizes[i] = ORDER_BYTES;
        snprintf(parts->text + i * ORDER_BYTES, ORDER_BYTES + 1, "%03u", indexes[i] % 1000);
    }
    Wire__Batch *batch = &parts->batch;
    *batch = (Wire__Batch)WIRE__BATCH__INIT;
    batch->n_body_sizes = batch->n_dedup_id_sizes = count;
    batch->body_sizes = batch->dedup_id_sizes = parts->sizes;
    batch->bodies = batch->dedup_ids = binary_of_text(parts->text);
    return REQUEST(ENQUEUE, enqueue, batch);
}

uint32_t orders_index_at(const Wire__Messages *messages, size_t row)
{
    uint32_t index = 0;
    for (size_t i = 0; i < ORDER_BYTES; i++)
        index = index * 10 + messages->batch->bodies.data[row * ORDER_BYTES + i] - '0';
    return index;
}

static void plan(struct world *world, struct order_call call, uint64_t longest_ms,
                 void (*run)(struct world *world, const struct event *event))
{
    workload_after(world, world_between(world, 0, longest_ms * MS),
                   (struct event){.run = run, .payload = memory_copy(&call, sizeof(call))});
}

static void start(struct order_call *call, Wire__Request request, uint32_t partition)
{
    struct orders *orders = call->orders;
    if (orders->stopped) {
        free(call);
        return;
    }
    orders->open_calls++;
    client_start(orders->client, &call->caller, &request, ORDERS, partition);
}

static void end(struct order_call *call)
{
    call->orders->open_calls--;
    free(call);
}

/* ---- The producer */

static void enqueued(struct world *world, struct caller *caller, const struct client_result *result)
{
    struct order_call *call = (struct order_call *)caller;
    bool refused = result->status == SHARDQ_INVALID;
    for (uint32_t i = 0; i < call->count; i++) {
        struct order *order = &call->orders->all[call->indexes[i]];
        order->refused = refused;
        if (result->status == SHARDQ_OK)
            order->seq = result->answers->response->enqueued->first_seq + i;
    }
    world->counters->enqueues_refused_by_switch += refused;
    end(call);
}

static void enqueue_due(struct world *world, const struct event *event)
{
    struct order_call *call = event->payload;
    struct orders *orders = call->orders;
    uint32_t partition = (uint32_t)world_between(world, 0, orders->partitions - 1);
    call->caller.finished = enqueued;
    call->count = (uint32_t)world_between(world, 1, MOST_IN_CALL);
    for (uint32_t i = 0; i < call->count; i++) {
        call->indexes[i] = orders->count;
        orders->all[orders->count++].partition = partition;
    }
    if (!orders->stopped && orders->count + MOST_IN_CALL < MOST_ORDERS)
        plan(world, (struct order_call){.orders = orders},
             2 * world->shape.faults_ms / BATCHES_UNDER_FAULTS, enqueue_due);
    struct order_batch parts;
    start(call, orders_enqueue(&parts, call->indexes, call->count), partition);
}

/* ---- The worker */

static void settled(struct world *world, struct caller *caller, const struct client_result *result)
{
    (void)world;
    struct order_call *call = (struct order_call *)caller;
    if (result->status == SHARDQ_OK && call->action == WIRE__SETTLE__ACTION__ACK)
        call->orders->all[call->indexes[0]].acked |=
            !result->answers->response->settled->n_stale_indexes;
    end(call);
}

static void settle_due(struct world *world, const struct event *event)
{
    (void)world;
    struct order_call *call = event->payload;
    Wire__Settle settle = WIRE__SETTLE__INIT;
    settle.action = call->action;
    settle.group_id = call->group_id;
    settle.n_seqs = settle.n_deliveries = 1;
    settle.seqs = &call->seq;
    settle.deliveries = &call->delivery;
    Wire__Request request = REQUEST(SETTLE, settle, &settle);
    request.partition = call->partition;
    call->orders->all[call->indexes[0]].ack_sent |=
        call->action == WIRE__SETTLE__ACTION__ACK && !call->orders->stopped;
    start(call, request, ANY_PARTITION);
}

static void take_due(struct world *world, const struct event *event);

static void taken(struct world *world, struct caller *caller, const struct client_result *result)
{
    struct order_call *call = (struct order_call *)caller;
    const Wire__Messages *messages = result->answers ? result->answers->response->messages : NULL;
    uint64_t seq = 0;
    for (size_t i = 0; messages && i < messages->n_seq_steps; i++) {
        seq += messages->seq_steps[i];
        uint32_t index = orders_index_at(messages, i);
        struct order_call settle = {.caller = {settled},
                                    .orders = call->orders,
                                    .indexes = {index},
                                    .action = index % POISON_EVERY ? WIRE__SETTLE__ACTION__ACK
                                                                   : WIRE__SETTLE__ACTION__NACK,
                                    .partition = result->queue_id + result->answers->partition,
                                    .group_id = messages->group_id,
                                    .seq = seq,
                                    .delivery = messages->delivery};
        plan(world, settle, ONE_OF(world, 1, 30, 30, 2 * LEASE_MS), settle_due);
    }
    plan(world, (struct order_call){.orders = call->orders}, messages ? 150 : 400, take_due);
    end(call);
}

static void take_due(struct world *world, const struct event *event)
{
    (void)world;
    struct order_call *call = event->payload;
    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = MOST_IN_CALL;
    take.lease = true;
    take.lease_ms = LEASE_MS;
    call->caller.finished = taken;
    start(call, REQUEST(TAKE, take, &take), ANY_PARTITION);
}

/* ---- The queues */

void orders_create(struct world *world, struct orders *orders)
{
    orders->client = client_create(world, "shop");
    orders->partitions = ONE_OF(world, 1, 1, 2);
    Wire__Settings settings = WIRE__SETTINGS__INIT;
    settings.partitions = 1;
    settings.unordered = true;
    settings.dedup_window_ms = LIMIT_DEDUP_WINDOW_MS;
    workload_put_queue(world, FAILED_ORDERS, &settings);
    settings.partitions = orders->partitions;
    settings.max_deliveries = ONE_OF(world, 1, 2);
    settings.dead_letter = binary_of_text(FAILED_ORDERS);
    workload_put_queue(world, ORDERS, &settings);
}

void orders_begin(struct world *world, struct orders *orders)
{
    plan(world, (struct order_call){.orders = orders}, 0, enqueue_due);
    plan(world, (struct order_call){.orders = orders}, 0, take_due);
}
