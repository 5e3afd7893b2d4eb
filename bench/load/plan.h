/* What a load program is asked to do, and how it answers. Its messages and its lines of JSON are
 * those of `shardq bench`, so that every system gets the same bytes and the same check. */
#pragma once

#include "base/timing.h"
#include "cli/bench/histogram.h"
#include "cli/bench/messages.h"

enum {
    PLAN_TIMEOUT_SECONDS = 30 /* for any one answer */
};

struct plan {
    const char *host; /* for the ceiling, a folder */
    uint16_t port;
    const char *workload;
    struct bench_messages messages; /* a lane is a producer's connection */
    uint64_t rate;                  /* messages offered a second, or 0 for as many as are taken */
    uint64_t window;                /* the most messages in flight on one connection */
    unsigned replicas;
    bool batched; /* use the peer's batch mode */
};

/* Exits if the options make no plan. */
struct plan plan_parse(int argc, char **argv);

/* getopt's current argument. Exits unless it is a number within these. */
uint64_t plan_number(uint64_t least, uint64_t most);

/* `latency_ns` may be NULL or empty. */
void plan_print_phase(const struct plan *plan, const char *phase, uint64_t elapsed_ns,
                      const struct histogram *latency_ns);

/* Ends the program, from any thread. A run that went wrong has no score. */
_Noreturn __attribute__((format(printf, 1, 2))) void plan_fail(const char *format, ...);
