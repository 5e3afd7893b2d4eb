#include "gateway/sqs/job.h"

enum {
    TOKEN_BYTES = 128
};

void *sqs_allocate(struct sqs_job *job, size_t size)
{
    return memset(memory_must(arena_allocate(&job->arena, size)), 0, size);
}

/* ---- Calls */

size_t sqs_call(struct sqs_job *job, const Wire__Request *request)
{
    struct client_request call = {
        .request = request, .queue = job->queue, .one_answer = true, .existing = true};
    return job_call(&job->core, call);
}

struct sqs_error sqs_error_of(struct sqs_job *job, const struct client_result *result)
{
    const char *preface = "";
    if (result->status == SHARDQ_OUTCOME_UNKNOWN)
        preface = OUTCOME_UNKNOWN_PREFACE;
    else if (result->status == SHARDQ_NO_QUEUE)
        preface = "The specified queue does not exist: ";
    return (struct sqs_error){error_of_status(result->status),
                              text_format(&job->arena, "%s%s", preface, result->error)};
}

size_t sqs_look_up(struct sqs_job *job, const char *queue)
{
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of_text(queue);
    Wire__Request request = REQUEST_OF(LOOKUP, lookup, &lookup);
    return sqs_call(job, &request);
}

void sqs_look_up_queue(struct sqs_job *job)
{
    sqs_look_up(job, job->queue);
}

const Wire__Queue *sqs_found_queue(const struct sqs_job *job, size_t call)
{
    return job_result(&job->core, call)->answers->response->queue;
}

size_t sqs_describe(struct sqs_job *job)
{
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(DESCRIBE, describe, &empty);
    return sqs_call(job, &request);
}

const Wire__GroupState *sqs_group_state(const struct client_answer *answer)
{
    const Wire__PartitionState *partition = answer->response->partition;
    for (size_t i = 0; i < partition->n_groups; i++)
        if (text_is(binary_slice(partition->groups[i]->name), DEFAULT_GROUP))
            return partition->groups[i];
    return NULL;
}

/* ---- Parameters */

bool sqs_read_number(struct sqs_job *job, const struct param *parent, struct bounds bounds,
                     uint64_t *number, struct sqs_error *error)
{
    const struct param *param = param_find(parent, bounds.name);
    if (!param ||
        (text_to_number(param->text, number) && *number >= bounds.least && *number <= bounds.most))
        return true;
    return ERROR_SET(error, &job->arena, ERROR_INVALID_PARAMETER_VALUE,
                     "Value %.*s for parameter %s is invalid: it must be from %d to %d.",
                     QUOTED(param->text), bounds.name, (int)bounds.least, (int)bounds.most);
}

bool sqs_read_text(struct sqs_job *job, const struct param *parent, const char *name,
                   struct slice *text, struct sqs_error *error)
{
    *text = param_text(parent, name);
    return text->size || ERROR_SET(error, &job->arena, ERROR_MISSING_PARAMETER,
                                   "The request must contain the parameter %s.", name);
}

bool sqs_read_token(struct sqs_job *job, const struct param *parent, const char *name,
                    struct slice *token, struct sqs_error *error)
{
    const struct param *param = param_find(parent, name);
    *token = param ? param->text : (struct slice){0};
    bool valid = !param || (token->size && token->size <= TOKEN_BYTES);
    for (size_t i = 0; valid && i < token->size; i++)
        valid = token->data[i] > ' ' && token->data[i] <= '~';
    return valid || ERROR_SET(error, &job->arena, ERROR_INVALID_PARAMETER_VALUE,
                              "Value %.*s for parameter %s is invalid: it must be 1 to %d ASCII "
                              "letters, digits and punctuation marks.",
                              QUOTED(*token), name, TOKEN_BYTES);
}
