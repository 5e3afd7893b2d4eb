/* The timers of messages that have left memory: the ends of their delays and leases.
 *
 * A timer only says when to look at a message again, and what is then found decides. So one that
 * fires early costs a read, and the timers' clock need only never be late. It keeps pace with the
 * steady clock, jumps ahead when the wall clock does, and never goes back, even at a takeover. */
#pragma once

#include "journal/state.h"

/* The time on the timers' clock that stands for this one of the steady clock. */
uint64_t timers_time_of(struct partition_state *self, uint64_t steady_ms);

/* Adds rows of such a time and a seq_id to the group's table, and frees them. */
void timers_add(struct partition_state *self, struct group *group, struct places *timers);

/* Wakes the messages whose timers are due, and recalls their deliveries. */
void timers_step(struct partition_state *self, struct group *group);

/* Whether some that were due by then have yet to be dealt with. */
static inline bool timers_behind(const struct group *group, uint64_t steady_ms)
{
    const struct timers *timers = group->spilled ? &group->spilled->timers : NULL;
    return timers && timers->target_ms && timers->cleared_at_ms < steady_ms;
}
