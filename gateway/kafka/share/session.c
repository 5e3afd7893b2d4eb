#include "gateway/kafka/share/session.h"

#include "gateway/kafka/topics.h"

enum {
    CONNECTION_SESSIONS = 16,
    LEAST_LEASES = 32,
    /* About what each takes, with its background job and the leases that it always has room for. */
    SESSION_BYTES = 4096,
    PARTITION_BYTES = 2048,
};

struct connection_sessions {
    struct share_session *all[CONNECTION_SESSIONS];
    size_t count;
};

/* ---- Memory */

static const struct kafka_extension total_bytes = {.size = sizeof(size_t)};

static size_t spare_bytes(struct kafka_gateway *gateway)
{
    const size_t *total = kafka_gateway_state(gateway, &total_bytes);
    size_t limit = gateway->config.memory_bytes / 2;
    return limit - MIN(limit, *total);
}

static void charge(struct share_session *session, size_t bytes)
{
    size_t *total = kafka_gateway_state(session->job->gateway, &total_bytes);
    *total += bytes - session->charged_bytes;
    session->charged_bytes = bytes;
}

/* Brings the session's charge up to date, and returns the number of its leases. */
static size_t account(struct share_session *session)
{
    size_t count = 0, bytes = SESSION_BYTES;
    VECTOR_EACH (partition, &session->partitions) {
        count += (*partition)->leases.held.count;
        bytes += PARTITION_BYTES + (*partition)->leases.held.capacity * sizeof(struct lease);
    }
    charge(session, bytes);
    return count;
}

/* A vector may have room for twice its items. */
static size_t room_now(struct share_session *session)
{
    size_t held = account(session);
    size_t affordable = spare_bytes(session->job->gateway) / (2 * sizeof(struct lease));
    size_t limit = MIN(MAX(held + affordable, LEAST_LEASES), SHARE_SESSION_LEASES);
    return limit - MIN(limit, held);
}

size_t share_session_room(struct share_session *session)
{
    if (room_now(session) < SHARE_SESSION_LEASES / 2)
        VECTOR_EACH (partition, &session->partitions)
            leases_forget_lapsed(&(*partition)->leases, kafka_now_ms(session->job));
    return room_now(session);
}

/* ---- Partitions */

static int compare(const struct share_partition *partition, struct kafka_uuid topic_id,
                   int32_t index)
{
    int order = memcmp(&partition->topic_id, &topic_id, sizeof(topic_id));
    return order ? order : (partition->index > index) - (partition->index < index);
}

struct share_partition *share_session_partition(struct share_session *session,
                                                struct kafka_uuid topic_id, int32_t index, bool add)
{
    size_t low = 0, high = session->partitions.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = compare(session->partitions.items[middle], topic_id, index);
        if (!order)
            return session->partitions.items[middle];
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    if (!add || session->partitions.count == KAFKA_REQUEST_PARTITIONS ||
        spare_bytes(session->job->gateway) < PARTITION_BYTES)
        return NULL;
    charge(session, session->charged_bytes + PARTITION_BYTES);
    struct share_partition *partition = NEW(struct share_partition);
    *partition = (struct share_partition){.topic_id = topic_id, .index = index};
    VECTOR_INSERT(&session->partitions, low, partition);
    return partition;
}

static void clear_outcome(struct share_outcome *outcome)
{
    buffer_free(&outcome->records);
    VECTOR_FREE(&outcome->acquired);
    *outcome = (struct share_outcome){0};
}

static void free_partition(struct share_partition *partition)
{
    if (partition->watch)
        job_cancel(&partition->watch->core);
    clear_outcome(&partition->outcome);
    VECTOR_FREE(&partition->leases.held);
    free(partition);
}

void share_session_end_request(struct share_session *session)
{
    size_t kept = 0;
    VECTOR_EACH (each, &session->partitions) {
        struct share_partition *partition = *each;
        clear_outcome(&partition->outcome);
        if (!partition->fetched)
            leases_forget_lapsed(&partition->leases, kafka_now_ms(session->job));
        if (partition->fetched || partition->leases.held.count)
            session->partitions.items[kept++] = partition;
        else
            free_partition(partition);
    }
    session->partitions.count = kept;
    account(session);
    session->request = NULL;
    if (!session->connection)
        job_wake(&session->job->core);
}

/* ---- The life of a session */

void share_session_close(struct share_session *session)
{
    struct connection_sessions *sessions = session->connection;
    for (size_t i = 0; sessions && i < sessions->count; i++)
        if (sessions->all[i] == session)
            sessions->all[i] = sessions->all[--sessions->count];
    session->connection = NULL;
    job_wake(&session->job->core);
}

static void close_all(void *state)
{
    struct connection_sessions *sessions = state;
    while (sessions->count)
        share_session_close(sessions->all[0]);
}

static const struct kafka_extension extension = {sizeof(struct connection_sessions), close_all};

void share_session_release_all(struct share_session *session, struct kafka_job *job)
{
    VECTOR_EACH (partition, &session->partitions) {
        leases_mark_all_released(&(*partition)->leases);
        leases_start_settling(&(*partition)->leases, job, (*partition)->queue.text);
    }
    job_limit_calls(&job->core, kafka_now_ms(job) + SHARE_SETTLE_WAIT_MS);
}

/* A lease that could not be released lapses by itself. */
static void end(struct kafka_job *job)
{
    (void)job;
}

static void await_close(struct kafka_job *job)
{
    struct share_session *session = job->state;
    if (job->core.gateway->draining)
        share_session_close(session);
    if (session->connection || session->request) {
        job_park(&job->core, NEVER);
        kafka_then(job, await_close);
    } else {
        share_session_release_all(session, job);
        kafka_then(job, end);
    }
}

/* It has a request only if the node is stopping, and abandons both. The job has ended, so nothing
 * here may wake it. */
static void free_session(struct kafka_job *job)
{
    struct share_session *session = job->state;
    job->core.parked = false;
    share_session_close(session);
    if (session->request)
        job_cancel(&session->request->core);
    VECTOR_EACH (partition, &session->partitions)
        free_partition(*partition);
    VECTOR_FREE(&session->partitions);
    charge(session, 0);
}

static const struct kafka_api session_job = {
    .state_bytes = sizeof(struct share_session), .start = await_close, .release = free_session};

struct share_session *share_session_find(struct kafka_job *request, const struct native_name *group,
                                         struct slice member_id)
{
    struct connection_sessions *sessions = kafka_connection_state(request->connection, &extension);
    for (size_t i = 0; i < sessions->count; i++)
        if (strcmp(sessions->all[i]->group.text, group->text) == 0 &&
            slice_equal(sessions->all[i]->member_id, member_id))
            return sessions->all[i];
    return NULL;
}

struct share_session *share_session_open(struct kafka_job *request, const struct native_name *group,
                                         struct slice member_id)
{
    struct connection_sessions *sessions = kafka_connection_state(request->connection, &extension);
    if (sessions->count == CONNECTION_SESSIONS || spare_bytes(request->gateway) < SESSION_BYTES)
        return NULL;
    struct kafka_job *job = kafka_spawn(request->gateway, &session_job, request->connection);
    job->core.holds_drain = true;
    struct share_session *session = sessions->all[sessions->count++] = job->state;
    *session = (struct share_session){.group = *group,
                                      .member_id = kafka_copy(job, member_id),
                                      .job = job,
                                      .connection = sessions};
    charge(session, SESSION_BYTES);
    return session;
}
