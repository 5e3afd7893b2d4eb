/* ShareGroupDescribe. A group without members exists if some topic has a native group of its name.
 */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/coordinator.h"
#include "gateway/kafka/share/members.h"
#include "gateway/kafka/topics.h"
#include "proto/binary.h"

enum {
    REQUEST_GROUPS = 256
};

struct request {
    KAFKA_ARRAY(struct slice) ids;
    bool operations;
};
LAYOUT(request, ARRAY(request, ids, .most = REQUEST_GROUPS), FIELD(request, operations));

LAYOUT(assigned_topic, FIELD(assigned_topic, id), FIELD(assigned_topic, name),
       ARRAY(assigned_topic, partitions));
LAYOUT(assignment, ARRAY(assignment, topics, .of = &assigned_topic_layout));

struct member {
    struct slice id, rack, client_id, host;
    int32_t epoch;
    KAFKA_ARRAY(struct slice) topics;
    struct assignment assignment;
};
LAYOUT(member, FIELD(member, id), FIELD(member, rack, .nullable = true), FIELD(member, epoch),
       FIELD(member, client_id), FIELD(member, host), ARRAY(member, topics),
       FIELD(member, assignment, .of = &assignment_layout));

struct group {
    int16_t error;
    struct slice message, id, state, assignor;
    int32_t epoch, operations;
    KAFKA_ARRAY(struct member) members;
};
/* The epoch of the assignment, which follows the group's, is the same. */
LAYOUT(group, FIELD(group, error), FIELD(group, message, .nullable = true), FIELD(group, id),
       FIELD(group, state), FIELD(group, epoch), FIELD(group, epoch), FIELD(group, assignor),
       ARRAY(group, members, .of = &member_layout), FIELD(group, operations));

struct response {
    int32_t throttle_time_ms;
    KAFKA_ARRAY(struct group) groups;
};
LAYOUT(response, FIELD(response, throttle_time_ms), ARRAY(response, groups, .of = &group_layout));

static struct member describe_member(struct kafka_job *job, const struct share_member *member)
{
    struct member described = {.id = slice_of_text(member->key.id),
                               .rack =
                                   *member->rack ? slice_of_text(member->rack) : (struct slice){0},
                               .client_id = slice_of_text(member->client_id),
                               .host = slice_of_text(member->host),
                               .epoch = member->epoch,
                               .assignment = share_member_assignment(member, job)};
    KAFKA_RESIZE(job, &described.topics, member->topics.count);
    for (size_t i = 0; i < member->topics.count; i++)
        described.topics.items[i] = slice_of_text(member->topics.items[i].name.text);
    return described;
}

static void describe_members(struct kafka_job *job, const struct native_name *name,
                             struct group *group)
{
    VECTOR(const struct share_member *) found = {0};
    for (const struct share_member *each = share_members(job->gateway); each; each = each->hh.next)
        if (strcmp(each->key.group.text, name->text) == 0 && share_member_is_visible(each, job))
            VECTOR_PUSH(&found, each);
    KAFKA_RESIZE(job, &group->members, found.count);
    for (size_t i = 0; i < found.count; i++) {
        group->members.items[i] = describe_member(job, found.items[i]);
        group->epoch = MAX(group->epoch, found.items[i]->epoch);
    }
    VECTOR_FREE(&found);
}

static bool is_stored(const struct kafka_topics *topics, const struct native_name *name)
{
    VECTOR_EACH (topic, topics)
        for (size_t i = 0; i < topic->queue->n_groups; i++)
            if (slice_equal(binary_slice(topic->queue->groups[i]->name), slice_of_text(name->text)))
                return true;
    return false;
}

static void describe_group(struct kafka_job *job, struct group *group)
{
    struct native_name name;
    group->error = kafka_coordinator_check(job, group->id, &name);
    if (group->error)
        return;
    describe_members(job, &name, group);
    if (!group->members.count && !is_stored(job->state, &name)) {
        group->error = KAFKA_GROUP_ID_NOT_FOUND;
        return;
    }
    group->state = slice_of_text(group->members.count ? "Stable" : "Empty");
    group->assignor = slice_of_text("simple");
}

/* A group that is named many times is described once, or a small request could ask for much. */
static void answer(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct response *response = job->response;
    response->groups.items = kafka_allocate(job, request->ids.count, sizeof(struct group));
    VECTOR_EACH (id, &request->ids) {
        bool repeated = false;
        VECTOR_EACH (earlier, &response->groups)
            repeated |= slice_equal(earlier->id, *id);
        if (repeated)
            continue;
        struct group *group = &response->groups.items[response->groups.count++];
        *group = (struct group){.id = *id, .operations = INT32_MIN};
        describe_group(job, group);
    }
}

static void list_topics(struct kafka_job *job)
{
    kafka_topics_list(job, job->state, answer);
}

const struct kafka_api kafka_share_group_describe_api = {
    .name = "ShareGroupDescribe",
    .key = 77,
    .oldest = 1,
    .newest = 1,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct kafka_topics),
    .start = list_topics,
};
