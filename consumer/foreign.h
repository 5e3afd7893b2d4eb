/* Finds the foreign messages of a group: those that were redriven for another group.
 *
 * When a redriven message arrives, every other group is recorded as done with it. A group that is
 * created later, or that seeks back over it, lacks that record, and would count the message in its
 * depth and its oldest age. Only the stored message says whom it is for, so such a group has the
 * messages that it gained read once. Delivery does not depend on this search: scan.c passes over a
 * foreign message when it meets one. */
#pragma once

#include "journal/state.h"

/* Adds the group's foreign messages in (`*after`, `last`] to `found`, and moves `*after` past what
 * it has read. It reads none of `skipped`, which must include all that is dropped. False if it must
 * be called again in a later step. */
bool foreign_search(struct partition_state *self, uint32_t group, const struct bitmap *skipped,
                    uint64_t *after, uint64_t last, struct bitmap *found);

/* Has the committed messages above `after` searched in the background. */
void foreign_begin(const struct partition_state *self, struct group *group, uint64_t after);
void foreign_step(struct partition_state *self);

static inline bool foreign_searching(const struct group *group)
{
    return group->unsearched.after < group->unsearched.last;
}
