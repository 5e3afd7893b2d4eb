#include "cli/bench/roles.h"

#include "base/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    /* Reading the clock for every pipelined message would cost as much as sending it. */
    LATENCY_SAMPLES = 100000,
    LONGEST_GAP_MS = 1000, /* between messages, at the lowest rate */
    LEASE_MS = 10 * 60 * 1000,
};

/* When a message is due to be sent at a fixed rate. Its latency counts from then, so that a stall
 * shows in every message that it delays. */
static uint64_t due_ns(const struct bench *bench, uint64_t number)
{
    return bench->started_ns + number / bench->rate * NS_PER_SECOND +
           number % bench->rate * NS_PER_SECOND / bench->rate;
}

static bool may_continue(const struct bench_worker *worker, shardq_status status)
{
    return status == SHARDQ_OK && !worker->problem.text[0] && !worker->bench->stopping;
}

/* ---- Producing */

struct producer_state {
    struct bench_worker *worker;
    shardq_producer *producer;
    uint64_t acknowledged;
    uint64_t sample_every;
    uint64_t *sampled_at_ns;
    int timer;
    uint64_t clock_ns; /* as last read */
};

static void on_acknowledged(void *context, const shardq_enqueued *results, size_t count)
{
    struct producer_state *state = context;
    struct bench_worker *worker = state->worker;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t first = state->acknowledged;
    uint64_t every = state->sample_every;
    for (size_t i = 0; i < count && !worker->problem.text[0]; i++)
        if (results[i].seq != first + i + 1)
            worker->problem = phrase("message %" PRIu64 " was given the seq_id %" PRIu64,
                                     first + i + 1, results[i].seq);
    for (uint64_t sample = (first + every - 1) / every; sample * every < first + count; sample++)
        histogram_add(&worker->stats->latency_ns, now_ns - state->sampled_at_ns[sample]);
    state->acknowledged += count;
    worker->stats->messages += count;
}

static shardq_status wait_until(struct producer_state *state, uint64_t moment_ns)
{
    if (state->clock_ns < moment_ns)
        state->clock_ns = clock_ns(CLOCK_MONOTONIC);
    if (state->clock_ns >= moment_ns)
        return SHARDQ_OK;
    struct itimerspec when = {
        .it_value = {(time_t)(moment_ns / NS_PER_SECOND), (long)(moment_ns % NS_PER_SECOND)}};
    timerfd_settime(state->timer, TFD_TIMER_ABSTIME, &when, NULL);
    return shardq_producer_wait_readable(state->producer, state->timer);
}

static shardq_status send_all(struct producer_state *state)
{
    const struct bench *bench = state->worker->bench;
    uint8_t *body = memory_zeroed(bench->messages.size, 1);
    shardq_status status = SHARDQ_OK;
    for (uint64_t number = 0; number < bench->messages.count && may_continue(state->worker, status);
         number++) {
        if (number % state->sample_every == 0)
            state->sampled_at_ns[number / state->sample_every] =
                bench->rate ? due_ns(bench, number) : clock_ns(CLOCK_MONOTONIC);
        if (bench->rate)
            status = wait_until(state, due_ns(bench, number));
        shardq_outgoing message = bench_message(&bench->messages, number, body);
        if (status == SHARDQ_OK)
            status = shardq_producer_send(state->producer, &message);
    }
    free(body);
    return status == SHARDQ_OK ? shardq_producer_flush(state->producer) : status;
}

static shardq_status produce(struct bench_worker *worker)
{
    struct producer_state state = {
        .worker = worker,
        .sample_every = worker->bench->messages.count / LATENCY_SAMPLES + 1,
        .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
    };
    if (state.timer < 0) {
        worker->problem = phrase("cannot make a timer: %s", strerror(errno));
        return SHARDQ_OK;
    }
    state.sampled_at_ns = memory_zeroed(LATENCY_SAMPLES, sizeof(uint64_t));
    shardq_status status = shardq_producer_open(worker->client, worker->bench->queue,
                                                on_acknowledged, &state, &state.producer);
    if (status == SHARDQ_OK)
        status = send_all(&state);
    shardq_producer_close(state.producer);
    free(state.sampled_at_ns);
    close(state.timer);
    return status;
}

static shardq_status enqueue_each(struct bench_worker *worker)
{
    const struct bench_messages *messages = &worker->bench->messages;
    uint8_t *body = memory_zeroed(messages->size, 1);
    shardq_status status = SHARDQ_OK;
    for (uint64_t number = worker->lane; number < messages->count && may_continue(worker, status);
         number += messages->lanes) {
        shardq_outgoing message = bench_message(messages, number, body);
        uint64_t sent_ns = clock_ns(CLOCK_MONOTONIC);
        status = shardq_enqueue(worker->client, worker->bench->queue, &message, 1, NULL);
        histogram_add(&worker->stats->latency_ns, clock_ns(CLOCK_MONOTONIC) - sent_ns);
        worker->stats->messages += status == SHARDQ_OK;
    }
    free(body);
    return status;
}

/* ---- Consuming */

static shardq_take take_of(const struct bench *bench, uint64_t count)
{
    return (shardq_take){
        .max_count = count, .wait_ms = bench->timeout_ms + LONGEST_GAP_MS, .lease_ms = LEASE_MS};
}

static bool expects_more(const struct bench_worker *worker, const struct bench_check *check,
                         shardq_status status)
{
    return may_continue(worker, status) && check->passed < check->messages->count;
}

static void check_arrivals(struct bench_worker *worker, struct bench_check *check,
                           shardq_messages got)
{
    const struct bench *bench = worker->bench;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (got.count == 0)
        worker->problem = phrase("only %" PRIu64 " of %" PRIu64 " messages came back",
                                 check->passed, bench->messages.count);
    for (size_t i = 0; i < got.count; i++) {
        const char *wrong = bench_check_next(check, &got.items[i]);
        if (wrong) {
            worker->problem =
                phrase("the message at seq_id %" PRIu64 " %s", got.items[i].seq, wrong);
            return;
        }
        if (bench->rate)
            histogram_add(&worker->stats->latency_ns, now_ns - due_ns(bench, check->passed - 1));
    }
    worker->stats->messages += got.count;
}

/* Dequeues; or, with a settler, receives and acks. */
static shardq_status read_all(struct bench_worker *worker, shardq_settler *settler)
{
    const struct bench *bench = worker->bench;
    struct bench_check check = bench_check_start(&bench->messages);
    shardq_take take = take_of(bench, bench->messages.count);
    shardq_reader *reader = NULL;
    shardq_status status = shardq_reader_open(
        worker->client, bench->queue, settler ? SHARDQ_RECEIVE : SHARDQ_DEQUEUE, &take, &reader);
    while (expects_more(worker, &check, status)) {
        shardq_messages got;
        status = shardq_reader_next(reader, &got);
        if (status == SHARDQ_OK)
            check_arrivals(worker, &check, got);
        if (settler && may_continue(worker, status))
            status = shardq_settler_ack(settler, got.items, got.count);
    }
    shardq_reader_close(reader);
    bench_check_free(&check);
    return status;
}

static shardq_status drain(struct bench_worker *worker)
{
    return read_all(worker, NULL);
}

static shardq_status receive_and_ack(struct bench_worker *worker)
{
    shardq_settler *settler = NULL;
    uint64_t stale = 0;
    shardq_status status = shardq_settler_open(worker->client, worker->bench->queue, &settler);
    if (status == SHARDQ_OK)
        status = read_all(worker, settler);
    if (may_continue(worker, status))
        status = shardq_settler_flush(settler, &stale);
    if (stale)
        worker->problem = phrase("%" PRIu64 " acks were refused as stale", stale);
    shardq_settler_close(settler);
    return status;
}

static shardq_status dequeue_each(struct bench_worker *worker)
{
    struct bench_check check = bench_check_start(&worker->bench->messages);
    shardq_take take = take_of(worker->bench, 1);
    shardq_status status = SHARDQ_OK;
    while (expects_more(worker, &check, status)) {
        shardq_messages got;
        uint64_t asked_ns = clock_ns(CLOCK_MONOTONIC);
        status = shardq_dequeue(worker->client, worker->bench->queue, &take, &got);
        histogram_add(&worker->stats->latency_ns, clock_ns(CLOCK_MONOTONIC) - asked_ns);
        if (status == SHARDQ_OK)
            check_arrivals(worker, &check, got);
    }
    bench_check_free(&check);
    return status;
}

const struct bench_role role_produce = {"enqueue", "send to acknowledgement", false, produce};
const struct bench_role role_enqueue_each = {"enqueue", "send to acknowledgement", true,
                                             enqueue_each};
const struct bench_role role_drain = {"dequeue", "send to delivery", false, drain};
const struct bench_role role_dequeue_each = {"dequeue", "request to delivery", false, dequeue_each};
const struct bench_role role_receive_and_ack = {"receive+ack", NULL, false, receive_and_ack};
