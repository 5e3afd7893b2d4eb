/* OffsetFetch: the group's last commit on each partition, as its owner has it, or -1. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/claiming.h"
#include "gateway/kafka/groups/offsets.h"
#include "proto/binary.h"

enum {
    CALLS_AT_ONCE = 64
};

struct asked_topic {
    struct slice name;
    KAFKA_ARRAY(int32_t) partitions;
};
LAYOUT(asked_topic, FIELD(asked_topic, name), ARRAY(asked_topic, partitions));

struct request {
    struct slice group_id;
    KAFKA_ARRAY(struct asked_topic) topics; /* null for all that have commits */
};
LAYOUT(request, FIELD(request, group_id),
       ARRAY(request, topics, .nullable = true, .of = &asked_topic_layout));

LAYOUT(offset_partition, FIELD(offset_partition, index), FIELD(offset_partition, offset),
       FIELD(offset_partition, leader_epoch, .since = 5), FIELD(offset_partition, metadata),
       FIELD(offset_partition, error));
LAYOUT(offset_topic, FIELD(offset_topic, name),
       ARRAY(offset_topic, partitions, .of = &offset_partition_layout));

struct response {
    int32_t throttle_time_ms;
    offset_topics topics;
    int16_t error;
};
LAYOUT(response, FIELD(response, throttle_time_ms, .since = 3),
       ARRAY(response, topics, .of = &offset_topic_layout), FIELD(response, error, .since = 2));

struct fetching {
    struct group_visit visit;
    struct native_name group;
    struct kafka_topics listed;
    size_t topic, partition;                        /* the next to ask */
    struct offset_partition *asking[CALLS_AT_ONCE]; /* for each call */
    size_t metadata_bytes;
};

static struct offset_partition without_commit(int32_t index)
{
    return (struct offset_partition){.index = index, .offset = -1, .leader_epoch = -1};
}

/* The oldest versions have no error for the whole response. */
static void refuse(struct kafka_job *job, enum kafka_error error)
{
    struct response *response = job->response;
    response->error = (int16_t)error;
    EACH_OFFSET (topic, partition, &response->topics) {
        *partition = without_commit(partition->index);
        partition->error = (int16_t)error;
    }
}

/* Returns an error for the whole response. An owner that did not answer must never pass for one
 * that has no commit, or the consumer would start over. */
static enum kafka_error take_answer(struct kafka_job *job, struct offset_partition *partition,
                                    const struct client_result *result)
{
    struct fetching *fetching = job->state;
    enum kafka_error error = kafka_partition_failure(result).error;
    if (error == KAFKA_TOPIC_AUTHORIZATION_FAILED)
        partition->error = (int16_t)error;
    else if (error && error != KAFKA_UNKNOWN_TOPIC_OR_PARTITION)
        return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    for (size_t i = 0; !error && i < result->answers->response->partition->n_groups; i++) {
        const Wire__GroupState *group = result->answers->response->partition->groups[i];
        if (!group->committed ||
            !slice_equal(binary_slice(group->name), slice_of_text(fetching->group.text)))
            continue;
        partition->offset = (int64_t)group->committed->next_seq;
        partition->metadata = kafka_copy(job, binary_slice(group->committed->metadata));
        fetching->metadata_bytes += partition->metadata.size;
    }
    return fetching->metadata_bytes > KAFKA_REQUEST_BYTES ? KAFKA_OFFSET_METADATA_TOO_LARGE
                                                          : KAFKA_NONE;
}

static void keep_only_commits(offset_topics *topics)
{
    size_t topic_count = 0;
    VECTOR_EACH (topic, topics) {
        size_t count = 0;
        VECTOR_EACH (partition, &topic->partitions)
            if (partition->offset >= 0)
                topic->partitions.items[count++] = *partition;
        topic->partitions.count = count;
        if (count)
            topics->items[topic_count++] = *topic;
    }
    topics->count = topic_count;
}

/* An answer has every group of its partition, so the partitions are asked a few at a time. */
static void ask_some(struct kafka_job *job)
{
    static const Wire__Empty empty = WIRE__EMPTY__INIT;
    static const Wire__Request describe = REQUEST_OF(DESCRIBE, describe, (Wire__Empty *)&empty);
    struct fetching *fetching = job->state;
    offset_topics *topics = &((struct response *)job->response)->topics;
    for (size_t call = 0; call < job->core.calls.count; call++) {
        enum kafka_error error =
            take_answer(job, fetching->asking[call], job_result(&job->core, call));
        if (error) {
            refuse(job, error);
            return;
        }
    }
    job_clear_calls(&job->core);
    while (fetching->topic < topics->count && job->core.calls.count < CALLS_AT_ONCE) {
        const struct offset_topic *topic = &topics->items[fetching->topic];
        if (fetching->partition == topic->partitions.count ||
            !name_valid(topic->name.data, topic->name.size)) {
            fetching->topic++;
            fetching->partition = 0;
            continue;
        }
        struct offset_partition *partition = &topic->partitions.items[fetching->partition++];
        const char *queue = (const char *)topic->name.data;
        fetching->asking[kafka_call_partition(job, &describe, queue, partition->index)] = partition;
    }
    if (job->core.calls.count)
        kafka_then(job, ask_some);
    else if (!((const struct request *)job->request)->topics.items)
        keep_only_commits(topics);
}

static void ask_listed(struct kafka_job *job)
{
    struct fetching *fetching = job->state;
    offset_topics *topics = &((struct response *)job->response)->topics;
    topics->items = kafka_allocate(job, fetching->listed.count, sizeof(*topics->items));
    VECTOR_EACH (listed, &fetching->listed) {
        if (!queue_has_group(listed->queue, &fetching->group))
            continue;
        struct offset_topic *topic = &topics->items[topics->count++];
        topic->name = listed->name;
        KAFKA_RESIZE(job, &topic->partitions, listed->queue->settings->partitions);
        for (size_t i = 0; i < topic->partitions.count; i++)
            topic->partitions.items[i] = without_commit((int32_t)i);
    }
    job_clear_calls(&job->core);
    ask_some(job);
}

/* The commits that came before it have ended, and it need not hold up those behind it. */
static void begin_asking(struct kafka_job *job)
{
    struct fetching *fetching = job->state;
    bool has_turn = group_has_turn(job);
    fetching->group = fetching->visit.group->name;
    group_leave(job);
    if (!has_turn)
        refuse(job, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
    else if (((const struct request *)job->request)->topics.items)
        ask_some(job);
    else
        kafka_topics_list(job, &fetching->listed, ask_listed);
}

static void fetch_offsets(struct kafka_job *job)
{
    const struct request *request = job->request;
    offset_topics *topics = &((struct response *)job->response)->topics;
    KAFKA_RESIZE(job, topics, request->topics.count);
    for (size_t i = 0; i < topics->count; i++) {
        const struct asked_topic *asked = &request->topics.items[i];
        topics->items[i].name = asked->name;
        KAFKA_RESIZE(job, &topics->items[i].partitions, asked->partitions.count);
        for (size_t j = 0; j < asked->partitions.count; j++)
            topics->items[i].partitions.items[j] = without_commit(asked->partitions.items[j]);
    }
    enum kafka_error error = group_enter(job, request->group_id, 0);
    if (error)
        refuse(job, error);
    else
        group_await_turn(job, begin_asking);
}

const struct kafka_api kafka_offset_fetch_api = {
    .name = "OffsetFetch",
    .key = 9,
    .newest = 5,
    .flexible_since = 6,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct fetching),
    .start = fetch_offsets,
    .release = group_leave,
};
