/* Keeping a partition's tables small: merging them, dropping those that nothing needs, and giving
 * the memory of their summaries back. */
#pragma once

#include "journal/state.h"

/* After the step's requests. */
void upkeep_step(struct partition_state *self);
