/* One seed's run: start a cluster, work it under faults, heal it, and demand progress. */
#pragma once

#include "tests/sim/counters.h"

#include <stdbool.h>

/* Adds to `counters`, and returns the trace hash. A violation ends the process. */
uint64_t run_seed(uint64_t seed, bool tracing, struct counters *counters);
