#include "cli/bench/histogram.h"

enum {
    STEPS = 1 << HISTOGRAM_STEP_BITS
};

/* Values below 2 x STEPS have a bucket each. Larger ones lose as many low bits as brings them
 * below that. */
static unsigned bucket_of(uint64_t value)
{
    unsigned dropped = 63 - __builtin_clzll(value | STEPS) - HISTOGRAM_STEP_BITS;
    return dropped * STEPS + (unsigned)(value >> dropped);
}

static uint64_t top_of(unsigned bucket)
{
    unsigned dropped = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return ((uint64_t)(bucket - dropped * STEPS + 1) << dropped) - 1;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    atomic_fetch_add_explicit(&histogram->counts[bucket_of(value)], 1, memory_order_relaxed);
}

uint64_t histogram_count(const struct histogram *histogram)
{
    uint64_t count = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        count += histogram->counts[bucket];
    return count;
}

uint64_t histogram_quantile(const struct histogram *histogram, unsigned thousandths)
{
    uint64_t rank = (histogram_count(histogram) * thousandths + 999) / 1000;
    unsigned bucket = 0;
    for (uint64_t seen = histogram->counts[0]; seen < rank;)
        seen += histogram->counts[++bucket];
    return top_of(bucket);
}
