/* The search for the last message enqueued at or before a time. It gallops on from where it last
 * stopped, so following the clock costs a read or two, and nothing until the next message is due.
 */
#pragma once

#include "journal/state.h"

/* False while it waits for a read. A search that has begun keeps the time it began with. */
bool horizon_search(struct partition_state *self, struct horizon *horizon, uint64_t time_ms);

/* Keeps it at the messages that are `age_ms` old, or at none if that is 0. True if it has moved. */
bool horizon_follow(struct partition_state *self, struct horizon *horizon, uint64_t age_ms);

static inline bool horizon_searching(const struct horizon *horizon)
{
    return horizon->stride;
}
