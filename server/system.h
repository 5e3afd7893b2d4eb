/* The clocks and the random source. The cores never read these themselves, and are given them. */
#pragma once

#include "base/clock.h"
#include "base/invariant.h"
#include "base/timing.h"

#include <sys/random.h>
#include <sys/time.h>

static inline struct instant system_now(void)
{
    return (struct instant){clock_ms(CLOCK_MONOTONIC) + 1, clock_ms(CLOCK_REALTIME)};
}

static inline struct timeval timeval_of_ms(uint64_t ms)
{
    return (struct timeval){(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};
}

/* `size` is at most 256, which getrandom() always fills. */
static inline void system_fill_random(void *bytes, size_t size)
{
    INVARIANT(getrandom(bytes, size, 0) == (ssize_t)size);
}

/* The result is never 0. */
static inline uint64_t system_random(void)
{
    uint64_t value = 0;
    while (!value)
        system_fill_random(&value, sizeof(value));
    return value;
}
