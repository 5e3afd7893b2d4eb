/* Time as the cores are told it. They never read a clock themselves. */
#pragma once

#include <stdint.h>

#define NEVER UINT64_MAX

struct instant {
    uint64_t steady_ms; /* monotonic and above 0: for deadlines */
    uint64_t wall_ms;   /* since 1970, and may jump: for timestamps */
};
