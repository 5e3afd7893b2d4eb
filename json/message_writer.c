#include "json/message.h"

#include "proto/limits.h"
#include "json/writer.h"

static struct slice slice_of(shardq_bytes bytes)
{
    return (struct slice){bytes.data, bytes.size};
}

/* A JSON object cannot hold a name twice, and many parsers refuse a NUL in one. */
static bool name_fits(const shardq_message *message, size_t index, const bool *written)
{
    struct slice name = slice_of(message->headers[index].name);
    for (size_t i = 0; i < index; i++)
        if (written[i] && slice_equal(name, slice_of(message->headers[i].name)))
            return false;
    return !name.size || !memchr(name.data, '\0', name.size);
}

static void put_headers(struct buffer *out, const shardq_message *message)
{
    bool written[LIMIT_HEADERS];
    size_t count = MIN(message->header_count, LIMIT_HEADERS);
    bool all_written = true;
    json_open(out, "headers", '{');
    for (size_t i = 0; i < count; i++) {
        const shardq_header *header = &message->headers[i];
        written[i] = name_fits(message, i, written) &&
                     json_put_pair(out, slice_of(header->name), slice_of(header->value));
        all_written &= written[i];
    }
    json_close(out, '}');
    if (all_written && count == message->header_count)
        return;
    json_open(out, "headers_base64", '[');
    for (size_t i = 0; i < message->header_count; i++) {
        if (i < count && written[i])
            continue;
        json_open(out, NULL, '[');
        json_put_base64(out, NULL, slice_of(message->headers[i].name));
        json_put_base64(out, NULL, slice_of(message->headers[i].value));
        json_close(out, ']');
    }
    json_close(out, ']');
}

/* Without a nack's reason, `reason` is the cause, which is what scripts for release 0.1 expect. */
static void put_origin(struct buffer *out, const shardq_origin *origin,
                       const struct message_details *details)
{
    const char *cause = origin->expired ? "expired" : "out_of_deliveries";
    struct slice last_nack = details->origin_reason;
    json_open(out, "origin", '{');
    json_put_string(out, "queue", origin->queue);
    json_put_number(out, "seq", origin->seq);
    if (details->origin_group.size) {
        json_put_text(out, "group", details->origin_group);
        json_put_number(out, "deliveries", details->origin_deliveries);
    } else {
        json_put_null(out, "group");
        json_put_null(out, "deliveries");
    }
    json_put_string(out, "cause", cause);
    json_put_text(out, "reason",
                  last_nack.size && !origin->expired ? last_nack : slice_of_text(cause));
    if (last_nack.size && origin->expired)
        json_put_text(out, "last_nack", last_nack);
    json_close(out, '}');
}

void message_put_fields(struct buffer *out, const shardq_message *message,
                        const struct message_details *details)
{
    json_put_number(out, "seq", message->seq);
    json_put_number(out, "partition", message->partition);
    if (*details->id)
        json_put_string(out, "id", details->id);
    else
        json_put_null(out, "id");
    json_put_bytes(out, "dedup_id", slice_of(message->dedup_id));
    if (message->dedup_id.size)
        json_put_string(out, "dedup_queue",
                        message->origin ? message->origin->queue : details->queue);
    json_put_bytes(out, "key", slice_of(message->key));
    json_put_bytes(out, "body", slice_of(message->body));
    put_headers(out, message);
    if (details->enqueued_at)
        json_put_string(out, "enqueued_at", details->enqueued_at);
    else
        json_put_time(out, "enqueued_at", message->enqueued_at_ms);
    json_put_number(out, "deliveries", message->deliveries);
    if (details->reason.size)
        json_put_text(out, "reason", details->reason);
    if (message->origin)
        put_origin(out, message->origin, details);
    if (details->with_receipt) {
        char receipt[SHARDQ_RECEIPT_TEXT_BYTES];
        shardq_receipt_format(&message->receipt, receipt);
        json_put_string(out, "receipt", receipt);
    }
}
