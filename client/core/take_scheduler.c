/* A take, over one partition or many.
 *
 * Only one Take is in flight at a time, so the call never gets more than it asked for. With one
 * partition the Take itself waits. With several, each is asked with an Await, which takes nothing,
 * and those that have messages are served in turn, starting after the one served last. */
#include "client/core/core.h"

enum {
    TURN_GRACE_MS = 50, /* a partition that is slower to answer than this loses its turn */
    AWAIT_MS = 1000, /* short, because nothing withdraws the Awaits of a call that has finished */
};

static struct remote_partition *partition_of(const struct client_call *call, const struct leg *leg)
{
    return &call->listing->partitions[leg->partition];
}

static uint64_t wanted(const struct client_call *call)
{
    if (call->taken && call->asked.one_answer)
        return 0;
    return MAX(call->asked.request->take->max_count, 1) - call->taken;
}

static struct exchange *prepare(struct client_call *call, struct leg *leg, Wire__Request__OpCase op,
                                uint64_t most_wait_ms)
{
    struct exchange *exchange = &leg->exchange;
    exchange_prepare(exchange, &partition_of(call, leg)->path, op, call->progress_at);
    exchange->request.group = call->asked.request->group;
    if (most_wait_ms)
        exchange->wait_until = MIN(call->wait_until, call->session->now + most_wait_ms);
    return exchange;
}

static void take(struct client_call *call, struct leg *leg)
{
    bool waits = call->leg_count == 1 && !call->taken;
    struct exchange *exchange =
        prepare(call, leg, WIRE__REQUEST__OP_TAKE, waits ? LIMIT_WAIT_MS : 0);
    exchange->op.take = *call->asked.request->take;
    exchange->op.take.max_count = (uint32_t)wanted(call);
    exchange->lane = &partition_of(call, leg)->others;
    exchange_start(call->session, exchange);
    leg->state = LEG_TAKING;
}

static void await(struct client_call *call, struct leg *leg, uint64_t most_wait_ms)
{
    exchange_start(call->session, prepare(call, leg, WIRE__REQUEST__OP_AWAIT, most_wait_ms));
    leg->state = most_wait_ms ? LEG_WAITING : LEG_ASKING;
}

static void absorb(struct client_call *call, struct leg *leg)
{
    struct exchange *exchange = &leg->exchange;
    const Wire__Response *response = exchange->answer ? exchange->answer->response : NULL;
    bool ready = false;
    size_t count = 0;
    if (response && leg->state == LEG_TAKING) {
        count = response->messages->n_seq_steps;
        /* A chained take is one of a pipeline: were it repeated, it would fall out of its place. */
        ready = response->messages->more && !call->asked.request->take->chained;
        partition_of(call, leg)->plentiful = ready || count == exchange->op.take.max_count;
    } else if (response) {
        ready = response->count != 0;
    }
    if (count) {
        call->taken += count;
        call->listing->next_take = (leg->partition + 1) % call->listing->partition_count;
    } else {
        client_answer_free(exchange->answer);
        exchange->answer = NULL;
    }
    call_collect(call, exchange, leg->partition);
    leg->state = ready ? LEG_READY : LEG_DRY;
}

/* Takes from the first partition that has messages. False if there is nothing to take or to hold
 * a turn for. */
static bool take_in_turn(struct client_call *call)
{
    for (uint32_t i = 0; i < call->leg_count; i++) {
        struct leg *leg = &call->legs[i];
        const struct remote_partition *partition = partition_of(call, leg);
        bool likely = call->leg_count == 1 || (partition->plentiful && !partition->path.troubled);
        if (leg->state == LEG_READY || (leg->state == LEG_UNKNOWN && likely)) {
            take(call, leg);
            return true;
        }
        if (leg->state == LEG_UNKNOWN) {
            for (uint32_t later = i; later < call->leg_count; later++)
                await(call, &call->legs[later], 0);
            call->grace_until = call->session->now + TURN_GRACE_MS;
        }
        if (leg->state == LEG_ASKING && !time_reached(call->session, call->grace_until))
            return true;
    }
    return false;
}

/* False once every partition has said that it is empty, and the wait is over. */
static bool wait_for_messages(struct client_call *call)
{
    bool waiting = false;
    for (uint32_t i = 0; i < call->leg_count; i++) {
        struct leg *leg = &call->legs[i];
        if (leg->state == LEG_DRY && call->session->now < call->wait_until) {
            if (call->leg_count == 1)
                take(call, leg);
            else
                await(call, leg, AWAIT_MS);
        }
        waiting |= leg->state != LEG_DRY;
    }
    return waiting;
}

bool take_scheduler_step(struct client_call *call)
{
    struct exchange *taking = NULL;
    for (uint32_t i = 0; i < call->leg_count; i++) {
        struct leg *leg = &call->legs[i];
        if (leg->exchange.state == EXCHANGE_DONE)
            absorb(call, leg);
        if (leg->state == LEG_TAKING)
            taking = &leg->exchange;
    }
    bool stopping = call->cut_short || call->listing->gone || call->result.status != SHARDQ_OK;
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
