/* The two attributes whose values are JSON: where a queue's dead letters go, and whose it takes. */
#include "gateway/sqs/queues/queue_attributes.h"

#include <jansson.h>

enum {
    POLICY_BYTES = 4096,
    MOST_RECEIVES = 1000,
    MOST_SOURCES = 10,
};

static json_t *parse(struct slice text)
{
    if (!text.size || text.size > POLICY_BYTES)
        return NULL;
    return json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, NULL);
}

static struct slice text_of(const json_t *value)
{
    return (struct slice){(const uint8_t *)json_string_value(value), json_string_length(value)};
}

static bool refuse(struct sqs_job *job, const char *attribute, const char *reason)
{
    return JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE, "The %s is invalid: %s.", attribute,
                    reason);
}

/* Returns NULL, or what is wrong with the policy. */
static const char *read_policy(struct sqs_job *job, json_t *policy, Wire__Settings *settings)
{
    json_t *target = NULL, *receives = NULL;
    if (json_unpack(policy, "{s:o, s:o !}", "deadLetterTargetArn", &target, "maxReceiveCount",
                    &receives) != 0)
        return "it must be a JSON object with deadLetterTargetArn, maxReceiveCount and no more";
    const char *name = names_read_arn(job, text_of(target));
    if (!name)
        return "its deadLetterTargetArn is not a queue's ARN";
    uint64_t count = (uint64_t)json_integer_value(receives);
    if ((json_is_string(receives) && !text_to_number(text_of(receives), &count)) || count < 1 ||
        count > MOST_RECEIVES)
        return "its maxReceiveCount must be from 1 to 1000";
    settings->dead_letter = binary_of_text(name);
    settings->max_deliveries = (uint32_t)count;
    return NULL;
}

bool redrive_policy_read(struct sqs_job *job, struct slice text, struct queue_change *change)
{
    queue_change_include(change, "dead_letter");
    queue_change_include(change, "max_deliveries");
    json_t *policy = parse(text);
    const char *error = text.size ? read_policy(job, policy, &change->settings) : NULL;
    json_decref(policy);
    return !error || refuse(job, "RedrivePolicy", error);
}

struct slice redrive_policy_of(struct sqs_job *job, const Wire__Settings *settings)
{
    if (!settings->dead_letter.len || !settings->max_deliveries)
        return (struct slice){0};
    return text_format(&job->arena, "{\"deadLetterTargetArn\":\"%s\",\"maxReceiveCount\":%u}",
                       (const char *)names_arn(job, binary_slice(settings->dead_letter)).data,
                       settings->max_deliveries);
}

/* Returns NULL, or what is wrong with the policy. `*allowed` says whether it accepts the job's
 * queue. */
static const char *read_allow_policy(struct sqs_job *job, json_t *policy, bool *allowed)
{
    const char *permission = NULL;
    json_t *sources = NULL;
    if (json_unpack(policy, "{s:s, s?o !}", "redrivePermission", &permission, "sourceQueueArns",
                    &sources) != 0)
        return "it must be a JSON object with redrivePermission, sourceQueueArns and no more";
    *allowed = strcmp(permission, "allowAll") == 0;
    if (*allowed || strcmp(permission, "denyAll") == 0)
        return json_array_size(sources) ? "only byQueue takes sourceQueueArns" : NULL;
    if (strcmp(permission, "byQueue") != 0)
        return "its redrivePermission must be allowAll, denyAll or byQueue";
    if (!json_array_size(sources) || json_array_size(sources) > MOST_SOURCES)
        return "byQueue takes a list of 1 to 10 sourceQueueArns";
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const char *name = names_read_arn(job, text_of(json_array_get(sources, i)));
        if (!name)
            return "one of its sourceQueueArns is not a queue's ARN";
        *allowed |= strcmp(name, job->queue) == 0;
    }
    return NULL;
}

bool redrive_allow_policy_read(struct sqs_job *job, struct slice text, struct slice *stored)
{
    bool allowed;
    json_t *policy = parse(text);
    const char *error = text.size ? read_allow_policy(job, policy, &allowed) : NULL;
    *stored = (struct slice){0};
    if (text.size && !error) {
        char *compact = memory_must(json_dumps(policy, JSON_COMPACT | JSON_SORT_KEYS));
        *stored = text_copy(&job->arena, slice_of_text(compact));
        free(compact);
    }
    json_decref(policy);
    return !error || refuse(job, "RedriveAllowPolicy", error);
}

static bool accepts_as_source(struct sqs_job *job, const Wire__Queue *target)
{
    const Wire__Label *label = queue_label(target, TEXT(ALLOW_POLICY_LABEL));
    if (!label || !label->value.len)
        return true;
    bool allowed = false;
    json_t *policy = parse(binary_slice(label->value));
    read_allow_policy(job, policy, &allowed);
    json_decref(policy);
    return allowed;
}

void redrive_policy_look_up(struct sqs_job *job, const struct queue_change *change)
{
    if (!change->settings.dead_letter.len)
        return;
    sqs_look_up(job, (const char *)change->settings.dead_letter.data);
    job_tolerate_failures(&job->core);
}

bool redrive_policy_check(struct sqs_job *job, const struct queue_change *change)
{
    if (!change->settings.dead_letter.len)
        return true;
    const struct client_result *result = job_last_result(&job->core);
    if (result->status == SHARDQ_NO_QUEUE)
        return refuse(job, "RedrivePolicy", "the dead-letter queue does not exist");
    if (result->status != SHARDQ_OK)
        return error_set(&job->error, sqs_error_of(job, result));
    const Wire__Queue *target = result->answers->response->queue;
    if (queue_is_fifo(target) != change->fifo)
        return refuse(job, "RedrivePolicy",
                      "a queue and its dead-letter queue must both be FIFO, or neither");
    return accepts_as_source(job, target) ||
           refuse(job, "RedrivePolicy",
                  "the dead-letter queue's RedriveAllowPolicy does not allow this queue");
}
