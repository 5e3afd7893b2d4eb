/* The audit of what a partition's groups were given, once it has drained. */
#ifndef SHARDQ_TESTS_SIM_AUDIT_ERAS_H
#define SHARDQ_TESTS_SIM_AUDIT_ERAS_H

#include "tests/sim/model.h"

void audit_eras(struct world *world, struct partition_model *partition,
                const Wire__PartitionState *state);

#endif
