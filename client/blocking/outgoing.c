#include "client/blocking/outgoing.h"

#include "base/timing.h"

shardq_status outgoing_check_size(shardq_client *client, size_t size)
{
    return client_fail(client, size < sizeof(shardq_scheduled) ? SHARDQ_INVALID : SHARDQ_OK,
                       "message_size must be sizeof(shardq_scheduled)");
}

shardq_status outgoing_read(shardq_client *client, const void *given, size_t size,
                            shardq_scheduled *message)
{
    for (size_t i = sizeof(*message); i < size; i++)
        if (((const uint8_t *)given)[i])
            return client_fail(client, SHARDQ_UNSUPPORTED,
                               "a message has a member that this libshardq lacks; upgrade it");
    *message = (shardq_scheduled){0};
    memcpy(message, given, MIN(size, sizeof(*message)));
    return SHARDQ_OK;
}

/* The row has no header sizes or bytes. */
static inline struct batch_row row_of(const shardq_scheduled *scheduled)
{
    const shardq_outgoing *message = &scheduled->message;
    return (struct batch_row){
        .body = {message->body.data, message->body.size},
        .key = {message->key.data, message->key.size},
        .dedup_id = {message->dedup_id.data, message->dedup_id.size},
        .delay_ms = MAX(message->delay_ms, scheduled->delay_ms),
        .due_at_ms = scheduled->at_ms,
        .header_count = (uint32_t)MIN(message->header_count, UINT32_MAX),
    };
}

shardq_status outgoing_check_limits(const shardq_scheduled *scheduled, size_t *bytes,
                                    const char **error)
{
    const shardq_outgoing *message = &scheduled->message;
    struct batch_row row = row_of(scheduled);
    for (size_t i = 0; i < message->header_count; i++)
        row.headers.size += message->headers[i].name.size + message->headers[i].value.size;
    *bytes = row.body.size + row.key.size + row.dedup_id.size + row.headers.size;
    Wire__Status status = batch_row_check(&row, error);
    if (status == WIRE__STATUS__OK)
        return SHARDQ_OK;
    return status == WIRE__STATUS__TOO_LARGE ? SHARDQ_TOO_LARGE : SHARDQ_INVALID;
}

shardq_status outgoing_check(shardq_client *client, const shardq_scheduled *scheduled,
                             size_t *bytes)
{
    const shardq_outgoing *message = &scheduled->message;
    if (!!message->delay_ms + !!scheduled->delay_ms + !!scheduled->at_ms > 1)
        return client_fail(client, SHARDQ_INVALID, "give a message one delay or one time");
    if (scheduled->at_ms && scheduled->at_ms > clock_ms(CLOCK_REALTIME) + LIMIT_DELAY_MS)
        return client_fail(client, SHARDQ_INVALID, "a time may be at most a year (366 days) ahead");
    const char *error;
    shardq_status status = outgoing_check_limits(scheduled, bytes, &error);
    return status == SHARDQ_OK ? status : client_fail(client, status, error);
}

static bool add_header_part(struct batch_builder *builder, shardq_bytes part)
{
    return column_add(&builder->columns[COLUMN_HEADER_SIZES], part.size) &&
           buffer_try_append(&builder->columns[COLUMN_HEADERS], part.data, part.size);
}

bool outgoing_add(struct batch_builder *builder, const shardq_scheduled *scheduled)
{
    const shardq_outgoing *message = &scheduled->message;
    for (size_t i = 0; i < message->header_count; i++)
        if (!add_header_part(builder, message->headers[i].name) ||
            !add_header_part(builder, message->headers[i].value))
            return false;
    struct batch_row row = row_of(scheduled);
    return batch_builder_add(builder, &row);
}
