/* A watch waits at the end of a partition for its next message, on behalf of one connection.
 *
 * A consumer fetches from many partitions at once, and most are usually idle. A watch outlives the
 * fetch that began it, so while it waits, later fetches know that the partition has nothing new,
 * and cost its owner nothing. */
#pragma once

#include "gateway/kafka/job.h"

struct log_position {
    const char *queue;
    int32_t partition;
    uint64_t next_seq;
};

/* Whether a watch is still waiting there. If so, it gives the partition's oldest stored seq_id, as
 * it was when the watch began. */
bool watch_is_waiting(struct kafka_job *fetch, struct log_position position,
                      uint64_t *oldest_stored);

/* Replaces any other watch of the connection on that partition. It does nothing if the node has too
 * many, and the fetch then looks again when its wait ends. */
void watch_begin(struct kafka_job *fetch, struct log_position position, uint64_t oldest_stored);

/* Whether any watch of the connection has ended since this was last asked. One that ends while the
 * fetch is reading does not wake it, so the fetch must ask this before it is parked. */
bool watches_any_ended(struct kafka_connection *connection);

/* Sets the job that is woken when any watch of the connection ends, or with NULL none. */
void watches_notify(struct kafka_connection *connection, struct kafka_job *fetch);
