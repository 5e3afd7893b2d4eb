/* Bringing deliveries back from a group's pages.
 *
 * A replay reads no page. So before a change may depend on a delivery that is in one, the delivery
 * is recalled: it is read, and journalled whole. The rows are gathered over any number of steps,
 * and then installed all at once, for the caller to use in that same step. */
#pragma once

#include "journal/state.h"

/* Gathers the deliveries of those of the messages that are paged. */
enum reading recall_gather(struct partition_state *self, struct group *group, struct recall *recall,
                           const struct bitmap *seqs);
/* After a gathering that is done. It leaves the recall empty. */
void recall_install(struct partition_state *self, struct group *group, struct recall *recall);

/* In place of that, for a caller that only looks: gives each message that was gathered in turn, and
 * then 0. `place` begins at 0, and the record borrows from the recall. */
uint64_t recall_next(const struct group *group, struct recall *recall, size_t *place,
                     struct delivery_record *record);

/* Gathers and installs. It does not begin while the deliveries in memory are overdue for a spill.
 */
enum reading recall_deliveries(struct partition_state *self, struct group *group,
                               struct recall *recall, const struct bitmap *seqs);

/* The same for the leases of the take that named this attempt. `search` and `found` begin all zero.
 */
enum reading recall_attempt(struct partition_state *self, struct group *group, uint64_t attempt,
                            struct recall *recall, struct search *search, struct bitmap *found);

static inline uint64_t recall_attempt_hash(const struct partition_state *self, uint64_t attempt)
{
    uint8_t bytes[8];
    store_le(bytes, sizeof(bytes), attempt);
    return state_hash(self, NAME_OF_ATTEMPT, (struct slice){bytes, sizeof(bytes)});
}
