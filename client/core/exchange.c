/* One request, attempted until it is answered for good or has made no progress for the timeout.
 *
 * Every attempt has a new id, and only the answer to the latest counts. An exchange remembers
 * whether an attempt may have run unseen, which is what tells "not done" from "outcome unknown". */
#include "client/core/core.h"

#include "proto/batch.h"

enum {
    ATTEMPT_MS = 5000, /* a node that is alive and sits on a request this long is asked again */
};

void client_answer_free(struct client_answer *answer)
{
    if (answer)
        arena_free(&answer->arena);
    free(answer);
}

bool request_has_effect(const Wire__Request *request)
{
    switch (request->op_case) {
    case WIRE__REQUEST__OP_PING:
    case WIRE__REQUEST__OP_LOOKUP:
    case WIRE__REQUEST__OP_LIST_QUEUES:
    case WIRE__REQUEST__OP_GET_CLUSTER:
    case WIRE__REQUEST__OP_GET_RING:
    case WIRE__REQUEST__OP_OPEN_SESSION:
    case WIRE__REQUEST__OP_AWAIT:
    case WIRE__REQUEST__OP_PEEK:
    case WIRE__REQUEST__OP_DESCRIBE:
    case WIRE__REQUEST__OP_LIST_BLOCKED:
    case WIRE__REQUEST__OP_EXPORT_PARTITION: /* what it leaves behind ends by itself */
        return false;
    default:
        return true;
    }
}

void exchange_prepare(struct exchange *exchange, struct path *path, Wire__Request__OpCase op,
                      uint64_t progress_at)
{
    *exchange =
        (struct exchange){.request = WIRE__REQUEST__INIT, .path = path, .progress_at = progress_at};
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&wire__request__descriptor, op);
    protobuf_c_message_init(field->descriptor, &exchange->op);
    exchange->request.op_case = op;
    exchange->request.ping = &exchange->op.empty; /* the ops share one pointer */
}

void exchange_start(struct client_session *session, struct exchange *exchange)
{
    exchange->state = EXCHANGE_DUE;
    exchange->generation = exchange->path->generation;
    DL_APPEND(session->exchanges, exchange);
    if (exchange->lane)
        lane_join(session, exchange);
    session->stirred = true;
}

/* ---- Ending attempts and exchanges */

/* Only a first attempt waits. A repeat is answered at once, so it shows whether there is progress.
 */
static void end_attempt(struct client_session *session, struct exchange *exchange)
{
    LL_DELETE2(session->attempts[exchange->request.id % ATTEMPT_BUCKETS], exchange, bucket_next);
    exchange->endpoint->outstanding--;
    exchange->endpoint = NULL;
    exchange->wait_until = 0;
    exchange->state = EXCHANGE_DUE;
}

void exchange_recall(struct client_session *session, struct exchange *exchange)
{
    if (exchange->state != EXCHANGE_SENT)
        return;
    end_attempt(session, exchange);
    exchange->may_have_run = true;
    session->stirred = true;
}

void exchange_end_wait(struct client_session *session, struct exchange *exchange)
{
    if (exchange->wait_until > session->now)
        exchange_recall(session, exchange);
    exchange->wait_until = 0;
}

static void finish(struct client_session *session, struct exchange *exchange, shardq_status status)
{
    DL_DELETE(session->exchanges, exchange);
    exchange->state = EXCHANGE_DONE;
    exchange->status = status;
    session->stirred = true;
    if (exchange->lane)
        lane_leave(session, exchange);
}

void exchange_fail(struct client_session *session, struct exchange *exchange, shardq_status status,
                   const char *error)
{
    exchange_recall(session, exchange);
    SET_TEXT(exchange->error, error);
    finish(session, exchange, status);
}

void exchange_give_up(struct client_session *session, struct exchange *exchange,
                      shardq_status status, const char *error)
{
    exchange_recall(session, exchange);
    bool unknown = exchange->may_have_run && request_has_effect(&exchange->request);
    exchange_fail(session, exchange, unknown ? SHARDQ_OUTCOME_UNKNOWN : status, error);
}

void exchange_drop(struct client_session *session, struct exchange *exchange)
{
    if (exchange->state == EXCHANGE_DUE || exchange->state == EXCHANGE_SENT)
        exchange_give_up(session, exchange, SHARDQ_INTERRUPTED,
                         "an earlier enqueue was abandoned before its answer came");
    client_answer_free(exchange->answer);
    exchange->answer = NULL;
    exchange->state = EXCHANGE_UNUSED;
}

/* ---- Answers */

static bool enqueued_fits(const Wire__Enqueued *enqueued, size_t count)
{
    for (size_t i = 0; i < enqueued->n_duplicate_indexes; i++)
        if (enqueued->duplicate_indexes[i] >= count)
            return false;
    return enqueued->n_duplicate_indexes == enqueued->n_duplicate_seqs;
}

static bool messages_fit(const Wire__Messages *messages, size_t max_count)
{
    size_t count = messages->n_seq_steps;
    if (!messages->batch)
        return count == 0;
    return count <= max_count && batch_well_formed(messages->batch) &&
           messages->batch->n_body_sizes == count && messages->n_time_steps == count &&
           (messages->n_earlier_deliveries == 0 || messages->n_earlier_deliveries == count);
}

static bool export_fits(Wire__Export__Step step, const Wire__Response *response)
{
    if (step == WIRE__EXPORT__STEP__READ)
        return response->result_case == WIRE__RESPONSE__RESULT_EXPORTED &&
               response->exported->part && response->exported->next;
    return step != WIRE__EXPORT__STEP__CUT || response->result_case == WIRE__RESPONSE__RESULT_COUNT;
}

/* Whether an OK holds what its request calls for, so that no reader of it need check. */
static bool answer_fits(const Wire__Request *request, const Wire__Response *response)
{
    Wire__Response__ResultCase result = response->result_case;
    switch (request->op_case) {
    case WIRE__REQUEST__OP_LOOKUP:
    case WIRE__REQUEST__OP_CREATE_QUEUE:
    case WIRE__REQUEST__OP_UPDATE_QUEUE:
    case WIRE__REQUEST__OP_CREATE_GROUP:
    case WIRE__REQUEST__OP_DELETE_GROUP:
    case WIRE__REQUEST__OP_IMPORT_QUEUE:
        return result == WIRE__RESPONSE__RESULT_QUEUE && response->queue->settings &&
               response->queue->settings->partitions >= 1 &&
               response->queue->settings->partitions <= LIMIT_PARTITIONS;
    case WIRE__REQUEST__OP_LIST_QUEUES:
        return result == WIRE__RESPONSE__RESULT_QUEUES;
    case WIRE__REQUEST__OP_GET_CLUSTER:
        return result == WIRE__RESPONSE__RESULT_CLUSTER;
    case WIRE__REQUEST__OP_GET_RING:
        return result == WIRE__RESPONSE__RESULT_RING;
    case WIRE__REQUEST__OP_OPEN_SESSION:
        return result == WIRE__RESPONSE__RESULT_SESSION && response->session;
    case WIRE__REQUEST__OP_ENQUEUE:
        return result == WIRE__RESPONSE__RESULT_ENQUEUED &&
               enqueued_fits(response->enqueued, request->enqueue->n_body_sizes);
    case WIRE__REQUEST__OP_TAKE:
        return result == WIRE__RESPONSE__RESULT_MESSAGES &&
               messages_fit(response->messages, request->take->max_count);
    case WIRE__REQUEST__OP_PEEK:
        return result == WIRE__RESPONSE__RESULT_MESSAGES &&
               messages_fit(response->messages, MAX(request->peek->max_count, 1));
    case WIRE__REQUEST__OP_SETTLE:
        return result == WIRE__RESPONSE__RESULT_SETTLED;
    case WIRE__REQUEST__OP_DESCRIBE:
        return result == WIRE__RESPONSE__RESULT_PARTITION;
    case WIRE__REQUEST__OP_LIST_BLOCKED:
        return result == WIRE__RESPONSE__RESULT_BLOCKED;
    case WIRE__REQUEST__OP_EXPORT_PARTITION:
        return export_fits(request->export_partition->step, response);
    case WIRE__REQUEST__OP_AWAIT:
    case WIRE__REQUEST__OP_PURGE:
    case WIRE__REQUEST__OP_SKIP:
    case WIRE__REQUEST__OP_SEEK:
    case WIRE__REQUEST__OP_REDRIVE:
    case WIRE__REQUEST__OP_IMPORT_PARTITION:
    case WIRE__REQUEST__OP_ACCEPT_LOSS:
        return result == WIRE__RESPONSE__RESULT_COUNT;
    default:
        return true;
    }
}

static void defer(struct client_session *session, struct exchange *exchange,
                  const Wire__Response *response)
{
    exchange->may_have_run |= response->status == WIRE__STATUS__UNAVAILABLE;
    if (exchange->generation != exchange->path->generation)
        return;
    path_deferred(session, exchange->path, response);
    uint32_t pause_ms = retry_pause_ms(exchange->failures++);
    exchange->retry_at =
        session->now + (response->retry_after_ms ? response->retry_after_ms : pause_ms);
    if (!exchange->lane)
        return;
    exchange->lane->window = 1;
    if (response->throttled && exchange->patient)
        exchange->lane->progress_at = exchange->retry_at;
}

/* Such a request leaves nothing that outlasts its queue. */
static bool only_leases(const Wire__Request *request)
{
    return request->op_case == WIRE__REQUEST__OP_TAKE && request->take->lease;
}

static void refuse(struct client_session *session, struct exchange *exchange,
                   const Wire__Response *response)
{
    static const shardq_status refusals[] = {
        [WIRE__STATUS__INVALID] = SHARDQ_INVALID,
        [WIRE__STATUS__TOO_LARGE] = SHARDQ_TOO_LARGE,
        [WIRE__STATUS__NO_QUEUE] = SHARDQ_NO_QUEUE,
        [WIRE__STATUS__NO_GROUP] = SHARDQ_NO_GROUP,
        [WIRE__STATUS__EXISTS] = SHARDQ_EXISTS,
        [WIRE__STATUS__FULL] = SHARDQ_FULL,
        [WIRE__STATUS__DAMAGED] = SHARDQ_DAMAGED,
        [WIRE__STATUS__UNSUPPORTED] = SHARDQ_UNSUPPORTED,
        [WIRE__STATUS__DENIED] = SHARDQ_DENIED,
    };
    size_t code = response->status;
    if (code >= sizeof(refusals) / sizeof(*refusals) || !refusals[code]) {
        exchange->may_have_run = true;
        exchange_give_up(session, exchange, SHARDQ_UNSUPPORTED,
                         "the server's answer makes no sense to this client; check that their "
                         "versions match");
    } else if (code == WIRE__STATUS__NO_QUEUE && exchange->lane && exchange->may_have_run &&
               !only_leases(&exchange->request)) {
        /* The queue took its sessions with it, so nobody can say what the earlier attempt did. */
        exchange_fail(session, exchange, SHARDQ_OUTCOME_UNKNOWN,
                      "the queue was deleted before the answer came");
    } else {
        exchange_fail(session, exchange, refusals[code],
                      *response->error ? response->error : shardq_status_text(refusals[code]));
    }
}

/* Returns whether the exchange keeps the answer. */
static bool accept(struct client_session *session, struct exchange *exchange,
                   const Wire__Response *response)
{
    Wire__Status status = response->status;
    if (status == WIRE__STATUS__MOVED || status == WIRE__STATUS__BUSY ||
        status == WIRE__STATUS__UNAVAILABLE ||
        (status == WIRE__STATUS__OK && exchange->until_gone)) {
        defer(session, exchange, response);
        return false;
    }
    path_served(session, exchange->path);
    if (status == WIRE__STATUS__OK && answer_fits(&exchange->request, response)) {
        exchange->progress_at = session->now;
        finish(session, exchange, SHARDQ_OK);
        return true;
    }
    if (status != WIRE__STATUS__NO_SESSION || !exchange->lane)
        refuse(session, exchange, response);
    else if (!exchange->may_have_run)
        lane_renumber(session, exchange);
    else
        exchange_fail(session, exchange, SHARDQ_OUTCOME_UNKNOWN,
                      "the session expired before the answer came, so the server cannot say "
                      "whether the request ran");
    return false;
}

void exchanges_answer(struct client_session *session, struct endpoint *endpoint,
                      struct client_answer *answer)
{
    const Wire__Response *response = answer->response;
    struct exchange *exchange = session->attempts[response->id % ATTEMPT_BUCKETS];
    while (exchange && (exchange->request.id != response->id || exchange->endpoint != endpoint))
        exchange = exchange->bucket_next;
    if (exchange) {
        end_attempt(session, exchange);
        path_learn(session, exchange->path, response->route);
        if (response->result_case == WIRE__RESPONSE__RESULT_PARTITION)
            path_learn(session, exchange->path, response->partition->route);
        if (exchange->probe) {
            finish(session, exchange, SHARDQ_OK);
        } else if (accept(session, exchange, response)) {
            exchange->answer = answer;
            return;
        }
    }
    client_answer_free(answer);
}

/* ---- Attempts */

static void attempt(struct client_session *session, struct exchange *exchange,
                    struct endpoint *endpoint)
{
    uint32_t wait_ms = (uint32_t)(MAX(exchange->wait_until, session->now) - session->now);
    if (exchange->request.op_case == WIRE__REQUEST__OP_TAKE)
        exchange->op.take.wait_ms = wait_ms;
    if (exchange->request.op_case == WIRE__REQUEST__OP_AWAIT)
        exchange->op.await.wait_ms = wait_ms;
    if (!endpoint_send(session, endpoint, &exchange->request)) {
        exchange_give_up(session, exchange, SHARDQ_NO_MEMORY, "out of memory");
        return;
    }
    /* Silence counts only from when an answer is owed. */
    if (endpoint->outstanding++ == 0)
        endpoint->heard_at = session->now;
    exchange->state = EXCHANGE_SENT;
    exchange->endpoint = endpoint;
    exchange->sent_at = session->now;
    LL_PREPEND2(session->attempts[exchange->request.id % ATTEMPT_BUCKETS], exchange, bucket_next);
}

static void step_probe(struct client_session *session, struct exchange *probe)
{
    if (!endpoint_healthy(session, probe->probe) || probe->may_have_run ||
        time_reached(session, probe->progress_at + 2 * (uint64_t)QUIET_MS))
        exchange_drop(session, probe);
    else if (probe->state == EXCHANGE_DUE)
        attempt(session, probe, probe->probe);
}

/* Progress is an answer in the same lane, or a wait at a node that is alive. */
static bool out_of_time(struct client_session *session, struct exchange *exchange)
{
    if (exchange->lane)
        exchange->progress_at = MAX(exchange->progress_at, exchange->lane->progress_at);
    if (exchange->state == EXCHANGE_SENT) {
        uint64_t alive_until = exchange->endpoint->heard_at + QUIET_MS;
        exchange->progress_at = MAX(exchange->progress_at, MIN(exchange->wait_until, alive_until));
    }
    return time_reached(session, exchange->progress_at + session->timeout_ms);
}

static void watch_attempt(struct client_session *session, struct exchange *exchange,
                          const struct endpoint *chosen)
{
    struct path *path = exchange->path;
    bool healthy = endpoint_healthy(session, exchange->endpoint);
    uint64_t owed_since = MAX(exchange->sent_at, exchange->wait_until);
    if ((!healthy && chosen && chosen != exchange->endpoint) ||
        time_reached(session, MAX(owed_since, exchange->progress_at) + ATTEMPT_MS))
        exchange_recall(session, exchange);
    else if (path->partition &&
             (!healthy || time_reached(session, MAX(owed_since, path->answered_at) + QUIET_MS)))
        path_doubt(session, path);
}

static void step_exchange(struct client_session *session, struct exchange *exchange)
{
    struct path *path = exchange->path;
    shardq_status refusal = endpoints_refusal(session);
    if (refusal || out_of_time(session, exchange)) {
        char error[ERROR_BYTES];
        path_explain(session, path, error, sizeof(error));
        exchange_give_up(session, exchange, refusal ? refusal : SHARDQ_UNAVAILABLE, error);
        return;
    }
    struct endpoint *chosen = path_choose(session, path);
    if (exchange->generation != path->generation) {
        exchange->generation = path->generation;
        exchange->retry_at = 0;
        exchange_recall(session, exchange);
    }
    if (path->partition && path->troubled)
        path_doubt(session, path);
    if (exchange->state == EXCHANGE_DUE && chosen && time_reached(session, exchange->retry_at) &&
        (!exchange->lane || lane_admit(session, exchange))) {
        path_address(path, &exchange->request);
        attempt(session, exchange, chosen);
    }
    if (exchange->state == EXCHANGE_SENT)
        watch_attempt(session, exchange, chosen);
}

void exchanges_step(struct client_session *session)
{
    struct exchange *exchange = session->exchanges;
    while (exchange) {
        if (exchange->probe)
            step_probe(session, exchange);
        else
            step_exchange(session, exchange);
        /* One that ends may take others with it, so the walk starts over. */
        bool listed = exchange->state == EXCHANGE_DUE || exchange->state == EXCHANGE_SENT;
        exchange = listed ? exchange->next : session->exchanges;
    }
}
