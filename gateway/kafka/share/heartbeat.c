/* ShareGroupHeartbeat. Each heartbeat looks the member's topics up again, and makes the group on
 * those that lack it, so a topic that is made later is assigned without any other notice. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/coordinator.h"
#include "gateway/kafka/groups/table.h"
#include "gateway/kafka/share/members.h"
#include "gateway/kafka/topics.h"
#include "proto/binary.h"

#include <stdio.h>

enum {
    JOINING_EPOCH = 0,
    LEAVING_EPOCH = -1,
    MEMBER_TOPICS = 1024,
    CREATE_WAIT_MS = 10000,
};

struct request {
    struct slice group_id, member_id;
    int32_t epoch;
    struct slice rack;
    KAFKA_ARRAY(struct slice) topics; /* null if they are as before */
};
LAYOUT(request, FIELD(request, group_id), FIELD(request, member_id), FIELD(request, epoch),
       FIELD(request, rack, .nullable = true),
       ARRAY(request, topics, .nullable = true, .most = MEMBER_TOPICS));

LAYOUT(assigned_topic, FIELD(assigned_topic, id), ARRAY(assigned_topic, partitions));
LAYOUT(assignment, ARRAY(assignment, topics, .of = &assigned_topic_layout));

struct response {
    int32_t throttle_time_ms;
    int16_t error;
    struct slice message, member_id;
    int32_t epoch, interval_ms;
    struct assignment *assignment; /* NULL if it is as before */
};
LAYOUT(response, FIELD(response, throttle_time_ms), FIELD(response, error),
       FIELD(response, message, .nullable = true), FIELD(response, member_id, .nullable = true),
       FIELD(response, epoch), FIELD(response, interval_ms),
       FIELD(response, assignment, .nullable = true, .of = &assignment_layout));

struct heartbeat {
    struct share_member_key key;
    struct kafka_topics topics;
    size_t first_creation; /* among the job's calls */
    struct assignment assignment;
};

static void refuse(struct kafka_job *job, enum kafka_error error, const char *message)
{
    struct response *response = job->response;
    response->error = error;
    response->message = message ? slice_of_text(message) : (struct slice){0};
}

static bool has_topics(const struct share_member *member, const struct subscribed_topic *topics,
                       size_t count)
{
    return member && member->topics.count == count &&
           (!count || memcmp(member->topics.items, topics, count * sizeof(*topics)) == 0);
}

static void note_client(struct share_member *member, const struct kafka_job *job)
{
    const struct request *request = job->request;
    snprintf(member->client_id, sizeof(member->client_id), "%s", (const char *)job->client_id.data);
    memcpy(member->host, job->connection->host, sizeof(member->host));
    if (request->rack.data)
        snprintf(member->rack, sizeof(member->rack), "%s", (const char *)request->rack.data);
}

/* A member with an earlier epoch has missed a response, and is given its assignment again. */
static void assign(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct heartbeat *heartbeat = job->state;
    size_t count = heartbeat->topics.count;
    struct subscribed_topic *topics = kafka_allocate(job, count, sizeof(*topics));
    for (size_t i = 0; i < count; i++) {
        const struct kafka_topic *topic = &heartbeat->topics.items[i];
        kafka_queue_name(topic->name, &topics[i].name);
        topics[i].id = topic->id;
        topics[i].partitions = topic->queue ? topic->queue->settings->partitions : 0;
    }
    bool changed = !has_topics(share_member_find(job->gateway, &heartbeat->key), topics, count);
    struct share_member *member = share_member_put(job->gateway, &heartbeat->key, topics, count);
    if (!member) {
        refuse(job, KAFKA_GROUP_MAX_SIZE_REACHED,
               "the node has too many members of share groups; raise its --max-memory");
        return;
    }
    if (changed)
        member->epoch = MAX(member->epoch, request->epoch) % INT32_MAX + 1;
    note_client(member, job);
    heartbeat->assignment = share_member_assignment(member, job);
    struct response *response = job->response;
    response->epoch = member->epoch;
    response->interval_ms = SHARE_HEARTBEAT_INTERVAL_MS;
    if (request->epoch != member->epoch || request->topics.items)
        response->assignment = &heartbeat->assignment;
}

static void check_creations(struct kafka_job *job)
{
    const struct heartbeat *heartbeat = job->state;
    for (size_t call = heartbeat->first_creation; call < job->core.calls.count; call++) {
        const struct client_result *result = job_result(&job->core, call);
        if (result->status == SHARDQ_OK)
            continue;
        refuse(job,
               result->status == SHARDQ_FULL      ? KAFKA_GROUP_MAX_SIZE_REACHED
               : result->status == SHARDQ_INVALID ? KAFKA_POLICY_VIOLATION
               : result->status == SHARDQ_DENIED  ? KAFKA_GROUP_AUTHORIZATION_FAILED
                                                  : KAFKA_COORDINATOR_LOAD_IN_PROGRESS,
               result->error);
        return;
    }
    assign(job);
}

static void create_group(struct kafka_job *job, const Wire__Queue *queue)
{
    struct slice group = slice_of_text(((const struct heartbeat *)job->state)->key.group.text);
    for (size_t i = 0; i < queue->n_groups; i++)
        if (slice_equal(binary_slice(queue->groups[i]->name), group))
            return;
    Wire__ChangeGroup change = WIRE__CHANGE_GROUP__INIT;
    change.queue = queue->name;
    change.group = binary_of(group);
    Wire__Request request = REQUEST_OF(CREATE_GROUP, create_group, &change);
    job_call(&job->core, (struct client_request){.request = &request});
}

/* A topic that could not be looked up must not pass for one that has been deleted. */
static void create_groups(struct kafka_job *job)
{
    struct heartbeat *heartbeat = job->state;
    VECTOR_EACH (topic, &heartbeat->topics) {
        if (topic->error && topic->error != KAFKA_UNKNOWN_TOPIC_OR_PARTITION) {
            refuse(job, KAFKA_COORDINATOR_LOAD_IN_PROGRESS, "a topic could not be looked up");
            return;
        }
    }
    heartbeat->first_creation = job->core.calls.count;
    VECTOR_EACH (topic, &heartbeat->topics)
        if (topic->queue)
            create_group(job, topic->queue);
    job_limit_calls(&job->core, kafka_now_ms(job) + CREATE_WAIT_MS);
    kafka_then(job, check_creations);
}

/* A name that no queue can have is left out. The client learns of that from its metadata. */
static void subscribe(struct kafka_job *job, struct slice name)
{
    struct kafka_topics *topics = &((struct heartbeat *)job->state)->topics;
    bool wanted = name_valid(name.data, name.size);
    for (size_t i = 0; wanted && i < topics->count; i++)
        wanted = !slice_equal(topics->items[i].name, name);
    if (wanted)
        topics->items[topics->count++].name = kafka_copy(job, name);
}

static void find_topics(struct kafka_job *job, const struct share_member *member)
{
    const struct request *request = job->request;
    struct kafka_topics *topics = &((struct heartbeat *)job->state)->topics;
    size_t count = request->topics.items ? request->topics.count : member->topics.count;
    topics->items = kafka_allocate(job, count, sizeof(*topics->items));
    for (size_t i = 0; i < count; i++)
        subscribe(job, request->topics.items ? request->topics.items[i]
                                             : slice_of_text(member->topics.items[i].name.text));
    const struct native_name *group = &((struct heartbeat *)job->state)->key.group;
    VECTOR_EACH (topic, topics) {
        if (kafka_require(job, ACCESS_CONSUME, topic->name, group))
            continue;
        if (kafka_allows(job, ACCESS_CONSUME, topic->name)) {
            refuse(job, KAFKA_GROUP_AUTHORIZATION_FAILED,
                   "the access key may consume that topic only in other groups");
            return;
        }
        struct slice message =
            kafka_format(job, "access key %s lacks the right consume=%s", job->connection->key_id,
                         (const char *)topic->name.data);
        refuse(job, KAFKA_TOPIC_AUTHORIZATION_FAILED, (const char *)message.data);
        return;
    }
    /* Even a member without topics keeps consumer groups from using the name. */
    if (!topics->count && !group_allows(job, group, NULL, ACCESS_CONSUME)) {
        kafka_audit_denial(job, ACCESS_CONSUME, (struct slice){0}, group);
        refuse(job, KAFKA_GROUP_AUTHORIZATION_FAILED, "the access key has no right to that group");
        return;
    }
    kafka_topics_find(job, *topics, false, create_groups);
}

static void start(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct response *response = job->response;
    struct share_member_key *key = &((struct heartbeat *)job->state)->key;
    response->member_id = request->member_id;
    enum kafka_error error = kafka_coordinator_check(job, request->group_id, &key->group);
    if (error) {
        refuse(job, error, NULL);
        return;
    }
    bool joins = request->epoch == JOINING_EPOCH;
    if (!request->member_id.size || request->member_id.size > SHARE_MEMBER_ID_BYTES ||
        request->epoch < LEAVING_EPOCH || (joins && !request->topics.items)) {
        refuse(job, KAFKA_INVALID_REQUEST,
               "a member needs an id of up to 128 bytes, and must name its topics when it joins");
        return;
    }
    memcpy(key->id, request->member_id.data, request->member_id.size);
    memcpy(key->access_key, job->connection->key_id, strlen(job->connection->key_id));
    const struct share_member *member = share_member_find(job->gateway, key);
    const struct consumer_group *classic = groups_find(job, &key->group);
    if (request->epoch == LEAVING_EPOCH) {
        share_member_remove(job->gateway, key);
        response->epoch = LEAVING_EPOCH;
    } else if (joins && classic && classic->membership.state != MEMBERSHIP_EMPTY) {
        refuse(job, KAFKA_GROUP_ID_NOT_FOUND, "a consumer group is using that id; choose another");
    } else if (!member && !joins) {
        refuse(job, KAFKA_UNKNOWN_MEMBER_ID, "this coordinator has no such member; join again");
    } else if (member && request->epoch > member->epoch) {
        refuse(job, KAFKA_FENCED_MEMBER_EPOCH, "the member has never had that epoch; join again");
    } else {
        find_topics(job, member);
    }
}

const struct kafka_api kafka_share_group_heartbeat_api = {
    .name = "ShareGroupHeartbeat",
    .key = 76,
    .oldest = 1,
    .newest = 1,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct heartbeat),
    .start = start,
};
