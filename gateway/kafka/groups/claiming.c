#include "gateway/kafka/groups/claiming.h"

#include "proto/binary.h"

enum {
    CLAIMS_AT_ONCE = 256
};

#define NO_CALL SIZE_MAX

bool queue_has_group(const Wire__Queue *queue, const struct native_name *group)
{
    for (size_t i = 0; i < queue->n_groups; i++)
        if (slice_equal(binary_slice(queue->groups[i]->name), slice_of_text(group->text)))
            return true;
    return false;
}

static struct wanted_topic *find_wanted(const struct claiming *claiming, struct slice topic)
{
    struct wanted_topic *wanted;
    HASH_FIND(hh, claiming->wanted, topic.data, topic.size, wanted);
    return wanted;
}

bool claiming_want(struct kafka_job *job, struct slice topic, int32_t partition)
{
    struct claiming *claiming = job->state;
    if (partition < 0 || partition >= LIMIT_PARTITIONS ||
        claims_generation(&claiming->visit.group->claims, topic, (size_t)partition))
        return true;
    struct wanted_topic *wanted = find_wanted(claiming, topic);
    if (!wanted) {
        if (HASH_COUNT(claiming->wanted) == KAFKA_REQUEST_TOPICS)
            return false;
        wanted = kafka_allocate(job, 1, sizeof(*wanted));
        wanted->name = kafka_copy(job, topic);
        HASH_ADD_KEYPTR(hh, claiming->wanted, wanted->name.data, topic.size, wanted);
    }
    wanted->partitions |= UINT64_C(1) << partition;
    return true;
}

enum kafka_error claiming_error(const struct kafka_job *job, struct slice topic)
{
    const struct wanted_topic *wanted = find_wanted(job->state, topic);
    return wanted && wanted->error ? wanted->error : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
}

void claiming_release(struct kafka_job *job)
{
    struct claiming *claiming = job->state;
    HASH_CLEAR(hh, claiming->wanted);
    group_leave(job);
}

size_t claiming_call(struct kafka_job *job, const char *queue, size_t partition,
                     Wire__Commit commit)
{
    const struct group_visit *visit = job->state;
    Wire__Request request = REQUEST_OF(COMMIT, commit, &commit);
    request.group = binary_of(slice_of_text(visit->group->name.text));
    return job_call(&job->core, (struct client_request){.request = &request,
                                                        .queue = queue,
                                                        .pinned = true,
                                                        .partition = (uint32_t)partition});
}

static void give_up(struct wanted_topic *wanted, enum kafka_error error)
{
    bool lasting = error == KAFKA_UNKNOWN_TOPIC_OR_PARTITION ||
                   error == KAFKA_INVALID_TOPIC_EXCEPTION ||
                   error == KAFKA_TOPIC_AUTHORIZATION_FAILED || error == KAFKA_POLICY_VIOLATION;
    wanted->error = lasting ? error : KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    wanted->partitions = 0;
}

static void claim_some(struct kafka_job *job)
{
    struct claiming *claiming = job->state;
    for (size_t call = 0; call < job->core.calls.count; call++) {
        const struct client_result *result = job_result(&job->core, call);
        struct claim_call asked = claiming->calls[call];
        if (result->status != SHARDQ_OK)
            give_up(asked.topic, kafka_change_failure(result).error);
        else if (!claims_record(&claiming->visit.group->claims, asked.topic->name, asked.partition,
                                result->answers->response->count))
            give_up(asked.topic, KAFKA_COORDINATOR_LOAD_IN_PROGRESS);
    }
    job_clear_calls(&job->core);
    Wire__Commit claim = WIRE__COMMIT__INIT;
    claim.claim = true;
    for (struct wanted_topic *each = claiming->wanted; each; each = each->hh.next) {
        while (each->partitions && job->core.calls.count < CLAIMS_AT_ONCE) {
            size_t partition = (size_t)__builtin_ctzll(each->partitions);
            each->partitions &= each->partitions - 1;
            size_t call = claiming_call(job, (const char *)each->name.data, partition, claim);
            claiming->calls[call] = (struct claim_call){each, partition};
        }
    }
    kafka_then(job, job->core.calls.count ? claim_some : claiming->then);
}

static void check_groups(struct kafka_job *job)
{
    struct claiming *claiming = job->state;
    for (struct wanted_topic *each = claiming->wanted; each; each = each->hh.next) {
        shardq_status status =
            each->call == NO_CALL ? SHARDQ_OK : job_result(&job->core, each->call)->status;
        if (status == SHARDQ_FULL)
            kafka_warn(job->gateway,
                       "group %s cannot commit on %s, which has %d groups; delete one with "
                       "`shardq group delete`",
                       claiming->visit.group->name.text, (const char *)each->name.data,
                       LIMIT_GROUPS);
        /* A mirror's copy calls a new group invalid. */
        if (status == SHARDQ_FULL || status == SHARDQ_INVALID)
            give_up(each, KAFKA_POLICY_VIOLATION);
        else if (status != SHARDQ_OK)
            give_up(each, kafka_error_of(status));
    }
    job_clear_calls(&job->core);
    claiming->calls = kafka_allocate(job, CLAIMS_AT_ONCE, sizeof(*claiming->calls));
    claim_some(job);
}

static void create_groups(struct kafka_job *job)
{
    struct claiming *claiming = job->state;
    const struct native_name *group = &claiming->visit.group->name;
    const struct kafka_topic *topic = claiming->topics.items;
    for (struct wanted_topic *each = claiming->wanted; each; each = each->hh.next, topic++) {
        each->call = NO_CALL;
        if (topic->error) {
            give_up(each, topic->error);
            continue;
        }
        each->partitions &= UINT64_MAX >> (LIMIT_PARTITIONS - topic->queue->settings->partitions);
        if (!each->partitions || queue_has_group(topic->queue, group))
            continue;
        Wire__ChangeGroup change = WIRE__CHANGE_GROUP__INIT;
        change.queue = binary_of(each->name);
        change.group = binary_of(slice_of_text(group->text));
        change.awaits_commit = true;
        Wire__Request request = REQUEST_OF(CREATE_GROUP, create_group, &change);
        each->call = job_call(&job->core, (struct client_request){.request = &request});
    }
    kafka_then(job, check_groups);
}

void claiming_run(struct kafka_job *job, kafka_step *then)
{
    struct claiming *claiming = job->state;
    if (!claiming->wanted) {
        kafka_then(job, then);
        return;
    }
    claiming->then = then;
    KAFKA_RESIZE(job, &claiming->topics, HASH_COUNT(claiming->wanted));
    struct kafka_topic *topic = claiming->topics.items;
    for (const struct wanted_topic *each = claiming->wanted; each; each = each->hh.next)
        (topic++)->name = each->name;
    kafka_topics_find(job, claiming->topics, false, create_groups);
}
