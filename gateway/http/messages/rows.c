#include "gateway/http/messages/rows.h"

#include "proto/batch.h"
#include "json/message.h"

/* The sparse columns of a Wire__Messages, each at the row that comes next. */
struct row_walk {
    const Wire__Messages *messages;
    size_t index;
    size_t origins, failures;
    size_t id_run, id_run_start;
};

static shardq_bytes bytes_of(struct slice slice)
{
    return (shardq_bytes){slice.data, slice.size};
}

static size_t read_headers(const struct batch_row *row, shardq_header headers[LIMIT_HEADERS])
{
    struct slice rest = row->headers;
    size_t count = MIN(row->header_count, LIMIT_HEADERS);
    for (size_t i = 0; i < count; i++) {
        headers[i].name = (shardq_bytes){rest.data, row->header_sizes[2 * i]};
        rest = text_from(rest, headers[i].name.size);
        headers[i].value = (shardq_bytes){rest.data, row->header_sizes[2 * i + 1]};
        rest = text_from(rest, headers[i].value.size);
    }
    return count;
}

/* The id is empty if the owner is too old to give one. */
static void read_id(struct row_walk *walk, uint64_t seq, char id[SHARDQ_ID_TEXT_BYTES])
{
    const Wire__Messages *messages = walk->messages;
    *id = '\0';
    if (!messages->n_id_counts)
        return;
    while (walk->index - walk->id_run_start >= messages->id_counts[walk->id_run])
        walk->id_run_start += messages->id_counts[walk->id_run++];
    uint64_t halves[] = {htobe64(messages->id_births[walk->id_run]),
                         htobe64(seq + messages->id_shifts[walk->id_run])};
    text_write_hex((struct slice){(const uint8_t *)halves, sizeof(halves)}, (uint8_t *)id);
    id[2 * sizeof(halves)] = '\0';
}

static struct slice read_reason(struct row_walk *walk)
{
    const Wire__Messages *messages = walk->messages;
    if (walk->failures == messages->n_failures ||
        messages->failures[walk->failures]->index != walk->index)
        return (struct slice){0};
    return binary_slice(messages->failures[walk->failures++]->reason);
}

/* False unless the message is a dead letter. */
static bool read_origin(struct row_walk *walk, struct arena *arena, shardq_origin *origin,
                        struct message_details *details)
{
    const Wire__Messages *messages = walk->messages;
    if (walk->origins == messages->n_origins ||
        messages->origins[walk->origins]->index != walk->index)
        return false;
    const Wire__Origin *from = messages->origins[walk->origins++];
    *origin =
        (shardq_origin){.queue = (const char *)text_copy(arena, binary_slice(from->queue)).data,
                        .seq = from->seq,
                        .expired = from->reason == WIRE__ORIGIN__REASON__EXPIRED};
    details->origin_group = binary_slice(from->group);
    details->origin_deliveries = from->deliveries;
    details->origin_reason = binary_slice(from->failure);
    return true;
}

uint64_t rows_put(struct api_job *job, const struct client_result *result,
                  const struct client_answer *answer, struct row_style style)
{
    const Wire__Messages *messages = answer->response->messages;
    struct batch_cursor cursor = {.batch = messages->batch};
    struct batch_row row;
    struct phrase enqueued_at = {0}; /* The messages of a batch share it. */
    shardq_header headers[LIMIT_HEADERS];
    shardq_message message = {.partition = answer->partition,
                              .headers = headers,
                              .receipt = {.partition_id = result->queue_id + answer->partition,
                                          .delivery = messages->delivery,
                                          .group_id = messages->group_id}};
    for (struct row_walk walk = {.messages = messages};
         walk.index < messages->n_seq_steps && batch_next(&cursor, &row); walk.index++) {
        message.receipt.seq = message.seq += messages->seq_steps[walk.index];
        message.enqueued_at_ms += messages->time_steps[walk.index];
        if (!walk.index || messages->time_steps[walk.index])
            enqueued_at = format_time(message.enqueued_at_ms);
        message.deliveries =
            style.taken +
            (messages->n_earlier_deliveries ? messages->earlier_deliveries[walk.index] : 0);
        message.body = bytes_of(
            style.most_body_bytes ? text_shorten(row.body, style.most_body_bytes) : row.body);
        message.key = bytes_of(row.key);
        message.dedup_id = bytes_of(row.dedup_id);
        message.header_count = read_headers(&row, headers);

        char id[SHARDQ_ID_TEXT_BYTES];
        read_id(&walk, message.seq, id);
        struct message_details details = {.queue = job->queue,
                                          .id = id,
                                          .reason = read_reason(&walk),
                                          .with_receipt = style.with_receipt,
                                          .enqueued_at = enqueued_at.text};
        shardq_origin origin;
        message.origin = read_origin(&walk, &job->arena, &origin, &details) ? &origin : NULL;

        if (!style.bare)
            json_open(&job->out, NULL, '{');
        message_put_fields(&job->out, &message, &details);
        if (message.body.size < row.body.size)
            json_put_number(&job->out, "size", row.body.size);
        if (style.bare)
            break;
        json_close(&job->out, '}');
    }
    return message.seq;
}
