/* ListGroups: the groups that this node coordinates. A client asks every broker, and adds the lists
 * up. A group without members is listed if it is a native group of a topic that the client may see.
 */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/coordinator.h"
#include "gateway/kafka/groups/table.h"
#include "gateway/kafka/share/members.h"
#include "gateway/kafka/topics.h"
#include "proto/binary.h"

#include <strings.h>

struct request {
    KAFKA_ARRAY(struct slice) states; /* empty for all */
};
LAYOUT(request, ARRAY(request, states, .since = 4, .most = 16));

struct listed {
    struct slice id, protocol_type, state;
};
LAYOUT(listed, FIELD(listed, id), FIELD(listed, protocol_type), FIELD(listed, state, .since = 4));

struct response {
    int32_t throttle_time_ms;
    int16_t error;
    KAFKA_ARRAY(struct listed) groups;
};
LAYOUT(response, FIELD(response, throttle_time_ms, .since = 1), FIELD(response, error),
       ARRAY(response, groups, .of = &listed_layout));

static void add(struct kafka_job *job, struct slice id, struct slice protocol_type,
                const char *state)
{
    const struct request *request = job->request;
    struct response *response = job->response;
    bool wanted = !request->states.count;
    VECTOR_EACH (each, &request->states)
        wanted |= strcasecmp((const char *)each->data, state) == 0;
    if (wanted)
        response->groups.items[response->groups.count++] =
            (struct listed){kafka_copy(job, id), protocol_type, slice_of_text(state)};
}

static bool has_members(const struct consumer_group *group)
{
    return group && group->membership.state != MEMBERSHIP_EMPTY;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct native_name *)a)->text, ((const struct native_name *)b)->text);
}

static void answer(struct kafka_job *job)
{
    const struct kafka_topics *topics = job->state;
    struct kafka_brokers brokers = kafka_brokers(job);
    VECTOR(struct native_name) stored = {0};
    VECTOR_EACH (topic, topics) {
        for (size_t i = 0; i < topic->queue->n_groups; i++) {
            struct native_name name;
            kafka_queue_name(binary_slice(topic->queue->groups[i]->name), &name);
            if (kafka_coordinator_is_here(job, brokers, &name) &&
                !has_members(groups_find(job, &name)))
                VECTOR_PUSH(&stored, name);
        }
    }
    if (stored.count)
        qsort(stored.items, stored.count, sizeof(*stored.items), compare_names);

    const struct consumer_group *group = groups_first(job);
    ((struct response *)job->response)->groups.items =
        kafka_allocate(job, stored.count + HASH_COUNT(group), sizeof(struct listed));
    for (; group; group = group->hh.next)
        if (has_members(group) && kafka_coordinator_is_here(job, brokers, &group->name) &&
            group_allows(job, &group->name, group, ACCESS_MONITOR))
            add(job, buffer_slice(&group->id), membership_protocol_type(&group->membership),
                membership_state_name(&group->membership));
    struct native_name room;
    for (size_t i = 0; i < stored.count; i++) {
        if (i > 0 && !compare_names(&stored.items[i - 1], &stored.items[i]))
            continue;
        bool shared = share_group_has_members(job->gateway, &stored.items[i]);
        add(job, kafka_group_id(slice_of_text(stored.items[i].text), &room),
            slice_of_text(shared ? "share" : CONSUMER_PROTOCOL_TYPE), shared ? "Stable" : "Empty");
    }
    VECTOR_FREE(&stored);
}

static void list_topics(struct kafka_job *job)
{
    kafka_topics_list(job, job->state, answer);
}

const struct kafka_api kafka_list_groups_api = {
    .name = "ListGroups",
    .key = 16,
    .newest = 4,
    .flexible_since = 3,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct kafka_topics),
    .start = list_topics,
};
