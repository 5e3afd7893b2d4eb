#include "cli/framework/connection.h"

#include "base/memory.h"
#include "base/timing.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/units.h"

#include <stdatomic.h>

/* Once for the process, however many clients and threads it has. */
static void report_unreachable(void *context, const char *problem)
{
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    const struct invocation *call = context;
    if (!atomic_flag_test_and_set(&reported))
        report("%s. Still trying, for up to %s (--timeout)", problem,
               format_duration(option_number(call, "timeout")).text);
}

shardq_client *connection_open(const struct invocation *call)
{
    shardq_options options = {
        .servers = option_text(call, "server"),
        .timeout_ms = (uint32_t)option_number(call, "timeout"),
        .access_key = option_text(call, "access-key"),
        .tls = option_switch(call, "tls"),
        .tls_ca = option_text(call, "tls-ca"),
        .unreachable = report_unreachable,
        .context = (void *)call,
    };
    shardq_client *client = NULL;
    if (shardq_open(&options, &client) == SHARDQ_OK)
        return client;
    report("%s", shardq_error(memory_must(client)));
    shardq_close(client);
    return NULL;
}

enum exit_status connection_outcome(const shardq_client *client, shardq_status status)
{
    if (status == SHARDQ_OK)
        return EXIT_DONE;
    bool unknown = status == SHARDQ_OUTCOME_UNKNOWN;
    report("%s%s", unknown ? "the outcome is unknown: " : "", shardq_error(client));
    return unknown ? EXIT_UNKNOWN : EXIT_FAILED;
}

/* A signal handler can reach nothing but static storage. */
static struct {
    _Atomic(shardq_client *) client;
    atomic_int count;
    atomic_uint_fast64_t counted_at_ms;
} interrupts;

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

static void on_stop_signal(int number)
{
    (void)number;
    uint64_t now_ms = clock_ms(CLOCK_MONOTONIC);
    if (interrupts.count == 0 || now_ms - interrupts.counted_at_ms >= 1000) {
        interrupts.counted_at_ms = now_ms;
        interrupts.count++;
    }
    shardq_client *client = interrupts.client;
    if (client)
        shardq_interrupt(client);
}

void interrupt_catch(shardq_client *client)
{
    interrupts.client = client;
    signal(SIGPIPE, SIG_IGN);
    /* Without SA_RESTART, so that a write to a stalled pipe returns. */
    struct sigaction action = {.sa_handler = on_stop_signal, .sa_mask = interrupt_signals()};
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        struct sigaction before;
        sigaction(stop_signals[i], NULL, &before);
        bool under_nohup = stop_signals[i] == SIGHUP && before.sa_handler == SIG_IGN;
        if (!under_nohup)
            sigaction(stop_signals[i], &action, NULL);
    }
}

void interrupt_detach(void)
{
    interrupts.client = NULL;
}

int interrupt_count(void)
{
    return interrupts.count;
}

sigset_t interrupt_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaddset(&signals, stop_signals[i]);
    return signals;
}
