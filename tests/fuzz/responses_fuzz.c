/* A node's frames into the client's session. */
#include "tests/fuzz/tour.h"

void fuzz_seeds(void)
{
    tour_seeds(1, CHANNEL_RESPONSES);
}

void fuzz_one(struct slice input)
{
    tour_run(1, CHANNEL_RESPONSES, input);
}
