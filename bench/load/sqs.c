/* Sends, receives and deletes messages on one FIFO queue through the SQS API, in batches of 10,
 * and prints the rate as a line of JSON. It shares the machine with the servers, so it is one
 * thread that builds no JSON tree.
 *
 * A group has one sender, which waits for each answer. A message's body names its group and its
 * place in it, so a run that ends has had every message exactly once, intact and in order. */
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
    BATCH = 10,
    DIGITS = 8,               /* of a group, and of a place in it, in hexadecimal */
    LABEL_BYTES = 2 * DIGITS, /* the start of a body, and the dedup id */
    BACKLOG_BATCHES = 8,      /* for each sender, so that consuming keeps pace with sending */
};

enum sqs_step {
    RESTING,
    SENDING,
    RECEIVING,
    DELETING,
};

struct sqs_worker {
    struct http_connection http;
    enum sqs_step step;
    uint64_t sent;  /* by this one, if it is a sender */
    unsigned count; /* messages in its request */
};

struct sqs_run {
    uint64_t count, size, groups, senders, receivers;
    char *opening; /* of every request's JSON, up to the queue's URL */
    char *body;    /* scratch for one message */
    struct buffer json;
    struct sqs_worker *workers; /* the senders first */
    uint32_t *expected;         /* for each group, the place of its next message */
    uint64_t offered, sent, deleted, empty_receives;
};

static void write_digits(char *at, uint32_t number)
{
    for (int i = DIGITS - 1; i >= 0; i--, number >>= 4)
        at[i] = "0123456789abcdef"[number & 15];
}

static void label_body(struct sqs_run *run, uint32_t group, uint32_t place)
{
    write_digits(run->body, group);
    write_digits(run->body + DIGITS, place);
}

static void begin(struct sqs_run *run, const char *fields)
{
    run->json.size = 0;
    append_text(&run->json, run->opening);
    append_text(&run->json, fields);
}

static void begin_entry(struct sqs_run *run, unsigned index, const char *key)
{
    append_text(&run->json, index ? "\"},{\"Id\":\"" : "\"Entries\":[{\"Id\":\"");
    buffer_append(&run->json, &"0123456789"[index], 1);
    append_text(&run->json, key);
}

static void post(struct sqs_run *run, struct sqs_worker *worker, const char *action)
{
    char headers[128];
    snprintf(headers, sizeof(headers),
             "X-Amz-Target: AmazonSQS.%s\r\nContent-Type: application/x-amz-json-1.0\r\n", action);
    http_post(&worker->http, "/", headers, buffer_slice(&run->json));
}

static void post_entries(struct sqs_run *run, struct sqs_worker *worker, const char *action,
                         enum sqs_step step)
{
    append_text(&run->json, "\"}]}");
    post(run, worker, action);
    worker->step = step;
}

/* Sender s has the groups s, s + senders, ..., and gives each a message in turn. */
static void send_batch(struct sqs_run *run, struct sqs_worker *worker)
{
    uint64_t sender = (uint64_t)(worker - run->workers);
    uint64_t own = (run->groups - sender + run->senders - 1) / run->senders;
    begin(run, "");
    for (worker->count = 0; worker->count < BATCH && run->offered < run->count; worker->count++) {
        label_body(run, sender + worker->sent % own * run->senders, worker->sent / own);
        begin_entry(run, worker->count, "\",\"MessageGroupId\":\"");
        buffer_append(&run->json, run->body, DIGITS);
        append_text(&run->json, "\",\"MessageDeduplicationId\":\"");
        buffer_append(&run->json, run->body, LABEL_BYTES);
        append_text(&run->json, "\",\"MessageBody\":\"");
        buffer_append(&run->json, run->body, run->size);
        worker->sent++;
        run->offered++;
    }
    post_entries(run, worker, "SendMessageBatch", SENDING);
}

static void receive_batch(struct sqs_run *run, struct sqs_worker *worker)
{
    begin(run, "\"MaxNumberOfMessages\":10,\"WaitTimeSeconds\":1}");
    post(run, worker, "ReceiveMessage");
    worker->step = RECEIVING;
}

static void check_body(struct sqs_run *run, struct slice body)
{
    char digits[DIGITS + 1] = "";
    memcpy(digits, body.data, body.size < DIGITS ? body.size : DIGITS);
    uint64_t group = strtoul(digits, NULL, 16) % run->groups;
    label_body(run, group, run->expected[group]++);
    if (!slice_equal(body, (struct slice){(const uint8_t *)run->body, run->size}))
        plan_fail("got %.*s where %s was due", (int)body.size, body.data, run->body);
}

static void delete_batch(struct sqs_run *run, struct sqs_worker *worker, const char *answer)
{
    const char *bodies = answer, *receipts = answer;
    struct slice body, receipt;
    begin(run, "");
    for (worker->count = 0; http_next_value(&bodies, "\"Body\"", &body); worker->count++) {
        if (worker->count == BATCH || !http_next_value(&receipts, "\"ReceiptHandle\"", &receipt))
            plan_fail("this is no answer to ReceiveMessage: %s", answer);
        check_body(run, body);
        begin_entry(run, worker->count, "\",\"ReceiptHandle\":\"");
        buffer_append(&run->json, receipt.data, receipt.size);
    }
    run->empty_receives += !worker->count;
    if (worker->count)
        post_entries(run, worker, "DeleteMessageBatch", DELETING);
    else
        receive_batch(run, worker);
}

static unsigned count_successes(const struct sqs_worker *worker, const char *answer)
{
    unsigned count = 0;
    struct slice id;
    for (const char *at = answer; http_next_value(&at, "\"Id\"", &id);)
        count++;
    if (count != worker->count || strstr(answer, "\"SenderFault\""))
        plan_fail("not all of a batch of %u succeeded: %s", worker->count, answer);
    return count;
}

static void take_answer(struct sqs_run *run, struct sqs_worker *worker, const char *answer)
{
    if (worker->step == SENDING) {
        run->sent += count_successes(worker, answer);
        worker->step = RESTING;
    } else if (worker->step == RECEIVING) {
        delete_batch(run, worker, answer);
    } else {
        run->deleted += count_successes(worker, answer);
        receive_batch(run, worker);
    }
}

static void wake_senders(struct sqs_run *run)
{
    for (struct sqs_worker *worker = run->workers; worker < run->workers + run->senders; worker++)
        if (worker->step == RESTING && run->offered < run->count &&
            run->offered - run->deleted < run->senders * BATCH * BACKLOG_BATCHES)
            send_batch(run, worker);
}

static void drive(struct sqs_run *run)
{
    int poller = epoll_create1(0);
    for (uint64_t i = 0; i < run->senders + run->receivers; i++) {
        struct epoll_event event = {EPOLLIN, {.ptr = &run->workers[i]}};
        epoll_ctl(poller, EPOLL_CTL_ADD, run->workers[i].http.socket, &event);
        if (i >= run->senders)
            receive_batch(run, &run->workers[i]);
    }
    uint64_t progress_ns = clock_ns(CLOCK_MONOTONIC);
    while (run->deleted < run->count || run->sent < run->count) {
        wake_senders(run);
        uint64_t deleted = run->deleted;
        struct epoll_event events[256];
        int ready = epoll_wait(poller, events, COUNT_OF(events), 1000);
        for (int i = 0; i < ready; i++) {
            struct sqs_worker *worker = events[i].data.ptr;
            const char *answer = http_read(&worker->http);
            if (answer)
                take_answer(run, worker, answer);
        }
        if (run->deleted > deleted)
            progress_ns = clock_ns(CLOCK_MONOTONIC);
        else if (clock_ns(CLOCK_MONOTONIC) - progress_ns >
                 (uint64_t)PLAN_TIMEOUT_SECONDS * NS_PER_SECOND)
            plan_fail("%" PRIu64 " were sent, but only %" PRIu64 " came back", run->sent, deleted);
    }
    close(poller);
}

static struct sqs_run parse(int argc, char **argv)
{
    struct sqs_run run = {
        .count = 300000, .size = 100, .groups = 10000, .senders = 48, .receivers = 96};
    static const struct option options[] = {
        {"count", required_argument, NULL, 0},     {"size", required_argument, NULL, 0},
        {"groups", required_argument, NULL, 0},    {"senders", required_argument, NULL, 0},
        {"receivers", required_argument, NULL, 0}, {0},
    };
    uint64_t *values[] = {&run.count, &run.size, &run.groups, &run.senders, &run.receivers};
    int index = 0, option;
    while ((option = getopt_long(argc, argv, "", options, &index)) == 0)
        *values[index] = plan_number(1, UINT32_MAX);
    if (option != -1 || argc - optind < 2 || run.size < LABEL_BYTES || run.groups < run.senders)
        plan_fail("Usage: bench_sqs [--count N] [--size BYTES] [--groups N] [--senders N] "
                  "[--receivers N] QUEUE_URL HOST:PORT...\nThe queue is FIFO, and new. A size is "
                  "at least 16, and there is a group for each sender.");
    if (asprintf(&run.opening, "{\"QueueUrl\":\"%s\",", argv[optind++]) < 0)
        plan_fail("out of memory");
    return run;
}

int main(int argc, char **argv)
{
    struct sqs_run run = parse(argc, argv);
    run.body = memset(memory_zeroed(run.size + 1, 1), 'x', run.size);
    run.expected = memory_zeroed(run.groups, sizeof(*run.expected));
    uint64_t workers = run.senders + run.receivers;
    run.workers = memory_zeroed(workers, sizeof(*run.workers));
    for (uint64_t i = 0; i < workers; i++)
        http_connect(&run.workers[i].http, argv[optind + i % (argc - optind)]);

    uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    drive(&run);
    printf("{\"messages\":%" PRIu64 ",\"seconds\":%.3f,\"empty_receives\":%" PRIu64 "}\n",
           run.deleted, (double)(clock_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_SECOND,
           run.empty_receives);

    for (uint64_t i = 0; i < workers; i++)
        http_close(&run.workers[i].http);
    buffer_free(&run.json);
    free(run.workers);
    free(run.expected);
    free(run.body);
    free(run.opening);
    return 0;
}
