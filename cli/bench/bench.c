/* shardq bench: runs a workload on a queue of its own, deletes that queue, and prints the results.
 * Results are printed only if every message came back once, whole and in order. */
#include "base/invariant.h"
#include "cli/bench/stage.h"
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/table.h"
#include "proto/limits.h"

#include <inttypes.h>
#include <strings.h>
#include <unistd.h>

enum {
    STAGES = 2,
    DEFAULT_MOST_BYTES = 512 << 20,
    DEFAULT_PACED_SECONDS = 5,
};

/* ---- Workloads */

struct bench_workload {
    const char *name;
    const char *option; /* the option that belongs to it alone, or NULL */
    uint64_t default_count;
    const struct bench_role *stages[STAGES][STAGE_ROLES];
};

static const struct bench_workload workloads[] = {
    {"fill-drain", NULL, 2000000, {{&role_produce}, {&role_drain}}},
    {"together", NULL, 2000000, {{&role_produce, &role_drain}}},
    {"single", NULL, 5000, {{&role_enqueue_each}, {&role_dequeue_each}}},
    {"connections", "connections", 200000, {{&role_enqueue_each}, {&role_drain}}},
    {"keyed", "keys", 1000000, {{&role_produce}, {&role_receive_and_ack}}},
    {"rate", "rate", 0, {{&role_produce, &role_drain}}},
};

/* Returns the workload that is named, or else the one whose own option is given, or NULL after
 * reporting a mistake. */
static const struct bench_workload *choose_workload(const struct invocation *call)
{
    const struct bench_workload *end = workloads + COUNT_OF(workloads);
    const struct bench_workload *chosen = workloads;
    while (chosen < end && strcasecmp(chosen->name, option_text(call, "workload")) != 0)
        chosen++;
    if (chosen == end) {
        report("there is no workload '%s'", option_text(call, "workload"));
        return NULL;
    }
    bool settled = option_given(call, "workload");
    for (const struct bench_workload *other = workloads; other < end; other++) {
        if (!other->option || !option_given(call, other->option))
            continue;
        if (settled && other != chosen) {
            report("--%s is for the workload '%s', not '%s'", other->option, other->name,
                   chosen->name);
            return NULL;
        }
        chosen = other;
        settled = true;
    }
    return chosen;
}

static void bench_prepare(struct bench *bench, const struct bench_workload *workload,
                          const struct invocation *call)
{
    uint64_t tuned = workload->option ? option_number(call, workload->option) : 1;
    struct bench_messages *messages = &bench->messages;
    bench->timeout_ms = option_number(call, "timeout");
    bench->rate = strcmp(workload->name, "rate") == 0 ? tuned : 0;
    messages->lanes = bench->rate ? 1 : tuned;
    messages->keyed = strcmp(workload->name, "keyed") == 0;
    messages->size = option_number(call, "size");
    messages->count = bench->rate ? bench->rate * DEFAULT_PACED_SECONDS : workload->default_count;
    messages->count = MIN(messages->count, DEFAULT_MOST_BYTES / messages->size);
    if (option_given(call, "count"))
        messages->count = option_number(call, "count");
    bench_messages_prepare(messages);
}

/* ---- Results */

struct bench_report {
    const struct bench_workload *workload;
    struct bench bench;
    struct role_result results[STAGES * STAGE_ROLES];
};

static const struct {
    const char *name;
    unsigned thousandths;
} percentiles[] = {{"p50", 500}, {"p90", 900}, {"p99", 990}, {"p999", 999}, {"max", 1000}};

static double seconds_of(const struct role_result *result)
{
    return (double)result->elapsed_ns / NS_PER_SECOND;
}

static double rate_of(const struct role_result *result)
{
    return (double)result->stats.messages / seconds_of(result);
}

static double latency_ms(const struct role_result *result, size_t percentile)
{
    unsigned thousandths = percentiles[percentile].thousandths;
    return (double)histogram_quantile(&result->stats.latency_ns, thousandths) / 1e6;
}

static json_t *latency_json(const struct role_result *result)
{
    uint64_t samples = histogram_count(&result->stats.latency_ns);
    if (!samples)
        return json_null();
    json_t *object =
        json_pack("{ss sI}", "of", result->role->latency_of, "samples", (json_int_t)samples);
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        json_object_set_new(object, percentiles[i].name, json_real(latency_ms(result, i)));
    return object;
}

static void print_result_json(const struct bench_report *summary, const struct role_result *result)
{
    print_json(json_pack("{ss ss sI sI sf sf sf so}", "workload", summary->workload->name, "phase",
                         result->role->name, "messages", (json_int_t)result->stats.messages, "size",
                         (json_int_t)summary->bench.messages.size, "seconds", seconds_of(result),
                         "messages_per_second", rate_of(result), "bytes_per_second",
                         rate_of(result) * (double)summary->bench.messages.size, "latency_ms",
                         latency_json(result)));
}

static void add_result_row(struct table *table, const struct bench_report *summary,
                           const struct role_result *result)
{
    bool timed = histogram_count(&result->stats.latency_ns) > 0;
    struct phrase cells = {""};
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        cells = timed ? phrase("%s%.2f\t", cells.text, latency_ms(result, i))
                      : phrase("%s-\t", cells.text);
    table_row(table, "%s\t%.2f\t%.0f\t%.1f\t%s%s", result->role->name, seconds_of(result),
              rate_of(result), rate_of(result) * (double)summary->bench.messages.size / (1 << 20),
              cells.text, timed ? result->role->latency_of : "-");
}

static void print_results(const struct bench_report *summary, bool json)
{
    struct table table = {0};
    if (!json)
        table_row(&table, "PHASE\tSECONDS\tMESSAGES/S\tMiB/S\tP50\tP90\tP99\tP99.9\tMAX\tMS FROM");
    for (size_t i = 0; i < COUNT_OF(summary->results); i++) {
        const struct role_result *result = &summary->results[i];
        if (result->role && json)
            print_result_json(summary, result);
        else if (result->role)
            add_result_row(&table, summary, result);
    }
    if (json)
        return;
    table_print(&table);
    printf("All %" PRIu64 " messages came back once, whole and in order.\n",
           summary->bench.messages.count);
}

/* ---- The run */

static bool run_stages(const struct invocation *call, struct bench_report *summary)
{
    for (size_t stage = 0; stage < STAGES && summary->workload->stages[stage][0]; stage++) {
        struct role_result *results = &summary->results[stage * STAGE_ROLES];
        for (size_t i = 0; i < STAGE_ROLES; i++)
            results[i].role = summary->workload->stages[stage][i];
        if (!stage_run(call, &summary->bench, results))
            return false;
    }
    return true;
}

static bool nothing_is_left(shardq_client *client, const char *queue)
{
    shardq_messages left;
    if (shardq_peek(client, queue, NULL, &left) != SHARDQ_OK)
        report("%s", shardq_error(client));
    else if (left.count)
        report("every message came back, yet seq_id %" PRIu64 " is still in the queue",
               left.items->seq);
    else
        return true;
    return false;
}

static bool run_on_new_queue(const struct invocation *call, struct bench_report *summary)
{
    const struct bench *bench = &summary->bench;
    shardq_client *client = call->client;
    interrupt_catch(client); /* so that Ctrl-C does not leave the queue behind */
    if (connection_outcome(client, shardq_queue_create(client, bench->queue, NULL, 0)) != EXIT_DONE)
        return false;
    report("%s: %" PRIu64 " messages of %s on the temporary queue %s", summary->workload->name,
           bench->messages.count, format_size(bench->messages.size).text, bench->queue);
    bool passed = run_stages(call, summary) && nothing_is_left(client, bench->queue);
    shardq_status status = shardq_queue_delete(client, bench->queue);
    if (status != SHARDQ_OK && status != SHARDQ_NO_QUEUE)
        report("the temporary queue may be left; remove it with 'shardq queue delete %s': %s",
               bench->queue, shardq_error(client));
    return passed;
}

static enum exit_status run_bench(const struct invocation *call)
{
    const struct bench_workload *workload = choose_workload(call);
    if (!workload)
        return EXIT_USAGE;
    uint64_t unique = 0;
    INVARIANT(getentropy(&unique, sizeof(unique)) == 0);
    struct phrase queue = phrase("bench-%016" PRIx64, unique);
    struct bench_report *summary = NEW(struct bench_report);
    summary->workload = workload;
    summary->bench.queue = queue.text;
    bench_prepare(&summary->bench, workload, call);

    bool passed = run_on_new_queue(call, summary);
    if (passed)
        print_results(summary, option_switch(call, "json"));
    bench_messages_free(&summary->bench.messages);
    free(summary);
    return passed ? EXIT_DONE : EXIT_FAILED;
}

static const struct option_spec options[] = {
    {"workload", OPTION_TEXT, "NAME", .help = "one of those above", "fill-drain", 0, 0},
    {"size", OPTION_SIZE, .help = "of each body", "100", BENCH_NUMBER_BYTES, LIMIT_MESSAGE_BYTES},
    {"count", OPTION_NUMBER, .help = "messages; by default a few seconds' worth, up to 512 MiB",
     NULL, 1, (uint64_t)1 << 40},
    {"connections", OPTION_NUMBER, .help = "for, and choosing, the workload 'connections'", "256",
     1, 4096},
    {"keys", OPTION_NUMBER, .help = "for, and choosing, the workload 'keyed'", "10000", 1, 1000000},
    {"rate", OPTION_NUMBER, .help = "messages a second for, and choosing, the workload 'rate'",
     "10000", 1, NS_PER_SECOND},
    {0},
};

const struct command bench_command = {
    .name = "bench",
    .summary = "Measure a server or cluster, on a temporary queue",
    .details = "It fails unless every message comes back once, whole and in order. Workloads:\n"
               "  fill-drain   enqueue everything, pipelined, and then dequeue it\n"
               "  together     the same, with the producer and the consumer at once\n"
               "  single       one message at a time, in and then out\n"
               "  connections  many connections, each enqueuing one message at a time\n"
               "  keyed        enqueue over many keys, and then receive and ack\n"
               "  rate         a fixed offered rate; latency counts from when a send was due",
    .example = "shardq bench --workload together --size 1KiB --count 500000",
    .client = true,
    .options = options,
    .run = run_bench,
};
