/* Keeps a partition's timeline in step with its owner's clock, and journals each correction.
 * sequencer/timeline.h says what corrections are, and why they are safe. */
#pragma once

#include "journal/state.h"

/* Call it before anything in a step that stamps a message or asks how old one is. */
void clock_correction_step(struct partition_state *self);
