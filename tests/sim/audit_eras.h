/* The audit of what a partition's groups were given, once it has drained. */
#pragma once

#include "tests/sim/model.h"

void audit_eras(struct world *world, struct partition_model *partition,
                const Wire__PartitionState *state);
