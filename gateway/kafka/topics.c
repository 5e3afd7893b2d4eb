#include "gateway/kafka/topics.h"

#include "cluster/directory.h"
#include "proto/binary.h"
#include "proto/settings.h"

enum {
    /* A client waits for all the topics of its request, so none may hold it up for long. */
    METADATA_WAIT_MS = 10000,
    OWNER_WAIT_MS = 2000,
};

#define NO_CALL SIZE_MAX

struct topic_search {
    struct kafka_topics topics;
    size_t *calls; /* for each topic, in the current step */
    bool create;
    struct kafka_topics *listed;
    size_t first_call;
    kafka_step *next;
};

struct kafka_uuid kafka_topic_id(const struct kafka_job *job, uint64_t queue_id)
{
    struct kafka_uuid id;
    uint8_t *rest = wire_put_int(id.bytes, 8, (int64_t)node_cluster_id(kafka_node(job)));
    wire_put_int(rest, 8, (int64_t)queue_id);
    return id;
}

bool kafka_topic_name(const struct kafka_job *job, struct kafka_uuid id, struct native_name *name)
{
    struct wire_reader halves = wire_reader_of((struct slice){id.bytes, sizeof(id.bytes)});
    return (uint64_t)wire_read_int(&halves, 8) == node_cluster_id(kafka_node(job)) &&
           kafka_queue_name(node_queue_name(kafka_node(job), (uint64_t)wire_read_int(&halves, 8)),
                            name);
}

Wire__PutQueue *kafka_topic_defaults(struct kafka_job *job, struct slice name)
{
    Wire__PutQueue *put = kafka_allocate(job, 1, sizeof(*put));
    wire__put_queue__init(put);
    put->name = binary_of(name);
    put->settings = kafka_allocate(job, 1, sizeof(*put->settings));
    wire__settings__init(put->settings);
    put->settings->ttl_ms = put->settings->retain_ms = KAFKA_RETENTION_MS;
    put->fields = kafka_allocate(job, wire__settings__descriptor.n_fields, sizeof(*put->fields));
    put->fields[put->n_fields++] = setting_field_number(setting_named("ttl_ms"));
    put->fields[put->n_fields++] = setting_field_number(setting_named("retain_ms"));
    return put;
}

struct kafka_failure kafka_check_topic(struct kafka_job *job, struct slice name)
{
    return name_valid(name.data, name.size)
               ? kafka_check_format(job)
               : (struct kafka_failure){KAFKA_INVALID_TOPIC_EXCEPTION,
                                        "a topic's name must be " NAME_RULE};
}

size_t kafka_call_partition(struct kafka_job *job, const Wire__Request *request, const char *queue,
                            int32_t partition)
{
    return job_call(&job->core, (struct client_request){.request = request,
                                                        .queue = queue,
                                                        .borrowed = true,
                                                        .existing = true,
                                                        .pinned = true,
                                                        .partition = (uint32_t)partition});
}

/* ---- Finding */

static size_t look_up(struct kafka_job *job, struct slice name, bool create)
{
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of(name);
    lookup.cached = true;
    lookup.create = create;
    Wire__Request request = REQUEST_OF(LOOKUP, lookup, &lookup);
    return job_call(&job->core, (struct client_request){.request = &request});
}

/* Only an administrator may choose a queue's settings. A key that may just produce gets the queue
 * that its native enqueue would have made. */
static size_t create_queue(struct kafka_job *job, struct slice name)
{
    if (!kafka_allows(job, ACCESS_ADMIN, name))
        return kafka_allows(job, ACCESS_PRODUCE, name) ? look_up(job, name, true) : NO_CALL;
    Wire__Request request = REQUEST_OF(CREATE_QUEUE, create_queue, kafka_topic_defaults(job, name));
    return job_call(&job->core, (struct client_request){.request = &request});
}

static bool has_owners(const Wire__Queue *queue)
{
    for (size_t i = 0; i < queue->n_routes; i++)
        if (!*queue->routes[i]->owner)
            return false;
    return true;
}

/* A queue that was made at the same time with other settings is found by the client's next try. */
static void take_queues(struct kafka_job *job)
{
    struct topic_search *search = job->search;
    for (size_t i = 0; i < search->topics.count; i++) {
        if (search->calls[i] == NO_CALL)
            continue;
        struct kafka_topic *topic = &search->topics.items[i];
        const struct client_result *result = job_result(&job->core, search->calls[i]);
        search->calls[i] = NO_CALL;
        topic->error = kafka_error_of(result->status);
        if (!topic->error) {
            topic->queue = result->answers->response->queue;
            topic->id = kafka_topic_id(job, topic->queue->id);
        } else if (result->status != SHARDQ_NO_QUEUE && result->status != SHARDQ_DENIED) {
            topic->error = KAFKA_LEADER_NOT_AVAILABLE;
        }
    }
}

static void take_owners(struct kafka_job *job)
{
    struct topic_search *search = job->search;
    for (size_t i = 0; i < search->topics.count; i++) {
        if (search->calls[i] == NO_CALL)
            continue;
        const Wire__Queue *queue = search->topics.items[i].queue;
        const struct client_result *result = job_result(&job->core, search->calls[i]);
        for (const struct client_answer *each = result->answers; each; each = each->next)
            if (result->queue_id == queue->id && each->response->partition->route)
                queue->routes[each->partition] = each->response->partition->route;
    }
    kafka_then(job, search->next);
}

/* A partition is described only once it has an owner, which the answer names. */
static void await_owners(struct kafka_job *job)
{
    struct topic_search *search = job->search;
    take_queues(job);
    Wire__Empty empty = WIRE__EMPTY__INIT;
    Wire__Request request = REQUEST_OF(DESCRIBE, describe, &empty);
    for (size_t i = 0; i < search->topics.count; i++) {
        const struct kafka_topic *topic = &search->topics.items[i];
        if (topic->queue && !has_owners(topic->queue))
            search->calls[i] = job_call(
                &job->core, (struct client_request){.request = &request,
                                                    .queue = (const char *)topic->name.data});
    }
    job_limit_calls(&job->core, kafka_now_ms(job) + OWNER_WAIT_MS);
    kafka_then(job, take_owners);
}

static void create_missing(struct kafka_job *job)
{
    struct topic_search *search = job->search;
    take_queues(job);
    for (size_t i = 0; search->create && i < search->topics.count; i++)
        if (search->topics.items[i].error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
            search->calls[i] = create_queue(job, search->topics.items[i].name);
    job_limit_calls(&job->core, kafka_now_ms(job) + METADATA_WAIT_MS);
    kafka_then(job, await_owners);
}

static enum kafka_error name_topic(struct kafka_job *job, struct kafka_topic *topic)
{
    struct native_name name;
    if (topic->name.data && !kafka_queue_name(topic->name, &name))
        return KAFKA_INVALID_TOPIC_EXCEPTION;
    if (!topic->name.data && !kafka_topic_name(job, topic->id, &name))
        return KAFKA_UNKNOWN_TOPIC_ID;
    if (!kafka_require(job, ACCESS_MONITOR, slice_of_text(name.text), NULL))
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    topic->name = kafka_copy(job, slice_of_text(name.text));
    return KAFKA_NONE;
}

void kafka_topics_find(struct kafka_job *job, struct kafka_topics topics, bool create,
                       kafka_step *next)
{
    struct topic_search *search = job->search = kafka_allocate(job, 1, sizeof(*search));
    *search = (struct topic_search){.topics = topics, .create = create, .next = next};
    search->calls = kafka_allocate(job, topics.count, sizeof(*search->calls));
    for (size_t i = 0; i < topics.count; i++) {
        struct kafka_topic *topic = &topics.items[i];
        topic->queue = NULL;
        topic->error = name_topic(job, topic);
        search->calls[i] = topic->error ? NO_CALL : look_up(job, topic->name, false);
    }
    job_limit_calls(&job->core, kafka_now_ms(job) + METADATA_WAIT_MS);
    kafka_then(job, create_missing);
}

/* ---- Listing */

static const Wire__Queues *page_at(const struct kafka_job *job, size_t call)
{
    static const Wire__Queues none = WIRE__QUEUES__INIT;
    const struct client_result *result = job_result(&job->core, call);
    return result->status == SHARDQ_OK ? result->answers->response->queues : &none;
}

static void gather_pages(struct kafka_job *job)
{
    struct kafka_topics *topics = job->search->listed;
    size_t count = 0;
    for (size_t call = job->search->first_call; call < job->core.calls.count; call++)
        count += page_at(job, call)->n_queues;
    *topics = (struct kafka_topics){kafka_allocate(job, count, sizeof(*topics->items)), 0};
    for (size_t call = job->search->first_call; call < job->core.calls.count; call++) {
        for (size_t i = 0; i < page_at(job, call)->n_queues; i++) {
            const Wire__Queue *queue = page_at(job, call)->queues[i];
            topics->items[topics->count++] =
                (struct kafka_topic){.name = kafka_copy(job, binary_slice(queue->name)),
                                     .id = kafka_topic_id(job, queue->id),
                                     .queue = queue};
        }
    }
    /* A list has no error of its own, and a short one would pass for the deletion of topics. */
    if (job_last_result(&job->core)->status != SHARDQ_OK)
        job->silent = job->closes = true;
    kafka_then(job, job->search->next);
}

static void list_next_page(struct kafka_job *job)
{
    Wire__ListQueues list = WIRE__LIST_QUEUES__INIT;
    if (job->core.calls.count > job->search->first_call) {
        const Wire__Queues *page = page_at(job, job->core.calls.count - 1);
        if (!page->more || !page->n_queues) {
            gather_pages(job);
            return;
        }
        list.after = page->queues[page->n_queues - 1]->name;
    }
    Wire__Request request = REQUEST_OF(LIST_QUEUES, list_queues, &list);
    job_call(&job->core, (struct client_request){.request = &request});
    kafka_then(job, list_next_page);
}

void kafka_topics_list(struct kafka_job *job, struct kafka_topics *topics, kafka_step *next)
{
    job->search = kafka_allocate(job, 1, sizeof(*job->search));
    *job->search =
        (struct topic_search){.listed = topics, .first_call = job->core.calls.count, .next = next};
    list_next_page(job);
}
