#pragma once

#include "tests/sim/counters.h"

/* Where this process counts spills and merges from now on. */
void checks_count_in(struct counters *counters);
