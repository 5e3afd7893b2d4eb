#include "bench/load/plan.h"

#include <getopt.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    WINDOW_MESSAGES = 4096,
    WINDOW_BYTES = 16 << 20,
    LARGEST_MESSAGE_BYTES = 1 << 20,
};

static const struct option options[] = {
    {"host", required_argument, NULL, 'h'},
    {"port", required_argument, NULL, 'p'},
    {"workload", required_argument, NULL, 'w'},
    {"size", required_argument, NULL, 's'},
    {"count", required_argument, NULL, 'n'},
    {"connections", required_argument, NULL, 'c'},
    {"rate", required_argument, NULL, 'r'},
    {"replicas", required_argument, NULL, 'R'},
    {"batched", no_argument, NULL, 'b'},
    {"window", required_argument, NULL, 'W'},
    {0},
};

uint64_t plan_number(uint64_t least, uint64_t most)
{
    char *end = NULL;
    unsigned long long number = strtoull(optarg, &end, 10);
    if (*end || number < least || number > most)
        plan_fail("'%s' is not a number from %ju to %ju", optarg, least, most);
    return number;
}

static void set_option(struct plan *plan, int option)
{
    if (option == 'h')
        plan->host = optarg;
    else if (option == 'p')
        plan->port = plan_number(1, UINT16_MAX);
    else if (option == 'w')
        plan->workload = optarg;
    else if (option == 's')
        plan->messages.size = plan_number(BENCH_NUMBER_BYTES, LARGEST_MESSAGE_BYTES);
    else if (option == 'n')
        plan->messages.count = plan_number(1, UINT32_MAX);
    else if (option == 'c')
        plan->messages.lanes = plan_number(1, 4096);
    else if (option == 'r')
        plan->rate = plan_number(1, NS_PER_SECOND);
    else if (option == 'R')
        plan->replicas = plan_number(1, 5);
    else if (option == 'W')
        plan->window = plan_number(1, UINT32_MAX);
    else if (option == 'b')
        plan->batched = true;
    else
        plan_fail("this program is meant to be run by scripts/bench");
}

struct plan plan_parse(int argc, char **argv)
{
    struct plan plan = {.messages.lanes = 1, .replicas = 1, .window = WINDOW_MESSAGES};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
        set_option(&plan, option);
    if (!plan.host || !plan.workload || !plan.messages.size || !plan.messages.count)
        plan_fail("--host, --workload, --size and --count are needed; scripts/bench gives them");
    plan.window = MIN(WINDOW_BYTES / plan.messages.size, plan.window);
    bench_messages_prepare(&plan.messages);
    return plan;
}

void plan_print_phase(const struct plan *plan, const char *phase, uint64_t elapsed_ns,
                      const struct histogram *latency_ns)
{
    json_t *latency = json_null();
    if (latency_ns && histogram_count(latency_ns))
        latency = json_pack("{sf sf}", "p50", (double)histogram_quantile(latency_ns, 500) / 1e6,
                            "p99", (double)histogram_quantile(latency_ns, 990) / 1e6);
    json_t *line =
        json_pack("{ss sI sf so}", "phase", phase, "messages", (json_int_t)plan->messages.count,
                  "seconds", (double)elapsed_ns / NS_PER_SECOND, "latency_ms", latency);
    json_dumpf(line, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(line);
}

void plan_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(EXIT_FAILURE);
}
