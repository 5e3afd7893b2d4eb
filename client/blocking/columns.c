#include "client/blocking/columns.h"

#include "proto/batch.h"

shardq_status outgoing_check(shardq_client *client, const shardq_outgoing *message, size_t *bytes)
{
    struct batch_row row = {
        .body = {message->body.data, message->body.size},
        .key = {message->key.data, message->key.size},
        .dedup_id = {message->dedup_id.data, message->dedup_id.size},
        .delay_ms = message->delay_ms,
        .header_count = (uint32_t)MIN(message->header_count, UINT32_MAX),
    };
    for (size_t i = 0; i < message->header_count; i++)
        row.headers.size += message->headers[i].name.size + message->headers[i].value.size;
    *bytes = row.body.size + row.key.size + row.dedup_id.size + row.headers.size;
    const char *error;
    Wire__Status status = batch_row_check(&row, &error);
    if (status == WIRE__STATUS__OK)
        return SHARDQ_OK;
    return client_fail(
        client, status == WIRE__STATUS__TOO_LARGE ? SHARDQ_TOO_LARGE : SHARDQ_INVALID, error);
}

static inline bool add_number(struct buffer *column, size_t value)
{
    return buffer_try_append(column, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

/* Such a column stays empty for as long as every message has 0 in it. */
static bool add_optional(struct columns *columns, enum column which, size_t value)
{
    struct buffer *column = &columns->of[which];
    if (!value && !column->size)
        return true;
    while (column->size < columns->count * sizeof(uint32_t))
        if (!add_number(column, 0))
            return false;
    return add_number(column, value);
}

static inline bool add_bytes(struct buffer *column, shardq_bytes bytes)
{
    return buffer_try_append(column, bytes.data, bytes.size);
}

static bool add_header_part(struct columns *columns, shardq_bytes part)
{
    return add_number(&columns->of[COLUMN_HEADER_SIZES], part.size) &&
           add_bytes(&columns->of[COLUMN_HEADERS], part);
}

static bool add_row(struct columns *columns, const shardq_outgoing *message)
{
    for (size_t i = 0; i < message->header_count; i++)
        if (!add_header_part(columns, message->headers[i].name) ||
            !add_header_part(columns, message->headers[i].value))
            return false;
    return add_number(&columns->of[COLUMN_BODY_SIZES], message->body.size) &&
           add_bytes(&columns->of[COLUMN_BODIES], message->body) &&
           add_optional(columns, COLUMN_KEY_SIZES, message->key.size) &&
           add_bytes(&columns->of[COLUMN_KEYS], message->key) &&
           add_optional(columns, COLUMN_DEDUP_ID_SIZES, message->dedup_id.size) &&
           add_bytes(&columns->of[COLUMN_DEDUP_IDS], message->dedup_id) &&
           add_optional(columns, COLUMN_HEADER_COUNTS, message->header_count) &&
           add_optional(columns, COLUMN_DELAYS, message->delay_ms);
}

bool columns_add(struct columns *columns, const shardq_outgoing *message)
{
    size_t sizes[COLUMN_COUNT];
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        sizes[i] = columns->of[i].size;
    if (add_row(columns, message)) {
        columns->count++;
        return true;
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        columns->of[i].size = sizes[i];
    return false;
}

static uint32_t *numbers(const struct columns *columns, enum column which, size_t *count)
{
    *count = columns->of[which].size / sizeof(uint32_t);
    return (uint32_t *)columns->of[which].data;
}

Wire__Batch columns_batch(const struct columns *columns)
{
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.body_sizes = numbers(columns, COLUMN_BODY_SIZES, &batch.n_body_sizes);
    batch.key_sizes = numbers(columns, COLUMN_KEY_SIZES, &batch.n_key_sizes);
    batch.dedup_id_sizes = numbers(columns, COLUMN_DEDUP_ID_SIZES, &batch.n_dedup_id_sizes);
    batch.header_counts = numbers(columns, COLUMN_HEADER_COUNTS, &batch.n_header_counts);
    batch.header_sizes = numbers(columns, COLUMN_HEADER_SIZES, &batch.n_header_sizes);
    batch.delays_ms = numbers(columns, COLUMN_DELAYS, &batch.n_delays_ms);
    batch.bodies = binary_of(buffer_slice(&columns->of[COLUMN_BODIES]));
    batch.keys = binary_of(buffer_slice(&columns->of[COLUMN_KEYS]));
    batch.dedup_ids = binary_of(buffer_slice(&columns->of[COLUMN_DEDUP_IDS]));
    batch.headers = binary_of(buffer_slice(&columns->of[COLUMN_HEADERS]));
    return batch;
}

void columns_clear(struct columns *columns, size_t keep_bytes)
{
    size_t capacity = 0;
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        capacity += columns->of[i].capacity;
        columns->of[i].size = 0;
    }
    columns->count = 0;
    if (capacity <= keep_bytes)
        return;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        free(columns->of[i].data);
    *columns = (struct columns){0};
}
