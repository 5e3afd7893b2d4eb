/* Reading a clock and sleeping, for all but the cores. Both are safe in a signal handler. */
#pragma once

#include <poll.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_SECOND 1000000000U

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_us(clockid_t clock)
{
    return clock_ns(clock) / 1000;
}

static inline uint64_t clock_ms(clockid_t clock)
{
    return clock_ns(clock) / 1000000;
}

static inline struct timespec timespec_of_ms(uint64_t ms)
{
    return (struct timespec){(time_t)(ms / 1000), (long)(ms % 1000 * 1000000)};
}

/* A signal cuts it short. */
static inline void sleep_ms(int ms)
{
    poll(NULL, 0, ms);
}
