/* The attributes of features that shardq does not have: IAM policies and encryption at rest.
 *
 * To accept one would tell the client that its queue is protected, so they can only be turned off.
 * Tools such as Terraform set them as a matter of course and wait to read them back. For those, a
 * node can be told to check and store them as labels, which nothing obeys. */
#include "gateway/sqs/queues/queue_attributes.h"

#include <jansson.h>

#define NO_EFFECT "shardq has no IAM policies and does not encrypt what it stores"

enum {
    POLICY_BYTES = 8192,
    KEY_ID_BYTES = 2048,
    LEAST_REUSE_SECONDS = 60,
    MOST_REUSE_SECONDS = 24 * 3600,
};

/* Each of these checks a value, and gives it the spelling in which SQS returns it. */

static bool read_policy(struct arena *arena, struct slice *value)
{
    json_t *policy = json_loadb((const char *)value->data, value->size, 0, NULL);
    bool valid = json_is_object(policy);
    if (valid) {
        char *compact = memory_must(json_dumps(policy, JSON_COMPACT));
        *value = text_copy(arena, slice_of_text(compact));
        free(compact);
    }
    json_decref(policy);
    return valid && value->size <= POLICY_BYTES && text_valid(*value);
}

static bool read_key_id(struct arena *arena, struct slice *value)
{
    (void)arena;
    return value->size <= KEY_ID_BYTES && text_valid(*value);
}

static bool read_reuse_period(struct arena *arena, struct slice *value)
{
    uint64_t seconds;
    bool numeric = text_to_number(*value, &seconds);
    *value = text_of_number(arena, seconds, 1);
    return numeric && seconds >= LEAST_REUSE_SECONDS && seconds <= MOST_REUSE_SECONDS;
}

static bool read_switch(struct arena *arena, struct slice *value)
{
    (void)arena;
    bool on = text_is_in_any_case(*value, "true");
    *value = TEXT("true");
    return on;
}

enum feature_id {
    POLICY,
    KMS_KEY,
    KMS_REUSE,
    MANAGED_ENCRYPTION,
    FEATURES,
};

static const struct feature {
    const char *name;
    const char *label;
    const char *off; /* the value of a queue that has no such label */
    bool (*read)(struct arena *arena, struct slice *value);
    const char *rule;
} features[FEATURES] = {
    [POLICY] = {LABELLED("Policy"), "", read_policy, "a JSON object of at most 8192 bytes"},
    [KMS_KEY] = {LABELLED("KmsMasterKeyId"), "", read_key_id, "text of at most 2048 bytes"},
    [KMS_REUSE] = {LABELLED("KmsDataKeyReusePeriodSeconds"), "", read_reuse_period,
                   "from 60 to 86400"},
    [MANAGED_ENCRYPTION] = {LABELLED("SqsManagedSseEnabled"), "false", read_switch,
                            "true or false"},
};

static const struct param *given(const struct sqs_job *job, enum feature_id id)
{
    return param_find(param_find(&job->params.root, "Attributes"), features[id].name);
}

static bool turns_on(const struct sqs_job *job, enum feature_id id)
{
    return given(job, id) && !text_is_in_any_case(given(job, id)->text, features[id].off);
}

/* A queue has one kind of encryption, so turning either kind on turns the other off. */
static bool turns_off(const struct sqs_job *job, enum feature_id id)
{
    return (given(job, id) && !turns_on(job, id)) ||
           (id == MANAGED_ENCRYPTION && turns_on(job, KMS_KEY)) ||
           (id == KMS_KEY && turns_on(job, MANAGED_ENCRYPTION));
}

static bool store(struct sqs_job *job, struct queue_change *change, enum feature_id id)
{
    const struct feature *feature = &features[id];
    struct slice value = given(job, id)->text;
    if (!job->gateway->config.store_unsupported)
        return JOB_FAIL(job, ERROR_UNSUPPORTED_OPERATION,
                        "shardq does not have %s. %s To have the attribute stored with no effect, "
                        "start the server with --sqs-store-unsupported.",
                        feature->name,
                        id == POLICY ? "Give access keys their rights in its --auth-file."
                                     : "Put its data folder on an encrypted disk.");
    if (!feature->read(&job->arena, &value))
        return JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_VALUE,
                        "Invalid value for the parameter %s: it must be %s.", feature->name,
                        feature->rule);
    queue_change_label(job, change, slice_of_text(feature->label), value);
    return true;
}

bool unsupported_read(struct sqs_job *job, struct queue_change *change)
{
    struct slice names = {0};
    for (enum feature_id id = 0; id < FEATURES; id++) {
        if (turns_off(job, id))
            queue_change_unlabel(change, slice_of_text(features[id].label));
        if (!turns_on(job, id))
            continue;
        if (!store(job, change, id))
            return false;
        names = text_format(&job->arena, "%.*s%s%s", QUOTED(names), names.size ? ", " : "",
                            features[id].name);
    }
    if (turns_on(job, KMS_KEY) && turns_on(job, MANAGED_ENCRYPTION))
        return JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_NAME,
                        "A queue may have %s or %s, but not both.", features[KMS_KEY].name,
                        features[MANAGED_ENCRYPTION].name);
    if (names.size)
        job->warning = text_format(&job->arena, "queue %s has %.*s with no effect: " NO_EFFECT,
                                   job->queue, QUOTED(names));
    return true;
}

struct slice unsupported_value(const struct sqs_job *job, const Wire__Queue *queue,
                               const char *name)
{
    enum feature_id id = 0;
    while (id < FEATURES - 1 && strcmp(features[id].name, name) != 0)
        id++;
    if (!job->gateway->config.store_unsupported)
        return slice_of_text(features[id].off);
    const Wire__Label *label = queue_label(queue, slice_of_text(features[id].label));
    if (label)
        return binary_slice(label->value);
    bool has_key = queue_label(queue, slice_of_text(features[KMS_KEY].label));
    return id == KMS_REUSE && has_key ? TEXT("300") : slice_of_text(features[id].off);
}
