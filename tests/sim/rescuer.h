/* The operator who is called when two disks are lost, and does what the manual says: finalize any
 * upgrade, recover each queue, and skip what is damaged until the cluster is healthy. */
#pragma once

#include "tests/sim/world.h"

/* Just before the disks go. The work begins at some time after that, maybe while faults last. */
void rescuer_expect_loss(struct world *world);
/* From then until the work is done. */
bool rescuer_needed(const struct world *world);
void rescuer_destroy(struct world *world);
