/* A histogram of durations, in the fixed buckets that monitoring shows. All zero is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    DURATION_BUCKETS = 15
};

struct durations {
    uint64_t counts[DURATION_BUCKETS + 1]; /* the last is of those above every bound */
    uint64_t sum_us;
};

/* The longest duration that a bucket takes. */
static inline uint64_t durations_bound_us(size_t bucket)
{
    static const uint32_t bounds[DURATION_BUCKETS] = {250,    500,     1000,    2000,    5000,
                                                      10000,  25000,   50000,   100000,  250000,
                                                      500000, 1000000, 2500000, 5000000, 10000000};
    return bounds[bucket];
}

static inline void durations_add(struct durations *durations, uint64_t us)
{
    size_t bucket = 0;
    while (bucket < DURATION_BUCKETS && us > durations_bound_us(bucket))
        bucket++;
    durations->counts[bucket]++;
    durations->sum_us += us;
}
