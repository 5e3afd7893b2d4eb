/* The two deadlines of a message: its time to live and its lease. An expired message is never
 * handed out, but a lease on it may run to its end. */
#pragma once

#include "journal/state.h"

/* Follows the clock, and gives up what has expired unless there is a dead-letter queue for it. */
void expiry_step(struct partition_state *self);
/* Gives up expired messages without following the clock. A nack or a seek may have freed some. */
void expiry_give_up(struct partition_state *self);
/* Whether all that had expired by then has been found. A search keeps the time that it began with,
 * however long its reads take, so a request that arrives meanwhile must wait for the next. */
bool expiry_known_since(struct partition_state *self, uint64_t steady_ms);

/* Releases the leases whose time is up. */
void expiry_lapse_leases(struct partition_state *self, struct group *group);

/* The group's oldest expired messages above `after` that are neither leased nor in a transfer. */
struct bitmap expiry_find(const struct partition_state *self, const struct group *group,
                          uint64_t after, uint64_t max_count);
