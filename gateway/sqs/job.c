#include "gateway/sqs/job.h"

#include <stdio.h>
#include <utlist.h>

enum {
    KEPT_REPLY_BYTES = 64 << 10,
    TOKEN_BYTES = 128,
};

void *job_allocate(struct sqs_job *job, size_t size)
{
    return memset(memory_must(arena_allocate(&job->arena, size)), 0, size);
}

/* ---- Calls */

size_t job_call(struct sqs_job *job, Wire__Request *request)
{
    struct client_request asked = {
        .request = request, .queue = job->queue, .tag = job, .one_answer = true, .existing = true};
    VECTOR_PUSH(&job->calls, job->gateway->host.call(job->caller->client, &asked));
    job->unfinished++;
    return job->calls.count - 1;
}

void job_tolerate_failures(struct sqs_job *job)
{
    job->judged = job->calls.count;
}

void job_repeat_step(struct sqs_job *job)
{
    job->next_step--;
}

const struct client_result *job_result(const struct sqs_job *job, size_t call)
{
    return client_call_result(job->calls.items[call]);
}

const struct client_result *job_last_result(const struct sqs_job *job)
{
    return job_result(job, job->calls.count - 1);
}

struct fault job_fault_of(struct sqs_job *job, const struct client_result *result)
{
    const char *preface = "";
    if (result->status == SHARDQ_OUTCOME_UNKNOWN)
        preface = "The request may or may not have been carried out: ";
    else if (result->status == SHARDQ_NO_QUEUE)
        preface = "The specified queue does not exist: ";
    return (struct fault){fault_of_status(result->status),
                          text_format(&job->arena, "%s%s", preface, result->error)};
}

void job_write_nothing(struct sqs_job *job)
{
    (void)job;
}

size_t job_look_up(struct sqs_job *job, const char *queue)
{
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of(slice_of_text(queue));
    Wire__Request request = WIRE__REQUEST__INIT;
    request.op_case = WIRE__REQUEST__OP_LOOKUP;
    request.lookup = &lookup;
    return job_call(job, &request);
}

void job_look_up_queue(struct sqs_job *job)
{
    job_look_up(job, job->queue);
}

const Wire__Queue *job_found_queue(const struct sqs_job *job, size_t call)
{
    return job_result(job, call)->answers->response->queue;
}

size_t job_describe(struct sqs_job *job)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.op_case = WIRE__REQUEST__OP_DESCRIBE;
    request.describe = &empty;
    return job_call(job, &request);
}

const Wire__GroupState *job_group_state(const struct client_answer *answer)
{
    const Wire__PartitionState *partition = answer->response->partition;
    for (size_t i = 0; i < partition->n_groups; i++)
        if (text_is(binary_slice(partition->groups[i]->name), DEFAULT_GROUP))
            return partition->groups[i];
    return NULL;
}

/* ---- Parameters */

bool job_read_number(struct sqs_job *job, const struct param *parent, struct bounds bounds,
                     uint64_t *number, struct fault *fault)
{
    const struct param *param = param_find(parent, bounds.name);
    if (!param ||
        (text_to_number(param->text, number) && *number >= bounds.least && *number <= bounds.most))
        return true;
    return FAULT_SET(fault, &job->arena, FAULT_INVALID_PARAMETER_VALUE,
                     "Value %.*s for parameter %s is invalid: it must be from %d to %d.",
                     QUOTED(param->text), bounds.name, (int)bounds.least, (int)bounds.most);
}

bool job_read_text(struct sqs_job *job, const struct param *parent, const char *name,
                   struct slice *text, struct fault *fault)
{
    *text = param_text(parent, name);
    return text->size || FAULT_SET(fault, &job->arena, FAULT_MISSING_PARAMETER,
                                   "The request must contain the parameter %s.", name);
}

bool job_read_token(struct sqs_job *job, const struct param *parent, const char *name,
                    struct slice *token, struct fault *fault)
{
    const struct param *param = param_find(parent, name);
    *token = param ? param->text : (struct slice){0};
    bool valid = !param || (token->size && token->size <= TOKEN_BYTES);
    for (size_t i = 0; valid && i < token->size; i++)
        valid = token->data[i] > ' ' && token->data[i] <= '~';
    return valid || FAULT_SET(fault, &job->arena, FAULT_INVALID_PARAMETER_VALUE,
                              "Value %.*s for parameter %s is invalid: it must be 1 to %d ASCII "
                              "letters, digits and punctuation marks.",
                              QUOTED(*token), name, TOKEN_BYTES);
}

/* ---- The reply */

static void write_fault(struct sqs_job *job, struct writer *writer, struct slice request_id)
{
    struct fault_names names = fault_names(job->fault.code);
    writer->out.size = writer->depth = 0;
    writer_open(writer, "ErrorResponse");
    if (job->encoding == ENCODING_JSON) {
        writer_text(writer, "__type", text_format(&job->arena, "com.amazonaws.sqs#%s", names.type));
        writer_text(writer, "message", job->fault.message);
    } else {
        writer_open(writer, "Error");
        writer_text(writer, "Type", names.status < 500 ? TEXT("Sender") : TEXT("Receiver"));
        writer_text(writer, "Code", slice_of_text(names.code));
        writer_text(writer, "Message", job->fault.message);
        writer_close(writer);
        writer_text(writer, "RequestId", request_id);
    }
    writer_close(writer);
}

static const char *element_name(struct sqs_job *job, const char *suffix)
{
    return (const char *)text_format(&job->arena, "%s%s", job->action->name, suffix).data;
}

static void write_result(struct sqs_job *job, struct writer *writer, struct slice request_id)
{
    bool xml = job->encoding == ENCODING_XML;
    writer_open(writer, xml ? element_name(job, "Response") : NULL);
    if (xml && !job->action->no_result)
        writer_open(writer, element_name(job, "Result"));
    job->writer = writer;
    job->action->steps[job->next_step](job);
    job->writer = NULL;
    if (xml && !job->action->no_result)
        writer_close(writer);
    if (xml) {
        writer_open(writer, "ResponseMetadata");
        writer_text(writer, "RequestId", request_id);
        writer_close(writer);
    }
    writer_close(writer);
}

static void reply(struct sqs_job *job)
{
    struct sqs_gateway *gateway = job->gateway;
    struct slice request_id = names_uuid(&job->arena, gateway->seed, ++gateway->requests);
    struct writer writer = {.encoding = job->encoding, .out = gateway->reply};
    struct sqs_header headers[2] = {{"x-amzn-RequestId", (const char *)request_id.data}};
    struct sqs_reply reply = {
        .status = 200,
        .content_type = job->encoding == ENCODING_JSON ? "application/x-amz-json-1.0" : "text/xml",
        .headers = headers,
        .header_count = 1,
    };
    if (!job->fault.code)
        write_result(job, &writer, request_id);
    if (job->fault.code) {
        struct fault_names names = fault_names(job->fault.code);
        struct slice legacy = text_format(&job->arena, "%s;%s", names.code,
                                          names.status < 500 ? "Sender" : "Receiver");
        write_fault(job, &writer, request_id);
        reply.status = names.status;
        if (job->encoding == ENCODING_JSON)
            headers[reply.header_count++] =
                (struct sqs_header){"x-amzn-query-error", (const char *)legacy.data};
    }
    reply.body = buffer_slice(&writer.out);
    gateway->host.reply(job->tag, &reply);
    if (writer.out.capacity > KEPT_REPLY_BYTES)
        buffer_free(&writer.out);
    gateway->reply = (struct buffer){.data = writer.out.data, .capacity = writer.out.capacity};
}

/* ---- The steps */

static bool at_last_step(const struct sqs_job *job)
{
    return job->next_step + 1 == ACTION_STEPS || !job->action->steps[job->next_step + 1];
}

void job_advance(struct sqs_job *job)
{
    while (!job->unfinished) {
        for (; job->judged < job->calls.count && !job->fault.code; job->judged++)
            if (job_result(job, job->judged)->status != SHARDQ_OK)
                job->fault = job_fault_of(job, job_result(job, job->judged));
        if (!job->fault.code && !at_last_step(job)) {
            job->action->steps[job->next_step++](job);
            continue;
        }
        job->gateway->changes += job->action && job->action->changes_queue;
        reply(job);
        VECTOR_EACH (call, &job->calls)
            client_call_free(*call);
        job_free(job);
        return;
    }
}

void job_free(struct sqs_job *job)
{
    if (job->caller)
        job->caller->jobs--;
    DL_DELETE(job->gateway->jobs, job);
    VECTOR_FREE(&job->calls);
    arena_free(&job->arena);
    free(job);
}
