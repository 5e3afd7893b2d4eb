/* A mirror's frames into a node: polls at the source, and feeds and a promotion at the copy. */
#include "tests/fuzz/tour.h"

void fuzz_seeds(void)
{
    mirror_tour_seeds();
}

void fuzz_one(struct slice input)
{
    mirror_tour_run(input);
}
