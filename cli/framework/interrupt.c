#include "cli/framework/interrupt.h"

#include "base/memory.h"
#include "base/timing.h"

#include <stdatomic.h>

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
