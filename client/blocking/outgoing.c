#include "client/blocking/outgoing.h"

/* The row has no header sizes or bytes. */
static inline struct batch_row row_of(const shardq_outgoing *message)
{
    return (struct batch_row){
        .body = {message->body.data, message->body.size},
        .key = {message->key.data, message->key.size},
        .dedup_id = {message->dedup_id.data, message->dedup_id.size},
        .delay_ms = message->delay_ms,
        .header_count = (uint32_t)MIN(message->header_count, UINT32_MAX),
    };
}

shardq_status outgoing_check(shardq_client *client, const shardq_outgoing *message, size_t *bytes)
{
    struct batch_row row = row_of(message);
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

static bool add_header_part(struct batch_builder *builder, shardq_bytes part)
{
    return column_add(&builder->columns[COLUMN_HEADER_SIZES], part.size) &&
           buffer_try_append(&builder->columns[COLUMN_HEADERS], part.data, part.size);
}

bool outgoing_add(struct batch_builder *builder, const shardq_outgoing *message)
{
    for (size_t i = 0; i < message->header_count; i++)
        if (!add_header_part(builder, message->headers[i].name) ||
            !add_header_part(builder, message->headers[i].value))
            return false;
    struct batch_row row = row_of(message);
    return batch_builder_add(builder, &row);
}
