/* TagQueue, UntagQueue and ListQueueTags. Each changes only the labels that it names, so two at
 * once do not undo each other. */
#include "gateway/sqs/queues/queue_attributes.h"

enum {
    MOST_TAGS = 50,
    KEY_CHARACTERS = 128,
    VALUE_CHARACTERS = 256,
};

static bool is_tag(struct slice name)
{
    return name.size && !text_begins(name, ATTRIBUTE_LABEL_PREFIX);
}

static bool check_tag(struct sqs_job *job, struct slice key, struct slice value)
{
    return (is_tag(key) && text_valid(key) && text_characters(key) <= KEY_CHARACTERS &&
            text_valid(value) && text_characters(value) <= VALUE_CHARACTERS) ||
           JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE,
                    "The tag '%.*s' is invalid: a key has 1 to %d characters and does not begin "
                    "with " ATTRIBUTE_LABEL_PREFIX ", and a value has at most %d.",
                    QUOTED(key), KEY_CHARACTERS, VALUE_CHARACTERS);
}

bool tags_read(struct sqs_job *job, const struct param *tags, const Wire__Queue *queue,
               struct queue_change *change)
{
    size_t before = 0, added = 0;
    for (size_t i = 0; queue && i < queue->settings->n_labels; i++)
        before += is_tag(binary_slice(queue->settings->labels[i]->name));
    for (const struct param *tag = tags ? tags->first : NULL; tag; tag = tag->next) {
        if (!check_tag(job, tag->name, tag->text))
            return false;
        added += !queue || !queue_label(queue, tag->name);
        if (added && before + added > MOST_TAGS)
            return JOB_FAIL(job, ERROR_INVALID_PARAMETER_VALUE, "A queue may have at most %d tags.",
                            MOST_TAGS);
        queue_change_label(job, change, tag->name, tag->text);
    }
    return true;
}

/* Returns NULL after an error. */
static const struct param *read_members(struct sqs_job *job, const char *name)
{
    const struct param *collection = param_find(&job->params.root, name);
    if (collection && collection->count)
        return collection;
    JOB_FAIL(job, ERROR_MISSING_PARAMETER, "The request must contain the parameter %s.", name);
    return NULL;
}

static void tag(struct sqs_job *job)
{
    const struct param *tags = read_members(job, "Tags");
    struct queue_change *change = tags ? queue_change_create(job, tags->count) : NULL;
    if (change && tags_read(job, tags, sqs_found_queue(job, 0), change))
        queue_change_start(job, change, WIRE__REQUEST__OP_UPDATE_QUEUE);
}

static void untag(struct sqs_job *job)
{
    const struct param *keys = read_members(job, "TagKeys");
    if (!keys)
        return;
    struct queue_change *change = queue_change_create(job, keys->count);
    for (const struct param *key = keys->first; key; key = key->next) {
        if (!check_tag(job, key->text, TEXT("")))
            return;
        queue_change_unlabel(change, key->text);
    }
    queue_change_start(job, change, WIRE__REQUEST__OP_UPDATE_QUEUE);
}

static void write_tags(struct sqs_job *job)
{
    const Wire__Settings *settings = sqs_found_queue(job, 0)->settings;
    writer_open_collection(job->writer, (struct collection_names){"Tags", "Tag", "Key", false});
    for (size_t i = 0; i < settings->n_labels; i++)
        if (is_tag(binary_slice(settings->labels[i]->name)))
            writer_member(job->writer, binary_slice(settings->labels[i]->name),
                          binary_slice(settings->labels[i]->value));
    writer_close(job->writer);
}

const struct action tag_actions[] = {
    {.name = "TagQueue",
     .steps = {names_read_queue_url, sqs_look_up_queue, tag},
     .no_result = true},
    {.name = "UntagQueue",
     .steps = {names_read_queue_url, sqs_look_up_queue, untag},
     .no_result = true},
    {.name = "ListQueueTags", .steps = {names_read_queue_url, sqs_look_up_queue, write_tags}},
    {0},
};
