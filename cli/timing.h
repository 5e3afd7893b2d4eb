/* Reading a clock and sleeping, in milliseconds. Both are safe in a signal handler. */
#ifndef SHARDQ_CLI_TIMING_H
#define SHARDQ_CLI_TIMING_H

#include <poll.h>
#include <stdint.h>
#include <time.h>

static inline uint64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* A signal cuts it short. */
static inline void sleep_ms(int ms)
{
    poll(NULL, 0, ms);
}

#endif
