#include "gateway/sqs/queues/queue_attributes.h"

#include "gateway/core/queue_cache.h"
#include "proto/settings.h"

#include <sys/param.h>

enum queue_attribute {
    VISIBILITY,
    DELAY,
    RETENTION,
    MESSAGE_SIZE,
    WAIT,
    REDRIVE_POLICY,
    ALLOW_POLICY,
    FIFO,
    CONTENT_DEDUP,
    DEDUP_SCOPE,
    THROUGHPUT_LIMIT,

    POLICY, /* This and the next three are left to unsupported.c. */
    KMS_KEY,
    KMS_REUSE,
    MANAGED_ENCRYPTION,

    ARN, /* This and all after it are read-only. */
    CREATED,
    MODIFIED,
    VISIBLE,
    IN_FLIGHT,
    DELAYED,
    QUEUE_ATTRIBUTES,
};

static const struct attribute_kind {
    const char *name;
    const char *label;       /* if it is stored as one */
    const char *by_default;  /* the value without the label */
    const char *alternative; /* if it is a choice of two */
    uint64_t least, most;    /* if it is a number */
    bool fifo_only;
} kinds[QUEUE_ATTRIBUTES] = {
    [VISIBILITY] = {.name = "VisibilityTimeout", .most = SQS_VISIBILITY_SECONDS},
    [DELAY] = {.name = "DelaySeconds", .most = SQS_DELAY_SECONDS},
    [RETENTION] = {.name = "MessageRetentionPeriod", .least = 60, .most = 14 * 24 * 3600},
    [MESSAGE_SIZE] = {LABELLED("MaximumMessageSize"), "1048576", .least = 1024,
                      .most = SQS_MESSAGE_BYTES},
    [WAIT] = {LABELLED("ReceiveMessageWaitTimeSeconds"), "0", .most = SQS_WAIT_SECONDS},
    [REDRIVE_POLICY] = {.name = "RedrivePolicy"},
    [ALLOW_POLICY] = {.name = "RedriveAllowPolicy", .label = ALLOW_POLICY_LABEL, .by_default = ""},
    [FIFO] = {.name = "FifoQueue", .by_default = "false", .alternative = "true", .fifo_only = true},
    [CONTENT_DEDUP] = {LABELLED("ContentBasedDeduplication"), "false", "true", .fifo_only = true},
    [DEDUP_SCOPE] = {LABELLED("DeduplicationScope"), "queue", "messageGroup", .fifo_only = true},
    [THROUGHPUT_LIMIT] = {LABELLED("FifoThroughputLimit"), "perQueue", "perMessageGroupId",
                          .fifo_only = true},
    [POLICY] = {.name = "Policy"},
    [KMS_KEY] = {.name = "KmsMasterKeyId"},
    [KMS_REUSE] = {.name = "KmsDataKeyReusePeriodSeconds"},
    [MANAGED_ENCRYPTION] = {.name = "SqsManagedSseEnabled"},
    [ARN] = {.name = "QueueArn"},
    [CREATED] = {.name = "CreatedTimestamp"},
    [MODIFIED] = {.name = "LastModifiedTimestamp"},
    [VISIBLE] = {.name = "ApproximateNumberOfMessages"},
    [IN_FLIGHT] = {.name = "ApproximateNumberOfMessagesNotVisible"},
    [DELAYED] = {.name = "ApproximateNumberOfMessagesDelayed"},
};

/* Returns QUEUE_ATTRIBUTES if there is none with that name. */
static enum queue_attribute attribute_named(struct slice name)
{
    enum queue_attribute attribute = 0;
    while (attribute < QUEUE_ATTRIBUTES && !text_is(name, kinds[attribute].name))
        attribute++;
    return attribute;
}

/* A standard queue does not know even the names of a FIFO queue's attributes. */
static bool check_applies(struct sqs_job *job, enum queue_attribute attribute, bool fifo)
{
    return fifo || !kinds[attribute].fifo_only ||
           JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_NAME,
                    "Unknown Attribute %s. Only a FIFO queue has it; leave it out.",
                    kinds[attribute].name);
}

/* ---- What a queue has */

static struct slice stored(const Wire__Queue *queue, enum queue_attribute attribute)
{
    const struct attribute_kind *kind = &kinds[attribute];
    const Wire__Label *label = kind->label ? queue_label(queue, slice_of_text(kind->label)) : NULL;
    return label ? binary_slice(label->value) : slice_of_text(kind->by_default);
}

/* A native client can write any text into a label, so the stored value is checked again. */
static uint32_t stored_number(const Wire__Queue *queue, enum queue_attribute attribute)
{
    const struct attribute_kind *kind = &kinds[attribute];
    uint64_t number;
    if (!text_to_number(stored(queue, attribute), &number))
        text_to_number(slice_of_text(kind->by_default), &number);
    return (uint32_t)MIN(number, kind->most);
}

static bool has_alternative(const Wire__Queue *queue, enum queue_attribute attribute)
{
    return text_is(stored(queue, attribute), kinds[attribute].alternative);
}

static struct sqs_settings summarize(const Wire__Queue *queue)
{
    bool fifo = queue_is_fifo(queue);
    return (struct sqs_settings){
        .partitions = queue->settings->partitions,
        .ordered = !queue->settings->unordered,
        .fifo = fifo,
        .delays = queue->settings->delay_ms != 0,
        .content_dedup = fifo && has_alternative(queue, CONTENT_DEDUP),
        .group_dedup = fifo && has_alternative(queue, DEDUP_SCOPE),
        .fairness_chosen = queue->made_fair,
        .message_bytes = stored_number(queue, MESSAGE_SIZE),
        .wait_seconds = stored_number(queue, WAIT),
    };
}

void settings_ask(struct sqs_job *job)
{
    queue_cache_get(&job->core, job->queue, &job->settings, sizeof(job->settings));
}

void settings_learn(struct sqs_job *job)
{
    if (job->settings.partitions) /* The cache had them. */
        return;
    job->settings = summarize(job_last_result(&job->core)->answers->response->queue);
    queue_cache_put(&job->core, job->queue, &job->settings, sizeof(job->settings));
}

static struct slice seconds_of(struct sqs_job *job, uint64_t ms)
{
    return text_of_number(&job->arena, ms / 1000, 1);
}

/* The result is empty if the queue has no such attribute. For counts, see count_of(). */
static struct slice value_of(struct sqs_job *job, const Wire__Queue *queue,
                             enum queue_attribute attribute)
{
    const Wire__Settings *settings = queue->settings;
    struct slice none = {0};
    switch (attribute) {
    case VISIBILITY:
        return seconds_of(job, settings->lease_ms);
    case DELAY:
        return seconds_of(job, settings_delay_ms(settings));
    case RETENTION:
        return settings->ttl_ms ? seconds_of(job, settings->ttl_ms) : none;
    case REDRIVE_POLICY:
        return redrive_policy_of(job, settings);
    case FIFO:
        return queue_is_fifo(queue) ? TEXT("true") : none;
    case POLICY:
    case KMS_KEY:
    case KMS_REUSE:
    case MANAGED_ENCRYPTION:
        return unsupported_value(job, queue, kinds[attribute].name);
    case ARN:
        return names_arn(job, binary_slice(queue->name));
    case CREATED:
        return seconds_of(job, queue->created_at_ms);
    case MODIFIED:
        return seconds_of(job, queue->updated_at_ms);
    default:
        return kinds[attribute].fifo_only && !queue_is_fifo(queue) ? none
                                                                   : stored(queue, attribute);
    }
}

static uint64_t count_of(const struct client_answer *described, enum queue_attribute attribute)
{
    uint64_t count = 0;
    for (; described; described = described->next) {
        const Wire__GroupState *group = sqs_group_state(described);
        if (group && attribute == VISIBLE)
            count += group->depth - MIN(group->depth, group->leased + group->delayed);
        else if (group)
            count += attribute == IN_FLIGHT ? group->leased : group->delayed;
    }
    return count;
}

/* Returns a bit for each attribute that the request asks for. */
static uint32_t read_wanted(struct sqs_job *job)
{
    uint32_t wanted = 0;
    EACH_MEMBER (member, &job->params.root, "AttributeNames") {
        enum queue_attribute attribute = attribute_named(member->text);
        if (text_is(member->text, "All"))
            wanted = (1U << QUEUE_ATTRIBUTES) - 1;
        else if (attribute == QUEUE_ATTRIBUTES)
            JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_NAME, "Unknown Attribute %.*s.",
                     QUOTED(member->text));
        else if (check_applies(job, attribute, queue_is_fifo(sqs_found_queue(job, 0))))
            wanted |= 1U << attribute;
    }
    return wanted;
}

void queue_attributes_count(struct sqs_job *job)
{
    if (read_wanted(job) >> VISIBLE && !job->error.code)
        sqs_describe(job);
}

void queue_attributes_write(struct sqs_job *job)
{
    const Wire__Queue *queue = sqs_found_queue(job, 0);
    const struct client_answer *described = job_last_result(&job->core)->answers;
    uint32_t wanted = read_wanted(job);
    writer_open_collection(job->writer,
                           (struct collection_names){"Attributes", "Attribute", "Name", false});
    for (enum queue_attribute attribute = 0; attribute < QUEUE_ATTRIBUTES; attribute++) {
        if (!(wanted >> attribute & 1))
            continue;
        struct slice value = attribute >= VISIBLE
                                 ? text_of_number(&job->arena, count_of(described, attribute), 1)
                                 : value_of(job, queue, attribute);
        if (value.size)
            writer_member(job->writer, slice_of_text(kinds[attribute].name), value);
    }
    writer_close(job->writer);
}

/* ---- What a request sets */

/* Checks a number or a choice, and gives it its canonical spelling. */
static bool read_simple(struct sqs_job *job, const struct attribute_kind *kind, struct slice *value,
                        uint64_t *number)
{
    if (kind->most) {
        if (!text_to_number(*value, number) || *number < kind->least || *number > kind->most)
            return JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_VALUE,
                            "Invalid value for the parameter %s: it must be from %d to %d.",
                            kind->name, (int)kind->least, (int)kind->most);
        *value = text_of_number(&job->arena, *number, 1);
    } else if (kind->alternative) {
        *number = text_is_in_any_case(*value, kind->alternative);
        if (!*number && !text_is_in_any_case(*value, kind->by_default))
            return JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_VALUE,
                            "Invalid value for the parameter %s: it must be %s or %s.", kind->name,
                            kind->by_default, kind->alternative);
        *value = slice_of_text(*number ? kind->alternative : kind->by_default);
    }
    return true;
}

static bool read_attribute(struct sqs_job *job, struct queue_change *change,
                           enum queue_attribute attribute, struct slice value)
{
    Wire__Settings *settings = &change->settings;
    uint64_t number = 0;
    if (!read_simple(job, &kinds[attribute], &value, &number) ||
        (attribute == ALLOW_POLICY && !redrive_allow_policy_read(job, value, &value)))
        return false;
    switch (attribute) {
    case VISIBILITY:
        settings->lease_ms = lease_ms_of(number);
        queue_change_include(change, "lease_ms");
        return true;
    case DELAY:
        settings->delay_ms = (uint32_t)number * 1000;
        queue_change_include(change, "delay_ms");
        return true;
    case RETENTION:
        settings->ttl_ms = number * 1000;
        queue_change_include(change, "ttl_ms");
        return true;
    case REDRIVE_POLICY:
        return redrive_policy_read(job, value, change);
    case FIFO:
        return number == change->fifo || JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_VALUE,
                                                  "FifoQueue is fixed when a queue is created.");
    default:
        queue_change_label(job, change, slice_of_text(kinds[attribute].label), value);
        return true;
    }
}

bool queue_attributes_ask_for_fifo(const struct sqs_job *job)
{
    const struct param *attributes = param_find(&job->params.root, "Attributes");
    return text_is_in_any_case(param_text(attributes, kinds[FIFO].name), kinds[FIFO].alternative);
}

bool queue_attributes_read(struct sqs_job *job, struct queue_change *change)
{
    uint32_t seen = 0;
    EACH_MEMBER (member, &job->params.root, "Attributes") {
        enum queue_attribute attribute = attribute_named(member->name);
        if (attribute >= ARN || seen >> attribute & 1)
            return JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_NAME,
                            "The attribute %.*s is unknown, read-only or given twice.",
                            QUOTED(member->name));
        if (!check_applies(job, attribute, change->fifo) ||
            (attribute < POLICY && !read_attribute(job, change, attribute, member->text)))
            return false;
        seen |= 1U << attribute;
    }
    return unsupported_read(job, change);
}

/* The queue that the change would make from nothing. It points into `settings`. */
static Wire__Queue queue_of(const struct sqs_job *job, const struct queue_change *change,
                            Wire__Settings *settings)
{
    *settings = change->settings;
    settings->unordered = !change->fifo;
    settings->labels = change->put.set_labels;
    settings->n_labels = change->put.n_set_labels;
    Wire__Queue queue = WIRE__QUEUE__INIT;
    queue.name = binary_of_text(job->queue);
    queue.settings = settings;
    return queue;
}

static bool will_have_alternative(const Wire__Queue *changed, const Wire__Queue *queue,
                                  enum queue_attribute attribute)
{
    bool given = !queue || queue_label(changed, slice_of_text(kinds[attribute].label));
    return has_alternative(given ? changed : queue, attribute);
}

bool queue_attributes_check(struct sqs_job *job, const struct queue_change *change,
                            const Wire__Queue *queue)
{
    Wire__Settings settings;
    Wire__Queue changed = queue_of(job, change, &settings);
    return !will_have_alternative(&changed, queue, THROUGHPUT_LIMIT) ||
           will_have_alternative(&changed, queue, DEDUP_SCOPE) ||
           JOB_FAIL(job, ERROR_INVALID_ATTRIBUTE_VALUE,
                    "A FifoThroughputLimit of perMessageGroupId needs a DeduplicationScope of "
                    "messageGroup.");
}

struct slice queue_attributes_difference(struct sqs_job *job, const struct queue_change *change,
                                         const Wire__Queue *queue)
{
    Wire__Settings settings;
    Wire__Queue changed = queue_of(job, change, &settings);
    EACH_MEMBER (member, &job->params.root, "Attributes") {
        enum queue_attribute attribute = attribute_named(member->name);
        if (!slice_equal(value_of(job, &changed, attribute), value_of(job, queue, attribute)))
            return member->name;
    }
    return (struct slice){0};
}
