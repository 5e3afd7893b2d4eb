/* JoinGroup: a member asks to be in the next generation, and waits until that begins. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/table.h"
#include "gateway/kafka/share/members.h"

enum {
    INVITATIONS_SINCE = 4
};

LAYOUT(member_protocol, FIELD(member_protocol, name),
       FIELD(member_protocol, metadata, .bytes = true));

struct request {
    struct slice group_id;
    struct member_profile member;
    KAFKA_ARRAY(struct member_protocol) protocols;
};
LAYOUT(request, FIELD(request, group_id), FIELD(request, member.session_timeout_ms),
       FIELD(request, member.rebalance_timeout_ms, .since = 1), FIELD(request, member.id),
       FIELD(request, member.instance_id, .since = 5, .nullable = true),
       FIELD(request, member.protocol_type),
       ARRAY(request, protocols, .of = &member_protocol_layout));

LAYOUT(member_summary, FIELD(member_summary, id),
       FIELD(member_summary, instance_id, .since = 5, .nullable = true),
       FIELD(member_summary, metadata, .bytes = true));

struct response {
    int32_t throttle_time_ms;
    int16_t error;
    int32_t generation;
    struct slice protocol, leader_id, member_id;
    KAFKA_ARRAY(struct member_summary) members;
};
LAYOUT(response, FIELD(response, throttle_time_ms, .since = 2), FIELD(response, error),
       FIELD(response, generation), FIELD(response, protocol), FIELD(response, leader_id),
       FIELD(response, member_id), ARRAY(response, members, .of = &member_summary_layout));

static void answer(struct kafka_job *job)
{
    const struct member_wait *wait = &((const struct group_visit *)job->state)->wait;
    if (wait->error == KAFKA_COORDINATOR_NOT_AVAILABLE)
        kafka_warn(job->gateway, "consumer groups have used their memory up; raise --max-memory");
    *(struct response *)job->response =
        (struct response){.error = (int16_t)wait->error,
                          .generation = wait->generation,
                          .protocol = wait->protocol,
                          .leader_id = wait->leader_id,
                          .member_id = wait->member_id,
                          .members = {wait->members, wait->member_count}};
}

static void join(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct group_visit *visit = job->state;
    enum kafka_error error = group_enter(job, request->group_id, ACCESS_CONSUME);
    if (!error && share_group_has_members(job->gateway, &visit->group->name))
        error = KAFKA_INCONSISTENT_GROUP_PROTOCOL;
    if (error) {
        *(struct response *)job->response = (struct response){
            .error = (int16_t)error, .generation = -1, .member_id = request->member.id};
        return;
    }
    struct member_profile profile = request->member;
    profile.client_id = job->client_id;
    profile.client_host = slice_of_text(job->connection->host);
    profile.protocols = request->protocols.items;
    profile.protocol_count = request->protocols.count;
    if (job->version == 0)
        profile.rebalance_timeout_ms = profile.session_timeout_ms;
    membership_join(&visit->group->membership, kafka_now_ms(job), &profile,
                    job->version >= INVITATIONS_SINCE, &visit->wait);
    kafka_drop_request_bytes(job);
    group_await_answer(job, answer);
}

const struct kafka_api kafka_join_group_api = {
    .name = "JoinGroup",
    .key = 11,
    .newest = 5,
    .flexible_since = 6,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct group_visit),
    .start = join,
    .release = group_leave,
};
