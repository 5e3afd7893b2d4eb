/* The order in which blocked keys are shown: those that need an operator, then those that keep
 * failing, then those that are merely busy. */
#pragma once

#include "proto/client.pb-c.h"

#include <stdbool.h>

/* Whether the key stays blocked until an operator acts. */
static inline bool blocked_is_stuck(const Wire__BlockedKey *key)
{
    return key->reason == WIRE__BLOCKED_KEY__REASON__OUT_OF_DELIVERIES ||
           key->reason == WIRE__BLOCKED_KEY__REASON__DEAD_LETTER_QUEUE_MISSING;
}

/* The word for it in tables and in JSON. */
static inline const char *blocked_reason_name(Wire__BlockedKey__Reason reason)
{
    if (reason == WIRE__BLOCKED_KEY__REASON__LEASED)
        return "leased";
    if (reason == WIRE__BLOCKED_KEY__REASON__DEAD_LETTER_QUEUE_MISSING)
        return "dead_letter_queue_missing";
    return reason == WIRE__BLOCKED_KEY__REASON__DELAYED ? "delayed" : "out_of_deliveries";
}

/* How many deliveries of its oldest message have ended without an ack. */
static inline uint32_t blocked_failures(const Wire__BlockedKey *key)
{
    return key->deliveries - (key->deliveries && key->reason == WIRE__BLOCKED_KEY__REASON__LEASED);
}

/* Negative if `a` is the worse of the two. Among equals, the lower seq_id comes first. */
static inline int blocked_compare(const Wire__BlockedKey *a, const Wire__BlockedKey *b)
{
    if (blocked_is_stuck(a) != blocked_is_stuck(b))
        return blocked_is_stuck(a) ? -1 : 1;
    if (blocked_failures(a) != blocked_failures(b))
        return blocked_failures(a) > blocked_failures(b) ? -1 : 1;
    return (a->seq > b->seq) - (a->seq < b->seq);
}
