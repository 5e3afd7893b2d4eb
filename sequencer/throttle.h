/* A partition's share of its queue's rate limit.
 *
 * Messages run up a debt, which time pays off at the rate. A batch is let through whenever the debt
 * is under a second's worth, so one of any size passes, and those after it wait for it. The debt is
 * in messages and not in time, so a new rate holds at once. A new owner starts without debt. */
#pragma once

#include "proto/client.pb-c.h"

struct throttle {
    uint64_t debt; /* in thousandths of a message, times the queue's partitions */
    uint64_t paid_at_ms;
};

/* 0 if `count` messages may be enqueued now, which it counts. Otherwise when to ask again. */
uint32_t throttle_admit(struct throttle *throttle, const Wire__Settings *settings, size_t count,
                        uint64_t now_ms);
