/* What makes a part of a backup well formed, whether it comes from a file or in a request. */
#pragma once

#include "proto/client.pb-c.h"

enum {
    /* Of ranges in a set, of deliveries, and of dedup ids. Messages have LIMIT_ANSWER_MESSAGES. */
    LIMIT_PART_ROWS = 1 << 14,
};

/* An error's printf format, which takes the queue's name. */
#define STILL_IMPORTING                                                                            \
    "queue %.*s is not wholly imported; wait for `shardq import`, run it again if it stopped, or " \
    "delete the queue"

/* NULL, or a static phrase that says what is wrong. `through` is how far the partition's earlier
 * parts reach. */
const char *part_check(const Wire__Part *part, uint64_t through);

/* For a part that is well formed. */
size_t part_message_count(const Wire__Part *part);
