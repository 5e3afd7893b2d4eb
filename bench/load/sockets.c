/* The network's ceiling: what loopback TCP carries with no storage, no replicas and no protocol.
 *
 * For `connections`, each lane is a thread that sends a message and waits for a byte, which one
 * thread answers. For a drain, one thread sends all the messages from memory, and another checks
 * them. */
#include "base/memory.h"
#include "bench/load/plan.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>

enum {
    ANSWER_BYTES = 2 << 20,
    EVENTS = 256,
};

struct lane {
    const struct plan *plan;
    uint64_t count;
    const uint8_t *bodies; /* for a drain */
    int client, server;
    pthread_t thread;
};

static void must(bool done)
{
    if (!done)
        plan_fail("a socket failed: %m");
}

static void connect_lane(struct lane *lane, int listener)
{
    struct sockaddr_in address;
    socklen_t size = sizeof(address);
    lane->client = socket(AF_INET, SOCK_STREAM, 0);
    must(lane->client >= 0 && !getsockname(listener, (struct sockaddr *)&address, &size) &&
         !connect(lane->client, (struct sockaddr *)&address, size));
    must((lane->server = accept(listener, NULL, NULL)) >= 0);
    setsockopt(lane->client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(lane->server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static void *send_each(void *argument)
{
    const struct lane *lane = argument;
    size_t size = lane->plan->messages.size;
    uint8_t *body = memory_zeroed(size, 1);
    for (uint64_t i = 0; i < lane->count; i++)
        must(send(lane->client, body, size, 0) == (ssize_t)size &&
             recv(lane->client, body, 1, 0) == 1);
    free(body);
    return NULL;
}

static uint64_t answer_each(const struct plan *plan, struct lane *lanes)
{
    const struct bench_messages *messages = &plan->messages;
    uint8_t *body = memory_zeroed(messages->size, 1);
    int poller = epoll_create1(0);
    uint64_t started_ns = clock_ns(CLOCK_MONOTONIC);
    for (struct lane *lane = lanes; lane < lanes + messages->lanes; lane++) {
        struct epoll_event event = {EPOLLIN, {.fd = lane->server}};
        must(!epoll_ctl(poller, EPOLL_CTL_ADD, lane->server, &event) &&
             !pthread_create(&lane->thread, NULL, send_each, lane));
    }
    for (uint64_t answered = 0; answered < messages->count;) {
        struct epoll_event events[EVENTS];
        int count = epoll_wait(poller, events, EVENTS, PLAN_TIMEOUT_SECONDS * 1000);
        must(count > 0);
        for (int i = 0; i < count; i++)
            must(recv(events[i].data.fd, body, messages->size, MSG_WAITALL) > 0);
        for (int i = 0; i < count; i++, answered++)
            must(send(events[i].data.fd, body, 1, 0) == 1);
    }
    free(body);
    return clock_ns(CLOCK_MONOTONIC) - started_ns;
}

static void *send_all(void *argument)
{
    const struct lane *lane = argument;
    size_t size = lane->count * lane->plan->messages.size;
    for (size_t at = 0; at < size; at += ANSWER_BYTES)
        must(send(lane->server, lane->bodies + at, MIN(ANSWER_BYTES, size - at), 0) > 0);
    return NULL;
}

static uint64_t drain(const struct plan *plan, struct lane *lane)
{
    const struct bench_messages *messages = &plan->messages;
    uint8_t *bodies = memory_resize(NULL, messages->count * messages->size);
    for (uint64_t number = 0; number < messages->count; number++)
        bench_message(messages, number, bodies + number * messages->size);
    lane->bodies = bodies;
    uint8_t *answer = memory_zeroed(ANSWER_BYTES, 1);
    struct bench_check check = bench_check_start(messages);
    uint64_t started_ns = clock_ns(CLOCK_MONOTONIC);
    must(!pthread_create(&lane->thread, NULL, send_all, lane));
    while (check.passed < messages->count) {
        size_t size =
            MIN(ANSWER_BYTES / messages->size, messages->count - check.passed) * messages->size;
        must(recv(lane->client, answer, size, MSG_WAITALL) == (ssize_t)size);
        for (size_t at = 0; at < size; at += messages->size) {
            shardq_message message = {.seq = check.passed + 1,
                                      .body = {answer + at, messages->size}};
            const char *problem = bench_check_next(&check, &message);
            if (problem)
                plan_fail("a message %s", problem);
        }
    }
    bench_check_free(&check);
    free(answer);
    return clock_ns(CLOCK_MONOTONIC) - started_ns;
}

int main(int argc, char **argv)
{
    struct plan plan = plan_parse(argc, argv);
    uint32_t count = plan.messages.lanes;
    struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    must(listener >= 0 && !bind(listener, (struct sockaddr *)&loopback, sizeof(loopback)) &&
         !listen(listener, 1));
    struct lane *lanes = memory_zeroed(count, sizeof(*lanes));
    for (uint32_t i = 0; i < count; i++) {
        lanes[i] =
            (struct lane){.plan = &plan, .count = (plan.messages.count + count - 1 - i) / count};
        connect_lane(&lanes[i], listener);
    }
    if (strcmp(plan.workload, "connections") == 0)
        plan_print_phase(&plan, "enqueue", answer_each(&plan, lanes), NULL);
    else
        plan_print_phase(&plan, "dequeue", drain(&plan, lanes), NULL);
    for (uint32_t i = 0; i < count; i++) {
        pthread_join(lanes[i].thread, NULL);
        free((void *)lanes[i].bodies);
    }
    bench_messages_free(&plan.messages);
    free(lanes);
    return EXIT_SUCCESS;
}
