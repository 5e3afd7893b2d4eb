#include "gateway/kafka/job.h"

#include "base/invariant.h"
#include "gateway/core/audit.h"
#include "proto/formats.h"

#include <stdarg.h>
#include <stdio.h>
#include <utlist.h>
#include <xxhash.h>

#define FORMAT_REMEDY                                                                        \
    "Kafka's clients need the cluster's format 2; run `shardq upgrade finalize` once every " \
    "node is upgraded"

enum {
    /* This outlasts many takeovers, and is within the 30 s that Kafka's clients wait. */
    CALL_TIMEOUT_MS = 25000,
    WARN_EVERY_MS = 1000,
    TEXT_BYTES = 512,
};

void *kafka_allocate(struct kafka_job *job, size_t count, size_t size)
{
    size_t bytes = count * size + 1;
    return memset(memory_must(arena_allocate(&job->arena, bytes)), 0, bytes);
}

struct slice kafka_copy(struct kafka_job *job, struct slice text)
{
    uint8_t *copy = kafka_allocate(job, text.size, 1);
    if (text.size)
        memcpy(copy, text.data, text.size);
    return (struct slice){copy, text.size};
}

struct slice kafka_format(struct kafka_job *job, const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return kafka_copy(job, slice_of_text(text));
}

void kafka_warn(struct kafka_gateway *gateway, const char *format, ...)
{
    if (gateway->core->now.steady_ms < gateway->next_warning_ms)
        return;
    gateway->next_warning_ms = gateway->core->now.steady_ms + WARN_EVERY_MS;
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    gateway->config.io.warn(text);
}

struct kafka_failure kafka_check_format(struct kafka_job *job)
{
    if (gateway_format(job->core.gateway) >= FORMAT_OF_LOGS)
        return (struct kafka_failure){0};
    kafka_warn(job->gateway, FORMAT_REMEDY);
    return (struct kafka_failure){KAFKA_UNSUPPORTED_FOR_MESSAGE_FORMAT, FORMAT_REMEDY};
}

/* ---- Extensions */

static void *attached(kafka_attachments *attachments, const struct kafka_extension *extension)
{
    VECTOR_EACH (each, attachments)
        if (each->extension == extension)
            return each->state;
    void *state = memory_zeroed(1, extension->size);
    VECTOR_PUSH(attachments, (struct kafka_attachment){extension, state});
    return state;
}

void *kafka_gateway_state(struct kafka_gateway *gateway, const struct kafka_extension *extension)
{
    return attached(&gateway->attachments, extension);
}

void *kafka_connection_state(struct kafka_connection *connection,
                             const struct kafka_extension *extension)
{
    return attached(&connection->attachments, extension);
}

/* One state's release may ask for another, so none is freed until all have been released. */
void kafka_attachments_free(kafka_attachments *attachments)
{
    for (size_t i = 0; i < attachments->count; i++)
        if (attachments->items[i].extension->release)
            attachments->items[i].extension->release(attachments->items[i].state);
    VECTOR_EACH (each, attachments)
        free(each->state);
    VECTOR_FREE(attachments);
}

/* ---- Identity */

static const struct access_key *find_key(const struct kafka_gateway *gateway, const char *id)
{
    const struct access_keys *keys = gateway_keys(gateway->core);
    return keys && *id ? access_find(keys, slice_of_text(id)) : NULL;
}

static uint64_t hash_secret(const struct access_key *key)
{
    return XXH3_64bits(key->secret, strlen(key->secret));
}

void kafka_log_in(struct kafka_connection *connection, const struct access_key *key)
{
    memcpy(connection->key_id, key->id, sizeof(connection->key_id));
    connection->secret_hash = hash_secret(key);
}

const struct access_key *kafka_key(const struct kafka_connection *connection)
{
    const struct access_key *key = find_key(connection->gateway, connection->key_id);
    return key && hash_secret(key) == connection->secret_hash ? key : NULL;
}

bool kafka_allows(const struct kafka_job *job, unsigned rights, struct slice queue)
{
    const struct access_key *key = find_key(job->gateway, job->core.session->key_id);
    return key ? access_rights_in_some_group(key, queue) & rights
               : !gateway_keys(job->core.gateway);
}

static struct slice group_text(const struct native_name *group)
{
    return slice_of_text(group ? group->text : "");
}

void kafka_audit_denial(const struct kafka_job *job, enum access_right right, struct slice queue,
                        const struct native_name *group)
{
    job_audit(&job->core, (struct audit_report){.act = job->api->name,
                                                .queue = queue,
                                                .group = group_text(group),
                                                .denial = WIRE__DENIAL__NO_RIGHT,
                                                .right = right});
}

bool kafka_require(const struct kafka_job *job, enum access_right right, struct slice queue,
                   const struct native_name *group)
{
    const struct access_key *key = find_key(job->gateway, job->core.session->key_id);
    bool allowed = key ? access_rights(key, queue, group_text(group)) & right
                       : !gateway_keys(job->core.gateway);
    if (!allowed)
        kafka_audit_denial(job, right, queue, group);
    return allowed;
}

/* ---- A connection's order */

void kafka_mark_changed(struct kafka_connection *connection)
{
    if (!connection->changed_prev)
        DL_APPEND2(connection->gateway->changed, connection, changed_prev, changed_next);
}

void kafka_allow_overlap(struct kafka_job *job)
{
    job->overlaps = true;
    if (job->connection->waiting)
        kafka_mark_changed(job->connection);
}

/* gateway.c wakes the job whose turn has become the oldest. */
bool kafka_await_earlier(struct kafka_job *job)
{
    if (job->connection->turns != job->turn)
        job_park(&job->core, NEVER);
    return job->connection->turns == job->turn;
}

void kafka_drop_request_bytes(struct kafka_job *job)
{
    job->gateway->request_bytes -= job->turn->bytes.size;
    buffer_free(&job->turn->bytes);
}

/* ---- Running */

/* The tagged fields of a header mean nothing so far. */
static const struct kafka_layout no_fields;

/* A version of ApiVersions that is too new is answered in the form of version 0. */
static struct kafka_version version_of(const struct kafka_job *job)
{
    int16_t number = job->version > job->api->newest ? 0 : job->version;
    return (struct kafka_version){number, number >= job->api->flexible_since};
}

/* The buffer begins with room for a struct frame, and becomes one. */
static struct frame *encode_reply(const struct kafka_job *job)
{
    struct buffer out = {0};
    buffer_extend(&out, sizeof(struct frame) + FRAME_PREFIX_BYTES);
    wire_append_int(&out, sizeof(int32_t), job->correlation_id);
    /* A client reads the header of ApiVersions before it knows what the broker speaks. */
    if (job->api->key != KAFKA_API_VERSIONS_KEY)
        kafka_encode(&out, &no_fields, version_of(job), NULL);
    kafka_encode(&out, job->api->response, version_of(job), job->response);
    struct frame *frame = memory_resize(out.data, out.size);
    *frame = (struct frame){.size = out.size - sizeof(struct frame)};
    wire_put_int(frame->data, FRAME_PREFIX_BYTES, (int64_t)frame->size - FRAME_PREFIX_BYTES);
    return frame;
}

static bool run_step(struct gateway_job *core, size_t number)
{
    (void)number;
    struct kafka_job *job = (struct kafka_job *)core;
    kafka_step *step = job->next;
    job->next = NULL;
    step(job);
    if (!job->next && job->turn && !job->silent && !job->connection->closed)
        job->turn->reply = encode_reply(job);
    return job->next != NULL;
}

static void free_job(struct gateway_job *core, bool abandoned)
{
    struct kafka_job *job = (struct kafka_job *)core;
    if (job->api->release)
        job->api->release(job);
    if (job->turn) {
        kafka_drop_request_bytes(job);
        job->turn->job = NULL;
        job->turn->closes = job->closes || abandoned;
        kafka_mark_changed(job->connection);
    }
    arena_free(&job->arena);
    free(job);
}

static const struct gateway_protocol requests = {
    .sessions = {.name = "Kafka", .timeout_ms = CALL_TIMEOUT_MS, .shared = true},
    .step = run_step,
    .free = free_job,
    .audited_as = WIRE__AUDIT_PROTOCOL__KAFKA,
};

static const struct gateway_protocol background = {
    .sessions = {.name = "Kafka", .timeout_ms = CALL_TIMEOUT_MS, .shared = true},
    .read_only = true,
    .step = run_step,
    .free = free_job,
    .audited_as = WIRE__AUDIT_PROTOCOL__KAFKA,
};

static void begin(struct kafka_job *job, const struct gateway_protocol *protocol,
                  const char *address)
{
    job_begin(&job->core, job->gateway->core, protocol, address, job->gateway->core->now);
    job->state = kafka_allocate(job, 1, job->api->state_bytes);
    job->next = job->api->start;
}

struct kafka_job *kafka_spawn(struct kafka_gateway *gateway, const struct kafka_api *api,
                              const struct kafka_connection *client)
{
    struct kafka_job *job = NEW(struct kafka_job);
    *job = (struct kafka_job){.gateway = gateway, .api = api};
    begin(job, &background, client ? client->host : "");
    job_authorize(&job->core, client ? find_key(gateway, client->key_id) : NULL);
    job_park(&job->core, NEVER);
    job_wake(&job->core);
    return job;
}

static bool decode_request(struct kafka_job *job)
{
    struct wire_reader reader = wire_reader_of(buffer_slice(&job->turn->bytes));
    wire_read_int(&reader, sizeof(job->api->key));
    job->version = (int16_t)wire_read_int(&reader, sizeof(job->version));
    job->correlation_id = (int32_t)wire_read_int(&reader, sizeof(job->correlation_id));
    job->client_id =
        kafka_copy(job, wire_read_nullable(&reader, wire_read_int(&reader, sizeof(int16_t))));
    kafka_decode(&reader, &no_fields, version_of(job), &job->arena);
    job->request = kafka_decode(&reader, job->api->request, version_of(job), &job->arena);
    return job->request != NULL;
}

bool kafka_job_start(struct kafka_connection *connection, struct kafka_turn *turn,
                     const struct kafka_api *api)
{
    struct kafka_job *job = NEW(struct kafka_job);
    *job = (struct kafka_job){
        .gateway = connection->gateway, .connection = connection, .api = api, .turn = turn};
    if (!decode_request(job)) {
        arena_free(&job->arena);
        free(job);
        return false;
    }
    begin(job, &requests, connection->host);
    job->response = kafka_allocate(job, 1, api->response->size);
    job->core.hung_up = connection->closed;
    const struct kafka_turn *earlier = connection->turns;
    while (earlier != turn && !earlier->job)
        earlier = earlier->next;
    if (earlier->job)
        job_share_session(&job->core, &earlier->job->core);
    else
        job_authorize(&job->core, kafka_key(connection));
    turn->job = job;
    job_run(&job->core);
    return true;
}

/* A job's release may cancel others, so the walk starts over after each. */
void kafka_jobs_cancel(struct kafka_gateway *gateway)
{
    for (struct gateway_job *job = gateway->core->jobs; job;) {
        bool ours = job->protocol->step == run_step;
        if (ours)
            job_cancel(job);
        job = ours ? gateway->core->jobs : job->next;
    }
}
