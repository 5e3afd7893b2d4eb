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

void call_collect(struct client_call *call, struct exchange *exchange, uint32_t partition)
{
    call->progress_at = MAX(call->progress_at, exchange->progress_at);
    if (exchange->status != SHARDQ_OK)
        call_note_failure(call, exchange->status, exchange->error);
    if (exchange->answer) {
        exchange->answer->partition = partition;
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
