/* The queues that one kind of hold is holding back, in a list whose size does not grow with them.
 * It keeps the first few names in order, so every node that merges the same lists says the same. */
#pragma once

#include "base/bytes.h"
#include "proto/limits.h"
#include "proto/peer.pb-c.h"

enum {
    HELD_NAMES = 8
};

/* All zero is empty. */
struct held_queues {
    uint32_t partitions;
    bool more; /* some queues are not named */
    size_t count;
    char names[HELD_NAMES][LIMIT_NAME_BYTES + 1];
};

/* Counts one partition of that queue. */
void held_queues_add(struct held_queues *held, struct slice queue);
void held_queues_merge(struct held_queues *held, const Wire__HeldQueues *reported);
/* Appends a sentence with the names, the limit and its remedy. */
void held_queues_explain(const struct held_queues *held, unsigned kind, struct buffer *out);
