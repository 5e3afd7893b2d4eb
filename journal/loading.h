/* How a new owner learns the partition's state, after the ledger's takeover has fixed where both
 * logs end.
 *
 * Every journal entry names the last snapshot, so the owner reads the last entry, replays the
 * journal from that snapshot on, and then reads the few messages whose producers' state the journal
 * does not have yet. Every answer that an earlier owner gave had waited for its journal entry or
 * its messages to commit, so all of them are found. Leases and sessions get their full time again,
 * because the new owner cannot know how much of it had passed. */
#pragma once

#include "journal/state.h"

/* Goes as far as the reads allow. True once it is all loaded. */
bool loading_step(struct partition_state *self);
