#include "gateway/http/job.h"

#include "base/random.h"
#include "client/blocking/client.h"
#include "gateway/core/queue_cache.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

bool api_fail(struct api_job *job, enum api_error_code code, const char *format, ...)
{
    if (job->error.code)
        return false;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    job->error.code = code;
    job->error.message = (const char *)text_copy(&job->arena, slice_of_text(text)).data;
    return false;
}

void api_fail_as(struct api_job *job, const struct client_result *result)
{
    api_fail(job, api_error_of_status(result->status), "%s", result->error);
}

bool api_check_parts(struct api_job *job, size_t first, shardq_status harmless)
{
    const struct client_result *failed = NULL;
    bool some_done = false;
    for (size_t call = first; call < job->core.calls.count; call++) {
        const struct client_result *result = job_result(&job->core, call);
        if (result->status == SHARDQ_OK)
            some_done = true;
        else if (result->status != harmless &&
                 (!failed || result->status == SHARDQ_OUTCOME_UNKNOWN))
            failed = result;
    }
    if (failed && some_done)
        api_fail(job, API_OUTCOME_UNKNOWN, "some partitions did their part, and one failed: %s",
                 failed->error);
    else if (failed)
        api_fail_as(job, failed);
    return !failed;
}

uint64_t api_request_id(const struct api_job *job, const char *kind)
{
    struct slice name = job->idempotency_key;
    if (!name.size)
        return random_next(&job->core.gateway->sessions.random);
    uint64_t seed = XXH3_64bits_withSeed(kind, strlen(kind), job->key ? job->key->mark : 0);
    return XXH3_64bits_withSeed(name.data, name.size, seed);
}

void api_refuse_idempotency_key(struct api_job *job, const char *request, const char *remedy)
{
    if (job->idempotency_key.size)
        api_fail(job, API_INVALID, "an Idempotency-Key cannot make a retry of %s safe; %s", request,
                 remedy);
}

void *api_allocate(struct api_job *job, size_t size)
{
    return memset(memory_must(arena_allocate(&job->arena, size)), 0, size);
}

void api_charge(struct api_job *job, size_t bytes)
{
    job->responder->charge(job->responder, bytes);
}

bool api_fields_end(struct api_job *job)
{
    for (const struct api_field *field = job->fields; field < job->fields + job->field_count;
         field++)
        if (!field->known)
            return api_fail(job, API_INVALID, "\"%.*s\" is not a field of this request",
                            QUOTED(field->name));
    return !job->error.code;
}

void api_call(struct api_job *job, struct client_request call, api_step *next)
{
    if (!api_fields_end(job))
        return;
    call.queue = job->queue;
    job_call(&job->core, call);
    job->next = next;
}

void api_ask(struct api_job *job, const Wire__Request *request, api_step *next)
{
    api_call(job, (struct client_request){.request = request}, next);
}

const Wire__Response *api_response(const struct api_job *job)
{
    return job_last_result(&job->core)->answers->response;
}

uint64_t api_total_count(const struct api_job *job)
{
    uint64_t total = 0;
    for (const struct client_answer *answer = job_last_result(&job->core)->answers; answer;
         answer = answer->next)
        total += answer->response->count;
    return total;
}

/* ---- Finding the queue */

static void learn_shape(struct api_job *job)
{
    job->shape.partitions = api_response(job)->queue->settings->partitions;
    queue_cache_put(&job->core, job->queue, &job->shape, sizeof(job->shape));
    job_clear_calls(&job->core);
    job->next = job->after_lookup;
}

static void create_queue(struct api_job *job)
{
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of_text(job->queue);
    lookup.create = true;
    api_ask(job, &(Wire__Request)REQUEST_OF(LOOKUP, lookup, &lookup), learn_shape);
}

static void create_if_missing(struct api_job *job)
{
    const struct client_result *result = job_last_result(&job->core);
    if (result->status == SHARDQ_OK)
        learn_shape(job);
    else if (result->status == SHARDQ_NO_QUEUE)
        create_queue(job);
    else
        api_fail_as(job, result);
}

void api_find_queue(struct api_job *job, bool create, api_step *next)
{
    if (!api_fields_end(job))
        return;
    job->after_lookup = next;
    /* A producer that may not even see the queue must be told that it lacks the right to produce.
     */
    if (create && job->key && !access_allows(job->key, ACCESS_MONITOR, slice_of_text(job->queue))) {
        create_queue(job);
    } else if (queue_cache_get(&job->core, job->queue, &job->shape, sizeof(job->shape))) {
        job->next = next;
    } else if (create) {
        job_tolerate_failures(&job->core);
        job->next = create_if_missing;
    } else {
        job->next = learn_shape;
    }
}

/* ---- Warnings */

typedef VECTOR(const char *) sentence_list;

static void add_new_warnings(sentence_list *warnings, const Wire__Response *response)
{
    for (size_t i = 0; i < response->n_warnings; i++) {
        size_t at = 0;
        while (at < warnings->count && strcmp(warnings->items[at], response->warnings[i]) != 0)
            at++;
        if (at == warnings->count)
            VECTOR_PUSH(warnings, response->warnings[i]);
    }
}

void api_put_warnings(struct api_job *job)
{
    sentence_list warnings = {0};
    for (size_t call = 0; call < job->core.calls.count; call++)
        for (const struct client_answer *answer = job_result(&job->core, call)->answers; answer;
             answer = answer->next)
            add_new_warnings(&warnings, answer->response);
    if (!warnings.count)
        return;
    json_open(&job->out, "warnings", '[');
    VECTOR_EACH (warning, &warnings)
        json_put_string(&job->out, NULL, *warning);
    json_close(&job->out, ']');
    VECTOR_FREE(&warnings);
}
