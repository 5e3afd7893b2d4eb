/* Reading a column batch a message at a time, without copying. */
#pragma once

#include "base/bytes.h"
#include "proto/client.pb-c.h"

/* One message. It points into its batch. */
struct batch_row {
    struct slice body;
    struct slice key;
    struct slice dedup_id;
    uint64_t delay_ms;
    uint64_t due_at_ms; /* unless 0, in place of a delay: in ms since 1970 */
    uint32_t header_count;
    const uint32_t *header_sizes; /* name, value, name, value, ... */
    struct slice headers;
    uint64_t timestamp_ms; /* its producer's, or 0 */
    struct slice extra;
};

/* Start it as {.batch = batch}, on a batch that is well formed. */
struct batch_cursor {
    const Wire__Batch *batch;
    size_t index;
    size_t body_at, key_at, dedup_id_at, header_size_at, header_at, long_time_at, extra_at;
    uint64_t timestamp_ms;
    size_t next_part;
    struct slice part; /* what is left of the one before that */
};

/* Whether the columns agree with each other. */
bool batch_well_formed(const Wire__Batch *batch);

/* Whether a batch may be enqueued: OK, or the refusal with a static sentence in `*error`. */
Wire__Status batch_check(const Wire__Batch *batch, const char **error);
/* The same for one message's limits. */
Wire__Status batch_row_check(const struct batch_row *row, const char **error);

/* What counts towards LIMIT_BATCH_BYTES. */
size_t batch_bytes(const Wire__Batch *batch);

/* False after the last message. */
bool batch_next(struct batch_cursor *cursor, struct batch_row *row);
