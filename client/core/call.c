#include "client/core/call.h"

#include "client/core/state.h"

void call_note_failure(struct client_call *call, shardq_status status, const char *error)
{
    shardq_status noted = call->result.status;
    if (noted == SHARDQ_OK || (status == SHARDQ_OUTCOME_UNKNOWN && noted != status)) {
        call->result.status = status;
        SET_TEXT(call->error, error);
    }
}

static void pass_on_warnings(const struct client_call *call, const Wire__Response *response)
{
    const struct client_session *session = call->session;
    for (size_t i = 0; i < response->n_warnings && session->warned && call->remote; i++)
        session->warned(session->warned_context, call->remote->name, response->warnings[i]);
}

void call_collect(struct client_call *call, struct exchange *exchange, uint32_t partition)
{
    call->progress_at = MAX(call->progress_at, exchange->progress_at);
    if (exchange->status != SHARDQ_OK)
        call_note_failure(call, exchange->status, exchange->error);
    if (exchange->answer) {
        pass_on_warnings(call, exchange->answer->response);
        exchange->answer->partition = partition;
        exchange->answer->repeated = exchange_in_doubt(exchange);
        LL_APPEND(call->result.answers, exchange->answer);
        exchange->answer = NULL;
    }
    exchange_drop(call->session, exchange);
}

void call_drop_answers(struct client_call *call)
{
    while (call->result.answers) {
        struct client_answer *answer = call->result.answers;
        call->result.answers = answer->next;
        client_answer_free(answer);
    }
}
