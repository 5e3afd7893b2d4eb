/* The search for the last message enqueued at or before a time. It gallops on from where it last
 * stopped, so following the clock costs a read or two, and nothing until the next message is due.
 */
#ifndef SHARDQ_CONSUMER_HORIZON_H
#define SHARDQ_CONSUMER_HORIZON_H

#include <stdbool.h>
#include <stdint.h>

struct coordinator;

/* All zero is a search that has not begun. */
struct horizon {
    uint64_t seq; /* what is stored up to here was enqueued by time_ms */
    uint64_t time_ms;
    uint64_t later_seq;     /* if not 0, what is stored from here on is not known to be as old... */
    uint64_t later_time_ms; /* ...and this, if not 0, is when the first of it was enqueued */
    uint64_t goal_ms;
    uint64_t stride; /* 0 between searches */
};

/* False while it waits for a read. A search that has begun keeps the time it began with. */
bool horizon_search(struct coordinator *self, struct horizon *horizon, uint64_t time_ms);

/* Keeps it at the messages that are `age_ms` old, or at none if that is 0. True if it has moved. */
bool horizon_follow(struct coordinator *self, struct horizon *horizon, uint64_t age_ms);

static inline bool horizon_searching(const struct horizon *horizon)
{
    return horizon->stride;
}

#endif
