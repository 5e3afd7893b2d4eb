/* SendMessage and SendMessageBatch: one enqueue for each partition that the messages belong to. */
#include "gateway/sqs/messages/entries.h"
#include "gateway/sqs/messages/message_attributes.h"
#include "gateway/sqs/messages/tenants.h"

#define NO_DEDUP_ID                                                      \
    "The queue should either have ContentBasedDeduplication enabled or " \
    "MessageDeduplicationId provided explicitly."

enum {
    KEPT_COLUMN_BYTES = 64 << 10,
    SYSTEM_HEADERS = 2,
};

struct outgoing {
    struct slice body;
    struct slice group; /* as its key */
    struct slice dedup_id;
    uint32_t delay_ms;
    struct attribute *attributes;
    size_t attribute_count;
    struct attribute trace; /* its value is empty if there is none */
    size_t bytes;           /* as SQS counts them */
};

#define REFUSE(job, entry, ...) \
    ERROR_SET(&(entry)->error, &(job)->arena, ERROR_INVALID_PARAMETER_VALUE, __VA_ARGS__)

static bool read_body(struct sqs_job *job, struct batch_entry *entry, struct outgoing *message)
{
    if (!sqs_read_text(job, entry->params, "MessageBody", &message->body, &entry->error))
        return false;
    message->bytes = message->body.size;
    return text_valid(message->body) ||
           ERROR_SET(&entry->error, &job->arena, ERROR_INVALID_MESSAGE_CONTENTS,
                     "A message may hold only the characters #x9, #xA, #xD, #x20 to #xD7FF, #xE000 "
                     "to #xFFFD and #x10000 to #x10FFFF, in UTF-8.");
}

static bool read_attributes(struct sqs_job *job, struct batch_entry *entry,
                            struct outgoing *message)
{
    const struct param *map = param_find(entry->params, "MessageAttributes");
    if (!map)
        return true;
    if (map->count > SQS_MESSAGE_ATTRIBUTES || map->text.size)
        return REFUSE(job, entry, "MessageAttributes must be a map of at most %d attributes.",
                      SQS_MESSAGE_ATTRIBUTES);
    message->attributes = sqs_allocate(job, map->count * sizeof(struct attribute));
    for (const struct param *member = map->first; member; member = member->next) {
        struct attribute *attribute = &message->attributes[message->attribute_count++];
        if (!attribute_read(&job->arena, member, attribute, &entry->error))
            return false;
        message->bytes += attribute->name.size + attribute->type.size + attribute->value.size;
    }
    return attributes_sort(message->attributes, map->count) == map->count ||
           REFUSE(job, entry, "Two of the message's attributes have the same name.");
}

static bool read_trace(struct sqs_job *job, struct batch_entry *entry, struct outgoing *message)
{
    EACH_MEMBER (member, entry->params, "MessageSystemAttributes") {
        if (!attribute_read(&job->arena, member, &message->trace, &entry->error))
            return false;
        if (!text_is(member->name, "AWSTraceHeader") || !text_is(message->trace.type, "String"))
            return REFUSE(job, entry,
                          "The only message system attribute is AWSTraceHeader, a String.");
    }
    return true;
}

static bool read_delay(struct sqs_job *job, struct batch_entry *entry, struct outgoing *message)
{
    uint64_t seconds = NEVER;
    if (!sqs_read_number(job, entry->params, (struct bounds){"DelaySeconds", 0, SQS_DELAY_SECONDS},
                         &seconds, &entry->error))
        return false;
    if (seconds == NEVER)
        return true;
    if (job->settings.fifo)
        return !seconds || REFUSE(job, entry,
                                  "A FIFO queue takes no DelaySeconds for a message. Set it for "
                                  "the queue.");
    /* A native delay of 0 means the queue's default, so to override one, no delay becomes 1 ms. */
    message->delay_ms = seconds ? (uint32_t)seconds * 1000 : job->settings.delays;
    return true;
}

static bool read_ids(struct sqs_job *job, struct batch_entry *entry, struct outgoing *message)
{
    const struct sqs_settings *settings = &job->settings;
    if (!sqs_read_token(job, entry->params, "MessageGroupId", &message->group, &entry->error) ||
        !sqs_read_token(job, entry->params, "MessageDeduplicationId", &message->dedup_id,
                        &entry->error))
        return false;
    if (!settings->ordered && message->dedup_id.size)
        return REFUSE(job, entry, "Only a FIFO queue takes a MessageDeduplicationId.");
    message->group = tenants_key_of(job, message->group);
    if (!settings->fifo)
        return true;
    if (!sqs_read_text(job, entry->params, "MessageGroupId", &message->group, &entry->error))
        return false;
    if (!message->dedup_id.size && settings->content_dedup)
        message->dedup_id = digest_of(&job->gateway->sha256, &job->arena, message->body);
    return message->dedup_id.size || REFUSE(job, entry, NO_DEDUP_ID);
}

/* To store the rest of such a batch would leave a gap in some group's order. */
static bool check_fifo_batch(struct sqs_job *job)
{
    EACH_ENTRY (entry, job) {
        if (!param_text(entry->params, "MessageGroupId").size)
            return JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE,
                            "The request must contain the parameter MessageGroupId.");
        if (!job->settings.content_dedup &&
            !param_text(entry->params, "MessageDeduplicationId").size)
            return JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE, NO_DEDUP_ID);
    }
    return true;
}

static void read_message(struct sqs_job *job, struct batch_entry *entry)
{
    struct outgoing *message = entry->state;
    if (!read_body(job, entry, message) || !read_attributes(job, entry, message) ||
        !read_trace(job, entry, message) || !read_delay(job, entry, message) ||
        !read_ids(job, entry, message))
        return;
    if (message->bytes > job->settings.message_bytes)
        REFUSE(job, entry, "The message has %zu bytes, and the queue's MaximumMessageSize is %u.",
               message->bytes, job->settings.message_bytes);
    struct slice placed_by = message->group.size ? message->group : message->dedup_id;
    if (placed_by.size && job->settings.partitions > 1)
        entry->call_key.partition =
            key_partition(placed_by.data, placed_by.size, job->settings.partitions);
}

static shardq_bytes bytes_of(struct slice slice)
{
    return (shardq_bytes){slice.data, slice.size};
}

/* A message's own trace goes before the request's. The sender may not know of the request's, so
 * that is left out if it would make the message too large. */
static struct slice trace_of(const struct sqs_job *job, const struct outgoing *message,
                             const shardq_outgoing *row)
{
    if (message->trace.value.size || !job->trace.size)
        return message->trace.value;
    size_t bytes = row->body.size + strlen(HEADER_TRACE) + job->trace.size;
    for (size_t i = 0; i < row->header_count; i++)
        bytes += row->headers[i].name.size + row->headers[i].value.size;
    return bytes <= LIMIT_MESSAGE_BYTES ? job->trace : (struct slice){0};
}

static void add_row(struct sqs_job *job, const struct outgoing *message)
{
    shardq_header headers[SQS_MESSAGE_ATTRIBUTES + SYSTEM_HEADERS];
    shardq_outgoing row = {.body = bytes_of(message->body),
                           .key = bytes_of(message->group),
                           .dedup_id = bytes_of(message->dedup_id),
                           .delay_ms = message->delay_ms,
                           .headers = headers};
    for (size_t i = 0; i < message->attribute_count; i++)
        headers[row.header_count++] = attribute_to_header(&job->arena, &message->attributes[i]);
    if (job->settings.group_dedup) {
        /* The stored dedup id must differ between groups. The two ids together could be too long,
         * so they are hashed, with a space between them, which neither can hold. */
        struct digest *sha256 = &job->gateway->sha256;
        digest_add(sha256, message->group);
        digest_add(sha256, TEXT(" "));
        row.dedup_id = bytes_of(digest_of(sha256, &job->arena, message->dedup_id));
        headers[row.header_count++] =
            (shardq_header){shardq_text(HEADER_DEDUP_ID), bytes_of(message->dedup_id)};
    }
    struct slice trace = trace_of(job, message, &row);
    if (trace.size)
        headers[row.header_count++] = (shardq_header){shardq_text(HEADER_TRACE), bytes_of(trace)};
    memory_must(outgoing_add(&job->gateway->columns, &(shardq_scheduled){.message = row}) ? job
                                                                                          : NULL);
}

static size_t start_enqueue(struct sqs_job *job, struct batch_entry **members, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_row(job, members[i]->state);
    Wire__Batch batch = batch_builder_view(&job->gateway->columns);
    Wire__Request request = REQUEST_OF(ENQUEUE, enqueue, &batch);
    size_t call = sqs_call(job, &request);
    batch_builder_clear(&job->gateway->columns, KEPT_COLUMN_BYTES);
    return call;
}

static void enqueue(struct sqs_job *job)
{
    if (!entries_read(job, sizeof(struct outgoing)) ||
        (job->action->batch && job->settings.fifo && !check_fifo_batch(job)))
        return;
    size_t bytes = 0;
    bool grouped = false;
    EACH_ENTRY (entry, job) {
        read_message(job, entry);
        const struct outgoing *message = entry->state;
        bytes += message->bytes;
        grouped |= message->group.size && !entry->error.code;
    }
    if (job->action->batch && bytes > SQS_MESSAGE_BYTES) {
        JOB_FAIL(job, ERROR_BATCH_REQUEST_TOO_LONG,
                 "A batch may have at most %d bytes, and this one has %zu.", SQS_MESSAGE_BYTES,
                 bytes);
        return;
    }
    if (grouped)
        tenants_make_fair(job);
    entries_start(job, start_enqueue);
}

static void write_sent(struct sqs_job *job, const struct batch_entry *entry)
{
    const struct outgoing *message = entry->state;
    const struct client_result *result = job_result(&job->core, entry->call);
    struct enqueued_cursor cursor = {.answer = result->answers};
    shardq_enqueued enqueued = enqueued_next(&cursor);
    while (cursor.index <= entry->index)
        enqueued = enqueued_next(&cursor);

    struct sqs_writer *writer = job->writer;
    writer_text(writer, "MessageId",
                names_uuid(&job->arena, result->queue_id + enqueued.partition, enqueued.seq));
    writer_text(writer, "MD5OfMessageBody",
                digest_of(&job->gateway->md5, &job->arena, message->body));
    if (message->attribute_count)
        writer_text(writer, "MD5OfMessageAttributes",
                    attributes_md5(job, message->attributes, message->attribute_count));
    if (message->trace.value.size)
        writer_text(writer, "MD5OfMessageSystemAttributes",
                    attributes_md5(job, &message->trace, 1));
    if (job->settings.ordered)
        writer_text(writer, "SequenceNumber", names_sequence_number(&job->arena, enqueued.seq));
}

static void answer(struct sqs_job *job)
{
    if (entries_check_calls(job))
        entries_write(job, write_sent);
}

const struct action send_actions[] = {
    {.name = "SendMessage", .steps = {FIND_QUEUE_STEPS, enqueue, answer}},
    {.name = "SendMessageBatch", .steps = {FIND_QUEUE_STEPS, enqueue, answer}, .batch = true},
    {0},
};
