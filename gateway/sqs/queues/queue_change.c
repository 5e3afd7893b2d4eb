/* Building the native request that creates or changes a queue. */
#include "gateway/sqs/queues/queue_attributes.h"

struct queue_change *queue_change_create(struct sqs_job *job, size_t labels)
{
    struct queue_change *change = sqs_allocate(job, sizeof(*change));
    Wire__PutQueue *put = &change->put;
    wire__put_queue__init(put);
    wire__settings__init(&change->settings);
    put->settings = &change->settings;
    put->fields = sqs_allocate(job, wire__settings__descriptor.n_fields * sizeof(*put->fields));
    put->set_labels = sqs_allocate(job, labels * sizeof(Wire__Label *));
    put->remove_labels = sqs_allocate(job, 2 * labels * sizeof(*put->remove_labels));
    return change;
}

void queue_change_include(struct queue_change *change, const char *setting)
{
    uint32_t number =
        protobuf_c_message_descriptor_get_field_by_name(&wire__settings__descriptor, setting)->id;
    for (size_t i = 0; i < change->put.n_fields; i++)
        if (change->put.fields[i] == number)
            return;
    change->put.fields[change->put.n_fields++] = number;
}

void queue_change_label(struct sqs_job *job, struct queue_change *change, struct slice name,
                        struct slice value)
{
    Wire__Label *label = sqs_allocate(job, sizeof(*label));
    wire__label__init(label);
    label->name = binary_of(name);
    label->value = binary_of(value);
    change->put.set_labels[change->put.n_set_labels++] = label;
}

void queue_change_unlabel(struct queue_change *change, struct slice name)
{
    change->put.remove_labels[change->put.n_remove_labels++] = binary_of(name);
}

void queue_change_start(struct sqs_job *job, struct queue_change *change, Wire__Request__OpCase op)
{
    change->put.name = binary_of_text(job->queue);
    Wire__Request request = WIRE__REQUEST__INIT;
    request.op_case = op;
    request.create_queue = &change->put;
    sqs_call(job, &request);
}

const Wire__Label *queue_label(const Wire__Queue *queue, struct slice name)
{
    for (size_t i = 0; i < queue->settings->n_labels; i++)
        if (slice_equal(binary_slice(queue->settings->labels[i]->name), name))
            return queue->settings->labels[i];
    return NULL;
}

bool queue_is_fifo(const Wire__Queue *queue)
{
    return !queue->settings->unordered && text_ends(binary_slice(queue->name), FIFO_SUFFIX);
}
