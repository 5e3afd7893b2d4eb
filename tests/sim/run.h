/* One seed's run: start a cluster, work it under faults, heal it, and demand progress. */
#ifndef SHARDQ_TESTS_SIM_RUN_H
#define SHARDQ_TESTS_SIM_RUN_H

#include "tests/sim/counters.h"

#include <stdbool.h>

/* Adds to `counters`, and returns the trace hash. A violation ends the process. */
uint64_t run_seed(uint64_t seed, bool tracing, struct counters *counters);

#endif
