#include "client/core/fanout.h"

#include "client/core/state.h"
#include "proto/batch.h"
#include "proto/operations.h"

enum {
    EVERY_PARTITION = LIMIT_PARTITIONS,
    NO_PARTITION,
};

static uint32_t refuse(struct client_call *call, shardq_status status, const char *error)
{
    call_note_failure(call, status, error);
    return NO_PARTITION;
}

/* A dedup id is known only to one partition, so without a key it places the message. */
static uint32_t batch_partition(struct client_call *call, const Wire__Batch *batch)
{
    struct remote_queue *remote = call->remote;
    uint32_t chosen = NO_PARTITION;
    struct batch_cursor cursor = {.batch = batch};
    for (struct batch_row row; remote->partition_count > 1 && batch_next(&cursor, &row);) {
        struct slice key = row.key.size ? row.key : row.dedup_id;
        if (!key.size)
            continue;
        uint32_t partition = key_partition(key.data, key.size, remote->partition_count);
        if (chosen != NO_PARTITION && chosen != partition)
            return refuse(call, SHARDQ_INVALID,
                          "an atomic batch must go to one partition, but its keys (or dedup ids) "
                          "belong to several; give it one key, or use a queue with one partition");
        chosen = partition;
    }
    return chosen != NO_PARTITION ? chosen : remote->next_enqueue++ % remote->partition_count;
}

/* Whether the request changes the one message that has a seq_id, which each partition may have. */
static bool changes_one_seq(const Wire__Request *request)
{
    const Wire__Selector *selector = NULL;
    if (request->op_case == WIRE__REQUEST__OP_SKIP_SELECTED)
        selector = request->skip_selected;
    else if (request->op_case == WIRE__REQUEST__OP_REDRIVE_SELECTED)
        selector = request->redrive_selected->selector;
    return selector && selector->seq;
}

static uint32_t choose_partition(struct client_call *call)
{
    const struct client_request *asked = &call->asked;
    const Wire__Request *request = asked->request;
    uint32_t count = call->remote->partition_count;
    if (asked->partitions && asked->partitions != count)
        return refuse(call, SHARDQ_NO_QUEUE,
                      "the queue was deleted, and made again with another number of partitions; "
                      "start again");
    if (asked->pinned && asked->partition >= count) {
        call->result.queue_id = 0; /* No partition is asked. */
        return refuse(call, SHARDQ_INVALID,
                      "the queue has no such partition; they are numbered from 0");
    }
    if (asked->pinned)
        return asked->partition;
    if (request->op_case == WIRE__REQUEST__OP_ENQUEUE)
        return batch_partition(call, request->enqueue);
    if (request->op_case == WIRE__REQUEST__OP_SKIP &&
        request->skip->which_case == WIRE__SKIP__WHICH_KEY)
        return key_partition(request->skip->key.data, request->skip->key.len, count);
    if (count > 1 && changes_one_seq(request))
        return refuse(
            call, SHARDQ_INVALID,
            "the queue has several partitions, each with seq_ids of its own; name the partition");
    if (request->op_case != WIRE__REQUEST__OP_SETTLE)
        return EVERY_PARTITION;
    uint64_t index = request->partition - call->remote->id;
    return index < count
               ? (uint32_t)index
               : refuse(call, SHARDQ_STALE,
                        "the receipt is from another queue, or from one that was deleted");
}

static void start_subcall(struct client_call *call, struct subcall *subcall)
{
    const Wire__Request *request = call->asked.request;
    struct remote_partition *partition = &call->remote->partitions[subcall->partition];
    struct exchange *exchange = &subcall->exchange;
    if (call->changed) {
        exchange_prepare(exchange, WIRE__REQUEST__OP_DESCRIBE, call->progress_at);
        exchange->request.version = call->version;
        exchange->until_gone = request->op_case == WIRE__REQUEST__OP_DELETE_QUEUE;
    } else {
        *exchange = (struct exchange){.request = *request,
                                      .outwaits_rate_limit = call->asked.outwaits_rate_limit,
                                      .progress_at = call->progress_at};
        if (request->op_case == WIRE__REQUEST__OP_AWAIT) {
            exchange->op.await = *request->await;
            exchange->request.await = &exchange->op.await;
            exchange->wait_until = call->session->now + MIN(request->await->wait_ms, LIMIT_WAIT_MS);
        } else if (request->op_case == WIRE__REQUEST__OP_READ) {
            exchange->op.read = *request->read;
            exchange->request.read = &exchange->op.read;
            exchange->wait_until = call->session->now + MIN(request->read->wait_ms, LIMIT_WAIT_MS);
        } else if (request->op_case == WIRE__REQUEST__OP_FOLLOW) {
            exchange->op.follow = *request->follow;
            exchange->request.follow = &exchange->op.follow;
            exchange->wait_until =
                call->session->now + MIN(request->follow->wait_ms, LIMIT_WAIT_MS);
        }
    }
    exchange->request.caller = call->asked.caller;
    /* Whoever pins a call to a partition may have calls for the others too. */
    if (operation_is_administrative(&exchange->request) && !call->asked.pinned)
        exchange->request.fanout = call->subcall_count;
    Wire__Request__OpCase op = exchange->request.op_case;
    struct owner_session *owner_session =
        op == WIRE__REQUEST__OP_ENQUEUE ? &partition->enqueues : &partition->others;
    if (operation_of(op)->numbered)
        owner_session_start(call->session, owner_session, exchange);
    else
        route_start(call->session, &partition->route, exchange);
}

void fanout_start(struct client_call *call)
{
    const struct remote_queue *remote = call->remote;
    uint32_t first = choose_partition(call);
    if (first == NO_PARTITION)
        return;
    bool taking = call_op(call) == WIRE__REQUEST__OP_TAKE;
    uint32_t count = 1;
    if (first == EVERY_PARTITION) {
        first = taking ? remote->next_take : 0;
        count = remote->partition_count;
    }
    call->subcalls = calloc(count, sizeof(*call->subcalls));
    if (!call->subcalls) {
        refuse(call, SHARDQ_NO_MEMORY, "out of memory");
        return;
    }
    call->subcall_count = count;
    call->session->needs_pass = true;
    for (uint32_t i = 0; i < count; i++) {
        call->subcalls[i].partition = (first + i) % remote->partition_count;
        if (!taking)
            start_subcall(call, &call->subcalls[i]);
    }
}

/* An owner answers a long search in stretches, so that the client can tell it from a hung one. */
static void continue_find(struct client_call *call, struct subcall *subcall)
{
    struct exchange *exchange = &subcall->exchange;
    if (exchange->state != EXCHANGE_DONE || exchange->status != SHARDQ_OK)
        return;
    const Wire__Messages *found = exchange->answer->response->messages;
    Wire__Find next = *exchange->request.find;
    if (found->n_seq_steps || !found->more || found->through <= next.after_seq)
        return;
    next.after_seq = found->through;
    exchange_drop(call->session, exchange);
    *exchange = (struct exchange){
        .request = *call->asked.request, .op.find = next, .progress_at = call->session->now};
    exchange->request.find = &exchange->op.find;
    route_start(call->session, &call->remote->partitions[subcall->partition].route, exchange);
    call->session->needs_pass = true;
}

/* A handover is only in its partitions' journals, so the node that has changed the queue's record
 * could not refuse that. */
static void warn_if_handed_over(const struct client_call *call)
{
    static char *const warning[] = {"the queue has been handed over to its copy at another site, "
                                    "which this change does not reach; make it there"};
    const struct client_session *session = call->session;
    const struct client_answer *answer = call->subcalls[0].exchange.answer;
    const Wire__PartitionState *state = answer ? answer->response->partition : NULL;
    bool handed_over = false;
    for (size_t i = 0; state && i < state->n_mirrors; i++)
        handed_over |= state->mirrors[i]->handed_over;
    if (!handed_over || !call->result.answers)
        return;
    Wire__Response *changed = (Wire__Response *)call->result.answers->response;
    changed->warnings = (char **)warning;
    changed->n_warnings = 1;
    if (session->warned)
        session->warned(session->warned_context, call->remote->name, *warning);
}

bool fanout_step(struct client_call *call)
{
    for (uint32_t i = 0; call_op(call) == WIRE__REQUEST__OP_FIND && i < call->subcall_count; i++)
        continue_find(call, &call->subcalls[i]);
    for (uint32_t i = 0; i < call->subcall_count; i++)
        if (call->subcalls[i].exchange.state != EXCHANGE_DONE)
            return false;
    if (call->changed && call->subcall_count && call->subcalls[0].exchange.status == SHARDQ_OK)
        warn_if_handed_over(call);
    for (uint32_t i = 0; i < call->subcall_count; i++) {
        struct exchange *exchange = &call->subcalls[i].exchange;
        /* An owner that has dropped the queue has nothing left to confirm. */
        if (!call->changed ||
            (exchange->status != SHARDQ_OK && exchange->status != SHARDQ_NO_QUEUE))
            call_collect(call, exchange, call->subcalls[i].partition);
    }
    /* "Not done" would be untrue of a change that some partitions have made. */
    shardq_status status = call->result.status;
    if (status != SHARDQ_OK && status != SHARDQ_NO_QUEUE && call->result.answers &&
        operation_of(call_op(call))->mutates)
        call->result.status = SHARDQ_OUTCOME_UNKNOWN;
    return true;
}
