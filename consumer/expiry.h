/* Time to live. An expired message is never handed out, but a lease on it may run to its end. */
#ifndef SHARDQ_CONSUMER_EXPIRY_H
#define SHARDQ_CONSUMER_EXPIRY_H

#include "consumer/state.h"

/* Follows the clock, and gives up what has expired unless there is a dead-letter queue for it. */
void expiry_step(struct coordinator *self);
/* The second part alone, for after a nack or a seek. */
void expiry_give_up(struct coordinator *self);

/* The group's oldest expired messages above `after` that are neither leased nor moving. */
struct ranges expiry_find(const struct coordinator *self, const struct group *group, uint64_t after,
                          uint64_t max_count);

#endif
