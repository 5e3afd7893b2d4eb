/* A client's tour of every operation, with a restart on the way, as a target for one channel.
 *
 * Piece n of an input takes the place of the nth thing that passes the channel, and the seeds are
 * those things themselves. So a parser gets its bytes in the state in which it really meets them,
 * and what it makes of them is used afterwards. */
#pragma once

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rig.h"

void tour_seeds(size_t nodes, enum fuzz_channel channel);
void tour_run(size_t nodes, enum fuzz_channel channel, struct slice input);

/* The same for the requests of a mirror's life, on one node that is both of its sites. */
void mirror_tour_seeds(void);
void mirror_tour_run(struct slice input);
