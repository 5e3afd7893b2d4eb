#include "client/core/call_runner.h"

#include "client/core/fanout.h"
#include "client/core/state.h"
#include "client/core/take_scheduler.h"
#include "proto/batch.h"
#include "proto/binary.h"
#include "proto/operations.h"

static void stop_exchanges(struct client_call *call)
{
    exchange_drop(call->session, &call->exchange);
    for (uint32_t i = 0; i < call->subcall_count; i++) {
        exchange_drop(call->session, &call->subcalls[i].exchange);
        owner_session_leave(call->session, &call->subcalls[i].exchange);
    }
    free(call->subcalls);
    call->subcalls = NULL;
    call->subcall_count = 0;
    if (call->using_partitions)
        call->remote->users--;
    if (call->looking_for_all)
        call->remote->looking = false;
    call->using_partitions = call->looking_for_all = false;
    call->session->needs_pass = true;
}

static void finish(struct client_call *call)
{
    struct client_session *session = call->session;
    stop_exchanges(call);
    if (call->remote)
        remote_queue_release(session, call->remote);
    call->remote = NULL;
    if (call->changed && call->result.status != SHARDQ_OK) {
        char cause[ERROR_BYTES - 64];
        (void)snprintf(cause, sizeof(cause), "%.*s", (int)sizeof(cause) - 1, call->error);
        (void)snprintf(call->error, sizeof(call->error),
                       "the change is recorded, but may not be in force yet: %s", cause);
        call->result.status = SHARDQ_OUTCOME_UNKNOWN;
    }
    DL_DELETE(session->calls, call);
    DL_APPEND(session->finished, call);
    call->state = CALL_FINISHED;
}

/* ---- Asking any node */

static void ask_any_node(struct client_call *call)
{
    struct exchange *exchange = &call->exchange;
    *exchange =
        (struct exchange){.request = *call->asked.request, .progress_at = call->progress_at};
    exchange->request.caller = call->asked.caller;
    if (call_op(call) == WIRE__REQUEST__OP_DELETE_QUEUE) {
        exchange->op.delete_queue = *exchange->request.delete_queue;
        exchange->op.delete_queue.id = call->remote->id;
        exchange->request.delete_queue = &exchange->op.delete_queue;
    }
    route_start(call->session, &call->session->any_node, exchange);
    call->state = CALL_ASKING;
}

static void run(struct client_call *call)
{
    fanout_start(call);
    call->state = CALL_RUNNING;
    if (!call->subcalls)
        finish(call);
}

static void learn(struct client_call *call, const Wire__Queue *queue)
{
    if (remote_queue_learn(call->session, call->remote, queue) != SHARDQ_OK)
        call_note_failure(call, SHARDQ_NO_MEMORY, "out of memory");
}

static void asked_any_node(struct client_call *call)
{
    bool deleting = call_op(call) == WIRE__REQUEST__OP_DELETE_QUEUE;
    /* A repeated deletion finds no queue if an earlier attempt removed it. */
    if (deleting && call->exchange.status == SHARDQ_NO_QUEUE && exchange_in_doubt(&call->exchange))
        call->exchange.status = SHARDQ_OK;
    call_collect(call, &call->exchange, 0);
    const struct operation *operation = operation_of(call_op(call));
    bool shows_queue = operation->result == WIRE__RESPONSE__RESULT_QUEUE;
    if (call->result.status != SHARDQ_OK || !call->remote || !(deleting || shows_queue)) {
        finish(call);
    } else if (deleting) {
        call->changed = call->remote->gone = true;
        run(call);
    } else {
        const Wire__Queue *queue = call->result.answers->response->queue;
        call->changed = operation->awaits_owners;
        call->version = queue->version;
        call->result.queue_id = queue->id;
        call->state = CALL_RESOLVING;
        learn(call, queue);
        if (call->result.status != SHARDQ_OK || !call->changed)
            finish(call);
    }
}

/* ---- Finding the queue */

static void look_up(struct client_call *call)
{
    struct client_session *session = call->session;
    struct remote_queue *remote = call->remote;
    struct exchange *exchange = &call->exchange;
    exchange_prepare(exchange, WIRE__REQUEST__OP_LOOKUP, call->progress_at);
    exchange->request.caller = call->asked.caller;
    exchange->op.lookup.name = binary_of(slice_of_text(remote->name));
    exchange->op.lookup.create =
        call_op(call) == WIRE__REQUEST__OP_ENQUEUE && !call->asked.existing;
    /* A node that lags may go on naming a queue that its owner knows to be gone. */
    if (call->lookups++)
        exchange->retry_at = session->now + retry_pause_ms(call->lookups);
    route_start(session, &session->any_node, exchange);
    if (!remote->looking)
        remote->looking = call->looking_for_all = true;
    call->state = CALL_LOOKING_UP;
}

/* The enqueues that were started after one that failed, and have yet to reach its partition, must
 * not overtake it. */
static void fail_later_enqueues(const struct client_call *failed)
{
    shardq_status status = failed->result.status;
    if (status == SHARDQ_OK || call_op(failed) != WIRE__REQUEST__OP_ENQUEUE)
        return;
    for (struct client_call *call = failed->next; call; call = call->next)
        if (call->remote == failed->remote && call->state <= CALL_LOOKING_UP &&
            call_op(call) == WIRE__REQUEST__OP_ENQUEUE)
            call_note_failure(call, status == SHARDQ_OUTCOME_UNKNOWN ? SHARDQ_UNAVAILABLE : status,
                              failed->error);
}

static void looked_up(struct client_call *call)
{
    const struct exchange *exchange = &call->exchange;
    if (exchange->status == SHARDQ_OK)
        learn(call, exchange->answer->response->queue);
    else if (exchange->status != SHARDQ_NO_QUEUE || !call->changed)
        call_note_failure(call, exchange->status, exchange->error);
    call->remote->gone |= exchange->status == SHARDQ_NO_QUEUE;
    fail_later_enqueues(call);
    if (exchange->status != SHARDQ_OK) {
        finish(call);
        return;
    }
    if (call->lookups == 1)
        call->progress_at = call->session->now;
    stop_exchanges(call);
    call->needs_lookup = false;
    call->state = CALL_RESOLVING;
}

/* Whether the call can go by what is known of its queue. A receipt that matches no known partition
 * may be of a newer queue with the same name, and so may a partition's index, so the queue is
 * looked up once more. */
static bool queue_is_known(const struct client_call *call)
{
    const struct remote_queue *remote = call->remote;
    if (!remote->partitions || remote->gone || call->needs_lookup)
        return false;
    if (call->asked.pinned && call->asked.partition >= remote->partition_count && !call->lookups)
        return false;
    return call_op(call) != WIRE__REQUEST__OP_SETTLE || call->lookups ||
           call->asked.request->partition - remote->id < remote->partition_count;
}

/* Another call, such as a plain look-up, may find the queue while an enqueue is still looking for
 * it. The enqueues behind that one must not overtake it then. */
static bool follows_one_that_looks(const struct client_call *call)
{
    if (!call->remote->looking || !operation_of(call_op(call))->appends)
        return false;
    for (const struct client_call *other = call->session->calls; other != call; other = other->next)
        if (other->remote == call->remote && other->state == CALL_LOOKING_UP &&
            operation_of(call_op(other))->appends)
            return true;
    return false;
}

static void resolve(struct client_call *call)
{
    struct remote_queue *remote = call->remote;
    if (call->result.status != SHARDQ_OK) {
        finish(call);
    } else if (!queue_is_known(call)) {
        if (!remote->looking && !(remote->gone && remote->users))
            look_up(call);
    } else if (call->changed && call->result.queue_id != remote->id) {
        finish(call); /* the queue that was changed has been deleted since */
    } else if (!follows_one_that_looks(call)) {
        remote->users++;
        call->using_partitions = true;
        call->result.queue_id = remote->id;
        if (call_op(call) == WIRE__REQUEST__OP_DELETE_QUEUE)
            ask_any_node(call);
        else
            run(call);
    }
}

static void fanout_ended(struct client_call *call)
{
    if (call->result.status != SHARDQ_NO_QUEUE) {
        fail_later_enqueues(call);
        finish(call);
        return;
    }
    call->remote->gone = true;
    call->result.status = SHARDQ_OK;
    call->error[0] = '\0';
    if (call->changed || call->taken) {
        finish(call);
        return;
    }
    stop_exchanges(call);
    call_drop_answers(call);
    call->state = CALL_RESOLVING;
}

static void advance(struct client_call *call)
{
    bool taking = call_op(call) == WIRE__REQUEST__OP_TAKE;
    if (call->state == CALL_RUNNING) {
        if (taking ? take_scheduler_step(call) : fanout_step(call))
            fanout_ended(call);
    } else if (taking && call->cut_short) {
        call_note_failure(call, SHARDQ_INTERRUPTED, "interrupted");
        finish(call);
    } else if (call->exchange.state == EXCHANGE_DONE) {
        if (call->state == CALL_LOOKING_UP)
            looked_up(call);
        else
            asked_any_node(call);
    }
}

void call_runner_step(struct client_session *session)
{
    struct client_call *call, *next;
    DL_FOREACH_SAFE (session->calls, call, next)
        advance(call);
    DL_FOREACH_SAFE (session->calls, call, next)
        if (call->state == CALL_RESOLVING)
            resolve(call);
}

void call_runner_abandon(struct client_session *session, const char *why)
{
    while (session->calls) {
        call_note_failure(session->calls, SHARDQ_OUTCOME_UNKNOWN, why);
        call_drop_answers(session->calls);
        finish(session->calls);
    }
}

/* ---- Starting and freeing */

/* Returns whether the call needs a remote_queue, and if so gives its name. */
static bool queue_named(const struct client_request *asked, struct slice *name)
{
    const Wire__Request *request = asked->request;
    enum operation_scope scope = operation_of(request->op_case)->scope;
    *name = scope == SCOPE_PARTITION ? slice_of_text(asked->queue ? asked->queue : "")
                                     : binary_slice(operation_queue_name(request));
    /* An import makes all its queues before it fills any, so their routes are not kept yet. */
    return scope == SCOPE_PARTITION ||
           (scope == SCOPE_NAMED_QUEUE && request->op_case != WIRE__REQUEST__OP_IMPORT_QUEUE);
}

/* A bad request is refused here, because its refusal by an owner would also fail the enqueues that
 * are behind it. */
static void check(struct client_call *call)
{
    const Wire__Request *request = call->asked.request;
    const char *error;
    Wire__Status status = request->op_case == WIRE__REQUEST__OP_ENQUEUE
                              ? batch_check(request->enqueue, &error)
                              : WIRE__STATUS__OK;
    if (status != WIRE__STATUS__OK)
        call_note_failure(
            call, status == WIRE__STATUS__TOO_LARGE ? SHARDQ_TOO_LARGE : SHARDQ_INVALID, error);
    if (request->group.len && !name_valid(request->group.data, request->group.len))
        call_note_failure(call, SHARDQ_INVALID, "a group's name must be " NAME_RULE);

    struct slice name;
    if (!queue_named(&call->asked, &name))
        return;
    if (!name_valid(name.data, name.size)) {
        call_note_failure(call, SHARDQ_INVALID, "a queue's name must be " NAME_RULE);
        return;
    }
    char text[LIMIT_NAME_BYTES + 1] = "";
    memcpy(text, name.data, name.size);
    call->remote = remote_queue_hold(call->session, text);
    if (!call->remote)
        call_note_failure(call, SHARDQ_NO_MEMORY, "out of memory");
}

static bool copy_request(struct client_call *call)
{
    struct frame *frame = frame_encode(&call->asked.request->base);
    if (!frame)
        return false;
    struct slice encoded = frame_message(frame);
    call->asked.request =
        arena_decode(&call->arena, &wire__request__descriptor, encoded.data, encoded.size);
    free(frame);
    return call->asked.request != NULL;
}

struct client_call *client_call_start(struct client_session *session, uint64_t now_ms,
                                      const struct client_request *request)
{
    client_session_set_time(session, now_ms);
    struct client_call *call = calloc(1, sizeof(*call));
    if (!call)
        return NULL;
    call->session = session;
    call->asked = *request;
    if (!request->borrowed && !copy_request(call)) {
        arena_free(&call->arena);
        free(call);
        return NULL;
    }
    call->result = (struct client_result){.tag = request->tag, .error = call->error};
    call->progress_at = session->now;
    DL_APPEND(session->calls, call);

    Wire__Request__OpCase op = call_op(call);
    if (op == WIRE__REQUEST__OP_TAKE) {
        uint64_t wait_ms = MAX(request->wait_ms, request->request->take->wait_ms);
        call->wait_until = session->now + MIN(wait_ms, NEVER - session->now);
    }
    check(call);
    call->needs_lookup = op == WIRE__REQUEST__OP_DELETE_QUEUE;
    if (call->result.status != SHARDQ_OK)
        finish(call);
    else if (operation_of(op)->scope != SCOPE_PARTITION && !call->needs_lookup)
        ask_any_node(call);
    return call;
}

void client_call_cut_short(struct client_call *call)
{
    call->cut_short = true;
}

const struct client_result *client_call_result(const struct client_call *call)
{
    return call->state >= CALL_FINISHED ? &call->result : NULL;
}

struct client_call *client_session_unfinished(const struct client_session *session)
{
    return session->calls;
}

struct client_call *client_session_finished(struct client_session *session)
{
    struct client_call *call = session->finished;
    if (call) {
        DL_DELETE(session->finished, call);
        DL_APPEND(session->collected, call);
        call->state = CALL_COLLECTED;
    }
    return call;
}

void client_call_free(struct client_call *call)
{
    if (!call)
        return;
    if (call->state < CALL_FINISHED)
        finish(call);
    if (call->state == CALL_FINISHED)
        DL_DELETE(call->session->finished, call);
    else
        DL_DELETE(call->session->collected, call);
    call_drop_answers(call);
    arena_free(&call->arena);
    free(call);
}
