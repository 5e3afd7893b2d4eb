/* The mirrors of a run, and their operator. They follow the workload's queues under its faults, and
 * those of switchover.h if the seed has one. copy_model.h checks the copies at every step. */
#pragma once

#include "tests/sim/world.h"

/* Before the workload is created, and after. */
void mirroring_create(struct world *world);
void mirroring_begin(struct world *world);

/* Once the workload rests. Gives a queue whose copy is neither level nor promoted yet, or NULL. It
 * deletes a copy that is broken, so that it starts anew. */
const char *mirroring_find_lag(struct world *world);
/* Audits the switchover, stops the mirrors, and deletes all that they have left. */
void mirroring_end(struct world *world);
