#include "proto/batch.h"

#include "proto/binary.h"
#include "proto/limits.h"

static uint64_t sum(const uint32_t *values, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += values[i];
    return total;
}

static bool column_fits(const uint32_t *sizes, size_t count, size_t messages, uint64_t total)
{
    return (count == 0 || count == messages) && sum(sizes, count) == total;
}

static size_t count_long_times(const Wire__Batch *batch)
{
    size_t count = 0;
    for (size_t i = 0; i < batch->n_delays_ms; i++)
        count += batch->delays_ms[i] >= DELAY_IS_A_TIME;
    return count;
}

/* Takes the body of message `index` from the batch's parts. False if they do not have it. */
static bool cut_from_parts(struct batch_cursor *cursor, size_t index, struct slice *body)
{
    const Wire__Batch *batch = cursor->batch;
    uint64_t size = (uint64_t)batch->body_gaps[index] + batch->body_sizes[index];
    if (size && !cursor->part.size && cursor->next_part < batch->n_body_parts)
        cursor->part = binary_slice(batch->body_parts[cursor->next_part++]);
    *body = (struct slice){0};
    if (!size || size > cursor->part.size)
        return !size;
    *body = (struct slice){cursor->part.data + batch->body_gaps[index], batch->body_sizes[index]};
    cursor->part = (struct slice){cursor->part.data + size, cursor->part.size - size};
    return true;
}

static bool bodies_fit(const Wire__Batch *batch)
{
    size_t messages = batch->n_body_sizes;
    if (!batch->n_body_gaps)
        return !batch->n_body_parts && sum(batch->body_sizes, messages) == batch->bodies.len;
    if (batch->n_body_gaps != messages || batch->bodies.len)
        return false;
    struct batch_cursor cursor = {.batch = batch};
    for (size_t i = 0; i < messages; i++)
        if (!cut_from_parts(&cursor, i, &(struct slice){0}))
            return false;
    return !cursor.part.size && cursor.next_part == batch->n_body_parts;
}

bool batch_well_formed(const Wire__Batch *batch)
{
    size_t messages = batch->n_body_sizes;
    return bodies_fit(batch) &&
           column_fits(batch->key_sizes, batch->n_key_sizes, messages, batch->keys.len) &&
           column_fits(batch->dedup_id_sizes, batch->n_dedup_id_sizes, messages,
                       batch->dedup_ids.len) &&
           batch->n_header_sizes % 2 == 0 &&
           column_fits(batch->header_counts, batch->n_header_counts, messages,
                       batch->n_header_sizes / 2) &&
           sum(batch->header_sizes, batch->n_header_sizes) == batch->headers.len &&
           (batch->n_delays_ms == 0 || batch->n_delays_ms == messages) &&
           (batch->n_timestamp_steps == 0 || batch->n_timestamp_steps == messages) &&
           column_fits(batch->extra_sizes, batch->n_extra_sizes, messages, batch->extras.len) &&
           count_long_times(batch) == batch->n_long_times_ms;
}

size_t batch_bytes(const Wire__Batch *batch)
{
    size_t bodies =
        batch->n_body_gaps ? sum(batch->body_sizes, batch->n_body_sizes) : batch->bodies.len;
    return bodies + batch->keys.len + batch->dedup_ids.len + batch->headers.len + batch->extras.len;
}

static Wire__Status refuse(Wire__Status status, const char *sentence, const char **error)
{
    *error = sentence;
    return status;
}

Wire__Status batch_row_check(const struct batch_row *row, const char **error)
{
    if (row->body.size + row->headers.size + row->extra.size > LIMIT_MESSAGE_BYTES)
        return refuse(WIRE__STATUS__TOO_LARGE,
                      "a message with its headers may be at most 1 MiB (1048576 bytes); split it, "
                      "or store it elsewhere and enqueue a reference",
                      error);
    if (row->header_count > LIMIT_HEADERS)
        return refuse(WIRE__STATUS__TOO_LARGE, "a message may have at most 64 headers", error);
    if (!key_valid(row->key.data, row->key.size))
        return refuse(WIRE__STATUS__TOO_LARGE, "a key may be at most 128 characters", error);
    if (!key_valid(row->dedup_id.data, row->dedup_id.size))
        return refuse(WIRE__STATUS__TOO_LARGE, "a dedup id may be at most 128 characters", error);
    if (row->timestamp_ms > LIMIT_TIMESTAMP_MS)
        return refuse(WIRE__STATUS__INVALID, "a timestamp must be 0 to 2^48 - 1 ms since 1970",
                      error);
    if (row->delay_ms > LIMIT_DELAY_MS)
        return refuse(WIRE__STATUS__INVALID, DELAY_REFUSAL, error);
    return WIRE__STATUS__OK;
}

Wire__Status batch_check(const Wire__Batch *batch, const char **error)
{
    if (batch->n_body_sizes == 0 || batch->n_body_gaps || !batch_well_formed(batch))
        return refuse(WIRE__STATUS__INVALID, "the batch is empty, or its columns disagree", error);
    if (batch->n_body_sizes > LIMIT_BATCH_MESSAGES || batch_bytes(batch) > LIMIT_BATCH_BYTES)
        return refuse(WIRE__STATUS__TOO_LARGE,
                      "an atomic batch may be at most 16 MiB and 1048576 messages; split it",
                      error);
    if (batch->n_header_sizes / 2 > LIMIT_BATCH_HEADERS)
        return refuse(WIRE__STATUS__TOO_LARGE,
                      "an atomic batch may have at most 2097152 headers; split it", error);
    Wire__Status status = WIRE__STATUS__OK;
    struct batch_cursor cursor = {.batch = batch};
    for (struct batch_row row; status == WIRE__STATUS__OK && batch_next(&cursor, &row);)
        status = batch_row_check(&row, error);
    return status;
}

static struct slice cut(ProtobufCBinaryData column, size_t *at, size_t size)
{
    struct slice value = {size ? column.data + *at : NULL, size};
    *at += size;
    return value;
}

static void read_delay(struct batch_cursor *cursor, uint32_t delay_ms, struct batch_row *row)
{
    if (delay_ms == DELAY_IS_A_TIME)
        row->due_at_ms = cursor->batch->long_times_ms[cursor->long_time_at++];
    else if (delay_ms == DELAY_IS_LONG)
        row->delay_ms = cursor->batch->long_times_ms[cursor->long_time_at++];
    else
        row->delay_ms = delay_ms;
}

bool batch_next(struct batch_cursor *cursor, struct batch_row *row)
{
    const Wire__Batch *batch = cursor->batch;
    if (cursor->index == batch->n_body_sizes)
        return false;
    size_t i = cursor->index++;
    /* Field by field: clearing the whole struct would double the cost of a plain message. */
    if (batch->n_body_gaps)
        cut_from_parts(cursor, i, &row->body);
    else
        row->body = cut(batch->bodies, &cursor->body_at, batch->body_sizes[i]);
    row->key = row->dedup_id = row->headers = row->extra = (struct slice){0};
    row->delay_ms = row->due_at_ms = row->timestamp_ms = row->header_count = 0;
    row->header_sizes = NULL;
    if (batch->n_key_sizes)
        row->key = cut(batch->keys, &cursor->key_at, batch->key_sizes[i]);
    if (batch->n_dedup_id_sizes)
        row->dedup_id = cut(batch->dedup_ids, &cursor->dedup_id_at, batch->dedup_id_sizes[i]);
    if (batch->n_delays_ms)
        read_delay(cursor, batch->delays_ms[i], row);
    if (batch->n_timestamp_steps)
        row->timestamp_ms = cursor->timestamp_ms += (uint64_t)batch->timestamp_steps[i];
    if (batch->n_extra_sizes)
        row->extra = cut(batch->extras, &cursor->extra_at, batch->extra_sizes[i]);
    if (batch->n_header_counts && batch->header_counts[i]) {
        size_t sizes = 2 * (size_t)batch->header_counts[i];
        row->header_count = batch->header_counts[i];
        row->header_sizes = batch->header_sizes + cursor->header_size_at;
        row->headers = cut(batch->headers, &cursor->header_at, sum(row->header_sizes, sizes));
        cursor->header_size_at += sizes;
    }
    return true;
}
