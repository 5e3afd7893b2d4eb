#include "client/core/exchange.h"

#include "client/core/state.h"
#include "proto/operations.h"

void exchange_prepare(struct exchange *exchange, Wire__Request__OpCase op, uint64_t progress_at)
{
    *exchange = (struct exchange){.request = WIRE__REQUEST__INIT, .progress_at = progress_at};
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&wire__request__descriptor, op);
    protobuf_c_message_init(field->descriptor, &exchange->op);
    exchange->request.op_case = op;
    exchange->request.ping = &exchange->op.empty; /* the ops share one pointer */
}

void exchange_start(struct client_session *session, struct exchange *exchange)
{
    exchange->state = EXCHANGE_DUE;
    DL_APPEND(session->exchanges, exchange);
    session->needs_pass = true;
}

/* Only a first attempt waits for messages. A repeat is answered at once, and so shows whether the
 * partition is being served. */
void exchange_end_attempt(struct client_session *session, struct exchange *exchange)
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
    exchange_end_attempt(session, exchange);
    exchange->may_have_run = exchange_in_doubt(exchange);
    exchange->recalled_id = exchange->request.id;
    session->needs_pass = true;
}

void exchange_end_wait(struct client_session *session, struct exchange *exchange)
{
    if (exchange->wait_until > session->now)
        exchange_recall(session, exchange);
    exchange->wait_until = 0;
}

void exchange_finish(struct client_session *session, struct exchange *exchange,
                     shardq_status status)
{
    DL_DELETE(session->exchanges, exchange);
    exchange->state = EXCHANGE_DONE;
    exchange->status = status;
    session->needs_pass = true;
}

void exchange_fail(struct client_session *session, struct exchange *exchange, shardq_status status,
                   const char *error)
{
    exchange_recall(session, exchange);
    SET_TEXT(exchange->error, error);
    exchange_finish(session, exchange, status);
}

void exchange_give_up(struct client_session *session, struct exchange *exchange,
                      shardq_status status, const char *error)
{
    exchange_recall(session, exchange);
    bool unknown = exchange_in_doubt(exchange) && operation_of(exchange->request.op_case)->mutates;
    exchange_fail(session, exchange, unknown ? SHARDQ_OUTCOME_UNKNOWN : status, error);
}

void exchange_drop(struct client_session *session, struct exchange *exchange)
{
    if (exchange_pending(exchange))
        exchange_give_up(session, exchange, SHARDQ_INTERRUPTED,
                         "an earlier enqueue was abandoned before its answer came");
    client_answer_free(exchange->answer);
    exchange->answer = NULL;
    exchange->state = EXCHANGE_UNUSED;
}
