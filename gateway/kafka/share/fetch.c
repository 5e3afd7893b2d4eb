/* ShareFetch and ShareAcknowledge. Both check their session's epoch, and settle what the client has
 * acknowledged. A fetch then acquires records, so it can get those that its own acknowledgements
 * have freed.
 *
 * The epoch 0 opens a session, -1 closes it, and any other must be one more than the last. Any node
 * serves any partition, so a session outlives a change of owner. */
#include "gateway/kafka/apis.h"
#include "gateway/kafka/share/acquire.h"
#include "proto/settings.h"

enum {
    SHARE_FETCH_KEY = 78,
    SHARE_ACKNOWLEDGE_KEY = 79,
    RENEW_VERSION = 2,
    OPENING_EPOCH = 0,
    CLOSING_EPOCH = -1,
};

/* ---- Requests */

LAYOUT(acknowledgement, FIELD(acknowledgement, first), FIELD(acknowledgement, last),
       ARRAY(acknowledgement, types));

struct named_partition {
    int32_t index;
    KAFKA_ARRAY(struct acknowledgement) acknowledgements;
};
LAYOUT(named_partition, FIELD(named_partition, index),
       ARRAY(named_partition, acknowledgements, .of = &acknowledgement_layout));

struct named_topic {
    struct kafka_uuid id;
    KAFKA_ARRAY(struct named_partition) partitions;
};
LAYOUT(named_topic, FIELD(named_topic, id),
       ARRAY(named_topic, partitions, .of = &named_partition_layout));

struct forgotten_topic {
    struct kafka_uuid id;
    KAFKA_ARRAY(int32_t) indexes;
};
LAYOUT(forgotten_topic, FIELD(forgotten_topic, id), ARRAY(forgotten_topic, indexes));

struct request {
    struct slice group_id, member_id;
    int32_t epoch, max_wait_ms, min_bytes, max_bytes, max_records, batch_size;
    int8_t acquire_mode; /* max_records is never passed, which suits both modes */
    bool renews;
    KAFKA_ARRAY(struct named_topic) topics;
    KAFKA_ARRAY(struct forgotten_topic) forgotten;
};
LAYOUT_AS(fetch_request, request, FIELD(request, group_id, .nullable = true),
          FIELD(request, member_id, .nullable = true), FIELD(request, epoch),
          FIELD(request, max_wait_ms), FIELD(request, min_bytes), FIELD(request, max_bytes),
          FIELD(request, max_records), FIELD(request, batch_size),
          FIELD(request, acquire_mode, .since = 2), FIELD(request, renews, .since = 2),
          ARRAY(request, topics, .of = &named_topic_layout),
          ARRAY(request, forgotten, .of = &forgotten_topic_layout));
LAYOUT_AS(acknowledge_request, request, FIELD(request, group_id, .nullable = true),
          FIELD(request, member_id, .nullable = true), FIELD(request, epoch),
          FIELD(request, renews, .since = 2), ARRAY(request, topics, .of = &named_topic_layout));

/* ---- Responses */

struct leader {
    int32_t id, epoch;
};
LAYOUT(leader, FIELD(leader, id), FIELD(leader, epoch));
LAYOUT(acquired_range, FIELD(acquired_range, first), FIELD(acquired_range, last),
       FIELD(acquired_range, delivery_count));

struct partition {
    int32_t index;
    int16_t fetch_error, acknowledge_error;
    struct slice fetch_message, acknowledge_message, records;
    struct leader leader;
    KAFKA_ARRAY(struct acquired_range) acquired;
};
LAYOUT_AS(fetched_partition, partition, FIELD(partition, index), FIELD(partition, fetch_error),
          FIELD(partition, fetch_message, .nullable = true), FIELD(partition, acknowledge_error),
          FIELD(partition, acknowledge_message, .nullable = true),
          FIELD(partition, leader, .of = &leader_layout), FIELD(partition, records, .bytes = true),
          ARRAY(partition, acquired, .of = &acquired_range_layout));
LAYOUT_AS(acknowledged_partition, partition, FIELD(partition, index),
          FIELD(partition, acknowledge_error),
          FIELD(partition, acknowledge_message, .nullable = true),
          FIELD(partition, leader, .of = &leader_layout));

struct topic {
    struct kafka_uuid id;
    KAFKA_ARRAY(struct partition) partitions;
};
LAYOUT_AS(fetched_topic, topic, FIELD(topic, id),
          ARRAY(topic, partitions, .of = &fetched_partition_layout));
LAYOUT_AS(acknowledged_topic, topic, FIELD(topic, id),
          ARRAY(topic, partitions, .of = &acknowledged_partition_layout));

struct response {
    int32_t throttle_time_ms, lease_ms;
    int16_t error;
    struct slice message;
    KAFKA_ARRAY(struct topic) topics;
    KAFKA_ARRAY(int8_t) new_leaders; /* always empty, since no client is sent elsewhere */
};
LAYOUT_AS(fetch_response, response, FIELD(response, throttle_time_ms), FIELD(response, error),
          FIELD(response, message, .nullable = true), FIELD(response, lease_ms),
          ARRAY(response, topics, .of = &fetched_topic_layout), ARRAY(response, new_leaders));
LAYOUT_AS(acknowledge_response, response, FIELD(response, throttle_time_ms), FIELD(response, error),
          FIELD(response, message, .nullable = true), FIELD(response, lease_ms, .since = 2),
          ARRAY(response, topics, .of = &acknowledged_topic_layout), ARRAY(response, new_leaders));

static struct slice message_of(struct kafka_failure failure)
{
    return failure.message ? slice_of_text(failure.message) : (struct slice){0};
}

static struct partition report_of(const struct share_partition *partition)
{
    const struct share_outcome *outcome = &partition->outcome;
    return (struct partition){.index = partition->index,
                              .fetch_error = outcome->fetching.error,
                              .fetch_message = message_of(outcome->fetching),
                              .acknowledge_error = outcome->acknowledging.error,
                              .acknowledge_message = message_of(outcome->acknowledging),
                              .leader = {-1, -1},
                              .records = buffer_slice(&outcome->records),
                              .acquired = {outcome->acquired.items, outcome->acquired.count}};
}

/* A response has one time for all its leases, so it gives the shortest. */
static void answer(struct kafka_job *job)
{
    const struct share_session *session = ((struct acquisition *)job->state)->session;
    struct response *response = job->response;
    struct partition *next = kafka_allocate(job, session->partitions.count, sizeof(*next));
    response->topics.items = kafka_allocate(job, session->partitions.count, sizeof(struct topic));
    struct topic *topic = NULL;
    uint32_t lease_ms = UINT32_MAX;
    VECTOR_EACH (each, &session->partitions) {
        const struct share_partition *partition = *each;
        const struct share_outcome *outcome = &partition->outcome;
        if (!outcome->named && !outcome->fetching.error && !outcome->acquired.count)
            continue;
        if (!topic || memcmp(&topic->id, &partition->topic_id, sizeof(topic->id)) != 0) {
            topic = &response->topics.items[response->topics.count++];
            *topic = (struct topic){partition->topic_id, {next, 0}};
        }
        *next++ = report_of(partition);
        topic->partitions.count++;
        if (partition->leases.held.count)
            lease_ms = MIN(lease_ms, partition->leases.lease_ms);
    }
    response->lease_ms = lease_ms == UINT32_MAX ? DEFAULT_LEASE_MS : (int32_t)lease_ms;
}

/* ---- The steps */

static void acquire(struct kafka_job *job)
{
    kafka_then(job, acquisition_step(job->state, job) ? answer : acquire);
}

static void finish_settling(struct kafka_job *job)
{
    VECTOR_EACH (each, &((struct acquisition *)job->state)->session->partitions) {
        struct share_partition *partition = *each;
        struct kafka_failure failure = leases_finish_settling(&partition->leases, job);
        if (!partition->outcome.acknowledging.error)
            partition->outcome.acknowledging = failure;
    }
    job_clear_calls(&job->core);
}

/* The client has not asked for these releases, so their errors are not its concern. */
static void answer_after_release(struct kafka_job *job)
{
    VECTOR_EACH (partition, &((struct acquisition *)job->state)->session->partitions)
        leases_finish_settling(&(*partition)->leases, job);
    answer(job);
}

static void after_acknowledging(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct share_session *session = ((struct acquisition *)job->state)->session;
    finish_settling(job);
    if (request->epoch == CLOSING_EPOCH) {
        share_session_close(session);
        share_session_release_all(session, job);
        kafka_then(job, answer_after_release);
    } else {
        kafka_then(job, request->max_records > 0 && !request->renews ? acquire : answer);
    }
}

static struct kafka_failure acknowledge(const struct kafka_job *job,
                                        struct share_partition *partition,
                                        const struct named_partition *named)
{
    if (!named->acknowledgements.count)
        return (struct kafka_failure){0};
    return leases_mark(&partition->leases, named->acknowledgements.items,
                       named->acknowledgements.count,
                       job->version >= RENEW_VERSION ? ACKNOWLEDGE_RENEW : ACKNOWLEDGE_REJECT);
}

/* A partition that is forgotten keeps its leases, because the client may still be working on their
 * records. Returns false if the session has no room for a partition. */
static bool update_partitions(struct kafka_job *job, struct share_session *session)
{
    const struct request *request = job->request;
    VECTOR_EACH (topic, &request->topics) {
        VECTOR_EACH (named, &topic->partitions) {
            struct share_partition *partition =
                share_session_partition(session, topic->id, named->index, true);
            if (!partition)
                return false;
            partition->fetched |= job->api->key == SHARE_FETCH_KEY;
            if (partition->outcome.named)
                partition->outcome.acknowledging =
                    (struct kafka_failure){KAFKA_INVALID_REQUEST, "the partition is named twice"};
            else
                partition->outcome.acknowledging = acknowledge(job, partition, named);
            partition->outcome.named = true;
        }
    }
    VECTOR_EACH (topic, &request->forgotten) {
        VECTOR_EACH (index, &topic->indexes) {
            struct share_partition *partition =
                share_session_partition(session, topic->id, *index, false);
            if (partition)
                partition->fetched = false;
        }
    }
    return true;
}

static bool has_acknowledgements(const struct request *request)
{
    VECTOR_EACH (topic, &request->topics)
        VECTOR_EACH (partition, &topic->partitions)
            if (partition->acknowledgements.count)
                return true;
    return false;
}

static const struct kafka_failure no_room = {
    KAFKA_SHARE_SESSION_LIMIT_REACHED,
    "there are too many share sessions or partitions; use fewer, or raise the node's --max-memory"};

static struct kafka_failure find_session(struct kafka_job *job, struct share_session **found)
{
    const struct request *request = job->request;
    struct native_name group;
    if (!kafka_group_name(request->group_id, &group) || !request->member_id.size ||
        request->member_id.size > SHARE_MEMBER_ID_BYTES)
        return (struct kafka_failure){KAFKA_INVALID_REQUEST,
                                      "it needs a group's id, and a member's of up to 128 bytes"};
    struct share_session *session = share_session_find(job, &group, request->member_id);
    if (request->epoch == OPENING_EPOCH && job->api->key == SHARE_FETCH_KEY) {
        if (has_acknowledgements(request))
            return (struct kafka_failure){KAFKA_INVALID_REQUEST,
                                          "a session's first fetch can acknowledge nothing"};
        if (session)
            share_session_close(session);
        *found = share_session_open(job, &group, request->member_id);
        return *found ? (struct kafka_failure){0} : no_room;
    }
    if (!session && request->epoch != OPENING_EPOCH)
        return (struct kafka_failure){KAFKA_SHARE_SESSION_NOT_FOUND,
                                      "this connection has no such session; open another"};
    if (!session || (request->epoch != CLOSING_EPOCH && request->epoch != session->epoch))
        return (struct kafka_failure){KAFKA_INVALID_SHARE_SESSION_EPOCH,
                                      "that is not the session's next epoch; open another"};
    *found = session;
    return (struct kafka_failure){0};
}

static void refuse(struct kafka_job *job, struct kafka_failure failure)
{
    struct response *response = job->response;
    response->error = failure.error;
    response->message = message_of(failure);
}

static void start(struct kafka_job *job)
{
    const struct request *request = job->request;
    struct share_session *session = NULL;
    struct kafka_failure failure = kafka_check_format(job);
    if (!failure.error)
        failure = find_session(job, &session);
    if (!session) {
        refuse(job, failure);
        return;
    }
    session->request = job;
    session->epoch = session->epoch == INT32_MAX ? 1 : session->epoch + 1;
    *(struct acquisition *)job->state = (struct acquisition){
        .session = session,
        .max_records = (size_t)MAX(request->max_records, 0),
        .max_bytes = (size_t)MAX(request->max_bytes, 0),
        .until_ms = kafka_now_ms(job) + (uint64_t)MIN(MAX(request->max_wait_ms, 0), LIMIT_WAIT_MS),
        .waits = request->max_wait_ms > 0};
    if (!update_partitions(job, session)) {
        share_session_close(session);
        refuse(job, no_room);
        return;
    }
    VECTOR_EACH (partition, &session->partitions)
        leases_start_settling(&(*partition)->leases, job, (*partition)->queue.text);
    job_limit_calls(&job->core, kafka_now_ms(job) + SHARE_SETTLE_WAIT_MS);
    kafka_then(job, after_acknowledging);
}

static void release(struct kafka_job *job)
{
    struct acquisition *acquisition = job->state;
    acquisition_end(acquisition, job);
    if (acquisition->session)
        share_session_end_request(acquisition->session);
}

#define SHARE_API(api_name, api_key, layouts)                                         \
    {                                                                                 \
        .name = (api_name), .key = (api_key), .oldest = 1, .newest = RENEW_VERSION,   \
        .request = &layouts##_request_layout, .response = &layouts##_response_layout, \
        .state_bytes = sizeof(struct acquisition), .start = start, .release = release \
    }

const struct kafka_api kafka_share_fetch_api = SHARE_API("ShareFetch", SHARE_FETCH_KEY, fetch);
const struct kafka_api kafka_share_acknowledge_api =
    SHARE_API("ShareAcknowledge", SHARE_ACKNOWLEDGE_KEY, acknowledge);
