/* Enqueuing: every message is checked first, and then each partition gets one batch.
 *
 * An Idempotency-Key becomes a dedup id for each message that has none. The partition keeps those
 * through a takeover, so the gateway need remember nothing, and any node can take the retry. For
 * the same reason the key decides where the messages without a key go. */
#include "client/blocking/outgoing.h"
#include "gateway/http/fields.h"
#include "gateway/http/handlers.h"
#include "json/message.h"

#include <xxhash.h>

enum {
    ANY_PARTITION = LIMIT_PARTITIONS,
    DERIVED_ID_BYTES = 2 * sizeof(XXH128_canonical_t),
};

struct enqueuing {
    bool atomic;
    uint64_t request_id; /* stands for the access key and the Idempotency-Key */
    size_t count;
    size_t bytes;               /* as LIMIT_BATCH_BYTES counts them */
    shardq_scheduled *messages; /* in the job's scratch, until the batches are made */
    uint8_t *partitions;        /* of each message */
    size_t calls[LIMIT_PARTITIONS];
};

static bool needs_derived_id(const struct api_job *job, const shardq_outgoing *message)
{
    return job->idempotency_key.size && !message->dedup_id.size;
}

static bool read_message(struct api_job *job, struct json_value value, size_t index,
                         struct message_reading *reading, shardq_scheduled *message)
{
    if (!message_read(reading, value, message))
        return api_fail(job, API_INVALID, "messages[%zu]: %s", index, reading->problem.text);
    const char *error;
    size_t bytes;
    shardq_status status = outgoing_check_limits(message, &bytes, &error);
    if (status != SHARDQ_OK)
        return api_fail(job, api_error_of_status(status), "messages[%zu]: %s", index, error);
    /* The limit is on the whole request, so that no partition stores what another refuses. */
    struct enqueuing *enqueuing = job->state;
    enqueuing->bytes += bytes + (needs_derived_id(job, &message->message) ? DERIVED_ID_BYTES : 0);
    return enqueuing->bytes <= LIMIT_BATCH_BYTES ||
           api_fail(job, API_TOO_LARGE,
                    "the messages of a request may have at most %d MiB, with their keys, headers "
                    "and dedup ids",
                    LIMIT_BATCH_BYTES >> 20);
}

static void read_messages(struct api_job *job, struct json_reader members)
{
    struct enqueuing *enqueuing = job->state;
    struct message_reading reading = {
        .queue = job->queue, .now_ms = job->core.gateway->now.wall_ms, .arena = &job->scratch};
    VECTOR(shardq_scheduled) messages = {0};
    for (struct json_value value; json_next(&members, NULL, &value);) {
        if (messages.count == API_MOST_MESSAGES) {
            api_fail(job, API_TOO_LARGE, "a request may have at most %d messages",
                     API_MOST_MESSAGES);
            break;
        }
        VECTOR_PUSH(&messages, (shardq_scheduled){0});
        if (!read_message(job, value, messages.count - 1, &reading, &VECTOR_LAST(&messages)))
            break;
    }
    if (!messages.count)
        api_fail(job, API_INVALID, "\"messages\" must have at least one message");
    enqueuing->count = messages.count;
    enqueuing->messages = memory_must(
        arena_copy(&job->scratch, messages.items, messages.count * sizeof(*messages.items)));
    VECTOR_FREE(&messages);
}

/* ---- Placing */

static uint32_t partition_named_by(const shardq_outgoing *message, uint32_t partitions)
{
    shardq_bytes name = message->key.size ? message->key : message->dedup_id;
    return name.size && partitions > 1 ? key_partition(name.data, name.size, partitions)
                                       : ANY_PARTITION;
}

/* The messages that name no partition stay together, and so keep their order. */
static bool place_messages(struct api_job *job)
{
    struct enqueuing *enqueuing = job->state;
    uint32_t partitions = job->shape.partitions;
    uint32_t named = ANY_PARTITION;
    enqueuing->partitions = api_allocate(job, enqueuing->count);
    for (size_t i = 0; i < enqueuing->count; i++) {
        uint32_t partition = partition_named_by(&enqueuing->messages[i].message, partitions);
        enqueuing->partitions[i] = (uint8_t)partition;
        if (!enqueuing->atomic || partition == ANY_PARTITION)
            continue;
        if (named != ANY_PARTITION && named != partition)
            return api_fail(job, API_INVALID,
                            "an atomic batch must go to one partition, but its keys (or dedup ids) "
                            "belong to several; give it one key");
        named = partition;
    }
    uint32_t rest = named != ANY_PARTITION ? named : (uint32_t)(enqueuing->request_id % partitions);
    for (size_t i = 0; i < enqueuing->count; i++)
        if (enqueuing->partitions[i] == ANY_PARTITION)
            enqueuing->partitions[i] = (uint8_t)rest;
    return true;
}

/* ---- Sending */

/* The id depends on what the message holds as well, so that an Idempotency-Key that is used again
 * by mistake loses nothing. It does not depend on the delay, which a retry may have worked out
 * anew.
 */
static void derive_dedup_id(uint64_t request_id, size_t index, const shardq_outgoing *message,
                            uint8_t id[DERIVED_ID_BYTES])
{
    uint64_t headers = 0; /* a sum, as an object's members may come in any order */
    for (size_t i = 0; i < message->header_count; i++) {
        const shardq_header *header = &message->headers[i];
        headers += XXH3_64bits_withSeed(header->value.data, header->value.size,
                                        XXH3_64bits(header->name.data, header->name.size));
    }
    uint64_t parts[] = {htole64(request_id), htole64(index), htole64(headers),
                        htole64(XXH3_64bits(message->key.data, message->key.size)),
                        htole64(XXH3_64bits(message->body.data, message->body.size))};
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(parts, sizeof(parts)));
    text_write_hex((struct slice){hash.digest, sizeof(hash.digest)}, id);
}

static void add_message(const struct api_job *job, size_t index, struct batch_builder *builder)
{
    const struct enqueuing *enqueuing = job->state;
    shardq_scheduled scheduled = enqueuing->messages[index];
    uint8_t id[DERIVED_ID_BYTES];
    if (needs_derived_id(job, &scheduled.message)) {
        derive_dedup_id(enqueuing->request_id, index, &scheduled.message, id);
        scheduled.message.dedup_id = (shardq_bytes){id, sizeof(id)};
    }
    memory_must(outgoing_add(builder, &scheduled) ? builder : NULL);
}

static void write_results(struct api_job *job)
{
    const struct enqueuing *enqueuing = job->state;
    if (!api_check_parts(job, 0, SHARDQ_OK))
        return;
    struct enqueued_cursor cursors[LIMIT_PARTITIONS] = {0};
    struct buffer *out = &job->out;
    json_open(out, "results", '[');
    for (size_t i = 0; i < enqueuing->count; i++) {
        uint8_t partition = enqueuing->partitions[i];
        if (!cursors[partition].answer)
            cursors[partition].answer =
                job_result(&job->core, enqueuing->calls[partition])->answers;
        shardq_enqueued result = enqueued_next(&cursors[partition]);
        json_open(out, NULL, '{');
        json_put_number(out, "seq", result.seq);
        json_put_number(out, "partition", result.partition);
        json_put_flag(out, "duplicate", result.duplicate);
        json_close(out, '}');
    }
    json_close(out, ']');
    api_put_warnings(job);
}

static void send_batches(struct api_job *job)
{
    struct enqueuing *enqueuing = job->state;
    if (!place_messages(job))
        return;
    struct batch_builder builder = {0};
    for (uint32_t partition = 0; partition < job->shape.partitions; partition++) {
        for (size_t i = 0; i < enqueuing->count; i++)
            if (enqueuing->partitions[i] == partition)
                add_message(job, i, &builder);
        if (!builder.count)
            continue;
        Wire__Batch batch = batch_builder_view(&builder);
        Wire__Request request = REQUEST_OF(ENQUEUE, enqueue, &batch);
        enqueuing->calls[partition] = job->core.calls.count;
        api_call(job,
                 (struct client_request){.request = &request,
                                         .pinned = true,
                                         .partition = partition,
                                         .partitions = job->shape.partitions},
                 write_results);
        api_charge(job, batch_bytes(&batch)); /* The call has its own copy. */
        batch_builder_clear(&builder, SIZE_MAX);
    }
    batch_builder_clear(&builder, 0);
    arena_free(&job->scratch);
    job_tolerate_failures(&job->core);
}

void api_enqueue(struct api_job *job)
{
    struct enqueuing *enqueuing = job->state = api_allocate(job, sizeof(*enqueuing));
    enqueuing->atomic = field_flag(job, "atomic");
    enqueuing->request_id = api_request_id(job, "enqueue");
    struct json_reader members;
    if (field_list(job, "messages", &members))
        read_messages(job, members);
    api_find_queue(job, true, send_batches);
}
