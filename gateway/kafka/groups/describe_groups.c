/* DescribeGroups: each group's state and members. One that does not exist is "Dead", as in Kafka.
 */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/claiming.h"
#include "gateway/kafka/groups/coordinator.h"

struct request {
    KAFKA_ARRAY(struct slice) ids;
    bool wants_operations;
};
LAYOUT(request, ARRAY(request, ids, .most = KAFKA_REQUEST_GROUPS),
       FIELD(request, wants_operations, .since = 3));

struct shown {
    struct slice id, instance_id, client_id, client_host, metadata, assignment;
};
LAYOUT(shown, FIELD(shown, id), FIELD(shown, instance_id, .since = 4, .nullable = true),
       FIELD(shown, client_id), FIELD(shown, client_host), FIELD(shown, metadata, .bytes = true),
       FIELD(shown, assignment, .bytes = true));

struct described {
    int16_t error;
    struct slice id, state, protocol_type, protocol;
    KAFKA_ARRAY(struct shown) members;
    int32_t operations;
};
LAYOUT(described, FIELD(described, error), FIELD(described, id), FIELD(described, state),
       FIELD(described, protocol_type), FIELD(described, protocol),
       ARRAY(described, members, .of = &shown_layout), FIELD(described, operations, .since = 3));

struct response {
    int32_t throttle_time_ms;
    KAFKA_ARRAY(struct described) groups;
};
LAYOUT(response, FIELD(response, throttle_time_ms, .since = 1),
       ARRAY(response, groups, .of = &described_layout));

/* The response borrows from the members, since it is encoded as soon as this step ends. */
static void describe_members(struct kafka_job *job, const struct membership *membership,
                             struct described *described)
{
    bool stable = membership->state == MEMBERSHIP_STABLE;
    described->state = slice_of_text(membership_state_name(membership));
    described->protocol_type = membership_protocol_type(membership);
    if (stable)
        described->protocol = buffer_slice(&membership->protocol);
    KAFKA_RESIZE(job, &described->members, membership->members.all.count);
    struct shown *shown = described->members.items;
    VECTOR_EACH (member, &membership->members.all) {
        const struct member_profile *profile = &(*member)->profile;
        *shown = (struct shown){.id = profile->id,
                                .client_id = profile->client_id,
                                .client_host = profile->client_host};
        if (profile->instance_id.size)
            shown->instance_id = profile->instance_id;
        if (stable) {
            shown->metadata = member_protocol_named(profile, described->protocol)->metadata;
            shown->assignment = buffer_slice(&(*member)->assignment);
        }
        shown++;
    }
}

static enum kafka_error describe(struct kafka_job *job, struct described *described)
{
    struct native_name name;
    enum kafka_error error = kafka_coordinator_check(job, described->id, &name);
    if (error)
        return error;
    const struct consumer_group *group = groups_find(job, &name);
    if (!group_allows(job, &name, group, ACCESS_MONITOR)) {
        kafka_audit_denial(job, ACCESS_MONITOR, (struct slice){0}, &name);
        return KAFKA_GROUP_AUTHORIZATION_FAILED;
    }
    if (group && group->membership.state != MEMBERSHIP_EMPTY) {
        describe_members(job, &group->membership, described);
        return KAFKA_NONE;
    }
    const struct kafka_topics *topics = job->state;
    bool stored = false;
    VECTOR_EACH (topic, topics)
        stored = stored || queue_has_group(topic->queue, &name);
    described->state = slice_of_text(stored ? "Empty" : "Dead");
    described->protocol_type = slice_of_text(stored ? CONSUMER_PROTOCOL_TYPE : "");
    return KAFKA_NONE;
}

/* A group that is named many times is answered once, or a small request could ask for much. */
static void answer(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct response *response = job->response;
    response->groups.items = kafka_allocate(job, request->ids.count, sizeof(struct described));
    VECTOR_EACH (id, &request->ids) {
        const struct slice *first = request->ids.items;
        while (!slice_equal(*first, *id))
            first++;
        if (first != id)
            continue;
        struct described *described = &response->groups.items[response->groups.count++];
        *described = (struct described){.id = *id, .operations = INT32_MIN};
        described->error = (int16_t)describe(job, described);
    }
}

static void list_topics(struct kafka_job *job)
{
    kafka_topics_list(job, job->state, answer);
}

const struct kafka_api kafka_describe_groups_api = {
    .name = "DescribeGroups",
    .key = 15,
    .newest = 5,
    .flexible_since = 5,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct kafka_topics),
    .start = list_topics,
};
