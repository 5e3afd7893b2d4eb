/* Builds a column batch a message at a time, for a client's enqueue and for an owner's answer.
 *
 * Functions that add return false when memory runs out, because the client library must not abort.
 * The builder may then hold half a message, and is fit only to be cleared. They are inline because
 * they run for every message on both sides. */
#pragma once

#include "proto/batch.h"
#include "proto/limits.h"

enum batch_column {
    COLUMN_BODY_SIZES,
    COLUMN_BODIES,
    COLUMN_KEY_SIZES,
    COLUMN_KEYS,
    COLUMN_DEDUP_ID_SIZES,
    COLUMN_DEDUP_IDS,
    COLUMN_HEADER_COUNTS,
    COLUMN_HEADER_SIZES,
    COLUMN_HEADERS,
    COLUMN_DELAYS,
    COLUMN_LONG_TIMES,      /* of uint64_t */
    COLUMN_TIMESTAMP_STEPS, /* of int64_t */
    COLUMN_EXTRA_SIZES,
    COLUMN_EXTRAS,
    COLUMN_COUNT,
};

/* All zero is an empty batch. */
struct batch_builder {
    struct buffer columns[COLUMN_COUNT];
    size_t count;          /* of messages */
    uint64_t timestamp_ms; /* of the last */
};

/* A column of numbers is a buffer of uint32_t. */
static inline bool column_add(struct buffer *column, size_t value)
{
    return buffer_try_append(column, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

/* Adds the value of message `index` to a column that stays empty, and so off the wire, for as long
 * as every message has 0 in it. Call it for every message, in order. */
static inline bool column_add_optional(struct buffer *column, size_t index, size_t value)
{
    if (!value && !column->size)
        return true;
    while (column->size < index * sizeof(uint32_t))
        if (!column_add(column, 0))
            return false;
    return column_add(column, value);
}

uint32_t *column_numbers(const struct buffer *column, size_t *count);

static inline bool batch_builder_add_delay(struct buffer *columns, size_t index,
                                           const struct batch_row *row)
{
    if (!row->due_at_ms && row->delay_ms < DELAY_IS_A_TIME)
        return column_add_optional(&columns[COLUMN_DELAYS], index, row->delay_ms);
    const uint64_t *time_ms = row->due_at_ms ? &row->due_at_ms : &row->delay_ms;
    return column_add_optional(&columns[COLUMN_DELAYS], index,
                               row->due_at_ms ? DELAY_IS_A_TIME : DELAY_IS_LONG) &&
           buffer_try_append(&columns[COLUMN_LONG_TIMES], time_ms, sizeof(*time_ms));
}

static inline bool batch_builder_add_timestamp(struct batch_builder *builder, size_t index,
                                               uint64_t timestamp_ms)
{
    struct buffer *column = &builder->columns[COLUMN_TIMESTAMP_STEPS];
    if (!timestamp_ms && !column->size)
        return true;
    while (column->size < index * sizeof(int64_t))
        if (!buffer_try_append(column, &(int64_t){0}, sizeof(int64_t)))
            return false;
    int64_t step = (int64_t)(timestamp_ms - builder->timestamp_ms);
    builder->timestamp_ms = timestamp_ms;
    return buffer_try_append(column, &step, sizeof(step));
}

/* As batch_builder_add(), but it leaves the body's bytes to the caller too. */
static inline bool batch_builder_add_without_body(struct batch_builder *builder,
                                                  const struct batch_row *row)
{
    struct buffer *columns = builder->columns;
    size_t index = builder->count++;
    return column_add(&columns[COLUMN_BODY_SIZES], row->body.size) &&
           column_add_optional(&columns[COLUMN_KEY_SIZES], index, row->key.size) &&
           buffer_try_append(&columns[COLUMN_KEYS], row->key.data, row->key.size) &&
           column_add_optional(&columns[COLUMN_DEDUP_ID_SIZES], index, row->dedup_id.size) &&
           buffer_try_append(&columns[COLUMN_DEDUP_IDS], row->dedup_id.data, row->dedup_id.size) &&
           column_add_optional(&columns[COLUMN_HEADER_COUNTS], index, row->header_count) &&
           column_add_optional(&columns[COLUMN_EXTRA_SIZES], index, row->extra.size) &&
           buffer_try_append(&columns[COLUMN_EXTRAS], row->extra.data, row->extra.size) &&
           batch_builder_add_timestamp(builder, index, row->timestamp_ms) &&
           batch_builder_add_delay(columns, index, row);
}

/* Adds all of the row but its headers' sizes and bytes. Callers hold those in different shapes, so
 * they append them to COLUMN_HEADER_SIZES and COLUMN_HEADERS themselves. */
static inline bool batch_builder_add(struct batch_builder *builder, const struct batch_row *row)
{
    return buffer_try_append(&builder->columns[COLUMN_BODIES], row->body.data, row->body.size) &&
           batch_builder_add_without_body(builder, row);
}

/* The batch points into the builder. */
Wire__Batch batch_builder_view(const struct batch_builder *builder);
/* Empties the builder, and frees its memory if that is more than `keep_bytes`. */
void batch_builder_clear(struct batch_builder *builder, size_t keep_bytes);
