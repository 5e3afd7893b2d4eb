/* ReceiveMessage: one take, with a lease. Every stored message can be handed to an SQS reader: a
 * body that is not text goes in base64, with an attribute that says so. */
#include "base/ranges.h"
#include "gateway/sqs/messages/message_attributes.h"
#include "gateway/sqs/messages/tenants.h"
#include "proto/batch.h"

#include <inttypes.h>
#include <xxhash.h>

#define ENCODING_ATTRIBUTE "shardq.encoding"
#define ID_ATTRIBUTE "shardq.id"
#define DEDUP_ID_ATTRIBUTE "shardq.dedup_id"

enum system_attribute {
    SENDER_ID,
    SENT_TIMESTAMP,
    RECEIVE_COUNT,
    FIRST_RECEIVE_TIMESTAMP,
    SEQUENCE_NUMBER,
    DEDUP_ID,
    GROUP_ID,
    TRACE_HEADER,
    DEAD_LETTER_SOURCE,
    SYSTEM_ATTRIBUTES,
};

static const char *const system_names[SYSTEM_ATTRIBUTES] = {
    [SENDER_ID] = "SenderId",
    [SENT_TIMESTAMP] = "SentTimestamp",
    [RECEIVE_COUNT] = "ApproximateReceiveCount",
    [FIRST_RECEIVE_TIMESTAMP] = "ApproximateFirstReceiveTimestamp",
    [SEQUENCE_NUMBER] = "SequenceNumber",
    [DEDUP_ID] = "MessageDeduplicationId",
    [GROUP_ID] = "MessageGroupId",
    [TRACE_HEADER] = "AWSTraceHeader",
    [DEAD_LETTER_SOURCE] = "DeadLetterQueueSourceArn",
};

struct receiving {
    unsigned wanted; /* a bit for each system attribute */
    struct slice attempt;
    const Wire__Messages *messages; /* NULL if it has none to give */
    uint64_t partition;
};

struct incoming {
    struct batch_row row;
    uint64_t seq;
    bool has_id; /* An owner of the first release gives none. */
    uint64_t id_birth, id_seq;
    uint64_t enqueued_at_ms;
    uint64_t first_delivered_at_ms;
    uint32_t deliveries;
    struct slice trace;
    const Wire__Origin *origin;
};

/* What a message's headers hold. */
struct incoming_headers {
    struct attribute attributes[LIMIT_HEADERS + 3]; /* with the three of our own */
    size_t attribute_count;
};

/* ---- Taking */

static unsigned read_wanted(const struct sqs_job *job, const char *list)
{
    unsigned wanted = 0;
    EACH_MEMBER (member, &job->params.root, list)
        for (unsigned i = 0; i < SYSTEM_ATTRIBUTES; i++)
            if (text_is(member->text, "All") || text_is(member->text, system_names[i]))
                wanted |= 1U << i;
    return wanted;
}

static void take(struct sqs_job *job)
{
    struct receiving *receiving = job->state = sqs_allocate(job, sizeof(*receiving));
    const struct param *params = &job->params.root;
    uint64_t count = 1, wait = job->settings.wait_seconds, visibility = NEVER;
    if (!sqs_read_number(job, params, (struct bounds){"MaxNumberOfMessages", 1, SQS_BATCH_ENTRIES},
                         &count, &job->error) ||
        !sqs_read_number(job, params, (struct bounds){"WaitTimeSeconds", 0, SQS_WAIT_SECONDS},
                         &wait, &job->error) ||
        !sqs_read_number(job, params,
                         (struct bounds){"VisibilityTimeout", 0, SQS_VISIBILITY_SECONDS},
                         &visibility, &job->error) ||
        (job->settings.ordered &&
         !sqs_read_token(job, params, "ReceiveRequestAttemptId", &receiving->attempt, &job->error)))
        return;
    receiving->wanted =
        read_wanted(job, "AttributeNames") | read_wanted(job, "MessageSystemAttributeNames");

    Wire__Take take = WIRE__TAKE__INIT;
    take.max_count = (uint32_t)count;
    take.wait_ms = job->gateway->core->draining ? 0 : (uint32_t)wait * 1000;
    take.lease = true;
    take.key_by_key = job->settings.fifo;
    take.lease_ms = visibility == NEVER ? 0 : lease_ms_of(visibility);
    if (receiving->attempt.size)
        take.attempt = XXH3_64bits(receiving->attempt.data, receiving->attempt.size) | 1;
    take.first_deliveries = receiving->wanted >> FIRST_RECEIVE_TIMESTAMP & 1;
    Wire__Request request = REQUEST_OF(TAKE, take, &take);
    sqs_call(job, &request);
    job_tolerate_failures(&job->core);
    job->core.polling = take.wait_ms != 0;
    if (job->core.polling)
        job->responder->watch(job->responder, &job->core);
}

static void give_back(struct sqs_job *job, const Wire__Messages *messages, uint64_t partition)
{
    uint64_t seqs[SQS_BATCH_ENTRIES], deliveries[SQS_BATCH_ENTRIES];
    Wire__Settle settle = WIRE__SETTLE__INIT;
    settle.action = WIRE__SETTLE__ACTION__NACK;
    settle.group_id = messages->group_id;
    settle.seqs = seqs;
    settle.deliveries = deliveries;
    settle.n_seqs = settle.n_deliveries = messages->n_seq_steps;
    for (size_t i = 0; i < settle.n_seqs; i++) {
        seqs[i] = (i ? seqs[i - 1] : 0) + messages->seq_steps[i];
        deliveries[i] = messages->delivery;
    }
    Wire__Request request = REQUEST_OF(SETTLE, settle, &settle);
    request.partition = partition;
    sqs_call(job, &request);
}

/* Messages may be leased just as the client hangs up. They are nacked, so that they do not stay
 * invisible until their lease ends. But with an attempt id they stay leased, because the client's
 * retry gets the same messages, and may have them already. */
static void keep_or_give_back(struct sqs_job *job)
{
    struct receiving *receiving = job->state;
    const struct client_result *result = job_last_result(&job->core);
    const struct client_answer *answer = result->answers;
    if (!answer) {
        if (result->status != SHARDQ_OK && result->status != SHARDQ_INTERRUPTED)
            job->error = sqs_error_of(job, result);
        return;
    }
    receiving->partition = result->queue_id + answer->partition;
    if (!job->core.hung_up)
        receiving->messages = answer->response->messages;
    else if (!receiving->attempt.size)
        give_back(job, answer->response->messages, receiving->partition);
}

/* ---- Writing the messages */

static bool attribute_wanted(const struct sqs_job *job, struct slice name)
{
    EACH_MEMBER (member, &job->params.root, "MessageAttributeNames") {
        struct slice asked = member->text;
        if (text_is(asked, "All") || text_is(asked, "*") || slice_equal(asked, name))
            return true;
        if (!text_ends(asked, ".*"))
            continue;
        asked.size -= strlen(".*");
        if (name.size >= asked.size && slice_equal(asked, (struct slice){name.data, asked.size}))
            return true;
    }
    return false;
}

static void read_headers(const struct sqs_job *job, struct incoming *message,
                         struct incoming_headers *headers)
{
    struct slice rest = message->row.headers;
    for (size_t i = 0; i < message->row.header_count && i < LIMIT_HEADERS; i++) {
        struct slice name = {rest.data, message->row.header_sizes[2 * i]};
        rest = text_from(rest, name.size);
        struct slice value = {rest.data, message->row.header_sizes[2 * i + 1]};
        rest = text_from(rest, value.size);
        struct attribute *attribute = &headers->attributes[headers->attribute_count];
        if (text_is(name, HEADER_TRACE))
            message->trace = value;
        else if (text_is(name, HEADER_DEDUP_ID))
            message->row.dedup_id = value;
        else if (attribute_of_header(name, value, attribute))
            headers->attribute_count += attribute_wanted(job, attribute->name);
    }
}

/* A message's native ids are given only to a reader that names them. One that asks for all
 * attributes may send them on, and must get those that were sent. */
static void add_native_ids(struct sqs_job *job, const struct incoming *message,
                           struct incoming_headers *headers)
{
    struct slice id = {0}, dedup_id = {0};
    EACH_MEMBER (member, &job->params.root, "MessageAttributeNames") {
        if (text_is(member->text, ID_ATTRIBUTE) && message->has_id)
            id = text_format(&job->arena, "%016" PRIx64 "%016" PRIx64, message->id_birth,
                             message->id_seq);
        if (text_is(member->text, DEDUP_ID_ATTRIBUTE))
            dedup_id = message->row.dedup_id;
    }
    headers->attribute_count +=
        attribute_of_header(TEXT(ID_ATTRIBUTE), id, headers->attributes + headers->attribute_count);
    headers->attribute_count += attribute_of_header(TEXT(DEDUP_ID_ATTRIBUTE), dedup_id,
                                                    headers->attributes + headers->attribute_count);
}

/* A MessageId must equal the one that the send returned, on a node of any release. The answer to an
 * enqueue has only the message's place, so the id is that place and not the native id. A dead
 * letter keeps the place that it came from. */
static struct slice message_id(struct sqs_job *job, const struct incoming *message)
{
    const struct receiving *receiving = job->state;
    return message->origin
               ? names_uuid(&job->arena, message->origin->partition, message->origin->seq)
               : names_uuid(&job->arena, receiving->partition, message->seq);
}

/* The result is empty if the message has no such attribute. */
static struct slice system_value(struct sqs_job *job, const struct incoming *message,
                                 enum system_attribute attribute)
{
    struct slice none = {0};
    switch (attribute) {
    case SENDER_ID:
        return slice_of_text(job->gateway->config.account);
    case SENT_TIMESTAMP:
        return text_of_number(&job->arena, message->enqueued_at_ms, 1);
    case RECEIVE_COUNT:
        return text_of_number(&job->arena, message->deliveries, 1);
    case FIRST_RECEIVE_TIMESTAMP:
        return text_of_number(&job->arena, message->first_delivered_at_ms, 1);
    case SEQUENCE_NUMBER:
        return job->settings.ordered ? names_sequence_number(&job->arena, message->seq) : none;
    case DEDUP_ID:
        /* As in SQS, so that a dead letter that is sent back by hand is not taken for a repeat. */
        return message->origin && job->settings.fifo ? message_id(job, message)
                                                     : message->row.dedup_id;
    case GROUP_ID:
        return tenants_group_of(job, message->row.key);
    case TRACE_HEADER:
        return message->trace;
    default:
        return message->origin ? names_arn(job, binary_slice(message->origin->queue)) : none;
    }
}

static void write_attributes(struct sqs_job *job, const struct incoming *message,
                             const struct incoming_headers *headers)
{
    const struct receiving *receiving = job->state;
    struct sqs_writer *writer = job->writer;
    writer_open_collection(writer, (struct collection_names){"Attributes", "Attribute", "Name", 0});
    for (unsigned i = 0; receiving->wanted >> i; i++) {
        struct slice value = receiving->wanted >> i & 1 ? system_value(job, message, i) : TEXT("");
        if (value.size)
            writer_member(writer, slice_of_text(system_names[i]), value);
    }
    writer_close(writer);
    if (!headers->attribute_count)
        return;
    writer_text(writer, "MD5OfMessageAttributes",
                attributes_md5(job, headers->attributes, headers->attribute_count));
    writer_open_collection(
        writer, (struct collection_names){"MessageAttributes", "MessageAttribute", "Name", false});
    for (size_t i = 0; i < headers->attribute_count; i++)
        attribute_write(job, &headers->attributes[i]);
    writer_close(writer);
}

static void write_message(struct sqs_job *job, struct incoming *message)
{
    const struct receiving *receiving = job->state;
    struct slice body = message->row.body;
    struct incoming_headers headers;
    headers.attribute_count = 0;
    if (!text_valid(body)) {
        body = text_to_base64(&job->arena, body);
        headers.attributes[headers.attribute_count++] =
            (struct attribute){TEXT(ENCODING_ATTRIBUTE), TEXT("String"), TEXT("base64")};
    }
    read_headers(job, message, &headers);
    add_native_ids(job, message, &headers);
    headers.attribute_count = attributes_sort(headers.attributes, headers.attribute_count);
    char receipt[SHARDQ_RECEIPT_TEXT_BYTES];
    shardq_receipt_format(&(shardq_receipt){.partition_id = receiving->partition,
                                            .seq = message->seq,
                                            .delivery = receiving->messages->delivery,
                                            .group_id = receiving->messages->group_id},
                          receipt);
    struct sqs_writer *writer = job->writer;
    writer_open_member(writer, (struct slice){0});
    writer_text(writer, "MessageId", message_id(job, message));
    writer_text(writer, "ReceiptHandle", slice_of_text(receipt));
    writer_text(writer, "MD5OfBody", digest_of(&job->gateway->md5, &job->arena, body));
    writer_text(writer, "Body", body);
    write_attributes(job, message, &headers);
    writer_close(writer);
}

/* Turns the columns into a row for each message, and returns how many there are. */
static size_t read_rows(const struct sqs_job *job, const Wire__Messages *messages,
                        struct incoming *rows)
{
    struct incoming message = {0};
    struct batch_cursor cursor = {.batch = messages->batch};
    size_t i = 0;
    for (size_t origins = 0; i < SQS_BATCH_ENTRIES && batch_next(&cursor, &message.row); i++) {
        message.seq += messages->seq_steps[i];
        message.enqueued_at_ms += messages->time_steps[i];
        message.deliveries =
            1 + (messages->n_earlier_deliveries ? messages->earlier_deliveries[i] : 0);
        message.first_delivered_at_ms =
            i < messages->n_first_deliveries_ms && messages->first_deliveries_ms[i]
                ? messages->first_deliveries_ms[i]
                : job->gateway->core->now.wall_ms;
        bool dead = origins < messages->n_origins && messages->origins[origins]->index == i;
        message.origin = dead ? messages->origins[origins++] : NULL;
        rows[i] = message;
    }
    return i;
}

static void read_ids(const Wire__Messages *messages, struct incoming *rows, size_t count)
{
    size_t runs =
        lesser(messages->n_id_counts, lesser(messages->n_id_births, messages->n_id_shifts));
    for (size_t run = 0, i = 0; run < runs; run++) {
        for (size_t end = lesser(count, i + messages->id_counts[run]); i < end; i++) {
            rows[i].has_id = true;
            rows[i].id_birth = messages->id_births[run];
            rows[i].id_seq = rows[i].seq + messages->id_shifts[run];
        }
    }
}

/* Moves each message up behind the last earlier one of its group. */
static void gather_groups(struct incoming *rows, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct incoming message = rows[i];
        size_t at = i;
        while (at && !slice_equal(rows[at - 1].row.key, message.row.key))
            at--;
        if (!at)
            continue;
        memmove(rows + at + 1, rows + at, (i - at) * sizeof(*rows));
        rows[at] = message;
    }
}

static void answer(struct sqs_job *job)
{
    const Wire__Messages *messages = ((const struct receiving *)job->state)->messages;
    if (!messages)
        return;
    struct incoming rows[SQS_BATCH_ENTRIES];
    size_t count = read_rows(job, messages, rows);
    read_ids(messages, rows, count);
    if (job->settings.fifo)
        gather_groups(rows, count);
    writer_open_collection(job->writer, (struct collection_names){"Messages", "Message", NULL, 0});
    for (size_t i = 0; i < count; i++)
        write_message(job, &rows[i]);
    writer_close(job->writer);
}

const struct action receive_actions[] = {
    {.name = "ReceiveMessage", .steps = {FIND_QUEUE_STEPS, take, keep_or_give_back, answer}},
    {0},
};
