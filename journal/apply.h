/* What each kind of change does to the state. Only changes.c calls this. */
#pragma once

#include "journal/state.h"

/* False if the change is of a kind that this version does not know. */
bool apply_change(struct partition_state *self, const Journal__Change *change,
                  const struct bitmap *seqs);
