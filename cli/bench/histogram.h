/* Latencies, counted in buckets less than 1% wide. Any number of threads may add and read. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    HISTOGRAM_STEP_BITS = 7, /* each doubling is cut into 2^7 buckets */
    HISTOGRAM_BUCKETS = (64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS,
};

/* All zero is empty. */
struct histogram {
    atomic_uint_fast64_t counts[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, uint64_t value);
uint64_t histogram_count(const struct histogram *histogram);

/* The value that `thousandths` of all are at or below, rounded up to the top of its bucket. */
uint64_t histogram_quantile(const struct histogram *histogram, unsigned thousandths);
