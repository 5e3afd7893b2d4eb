/* OffsetCommit: moves the group's pointers, forward or back, under the coordinator's claims. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/groups/claiming.h"
#include "gateway/kafka/groups/offsets.h"
#include "gateway/kafka/share/members.h"
#include "proto/binary.h"

struct message {
    struct slice group_id;
    struct member_identity member;
    int64_t retention_ms;
    int32_t throttle_time_ms;
    offset_topics topics;
};

LAYOUT_AS(given_partition, offset_partition, FIELD(offset_partition, index),
          FIELD(offset_partition, offset), FIELD(offset_partition, leader_epoch, .since = 6),
          FIELD(offset_partition, timestamp_ms, .since = 1, .before = 2),
          FIELD(offset_partition, metadata, .nullable = true));
LAYOUT_AS(given_topic, offset_topic, FIELD(offset_topic, name),
          ARRAY(offset_topic, partitions, .of = &given_partition_layout));
LAYOUT_AS(request, message, FIELD(message, group_id),
          FIELD(message, member.generation, .since = 1, .absent = -1),
          FIELD(message, member.id, .since = 1),
          FIELD(message, member.instance_id, .since = 7, .nullable = true),
          FIELD(message, retention_ms, .since = 2, .before = 5),
          ARRAY(message, topics, .of = &given_topic_layout));

LAYOUT(offset_partition, FIELD(offset_partition, index), FIELD(offset_partition, error));
LAYOUT(offset_topic, FIELD(offset_topic, name),
       ARRAY(offset_topic, partitions, .of = &offset_partition_layout));
LAYOUT_AS(response, message, FIELD(message, throttle_time_ms, .since = 3),
          ARRAY(message, topics, .of = &offset_topic_layout));

struct committing {
    struct claiming claiming;
    KAFKA_ARRAY(struct topic_claims) earlier; /* the claims that it found, if it had to make more */
};

static offset_topics *topics_of(const struct kafka_job *job)
{
    return &((struct message *)job->response)->topics;
}

static void refuse_the_rest(struct kafka_job *job, enum kafka_error error)
{
    EACH_OFFSET (topic, partition, topics_of(job))
        if (!partition->error)
            partition->error = (int16_t)error;
}

/* What a client is told when the claims are lost. A member must join again. Anybody else may just
 * try again, since each commit from outside makes its own claims. */
static enum kafka_error fenced_error(const struct kafka_job *job)
{
    const struct message *request = job->request;
    return request->member.id.size ? KAFKA_UNKNOWN_MEMBER_ID : KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
}

/* A native group that is gone has taken its claims with it. */
static enum kafka_error judge(struct kafka_job *job, const struct client_result *result)
{
    if (result->status == SHARDQ_NO_GROUP ||
        (result->status == SHARDQ_OK && !result->answers->response->count)) {
        group_lose_claims(job);
        return fenced_error(job);
    }
    enum kafka_error error = kafka_change_failure(result).error;
    bool passing = error == KAFKA_NOT_LEADER_OR_FOLLOWER || error == KAFKA_STORAGE_ERROR;
    return passing ? KAFKA_COORDINATOR_LOAD_IN_PROGRESS : error;
}

/* A commit without an answer may yet arrive, after later ones. Only a new claim rules that out. */
static void answer(struct kafka_job *job)
{
    EACH_OFFSET (topic, partition, topics_of(job)) {
        if (partition->error)
            continue;
        const struct client_result *result = job_result(&job->core, partition->call);
        partition->error = (int16_t)judge(job, result);
        if (result->status == SHARDQ_OUTCOME_UNKNOWN)
            group_lose_claims(job);
    }
}

static void commit(struct kafka_job *job)
{
    const struct claims *claims = &((const struct group_visit *)job->state)->group->claims;
    EACH_OFFSET (topic, partition, topics_of(job)) {
        Wire__Position position = WIRE__POSITION__INIT;
        position.next_seq = (uint64_t)partition->offset;
        position.metadata = binary_of(partition->metadata);
        Wire__Commit move = WIRE__COMMIT__INIT;
        move.position = &position;
        move.generation = claims_generation(claims, topic->name, (size_t)partition->index);
        if (!partition->error && !move.generation)
            partition->error = (int16_t)claiming_error(job, topic->name);
        if (!partition->error)
            partition->call =
                claiming_call(job, (const char *)topic->name.data, (size_t)partition->index, move);
    }
    kafka_then(job, answer);
}

/* A claim that could not be checked is given up too, or the next commit would skip the check. */
static void commit_if_current(struct kafka_job *job)
{
    for (size_t call = 0; call < job->core.calls.count; call++) {
        const struct client_result *result = job_result(&job->core, call);
        enum kafka_error error = judge(job, result);
        if (error && error != KAFKA_UNKNOWN_TOPIC_OR_PARTITION &&
            error != KAFKA_TOPIC_AUTHORIZATION_FAILED) {
            group_lose_claims(job);
            refuse_the_rest(job, fenced_error(job));
            return;
        }
    }
    commit(job);
}

/* Kafka lets a member commit on a partition that nobody was assigned, which is then claimed late. A
 * deposed coordinator could make such a claim too. So it counts only if the group's earlier claims
 * still stand after it, which a commit without a position shows. */
static void check_earlier_claims(struct kafka_job *job)
{
    const struct committing *committing = job->state;
    Wire__Commit check = WIRE__COMMIT__INIT;
    VECTOR_EACH (topic, &committing->earlier) {
        for (size_t partition = 0; partition < LIMIT_PARTITIONS; partition++) {
            check.generation = topic->generations[partition];
            if (check.generation && job->core.calls.count < KAFKA_REQUEST_PARTITIONS)
                claiming_call(job, topic->topic.text, partition, check);
        }
    }
    kafka_then(job, commit_if_current);
}

static void claim(struct kafka_job *job)
{
    struct committing *committing = job->state;
    const struct group_visit *visit = job->state;
    struct claims *claims = &visit->group->claims;
    if (!group_has_turn(job)) {
        refuse_the_rest(job, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
        return;
    }
    if (!claims_use_epoch(claims, visit->epoch)) {
        refuse_the_rest(job, fenced_error(job));
        return;
    }
    EACH_OFFSET (topic, partition, topics_of(job))
        if (!partition->error)
            claiming_want(job, topic->name, partition->index);
    if (committing->claiming.wanted) {
        KAFKA_RESIZE(job, &committing->earlier, HASH_COUNT(claims->topics));
        struct topic_claims *copy = committing->earlier.items;
        for (const struct topic_claims *each = claims->topics; each; each = each->hh.next)
            *copy++ = *each;
    }
    claiming_run(job, check_earlier_claims);
}

static enum kafka_error check_partition(struct kafka_job *job, struct slice topic,
                                        const struct offset_partition *partition, size_t number)
{
    if (!name_valid(topic.data, topic.size))
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    const struct group_visit *visit = job->state;
    if (!kafka_require(job, ACCESS_CONSUME, topic, &visit->group->name))
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    if (partition->metadata.size > LIMIT_COMMIT_METADATA_BYTES)
        return KAFKA_OFFSET_METADATA_TOO_LARGE;
    if (number >= KAFKA_REQUEST_PARTITIONS)
        return KAFKA_INVALID_COMMIT_OFFSET_SIZE;
    return partition->offset < 0 ? KAFKA_OFFSET_OUT_OF_RANGE : KAFKA_NONE;
}

static void admit(struct kafka_job *job)
{
    const struct message *request = job->request;
    const struct group_visit *visit = job->state;
    *topics_of(job) = request->topics;
    enum kafka_error error = group_enter(job, request->group_id, ACCESS_CONSUME);
    /* A commit would move the pointer past what a share group has yet to deliver. */
    if (!error && visit->group->membership.state == MEMBERSHIP_EMPTY &&
        share_group_has_members(job->gateway, &visit->group->name))
        error = KAFKA_GROUP_ID_NOT_FOUND;
    if (!error)
        error =
            membership_admit_commit(&visit->group->membership, kafka_now_ms(job), request->member);
    if (error) {
        refuse_the_rest(job, error);
        return;
    }
    size_t number = 0;
    EACH_OFFSET (topic, partition, topics_of(job))
        partition->error = (int16_t)check_partition(job, topic->name, partition, number++);
    group_await_turn(job, claim);
}

const struct kafka_api kafka_offset_commit_api = {
    .name = "OffsetCommit",
    .key = 8,
    .newest = 7,
    .flexible_since = 8,
    .request = &request_layout,
    .response = &response_layout,
    .state_bytes = sizeof(struct committing),
    .start = admit,
    .release = claiming_release,
};
