/* A client's frames, batches among them, into a node. */
#include "tests/fuzz/tour.h"

void fuzz_seeds(void)
{
    tour_seeds(1, CHANNEL_REQUESTS);
}

void fuzz_one(struct slice input)
{
    tour_run(1, CHANNEL_REQUESTS, input);
}
