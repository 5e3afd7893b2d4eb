/* DeleteGroups and OffsetDelete. Both delete native groups: the first on every topic that the
 * client may see, and the second on the topics that it names. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/claiming.h"
#include "gateway/kafka/groups/offsets.h"
#include "gateway/kafka/share/members.h"
#include "proto/binary.h"

#define NO_CALL SIZE_MAX

struct deleting {
    struct group_visit visit;
    struct kafka_topics topics;
    size_t group;      /* of DeleteGroups: the index of the one in hand */
    size_t first_call; /* and of its first call */
};

static size_t delete_on_topic(struct kafka_job *job, struct slice topic)
{
    const struct group_visit *visit = job->state;
    Wire__ChangeGroup change = WIRE__CHANGE_GROUP__INIT;
    change.queue = binary_of(topic);
    change.group = binary_of(slice_of_text(visit->group->name.text));
    Wire__Request request = REQUEST_OF(DELETE_GROUP, delete_group, &change);
    return job_call(&job->core, (struct client_request){.request = &request});
}

/* A deletion is invalid if the group is its queue's last. */
static enum kafka_error deletion_error(const struct client_result *result)
{
    switch (result->status) {
    case SHARDQ_OK:
    case SHARDQ_NO_QUEUE:
        return KAFKA_NONE;
    case SHARDQ_DENIED:
        return KAFKA_GROUP_AUTHORIZATION_FAILED;
    case SHARDQ_INVALID:
        return KAFKA_POLICY_VIOLATION;
    default:
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    }
}

/* ---- DeleteGroups */

struct groups_request {
    KAFKA_ARRAY(struct slice) ids;
};
LAYOUT(groups_request, ARRAY(groups_request, ids, .most = KAFKA_REQUEST_GROUPS));

struct outcome {
    struct slice id;
    int16_t error;
};
LAYOUT(outcome, FIELD(outcome, id), FIELD(outcome, error));

struct groups_response {
    int32_t throttle_time_ms;
    KAFKA_ARRAY(struct outcome) outcomes;
};
LAYOUT(groups_response, FIELD(groups_response, throttle_time_ms),
       ARRAY(groups_response, outcomes, .of = &outcome_layout));

static void enter_next_group(struct kafka_job *job);

static void conclude_group(struct kafka_job *job, enum kafka_error error)
{
    struct deleting *deleting = job->state;
    const struct groups_request *request = job->request;
    struct groups_response *response = job->response;
    response->outcomes.items[deleting->group] =
        (struct outcome){request->ids.items[deleting->group], (int16_t)error};
    deleting->group++;
    group_leave(job);
    kafka_then(job, enter_next_group);
}

static void check_deletions(struct kafka_job *job)
{
    const struct deleting *deleting = job->state;
    enum kafka_error error =
        deleting->first_call == job->core.calls.count ? KAFKA_GROUP_ID_NOT_FOUND : KAFKA_NONE;
    for (size_t call = deleting->first_call; !error && call < job->core.calls.count; call++)
        error = deletion_error(job_result(&job->core, call));
    conclude_group(job, error);
}

/* The rights are checked first, so that a refusal deletes nothing. */
static void delete_everywhere(struct kafka_job *job)
{
    struct deleting *deleting = job->state;
    const struct consumer_group *group = deleting->visit.group;
    enum kafka_error error = group_has_turn(job) ? KAFKA_NONE : KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    if (group->membership.state != MEMBERSHIP_EMPTY ||
        share_group_has_members(job->gateway, &group->name))
        error = KAFKA_NON_EMPTY_GROUP;
    VECTOR_EACH (topic, &deleting->topics)
        if (queue_has_group(topic->queue, &group->name) &&
            !kafka_require(job, ACCESS_ADMIN, topic->name, &group->name))
            error = KAFKA_GROUP_AUTHORIZATION_FAILED;
    if (error) {
        conclude_group(job, error);
        return;
    }
    deleting->first_call = job->core.calls.count;
    VECTOR_EACH (topic, &deleting->topics)
        if (queue_has_group(topic->queue, &group->name))
            delete_on_topic(job, topic->name);
    kafka_then(job, check_deletions);
}

static void enter_next_group(struct kafka_job *job)
{
    const struct deleting *deleting = job->state;
    const struct groups_request *request = job->request;
    if (deleting->group == request->ids.count)
        return;
    enum kafka_error error = group_enter(job, request->ids.items[deleting->group], ACCESS_ADMIN);
    if (error)
        conclude_group(job, error);
    else
        group_await_turn(job, delete_everywhere);
}

static void delete_groups(struct kafka_job *job)
{
    const struct groups_request *request = job->request;
    KAFKA_RESIZE(job, &((struct groups_response *)job->response)->outcomes, request->ids.count);
    kafka_topics_list(job, &((struct deleting *)job->state)->topics, enter_next_group);
}

const struct kafka_api kafka_delete_groups_api = {
    .name = "DeleteGroups",
    .key = 42,
    .newest = 2,
    .flexible_since = 2,
    .request = &groups_request_layout,
    .response = &groups_response_layout,
    .state_bytes = sizeof(struct deleting),
    .start = delete_groups,
    .release = group_leave,
};

/* ---- OffsetDelete */

struct message {
    struct slice group_id;
    int16_t error;
    int32_t throttle_time_ms;
    offset_topics topics;
};

LAYOUT_AS(named_partition, offset_partition, FIELD(offset_partition, index));
LAYOUT_AS(named_topic, offset_topic, FIELD(offset_topic, name),
          ARRAY(offset_topic, partitions, .of = &named_partition_layout));
LAYOUT_AS(offsets_request, message, FIELD(message, group_id),
          ARRAY(message, topics, .of = &named_topic_layout, .most = KAFKA_REQUEST_TOPICS));

LAYOUT_AS(cleared_partition, offset_partition, FIELD(offset_partition, index),
          FIELD(offset_partition, error));
LAYOUT_AS(cleared_topic, offset_topic, FIELD(offset_topic, name),
          ARRAY(offset_topic, partitions, .of = &cleared_partition_layout));
LAYOUT_AS(offsets_response, message, FIELD(message, error), FIELD(message, throttle_time_ms),
          ARRAY(message, topics, .of = &cleared_topic_layout));

static void answer_offsets(struct kafka_job *job)
{
    EACH_OFFSET (topic, partition, &((struct message *)job->response)->topics)
        if (partition->call != NO_CALL)
            partition->error = (int16_t)deletion_error(job_result(&job->core, partition->call));
}

/* A native group spans its queue, so the offsets of a topic's partitions can only go together. */
static enum kafka_error check_topic(struct kafka_job *job, const struct offset_topic *named,
                                    const struct kafka_topic *found)
{
    if (found->error)
        return found->error;
    const struct consumer_group *group = ((const struct group_visit *)job->state)->group;
    if (!kafka_require(job, ACCESS_ADMIN, named->name, &group->name))
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    if (group_reads(group, named->name) || share_group_has_members(job->gateway, &group->name))
        return KAFKA_GROUP_SUBSCRIBED_TO_TOPIC;
    uint32_t count = found->queue->settings->partitions;
    uint64_t partitions = 0;
    VECTOR_EACH (partition, &named->partitions) {
        if ((uint32_t)partition->index >= count)
            return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        partitions |= UINT64_C(1) << partition->index;
    }
    return (uint32_t)__builtin_popcountll(partitions) == count ? KAFKA_NONE
                                                               : KAFKA_POLICY_VIOLATION;
}

static void delete_on_named(struct kafka_job *job)
{
    const struct kafka_topic *found = ((const struct deleting *)job->state)->topics.items;
    struct message *response = job->response;
    response->topics = ((const struct message *)job->request)->topics;
    VECTOR_EACH (topic, &response->topics) {
        enum kafka_error error = check_topic(job, topic, found++);
        size_t call = error ? NO_CALL : delete_on_topic(job, topic->name);
        VECTOR_EACH (partition, &topic->partitions) {
            partition->error = (int16_t)error;
            partition->call = call;
        }
    }
    kafka_then(job, answer_offsets);
}

static void find_named(struct kafka_job *job)
{
    const struct message *request = job->request;
    struct kafka_topics *topics = &((struct deleting *)job->state)->topics;
    if (!group_has_turn(job)) {
        ((struct message *)job->response)->error = KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
        return;
    }
    KAFKA_RESIZE(job, topics, request->topics.count);
    for (size_t i = 0; i < topics->count; i++)
        topics->items[i].name = request->topics.items[i].name;
    kafka_topics_find(job, *topics, false, delete_on_named);
}

static void delete_offsets(struct kafka_job *job)
{
    struct message *response = job->response;
    response->error =
        (int16_t)group_enter(job, ((const struct message *)job->request)->group_id, 0);
    if (!response->error)
        group_await_turn(job, find_named);
}

const struct kafka_api kafka_offset_delete_api = {
    .name = "OffsetDelete",
    .key = 47,
    .flexible_since = INT16_MAX,
    .request = &offsets_request_layout,
    .response = &offsets_response_layout,
    .state_bytes = sizeof(struct deleting),
    .start = delete_offsets,
    .release = group_leave,
};
