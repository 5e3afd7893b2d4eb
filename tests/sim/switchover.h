/* The end of a mirror, under the faults and under load: the copies of orders.h's two queues are
 * promoted, by a planned switch or by force, with the calls that `shardq queue promote` makes. The
 * audit then drains them, as the application would at its new site. */
#pragma once

#include "tests/sim/orders.h"

/* Runs the world until its queues are created. */
struct switchover *switchover_create(struct world *world);
void switchover_begin(struct world *world, struct switchover *self);
void switchover_destroy(struct switchover *self);

/* Whether both copies are promoted, or one is broken, and no call is open. */
bool switchover_over(const struct switchover *self);
void switchover_audit(struct world *world, struct switchover *self);
