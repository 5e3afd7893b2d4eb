#include "client/core/take_scheduler.h"

#include "client/core/state.h"
#include "proto/batch.h"

enum {
    TURN_GRACE_MS = 50, /* a partition that is slower to answer than this loses its turn */
    AWAIT_MS = 1000, /* short, because nothing withdraws the Awaits of a call that has finished */
};

static struct remote_partition *partition_of(const struct client_call *call,
                                             const struct subcall *subcall)
{
    return &call->remote->partitions[subcall->partition];
}

static uint64_t wanted(const struct client_call *call)
{
    size_t enough_bytes = call->asked.enough_bytes;
    if ((call->taken && call->asked.one_answer) ||
        (enough_bytes && call->taken_bytes >= enough_bytes))
        return 0;
    return MAX(call->asked.request->take->max_count, 1) - call->taken;
}

static struct exchange *prepare(struct client_call *call, struct subcall *subcall,
                                Wire__Request__OpCase op, uint64_t most_wait_ms)
{
    struct exchange *exchange = &subcall->exchange;
    exchange_prepare(exchange, op, call->progress_at);
    exchange->request.group = call->asked.request->group;
    exchange->request.caller = call->asked.caller;
    if (most_wait_ms)
        exchange->wait_until = MIN(call->wait_until, call->session->now + most_wait_ms);
    return exchange;
}

static void take(struct client_call *call, struct subcall *subcall)
{
    bool waits = call->subcall_count == 1 && !call->taken;
    struct exchange *exchange =
        prepare(call, subcall, WIRE__REQUEST__OP_TAKE, waits ? LIMIT_WAIT_MS : 0);
    exchange->op.take = *call->asked.request->take;
    exchange->op.take.max_count = (uint32_t)wanted(call);
    owner_session_start(call->session, &partition_of(call, subcall)->others, exchange);
    subcall->state = SUBCALL_TAKING;
}

static void await(struct client_call *call, struct subcall *subcall, uint64_t most_wait_ms)
{
    route_start(call->session, &partition_of(call, subcall)->route,
                prepare(call, subcall, WIRE__REQUEST__OP_AWAIT, most_wait_ms));
    subcall->state = most_wait_ms ? SUBCALL_WAITING : SUBCALL_ASKING;
}

static void collect(struct client_call *call, struct subcall *subcall)
{
    struct exchange *exchange = &subcall->exchange;
    const Wire__Response *response = exchange->answer ? exchange->answer->response : NULL;
    bool ready = false;
    size_t count = 0;
    if (response && subcall->state == SUBCALL_TAKING) {
        count = response->messages->n_seq_steps;
        /* A chained take is one of a pipeline: were it repeated, it would fall out of its place. */
        ready = response->messages->more && !call->asked.request->take->chained;
        partition_of(call, subcall)->likely_has_more =
            ready || count == exchange->op.take.max_count;
    } else if (response) {
        ready = response->count != 0;
    }
    if (count) {
        call->taken += count;
        call->taken_bytes += batch_bytes(response->messages->batch);
        call->remote->next_take = (subcall->partition + 1) % call->remote->partition_count;
    } else {
        client_answer_free(exchange->answer);
        exchange->answer = NULL;
    }
    call_collect(call, exchange, subcall->partition);
    subcall->state = ready ? SUBCALL_READY : SUBCALL_EMPTY;
}

/* Takes from the first partition that has messages. False if there is nothing to take or to hold
 * a turn for. */
static bool take_in_turn(struct client_call *call)
{
    for (uint32_t i = 0; i < call->subcall_count; i++) {
        struct subcall *subcall = &call->subcalls[i];
        const struct remote_partition *partition = partition_of(call, subcall);
        bool likely = call->subcall_count == 1 ||
                      (partition->likely_has_more && !partition->route.unavailable);
        if (subcall->state == SUBCALL_READY || (subcall->state == SUBCALL_UNKNOWN && likely)) {
            take(call, subcall);
            return true;
        }
        if (subcall->state == SUBCALL_UNKNOWN) {
            for (uint32_t later = i; later < call->subcall_count; later++)
                await(call, &call->subcalls[later], 0);
            call->grace_until = call->session->now + TURN_GRACE_MS;
        }
        if (subcall->state == SUBCALL_ASKING && !time_reached(call->session, call->grace_until))
            return true;
    }
    return false;
}

/* False once every partition has said that it is empty, and the wait is over. */
static bool wait_for_messages(struct client_call *call)
{
    bool waiting = false;
    for (uint32_t i = 0; i < call->subcall_count; i++) {
        struct subcall *subcall = &call->subcalls[i];
        if (subcall->state == SUBCALL_EMPTY && call->session->now < call->wait_until) {
            if (call->subcall_count == 1)
                take(call, subcall);
            else
                await(call, subcall, AWAIT_MS);
        }
        waiting |= subcall->state != SUBCALL_EMPTY;
    }
    return waiting;
}

bool take_scheduler_step(struct client_call *call)
{
    struct exchange *taking = NULL;
    for (uint32_t i = 0; i < call->subcall_count; i++) {
        struct subcall *subcall = &call->subcalls[i];
        if (subcall->exchange.state == EXCHANGE_DONE)
            collect(call, subcall);
        if (subcall->state == SUBCALL_TAKING)
            taking = &subcall->exchange;
    }
    bool stopping = call->cut_short || call->remote->gone || call->result.status != SHARDQ_OK;
    /* A take that has a number may have taken messages, so its answer is always waited for. */
    if (taking && stopping && taking->request.number)
        exchange_end_wait(call->session, taking);
    if (taking && (!stopping || taking->request.number))
        return false;
    if (!stopping)
        return !wanted(call) || !(take_in_turn(call) || (!call->taken && wait_for_messages(call)));
    if (!call->taken && call->cut_short)
        call_note_failure(call, SHARDQ_INTERRUPTED, "interrupted");
    else if (!call->taken)
        call_note_failure(call, SHARDQ_NO_QUEUE, "the queue was deleted");
    return true;
}
