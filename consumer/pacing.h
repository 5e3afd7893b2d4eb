/* Keeping producers from outrunning a group's scan.
 *
 * A free message is found only once the scan has passed all that waits in front of it. Writing that
 * to pages is slower than appending it, so a fast producer would put the scan further and further
 * behind. While a scan that has had to spill goes on, enqueues therefore get half of its pace,
 * until it has nearly caught up. They are slowed, and never stopped or refused. */
#pragma once

#include "journal/state.h"

/* Once in each step. `scanning` says that the group's scan has yet to reach its goal. */
void pacing_note(const struct partition_state *self, struct group *group, bool scanning);

/* Whether an enqueue that arrived then is to wait for a later step. */
bool pacing_holds_back(struct partition_state *self, uint64_t arrived_ms);
