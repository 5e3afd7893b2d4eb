/* The queues that one kind of hold is holding back, or whose mirrors have one kind of trouble, in a
 * list whose size does not grow with them. It keeps the first few names in order, so every node
 * that merges the same lists says the same. */
#pragma once

#include "base/bytes.h"
#include "proto/holds.h"
#include "proto/limits.h"
#include "proto/mirroring.h"
#include "proto/peer.pb-c.h"

enum {
    HELD_NAMES = 8,
    /* A kind is that of a hold, or HOLD_KINDS plus a mirror_status. */
    HELD_KINDS = HOLD_KINDS + MIRROR_STATUSES,
};

/* A kind's number in HeldQueues.hold, and the reverse. */
uint32_t held_kind_number(unsigned kind);
unsigned held_kind_of(uint32_t number);
/* Whether work goes on, at the pace that a queue's settings ask for. */
bool held_kind_is_throttle(unsigned kind);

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
/* Appends a sentence with the names, the limit or the trouble, and its remedy. */
void held_queues_explain(const struct held_queues *held, unsigned kind, struct buffer *out);
