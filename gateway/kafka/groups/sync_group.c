/* SyncGroup: the leader brings the assignments, and each member waits for its own. They are handed
 * out only once the earlier commits have ended and their partitions are claimed. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/claiming.h"

LAYOUT(member_assignment, FIELD(member_assignment, member_id),
       FIELD(member_assignment, assignment, .bytes = true));

struct request {
    struct slice group_id;
    struct member_identity member;
    KAFKA_ARRAY(struct member_assignment) assignments;
};
LAYOUT(request, FIELD(request, group_id), FIELD(request, member.generation),
       FIELD(request, member.id), FIELD(request, member.instance_id, .since = 3, .nullable = true),
       ARRAY(request, assignments, .of = &member_assignment_layout));

struct response {
    int32_t throttle_time_ms;
    int16_t error;
    struct slice assignment;
};
LAYOUT(response, FIELD(response, throttle_time_ms, .since = 1), FIELD(response, error),
       FIELD(response, assignment, .bytes = true));

static void answer(struct kafka_job *job)
{
    const struct member_wait *wait = &((const struct group_visit *)job->state)->wait;
    *(struct response *)job->response =
        (struct response){.error = (int16_t)wait->error, .assignment = wait->assignment};
}

static void release_with(struct kafka_job *job, enum kafka_error error)
{
    const struct request *request = job->request;
    const struct group_visit *visit = job->state;
    membership_release(&visit->group->membership, kafka_now_ms(job), request->member.generation,
                       error);
    group_end_turn(job);
    group_await_answer(job, answer);
}

/* A topic that is missing or forbidden does not hold the group up: commits on it fail by
 * themselves. */
static void release(struct kafka_job *job)
{
    const struct claiming *claiming = job->state;
    const struct wanted_topic *each = claiming->wanted;
    while (each && each->error != KAFKA_COORDINATOR_LOAD_IN_PROGRESS)
        each = each->hh.next;
    release_with(job, each ? KAFKA_COORDINATOR_NOT_AVAILABLE : KAFKA_NONE);
}

/* Every version of a consumer's assignment begins with its version and then its topics, each with a
 * name and partitions. Returns false if there are too many topics. */
static bool want_partitions(struct kafka_job *job, struct slice assignment)
{
    struct wire_reader reader = wire_reader_of(assignment);
    wire_read_int(&reader, sizeof(int16_t));
    int64_t topics = wire_read_int(&reader, sizeof(int32_t));
    for (; topics > 0 && !reader.failed; topics--) {
        struct slice name =
            wire_read_bytes(&reader, (uint64_t)wire_read_int(&reader, sizeof(int16_t)));
        int64_t partitions = wire_read_int(&reader, sizeof(int32_t));
        for (; partitions > 0 && !reader.failed; partitions--) {
            int32_t partition = (int32_t)wire_read_int(&reader, sizeof(int32_t));
            if (!reader.failed && !claiming_want(job, name, partition))
                return false;
        }
    }
    return true;
}

/* Other protocol types, such as Kafka Connect's, assign things that are not partitions. */
static void claim(struct kafka_job *job)
{
    const struct request *request = job->request;
    const struct group_visit *visit = job->state;
    const struct membership *membership = &visit->group->membership;
    if (!group_has_turn(job) || membership->state != MEMBERSHIP_COMPLETING ||
        membership->generation != request->member.generation ||
        !claims_use_epoch(&visit->group->claims, visit->epoch)) {
        release_with(job, KAFKA_REBALANCE_IN_PROGRESS);
        return;
    }
    VECTOR_EACH (member, &membership->members.all) {
        if (slice_equal((*member)->profile.protocol_type, slice_of_text(CONSUMER_PROTOCOL_TYPE)) &&
            !want_partitions(job, buffer_slice(&(*member)->assignment))) {
            release_with(job, KAFKA_POLICY_VIOLATION);
            return;
        }
    }
    claiming_run(job, release);
}

static void sync_group(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct group_visit *visit = job->state;
    struct response *response = job->response;
    response->error = (int16_t)group_enter(job, request->group_id, ACCESS_CONSUME);
    if (response->error)
        return;
    bool leads =
        membership_sync(&visit->group->membership, kafka_now_ms(job), request->member,
                        request->assignments.items, request->assignments.count, &visit->wait);
    kafka_drop_request_bytes(job);
    if (leads)
        group_await_turn(job, claim);
    else
        group_await_answer(job, answer);
}

const struct kafka_api kafka_sync_group_api = {
    .name = "SyncGroup",
    .key = 14,
    .newest = 3,
    .flexible_since = 4,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct claiming),
    .start = sync_group,
    .release = claiming_release,
};
