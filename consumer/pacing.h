/* How much a partition does at once. Enqueues are slowed for two reasons, and never stopped or
 * refused.
 *
 * Producers must not outrun a group's scan. A free message is found only once the scan has passed
 * all that waits in front of it. Writing that to pages is slower than appending it, so a fast
 * producer would put the scan further and further behind. While a scan that has had to spill goes
 * on, enqueues therefore get half of its pace, until it has nearly caught up.
 *
 * What waits must not slow other queues, whose requests wait for the step and for the commit that
 * are under way. So a partition that has pages, or is scanning far ahead, **yields** while its node
 * works for another queue: its steps and its spills are smaller, and it has about one large batch
 * on its way to the disks. */
#pragma once

#include "journal/state.h"

/* Sets the step's allowances. */
void pacing_begin_step(struct partition_state *self);

/* The most messages that a take may choose now. With 0 it waits for the next step. Only a group
 * that has spilled is limited, as its messages cost far more to hand out. */
size_t pacing_take_limit(struct partition_state *self, const struct group *group);

/* Once in each step. `scanning_ahead` says that a scan which no take has asked for has yet to
 * reach its goal. */
void pacing_note(const struct partition_state *self, struct group *group, bool scanning_ahead);

/* Whether a batch that arrived then is to wait for a later step. */
bool pacing_holds_back(struct partition_state *self, const Wire__Batch *batch, uint64_t arrived_ms);
