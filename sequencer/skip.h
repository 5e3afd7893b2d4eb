/* How a log passes over seq_ids that will never have an entry, as those of an imported queue do.
 *
 * A long run is one entry that names its end, and the next round begins after that. It is
 * replicated like any other, so a takeover's walk finds it and follows it.
 *
 *   mark 0xff:1 | the last seq_id passed over:8, little-endian */
#pragma once

#include "sequencer/round.h"

/* The seq_id of the entry that follows this one, which the round has. */
uint64_t skip_successor(const struct round *round, uint64_t seq);
