/* The actions on a queue as a whole. Where one looks its queue up, that is its first call. */
#include "gateway/sqs/queues/queue_attributes.h"

#define DEFAULT_RETENTION_MS ((uint64_t)4 * 24 * 3600 * 1000)

static size_t count_of(const struct param *collection)
{
    return collection ? collection->count : 0;
}

static void write_url(struct sqs_job *job)
{
    writer_text(job->writer, "QueueUrl", names_url(job, slice_of_text(job->queue)));
}

/* ---- CreateQueue */

static bool read_new_name(struct sqs_job *job, bool fifo)
{
    struct slice name;
    if (!sqs_read_text(job, &job->params.root, "QueueName", &name, &job->error))
        return false;
    struct slice stem = name;
    bool suffixed = text_ends(name, FIFO_SUFFIX);
    stem.size -= suffixed ? strlen(FIFO_SUFFIX) : 0;
    if (!stem.size || name.size > LIMIT_NAME_BYTES || !text_is_word(stem, "-_"))
        return JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE,
                        "A queue's name must be 1 to 80 letters, digits, hyphens and underscores, "
                        "of which a FIFO queue's last five are " FIFO_SUFFIX ".");
    job->queue = (const char *)text_copy(&job->arena, name).data;
    return suffixed == fifo || JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE,
                                        "A queue's name must end in " FIFO_SUFFIX
                                        " if its attribute FifoQueue is true, and only then.");
}

static void read_new_queue(struct sqs_job *job)
{
    const struct param *params = &job->params.root;
    const struct param *tags = param_find(params, job->encoding == ENCODING_JSON ? "tags" : "Tags");
    struct queue_change *change = job->state =
        queue_change_create(job, count_of(param_find(params, "Attributes")) + count_of(tags));
    change->fifo = queue_attributes_ask_for_fifo(job);
    change->settings.unordered = !change->fifo;
    change->settings.ttl_ms = DEFAULT_RETENTION_MS;
    queue_change_include(change, "unordered");
    queue_change_include(change, "ttl_ms");
    if (!read_new_name(job, change->fifo) || !queue_attributes_read(job, change) ||
        !queue_attributes_check(job, change, NULL) || !tags_read(job, tags, NULL, change))
        return;
    sqs_look_up_queue(job);
    job_tolerate_failures(&job->core);
    redrive_policy_look_up(job, change);
}

/* Creating a queue that exists succeeds, unless one of the given attributes or tags differs. */
static void compare(struct sqs_job *job, const struct queue_change *change,
                    const Wire__Queue *queue)
{
    struct slice differs = queue_attributes_difference(job, change, queue);
    for (size_t i = 0; i < change->put.n_set_labels && !differs.size; i++) {
        struct slice name = binary_slice(change->put.set_labels[i]->name);
        const Wire__Label *label = queue_label(queue, name);
        if (!text_begins(name, ATTRIBUTE_LABEL_PREFIX) &&
            (!label || !slice_equal(binary_slice(label->value),
                                    binary_slice(change->put.set_labels[i]->value))))
            differs = name;
    }
    if (differs.size)
        JOB_FAIL(job, ERROR_QUEUE_NAME_EXISTS,
                 "A queue already exists with the same name and a different value for %.*s.",
                 QUOTED(differs));
}

static void create_if_missing(struct sqs_job *job)
{
    const struct client_result *found = job_result(&job->core, 0);
    if (found->status == SHARDQ_OK)
        compare(job, job->state, sqs_found_queue(job, 0));
    else if (found->status != SHARDQ_NO_QUEUE)
        job->error = sqs_error_of(job, found);
    else if (redrive_policy_check(job, job->state))
        queue_change_start(job, job->state, WIRE__REQUEST__OP_CREATE_QUEUE);
}

/* ---- The others */

static void read_queue_name(struct sqs_job *job)
{
    struct slice name;
    if (!sqs_read_text(job, &job->params.root, "QueueName", &name, &job->error))
        return;
    job->queue = (const char *)text_copy(&job->arena, name).data;
    if (!name_valid(name.data, name.size))
        JOB_FAIL(job, ERROR_QUEUE_DOES_NOT_EXIST,
                 "The specified queue does not exist: %.*s is not a queue's name", QUOTED(name));
}

static void read_attributes(struct sqs_job *job)
{
    const Wire__Queue *queue = sqs_found_queue(job, 0);
    size_t count = count_of(param_find(&job->params.root, "Attributes"));
    struct queue_change *change = job->state = queue_change_create(job, count);
    change->fifo = queue_is_fifo(queue);
    if (!count)
        JOB_FAIL(job, ERROR_MISSING_PARAMETER,
                 "The request must contain the parameter Attributes.");
    else if (queue_attributes_read(job, change) && queue_attributes_check(job, change, queue))
        redrive_policy_look_up(job, change);
}

static void update(struct sqs_job *job)
{
    if (redrive_policy_check(job, job->state))
        queue_change_start(job, job->state, WIRE__REQUEST__OP_UPDATE_QUEUE);
}

static void delete_queue(struct sqs_job *job)
{
    Wire__DeleteQueue delete = WIRE__DELETE_QUEUE__INIT;
    delete.name = binary_of_text(job->queue);
    Wire__Request request = REQUEST_OF(DELETE_QUEUE, delete_queue, &delete);
    sqs_call(job, &request);
}

/* The queue's other consumer groups keep their messages. Its dedup ids go, because a message that
 * is sent again after a purge would otherwise be acknowledged and never delivered. */
static void purge(struct sqs_job *job)
{
    Wire__Purge purging = WIRE__PURGE__INIT;
    purging.forget_dedup_ids = true;
    Wire__Request request = REQUEST_OF(PURGE, purge, &purging);
    request.group = binary_of(TEXT(DEFAULT_GROUP));
    sqs_call(job, &request);
}

static void refuse_permission(struct sqs_job *job)
{
    JOB_FAIL(job, ERROR_UNSUPPORTED_OPERATION,
             "shardq does not have IAM policies. Give access keys their rights in its "
             "--auth-file.");
}

const struct action queue_actions[] = {
    {.name = "CreateQueue",
     .steps = {read_new_queue, create_if_missing, write_url},
     .changes_queue = true},
    {.name = "GetQueueUrl", .steps = {read_queue_name, sqs_look_up_queue, write_url}},
    {.name = "GetQueueAttributes",
     .steps = {names_read_queue_url, sqs_look_up_queue, queue_attributes_count,
               queue_attributes_write}},
    {.name = "SetQueueAttributes",
     .steps = {names_read_queue_url, sqs_look_up_queue, read_attributes, update},
     .no_result = true,
     .changes_queue = true},
    {.name = "DeleteQueue",
     .steps = {names_read_queue_url, delete_queue},
     .no_result = true,
     .changes_queue = true},
    {.name = "PurgeQueue", .steps = {names_read_queue_url, purge}, .no_result = true},
    {.name = "AddPermission", .steps = {refuse_permission}},
    {.name = "RemovePermission", .steps = {refuse_permission}},
    {0},
};
