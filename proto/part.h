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

/* The first release reads only the low 32 bits of a delivery's delay, and refuses the part if those
 * are more than 12 hours. This makes sure that it refuses every longer delay. It lengthens one
 * whose low bits would pass, and moves its start back as far, so that it ends at the same time. */
void part_guard_delays(Wire__GroupProgress *group);

/* For a part that is well formed. */
size_t part_message_count(const Wire__Part *part);
