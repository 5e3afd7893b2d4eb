/* Runs a workload of `shardq bench` against a peer, with a thread for each connection. It prints
 * scores only if every message came back once, whole and in the order its connection sent it. */
#include "base/memory.h"
#include "bench/load/peer.h"

#include <inttypes.h>
#include <pthread.h>
#include <time.h>

struct peer_workload {
    const char *name;
    bool pipelined; /* else each message waits for its answer, and the drain is only a check */
    bool together;
};

static const struct peer_workload workloads[] = {
    {"fill-drain", true, false}, {"together", true, true},      {"rate", true, true},
    {"single", false, false},    {"connections", false, false},
};

struct run {
    struct plan plan;
    const struct peer_workload *workload;
    struct queue *queue;
    pthread_barrier_t gate;
    uint64_t started_ns;
    struct histogram acknowledged_ns;
    struct histogram delivered_ns;
};

struct producer_thread {
    struct run *run;
    struct sender *sender;
    uint32_t lane;
    pthread_t thread;
    uint64_t finished_ns;
};

/* At a fixed rate, latency counts from the time that a message is due, so that a stall shows in
 * every message it delays. */
static uint64_t due_ns(const struct run *run, uint64_t number)
{
    return run->started_ns + number * NS_PER_SECOND / run->plan.rate;
}

static void sleep_until(uint64_t moment_ns)
{
    struct timespec moment = {moment_ns / NS_PER_SECOND, moment_ns % NS_PER_SECOND};
    if (clock_ns(CLOCK_MONOTONIC) < moment_ns)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &moment, NULL);
}

/* How many unanswered messages a producer leaves behind when it stops to read answers. A pipeline
 * makes room for many messages at once, so that its writes stay large. */
static uint64_t left_in_flight(const struct run *run)
{
    if (!run->workload->pipelined)
        return 0;
    return run->plan.rate ? run->plan.window - 1 : run->plan.window * 3 / 4;
}

static void *produce(void *argument)
{
    struct producer_thread *producer = argument;
    struct run *run = producer->run;
    const struct bench_messages *messages = &run->plan.messages;
    bool pipelined = run->workload->pipelined;
    uint8_t *body = memory_zeroed(messages->size, 1);
    uint64_t sent = 0;
    uint64_t acknowledged = 0;
    pthread_barrier_wait(&run->gate);
    for (uint64_t number = producer->lane; number < messages->count; number += messages->lanes) {
        bool last = number + messages->lanes >= messages->count;
        bench_message(messages, number, body);
        if (run->plan.rate)
            sleep_until(due_ns(run, number));
        uint64_t sent_ns = pipelined ? 0 : clock_ns(CLOCK_MONOTONIC);
        sender_send(producer->sender, (struct slice){body, messages->size}, last);
        sent++;
        if (last || !pipelined || sent - acknowledged >= run->plan.window)
            while (sent - acknowledged > (last ? 0 : left_in_flight(run)))
                acknowledged = sender_wait(producer->sender);
        if (!pipelined)
            histogram_add(&run->acknowledged_ns, clock_ns(CLOCK_MONOTONIC) - sent_ns);
    }
    producer->finished_ns = clock_ns(CLOCK_MONOTONIC);
    free(body);
    return NULL;
}

/* The producers connect before the clock starts, so that connecting is not timed. */
static struct producer_thread *start_producers(struct run *run)
{
    uint32_t lanes = run->plan.messages.lanes;
    bool prompt = !run->workload->pipelined || run->plan.rate;
    struct producer_thread *producers = memory_zeroed(lanes, sizeof(*producers));
    pthread_barrier_init(&run->gate, NULL, lanes + 1);
    for (uint32_t lane = 0; lane < lanes; lane++) {
        producers[lane] = (struct producer_thread){
            .run = run, .sender = sender_open(run->queue, prompt), .lane = lane};
        int error = pthread_create(&producers[lane].thread, NULL, produce, &producers[lane]);
        if (error)
            plan_fail("cannot start a thread: %s", strerror(error));
    }
    run->started_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_barrier_wait(&run->gate);
    return producers;
}

/* Returns how long they took. */
static uint64_t finish_producers(struct run *run, struct producer_thread *producers)
{
    uint64_t finished_ns = 0;
    for (uint32_t lane = 0; lane < run->plan.messages.lanes; lane++) {
        pthread_join(producers[lane].thread, NULL);
        finished_ns = MAX(finished_ns, producers[lane].finished_ns);
    }
    for (uint32_t lane = 0; lane < run->plan.messages.lanes; lane++)
        sender_close(producers[lane].sender);
    free(producers);
    return finished_ns - run->started_ns;
}

struct drain {
    struct run *run;
    struct bench_check check;
    uint64_t taken;
};

void drain_take(struct drain *drain, struct slice body)
{
    struct run *run = drain->run;
    uint64_t place = drain->taken++;
    shardq_message message = {.seq = place + 1, .body = {body.data, body.size}};
    const char *wrong = bench_check_next(&drain->check, &message);
    if (wrong)
        plan_fail("the message in place %" PRIu64 " %s", message.seq, wrong);
    if (run->plan.rate)
        histogram_add(&run->delivered_ns, clock_ns(CLOCK_MONOTONIC) - due_ns(run, place));
}

/* Returns how long it took. */
static uint64_t drain(struct run *run, struct receiver *receiver)
{
    uint64_t started_ns = run->workload->together ? run->started_ns : clock_ns(CLOCK_MONOTONIC);
    struct drain drain = {.run = run, .check = bench_check_start(&run->plan.messages)};
    while (drain.taken < run->plan.messages.count)
        receiver_deliver(receiver, &drain);
    receiver_finish(receiver);
    bench_check_free(&drain.check);
    return clock_ns(CLOCK_MONOTONIC) - started_ns;
}

static const struct peer_workload *workload_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(workloads); i++)
        if (strcmp(workloads[i].name, name) == 0)
            return &workloads[i];
    plan_fail("a peer has no workload '%s'", name);
}

int main(int argc, char **argv)
{
    struct run *run = NEW(struct run);
    run->plan = plan_parse(argc, argv);
    run->workload = workload_named(run->plan.workload);
    run->queue = queue_create(&run->plan);

    uint64_t enqueue_ns = 0;
    uint64_t dequeue_ns = 0;
    if (run->workload->together) {
        struct receiver *receiver = receiver_open(run->queue);
        struct producer_thread *producers = start_producers(run);
        dequeue_ns = drain(run, receiver);
        enqueue_ns = finish_producers(run, producers);
    } else {
        enqueue_ns = finish_producers(run, start_producers(run));
        dequeue_ns = drain(run, receiver_open(run->queue));
    }
    queue_delete(run->queue);

    plan_print_phase(&run->plan, "enqueue", enqueue_ns, &run->acknowledged_ns);
    plan_print_phase(&run->plan, run->workload->pipelined ? "dequeue" : "check", dequeue_ns,
                     &run->delivered_ns);
    bench_messages_free(&run->plan.messages);
    free(run);
    return EXIT_SUCCESS;
}
