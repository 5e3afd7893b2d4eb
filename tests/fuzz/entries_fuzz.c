/* Journal entries, the journal's snapshots and stored messages, into a new owner. */
#include "tests/fuzz/tour.h"

void fuzz_seeds(void)
{
    tour_seeds(1, CHANNEL_ENTRIES);
}

void fuzz_one(struct slice input)
{
    tour_run(1, CHANNEL_ENTRIES, input);
}
