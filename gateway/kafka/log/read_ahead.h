/* A consumer sends its next fetch only when it has parsed the last response, so it and the node
 * would work by turns. While it is behind, the node therefore reads what it will probably ask for
 * in its next two, writes it as records, and keeps those for a moment. With the second, the node
 * has work whenever it gets a processor. Committed messages never change, so they cannot be out of
 * date.
 */
#pragma once

#include "gateway/kafka/log/watches.h"

/* The memory of all the node's fetches and reads ahead. */
size_t *fetch_memory_bytes(struct kafka_gateway *gateway);

/* It does nothing while memory is short. */
void read_ahead_begin(struct kafka_job *fetch, struct log_position position, size_t max_bytes);

/* Returns whether all that were meant for this fetch have finished. If not, the fetch is parked
 * until one has, and must call reads_ahead_end() before it ends. */
bool reads_ahead_await(struct kafka_job *fetch);

struct prepared_read {
    const Wire__Messages *messages;
    struct buffer records; /* of the first `record_count` of them. A fetch may take these. */
    size_t record_count;
};

/* What has been read from there, or NULL. It lasts until reads_ahead_end(). */
struct prepared_read *read_ahead_find(struct kafka_job *fetch, struct log_position position);

/* Ends those that were meant for this fetch. The rest end by themselves if no fetch wants them. */
void reads_ahead_end(struct kafka_connection *connection);
