/* Builds up and drains the large states that scripts/measure times: dedup ids, delayed messages,
 * backlogs behind keys, and leases. It shares the machine with the servers, so it is one thread
 * that pipelines through the client library. Each action prints one line of JSON. */
#include "base/bytes.h"
#include "base/memory.h"
#include "base/random.h"
#include "bench/load/plan.h"
#include "client/shardq.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    UUID_BYTES = 36,
    KEY_BYTES = 128,
    DUE_SPREAD_MS = 2000, /* so that the order of the due times is not that of the log */
    CLOCK_EVERY = 1024,   /* messages */
    LEASE_MS = 12 * 3600 * 1000,
    PACED_BATCH = 200,
    ACKS_A_CALL = 16384,
    TIMEOUT_MS = 120 * 1000,
    SILENCE_MS = 30 * 1000, /* a consumer that gets nothing for this long reports what it has */
};

struct waiting_run {
    shardq_client *client;
    const char *queue;
    uint64_t count;
    uint64_t size;
    uint64_t keys;       /* messages take the keys KEY0, KEY1, ... in turn */
    const char *key;     /* for `fill` the start of each key, and for `drain` the key to stop at */
    uint64_t uuid_seed;  /* unless it is 0, messages have dedup ids, which follow from it */
    uint64_t due_ms;     /* unless it is 0, messages are due at about this time, since 1970 */
    uint64_t keep_every; /* `lease` acks all but one message in this many */
    uint64_t rate;       /* unless it is 0, `fill` sends so many messages a second */
    const char *receipts_path;

    uint64_t done;
    uint64_t duplicates;
    uint64_t last_tenth_from; /* `done`, when it had first passed nine tenths of `count` */
    uint64_t last_tenth_ns;
};

static void must(const struct waiting_run *run, shardq_status status)
{
    if (status != SHARDQ_OK)
        plan_fail("%s, after %" PRIu64 " messages: %s", shardq_status_text(status), run->done,
                  shardq_error(run->client));
}

static void count_acknowledged(void *context, const shardq_enqueued *results, size_t count)
{
    struct waiting_run *run = context;
    for (size_t i = 0; i < count; i++)
        run->duplicates += results[i].duplicate;
    run->done += count;
    if (!run->last_tenth_ns && run->done >= run->count - run->count / 10) {
        run->last_tenth_from = run->done;
        run->last_tenth_ns = clock_ns(CLOCK_MONOTONIC);
    }
}

static void write_uuid(char text[UUID_BYTES], uint64_t *random)
{
    uint64_t bits = 0;
    for (unsigned at = 0, digits = 0; at < UUID_BYTES; at++) {
        if (at == 8 || at == 13 || at == 18 || at == 23) {
            text[at] = '-';
            continue;
        }
        bits = digits++ % 16 ? bits >> 4 : random_next(random);
        text[at] = "0123456789abcdef"[bits & 15];
    }
}

static void fill(struct waiting_run *run)
{
    char(*keys)[KEY_BYTES] = memory_zeroed(run->keys + 1, KEY_BYTES);
    for (uint64_t i = 0; i < run->keys; i++)
        snprintf(keys[i], KEY_BYTES, "%s%" PRIu64, run->key, i);
    char *body = memset(memory_zeroed(run->size, 1), 'x', run->size);
    char uuid[UUID_BYTES];
    shardq_outgoing message = {.body = {body, run->size},
                               .dedup_id = {uuid, run->uuid_seed ? UUID_BYTES : 0}};
    shardq_producer *producer;
    must(run, shardq_producer_open(run->client, run->queue, count_acknowledged, run, &producer));
    uint64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    for (uint64_t sent = 0, now_ms = 0, random = run->uuid_seed; sent < run->count; sent++) {
        if (run->keys)
            message.key = shardq_text(keys[sent % run->keys]);
        if (run->uuid_seed)
            write_uuid(uuid, &random);
        if (run->due_ms && sent % CLOCK_EVERY == 0)
            now_ms = clock_ms(CLOCK_REALTIME);
        if (run->due_ms)
            message.delay_ms = (uint32_t)(run->due_ms - MIN(now_ms, run->due_ms - 1) +
                                          random_below(&random, DUE_SPREAD_MS));
        must(run, shardq_producer_send(producer, &message));
        if (run->rate && sent % PACED_BATCH == PACED_BATCH - 1) {
            must(run, shardq_producer_flush(producer));
            uint64_t due_ns = began_ns + sent * NS_PER_SECOND / run->rate;
            struct timespec due = {(time_t)(due_ns / NS_PER_SECOND),
                                   (long)(due_ns % NS_PER_SECOND)};
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        }
    }
    must(run, shardq_producer_flush(producer));
    shardq_producer_close(producer);
    free(body);
    free(keys);
}

static shardq_reader *open_reader(struct waiting_run *run, shardq_read_mode mode)
{
    shardq_take take = {.max_count = run->count,
                        .wait_ms = SILENCE_MS,
                        .lease_ms = mode == SHARDQ_RECEIVE ? LEASE_MS : 0};
    shardq_reader *reader;
    must(run, shardq_reader_open(run->client, run->queue, mode, &take, &reader));
    return reader;
}

static bool read_more(struct waiting_run *run, shardq_reader *reader, shardq_messages *messages)
{
    must(run, shardq_reader_next(reader, messages));
    return messages->count > 0;
}

static void drain(struct waiting_run *run)
{
    shardq_reader *reader = open_reader(run, SHARDQ_DEQUEUE);
    struct slice last_key = slice_of_text(run->key);
    bool found = false;
    for (shardq_messages messages; !found && read_more(run, reader, &messages);) {
        for (size_t i = 0; !found && i < messages.count; i++, run->done++) {
            shardq_bytes key = messages.items[i].key;
            found = last_key.size && slice_equal(last_key, (struct slice){key.data, key.size});
        }
    }
    shardq_reader_close(reader);
    if (last_key.size && !found)
        plan_fail("the key %s was not among %" PRIu64 " messages", run->key, run->done);
}

static FILE *open_receipts(const struct waiting_run *run, const char *mode)
{
    FILE *file = fopen(run->receipts_path, mode);
    if (!file)
        plan_fail("cannot open --receipts '%s'", run->receipts_path);
    return file;
}

/* The receipts of the messages that stay leased go to a file, for `ack`. */
static void lease(struct waiting_run *run)
{
    FILE *file = open_receipts(run, "we");
    shardq_reader *reader = open_reader(run, SHARDQ_RECEIVE);
    shardq_settler *settler;
    must(run, shardq_settler_open(run->client, run->queue, &settler));
    for (shardq_messages messages; read_more(run, reader, &messages);) {
        size_t first_unsettled = 0;
        for (size_t i = 0; i < messages.count; i++) {
            if (run->done++ % run->keep_every)
                continue;
            if (fwrite(&messages.items[i].receipt, sizeof(shardq_receipt), 1, file) != 1)
                plan_fail("cannot write the receipts");
            if (i > first_unsettled)
                must(run, shardq_settler_ack(settler, &messages.items[first_unsettled],
                                             i - first_unsettled));
            first_unsettled = i + 1;
        }
        if (messages.count > first_unsettled)
            must(run, shardq_settler_ack(settler, &messages.items[first_unsettled],
                                         messages.count - first_unsettled));
    }
    must(run, shardq_settler_flush(settler, NULL));
    shardq_settler_close(settler);
    shardq_reader_close(reader);
    if (fclose(file) != 0)
        plan_fail("cannot write the receipts");
}

static void ack(struct waiting_run *run)
{
    FILE *file = open_receipts(run, "re");
    shardq_receipt *receipts = memory_zeroed(ACKS_A_CALL, sizeof(*receipts));
    for (size_t count = ACKS_A_CALL; count == ACKS_A_CALL; run->done += count) {
        count = fread(receipts, sizeof(*receipts), ACKS_A_CALL, file);
        if (count)
            must(run, shardq_ack(run->client, run->queue, receipts, count, NULL));
    }
    free(receipts);
    fclose(file);
}

static const struct waiting_action {
    const char *name;
    void (*run)(struct waiting_run *);
} actions[] = {{"fill", fill}, {"drain", drain}, {"lease", lease}, {"ack", ack}};

static const struct option flags[] = {
    {"count", required_argument, NULL, 'c'},      {"size", required_argument, NULL, 's'},
    {"keys", required_argument, NULL, 'K'},       {"key", required_argument, NULL, 'k'},
    {"uuid-seed", required_argument, NULL, 'u'},  {"due-ms", required_argument, NULL, 'd'},
    {"keep-every", required_argument, NULL, 'e'}, {"rate", required_argument, NULL, 'R'},
    {"receipts", required_argument, NULL, 'r'},   {0},
};

static _Noreturn void fail_usage(void)
{
    plan_fail("usage: bench_waiting [--count N] [--size N] [--keys N] [--key K] [--uuid-seed N] "
              "[--due-ms TIME] [--keep-every N] [--rate N] [--receipts FILE] fill|drain|lease|ack "
              "SERVERS "
              "QUEUE");
}

static struct waiting_run parse(int argc, char **argv)
{
    struct waiting_run run = {
        .count = 1, .size = 16, .key = "", .keep_every = 1, .receipts_path = ""};
    for (int flag; (flag = getopt_long(argc, argv, "", flags, NULL)) != -1;) {
        if (flag == 'c')
            run.count = plan_number(1, UINT32_MAX);
        else if (flag == 's')
            run.size = plan_number(1, 1 << 20);
        else if (flag == 'K')
            run.keys = plan_number(1, 1 << 20);
        else if (flag == 'k')
            run.key = optarg;
        else if (flag == 'u')
            run.uuid_seed = plan_number(1, INT64_MAX);
        else if (flag == 'd')
            run.due_ms = plan_number(1, INT64_MAX);
        else if (flag == 'e')
            run.keep_every = plan_number(1, UINT32_MAX);
        else if (flag == 'R')
            run.rate = plan_number(1, UINT32_MAX);
        else if (flag == 'r')
            run.receipts_path = optarg;
        else
            fail_usage();
    }
    if (argc - optind != 3)
        fail_usage();
    run.queue = argv[optind + 2];
    return run;
}

int main(int argc, char **argv)
{
    struct waiting_run run = parse(argc, argv);
    const struct waiting_action *action = actions;
    while (strcmp(action->name, argv[optind]) != 0)
        if (++action == actions + COUNT_OF(actions))
            fail_usage();
    shardq_options options = {.servers = argv[optind + 1], .timeout_ms = TIMEOUT_MS};
    if (shardq_open(&options, &run.client) != SHARDQ_OK)
        plan_fail("cannot use the servers '%s'", options.servers);

    action->run(&run);
    uint64_t last_tenth = run.last_tenth_ns ? run.done - run.last_tenth_from : 0;
    printf("{\"messages\":%" PRIu64 ",\"duplicates\":%" PRIu64 ",\"last_tenth_per_second\":%" PRIu64
           "}\n",
           run.done, run.duplicates,
           last_tenth * NS_PER_SECOND / (clock_ns(CLOCK_MONOTONIC) - run.last_tenth_ns + 1));
    shardq_close(run.client);
    return 0;
}
