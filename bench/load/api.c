/* Fills or drains one queue through the HTTP API, in batches of 100, and prints the rate as a line
 * of JSON. It shares the machine with the servers, so it is one thread that builds no JSON tree.
 *
 * A message's body begins with its number, so a drain that ends has had each exactly once. */
#include "base/memory.h"
#include "base/text.h"
#include "bench/load/http.h"
#include "bench/load/plan.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    BATCH = 100,
    DIGITS = 8, /* of a message's number, in hexadecimal */
};

struct api_worker {
    struct http_connection http;
    unsigned count; /* of the messages or receipts in its request; 0 in a take */
};

struct api_run {
    uint64_t count, size, keys, connections, idempotent;
    const char *action, *queue;
    char *padding; /* the rest of a body */
    bool *seen;    /* for each number */
    struct buffer json;
    uint64_t requests, offered, done;
};

static void post(struct api_run *run, struct api_worker *worker, const char *route)
{
    char path[128], header[64] = "";
    snprintf(path, sizeof(path), "/v1/queues/%s/%s", run->queue, route);
    if (run->idempotent)
        snprintf(header, sizeof(header), "Idempotency-Key: %" PRIu64 "\r\n", run->requests++);
    http_post(&worker->http, path, header, buffer_slice(&run->json));
    run->json.size = 0;
}

static void enqueue(struct api_run *run, struct api_worker *worker)
{
    struct buffer *json = &run->json;
    if (run->offered == run->count)
        return;
    for (worker->count = 0; worker->count < BATCH && run->offered < run->count; worker->count++) {
        append_text(json, worker->count ? "\"},{\"key\":\"" : "{\"messages\":[{\"key\":\"");
        append_number(json, run->offered % run->keys);
        append_text(json, "\",\"body\":\"");
        for (int shift = 4 * (DIGITS - 1); shift >= 0; shift -= 4)
            buffer_append(json, &"0123456789abcdef"[run->offered >> shift & 15], 1);
        buffer_append(json, run->padding, run->size - DIGITS);
        run->offered++;
    }
    append_text(json, "\"}]}");
    post(run, worker, "messages");
}

static void take(struct api_run *run, struct api_worker *worker)
{
    worker->count = 0;
    append_format(&run->json, "{\"count\":%d,\"wait\":1}", BATCH);
    post(run, worker, run->action);
}

static unsigned check_bodies(struct api_run *run, const char *answer)
{
    unsigned count = 0;
    for (struct slice body; http_next_value(&answer, "\"body\"", &body); count++) {
        uint64_t number = strtoull((const char *)body.data, NULL, 16);
        if (body.size != run->size || number >= run->count || run->seen[number] ||
            memcmp(body.data + DIGITS, run->padding, run->size - DIGITS) != 0)
            plan_fail("%.*s was not sent, or has come twice", (int)body.size, body.data);
        run->seen[number] = true;
    }
    return count;
}

static void ack(struct api_run *run, struct api_worker *worker, const char *answer)
{
    for (struct slice receipt; http_next_value(&answer, "\"receipt\"", &receipt); worker->count++) {
        append_text(&run->json, worker->count ? "\",\"" : "{\"receipts\":[\"");
        buffer_append(&run->json, receipt.data, receipt.size);
    }
    append_text(&run->json, "\"]}");
    post(run, worker, "ack");
}

/* Sends the worker's next request. `answer` is empty before its first. */
static void advance(struct api_run *run, struct api_worker *worker, const char *answer)
{
    bool enqueuing = strcmp(run->action, "enqueue") == 0;
    if (worker->count && (enqueuing ? strstr(answer, "true") != NULL : !strstr(answer, "[]")))
        plan_fail("a message was a duplicate, or a receipt was stale: %s", answer);
    run->done += worker->count;
    if (enqueuing) {
        enqueue(run, worker);
        return;
    }
    unsigned taken = check_bodies(run, answer);
    if (taken && strcmp(run->action, "receive") == 0) {
        ack(run, worker, answer);
        return;
    }
    run->done += taken;
    take(run, worker);
}

static void drive(struct api_run *run, struct api_worker *workers)
{
    int poller = epoll_create1(0);
    for (struct api_worker *worker = workers; worker < workers + run->connections; worker++) {
        epoll_ctl(poller, EPOLL_CTL_ADD, worker->http.socket,
                  &(struct epoll_event){EPOLLIN, {.ptr = worker}});
        advance(run, worker, "");
    }
    for (uint64_t progress_ns = clock_ns(CLOCK_MONOTONIC); run->done < run->count;) {
        uint64_t done = run->done;
        struct epoll_event events[64];
        int ready = epoll_wait(poller, events, COUNT_OF(events), 1000);
        for (int i = 0; i < ready; i++) {
            struct api_worker *worker = events[i].data.ptr;
            const char *answer = http_read(&worker->http);
            if (answer)
                advance(run, worker, answer);
        }
        uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        progress_ns = run->done > done ? now_ns : progress_ns;
        if (now_ns - progress_ns > (uint64_t)PLAN_TIMEOUT_SECONDS * NS_PER_SECOND)
            plan_fail("only %" PRIu64 " of %" PRIu64 " got through", run->done, run->count);
    }
    close(poller);
}

static struct api_run parse(int argc, char **argv)
{
    struct api_run run = {.count = 1000000, .size = 100, .keys = 10000, .connections = 48};
    static const struct option options[] = {
        {"count", required_argument, NULL, 0}, {"size", required_argument, NULL, 0},
        {"keys", required_argument, NULL, 0},  {"connections", required_argument, NULL, 0},
        {"idempotent", no_argument, NULL, 0},  {0},
    };
    uint64_t *values[] = {&run.count, &run.size, &run.keys, &run.connections, &run.idempotent};
    int index = 0, option;
    while ((option = getopt_long(argc, argv, "", options, &index)) == 0)
        *values[index] = options[index].has_arg ? plan_number(1, UINT32_MAX) : 1;
    if (option != -1 || argc - optind < 3 || run.size < DIGITS)
        plan_fail("Usage: bench_api [--count N] [--size BYTES] [--keys N] [--connections N] "
                  "[--idempotent] enqueue|receive|dequeue QUEUE HOST:PORT...\nA size is at least "
                  "8. A drain takes the --count and --size that filled the queue.");
    run.action = argv[optind++];
    run.queue = argv[optind++];
    return run;
}

int main(int argc, char **argv)
{
    struct api_run run = parse(argc, argv);
    run.padding = memset(memory_zeroed(run.size, 1), '-', run.size);
    run.seen = memory_zeroed(run.count, sizeof(*run.seen));
    struct api_worker *workers = memory_zeroed(run.connections, sizeof(*workers));
    for (uint64_t i = 0; i < run.connections; i++)
        http_connect(&workers[i].http, argv[optind + i % (argc - optind)]);

    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    drive(&run, workers);
    printf("{\"messages\":%" PRIu64 ",\"seconds\":%.3f}\n", run.done,
           (double)(clock_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_SECOND);

    for (uint64_t i = 0; i < run.connections; i++)
        http_close(&workers[i].http);
    buffer_free(&run.json);
    free(workers);
    free(run.seen);
    free(run.padding);
    return 0;
}
