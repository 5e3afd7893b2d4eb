/* Heartbeat and LeaveGroup, which the membership answers at once. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/table.h"

enum {
    LEAVING_IN_BATCHES_SINCE = 3
};

struct leaver {
    struct member_identity member;
    int16_t error;
};

/* Both requests and both responses have their fields here. */
struct message {
    struct slice group_id;
    struct member_identity member;
    KAFKA_ARRAY(struct leaver) leavers;
    int32_t throttle_time_ms;
    int16_t error;
};

LAYOUT_AS(heartbeat_request, message, FIELD(message, group_id), FIELD(message, member.generation),
          FIELD(message, member.id),
          FIELD(message, member.instance_id, .since = 3, .nullable = true));
LAYOUT_AS(heartbeat_response, message, FIELD(message, throttle_time_ms, .since = 1),
          FIELD(message, error));

static void heartbeat(struct kafka_job *job)
{
    const struct message *request = job->request;
    const struct group_visit *visit = job->state;
    enum kafka_error error = group_enter(job, request->group_id, ACCESS_CONSUME);
    if (!error)
        error = membership_heartbeat(&visit->group->membership, kafka_now_ms(job), request->member);
    ((struct message *)job->response)->error = (int16_t)error;
}

const struct kafka_api kafka_heartbeat_api = {
    .name = "Heartbeat",
    .key = 12,
    .newest = 3,
    .flexible_since = 4,
    .request = &heartbeat_request_layout,
    .response = &heartbeat_response_layout,
    .state_bytes = sizeof(struct group_visit),
    .start = heartbeat,
    .release = group_leave,
};

LAYOUT(leaver, FIELD(leaver, member.id), FIELD(leaver, member.instance_id, .nullable = true));
LAYOUT_AS(leave_request, message, FIELD(message, group_id), FIELD(message, member.id, .before = 3),
          ARRAY(message, leavers, .since = 3, .of = &leaver_layout, .most = GROUP_MOST_MEMBERS));

LAYOUT_AS(left, leaver, FIELD(leaver, member.id),
          FIELD(leaver, member.instance_id, .nullable = true), FIELD(leaver, error));
LAYOUT_AS(leave_response, message, FIELD(message, throttle_time_ms, .since = 1),
          FIELD(message, error), ARRAY(message, leavers, .since = 3, .of = &left_layout));

static void leave(struct kafka_job *job)
{
    const struct message *request = job->request;
    const struct group_visit *visit = job->state;
    struct message *response = job->response;
    response->error = (int16_t)group_enter(job, request->group_id, ACCESS_CONSUME);
    if (response->error)
        return;
    struct membership *membership = &visit->group->membership;
    if (job->version < LEAVING_IN_BATCHES_SINCE)
        response->error = (int16_t)membership_leave(membership, kafka_now_ms(job), request->member);
    response->leavers = request->leavers;
    VECTOR_EACH (leaver, &response->leavers)
        leaver->error = (int16_t)membership_leave(membership, kafka_now_ms(job), leaver->member);
}

const struct kafka_api kafka_leave_group_api = {
    .name = "LeaveGroup",
    .key = 13,
    .newest = 3,
    .flexible_since = 4,
    .request = &leave_request_layout,
    .response = &leave_response_layout,
    .state_bytes = sizeof(struct group_visit),
    .start = leave,
    .release = group_leave,
};
