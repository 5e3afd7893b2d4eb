/* The frames between the nodes of a cluster. */
#include "tests/fuzz/tour.h"

void fuzz_seeds(void)
{
    tour_seeds(3, CHANNEL_PEERS);
}

void fuzz_one(struct slice input)
{
    tour_run(3, CHANNEL_PEERS, input);
}
