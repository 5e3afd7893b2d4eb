/* The rules of a mirror's copy: at every step it is a state that its source once had. */
#pragma once

#include "tests/sim/past.h"

/* The copy's owner has appended that message, or has ended a step. */
void copy_model_appended(struct world *world, const struct past *copy,
                         const struct partition_state *state, uint64_t seq);
void copy_model_stepped(struct world *world, struct past *copy,
                        const struct partition_state *state);

/* Whether that partition of a copy has committed all that its source has. */
bool copy_model_level(const struct world *world, uint64_t partition);
