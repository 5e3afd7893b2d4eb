/* The model's record of purges, skips, and takes of unknown outcome. Each explains the end of the
 * messages that it can have reached, and of no more than it counted or asked for. */
#pragma once

#include "tests/sim/model.h"

/* Before a purge or a skip is sent, and once it is answered. A partition has one at a time. */
void removal_begin(struct world *world, struct partition_model *partition, struct removal removal);
void removal_end(struct world *world, struct partition_model *partition, uint64_t count);

/* `lease_ms` is 0 for a dequeue. */
void removal_add_unseen_take(struct world *world, const struct asking *asking, uint32_t lease_ms,
                             uint32_t max_count);

bool removal_is_unseen_take(const struct removal *removal);
/* Whether it can have removed or leased the message, if the group was not done with that. */
bool removal_may_reach(const struct removal *removal, uint32_t group, const struct slot *slot);
/* Whether the group was surely done with the message once it was answered. */
bool removal_covers(const struct removal *removal, uint32_t group, const struct slot *slot);
/* Whether a purge or a skip can have ended the lease. */
bool removals_may_void(const struct model_delivery *lease);
