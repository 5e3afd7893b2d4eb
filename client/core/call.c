/* A call's life: it finds its queue, runs on a node or on partitions, and finishes with a result.
 *
 * Calls leave CALL_RESOLVING in the order they were started, which is what keeps enqueues in order.
 * A call that a partition answers with NO_QUEUE goes back there, and the name is looked up afresh
 * once no call is left on the old queue. */
#include "client/core/core.h"

#include "proto/batch.h"
#include "proto/binary.h"

static Wire__Request__OpCase op_of(const struct client_call *call)
{
    return call->asked.request->op_case;
}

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

static void drop_answers(struct client_call *call)
{
    while (call->result.answers) {
        struct client_answer *answer = call->result.answers;
        call->result.answers = answer->next;
        client_answer_free(answer);
    }
}

static void stop_exchanges(struct client_call *call)
{
    exchange_drop(call->session, &call->exchange);
    for (uint32_t i = 0; i < call->leg_count; i++)
        exchange_drop(call->session, &call->legs[i].exchange);
    free(call->legs);
    call->legs = NULL;
    call->leg_count = 0;
    if (call->using_listing)
        call->listing->users--;
    if (call->looking_for_all)
        call->listing->looking = false;
    call->using_listing = call->looking_for_all = false;
    call->session->stirred = true;
}

static void finish(struct client_call *call)
{
    struct client_session *session = call->session;
    stop_exchanges(call);
    if (call->listing)
        listing_release(session, call->listing);
    call->listing = NULL;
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

static void fail(struct client_call *call, shardq_status status, const char *error)
{
    call_note_failure(call, status, error);
    finish(call);
}

/* ---- Asking any node */

static void ask_any_node(struct client_call *call)
{
    struct exchange *exchange = &call->exchange;
    *exchange = (struct exchange){.request = *call->asked.request,
                                  .path = &call->session->anywhere,
                                  .progress_at = call->progress_at};
    if (op_of(call) == WIRE__REQUEST__OP_DELETE_QUEUE) {
        exchange->op.delete_queue = *exchange->request.delete_queue;
        exchange->op.delete_queue.id = call->listing->id;
        exchange->request.delete_queue = &exchange->op.delete_queue;
    }
    exchange_start(call->session, exchange);
    call->state = CALL_ASKING;
}

static void run(struct client_call *call)
{
    fanout_start(call);
    call->state = CALL_RUNNING;
    if (!call->legs)
        finish(call);
}

static void learn(struct client_call *call, const Wire__Queue *queue)
{
    if (listing_learn(call->session, call->listing, queue) != SHARDQ_OK)
        call_note_failure(call, SHARDQ_NO_MEMORY, "out of memory");
}

static void asked_any_node(struct client_call *call)
{
    bool deleting = op_of(call) == WIRE__REQUEST__OP_DELETE_QUEUE;
    if (deleting && call->exchange.status == SHARDQ_NO_QUEUE && call->exchange.may_have_run)
        call->exchange.status = SHARDQ_OK;
    call_collect(call, &call->exchange, 0);
    if (call->result.status != SHARDQ_OK || !call->listing) {
        finish(call);
    } else if (deleting) {
        call->changed = call->listing->gone = true;
        run(call);
    } else {
        const Wire__Queue *queue = call->result.answers->response->queue;
        call->changed = op_of(call) != WIRE__REQUEST__OP_LOOKUP &&
                        op_of(call) != WIRE__REQUEST__OP_CREATE_QUEUE;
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
    struct listing *listing = call->listing;
    struct exchange *exchange = &call->exchange;
    exchange_prepare(exchange, &session->anywhere, WIRE__REQUEST__OP_LOOKUP, call->progress_at);
    exchange->op.lookup.name = binary_of(slice_of_text(listing->name));
    exchange->op.lookup.create = op_of(call) == WIRE__REQUEST__OP_ENQUEUE && !call->asked.existing;
    /* A node that lags may go on naming a queue that its owner knows to be gone. */
    if (call->lookups++)
        exchange->retry_at = session->now + retry_pause_ms(call->lookups);
    exchange_start(session, exchange);
    if (!listing->looking)
        listing->looking = call->looking_for_all = true;
    call->state = CALL_LOOKING_UP;
}

/* The enqueues that were started after one that failed, and have yet to reach its lane, must not
 * overtake it. */
static void fail_later_enqueues(const struct client_call *failed)
{
    shardq_status status = failed->result.status;
    if (status == SHARDQ_OK || op_of(failed) != WIRE__REQUEST__OP_ENQUEUE)
        return;
    for (struct client_call *call = failed->next; call; call = call->next)
        if (call->listing == failed->listing && call->state <= CALL_LOOKING_UP &&
            op_of(call) == WIRE__REQUEST__OP_ENQUEUE)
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
    call->listing->gone |= exchange->status == SHARDQ_NO_QUEUE;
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

/* A receipt may be of a newer queue than the one that is listed. */
static bool listing_suits(const struct client_call *call)
{
    const struct listing *listing = call->listing;
    if (!listing->partitions || listing->gone || call->needs_lookup)
        return false;
    return op_of(call) != WIRE__REQUEST__OP_SETTLE || call->lookups ||
           call->asked.request->partition - listing->id < listing->partition_count;
}

static void resolve(struct client_call *call)
{
    struct listing *listing = call->listing;
    if (call->result.status != SHARDQ_OK) {
        finish(call);
    } else if (!listing_suits(call)) {
        if (!listing->looking && !(listing->gone && listing->users))
            look_up(call);
    } else if (call->changed && call->result.queue_id != listing->id) {
        finish(call); /* the queue that was changed has been deleted since */
    } else {
        listing->users++;
        call->using_listing = true;
        call->result.queue_id = listing->id;
        if (op_of(call) == WIRE__REQUEST__OP_DELETE_QUEUE)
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
    call->listing->gone = true;
    call->result.status = SHARDQ_OK;
    call->error[0] = '\0';
    if (call->changed || call->taken) {
        finish(call);
        return;
    }
    stop_exchanges(call);
    drop_answers(call);
    call->state = CALL_RESOLVING;
}

static void advance(struct client_call *call)
{
    bool taking = op_of(call) == WIRE__REQUEST__OP_TAKE;
    if (call->state == CALL_RUNNING) {
        if (taking ? take_scheduler_step(call) : fanout_step(call))
            fanout_ended(call);
    } else if (taking && call->cut_short) {
        fail(call, SHARDQ_INTERRUPTED, "interrupted");
    } else if (call->exchange.state == EXCHANGE_DONE) {
        if (call->state == CALL_LOOKING_UP)
            looked_up(call);
        else
            asked_any_node(call);
    }
}

void calls_step(struct client_session *session)
{
    struct client_call *call, *next;
    DL_FOREACH_SAFE (session->calls, call, next)
        advance(call);
    DL_FOREACH_SAFE (session->calls, call, next)
        if (call->state == CALL_RESOLVING)
            resolve(call);
}

/* ---- Starting and freeing */

/* False for a request that is about no one queue. */
static bool queue_named(const struct client_request *asked, struct slice *name)
{
    const Wire__Request *request = asked->request;
    switch (request->op_case) {
    case WIRE__REQUEST__OP_LOOKUP:
        *name = binary_slice(request->lookup->name);
        return true;
    case WIRE__REQUEST__OP_CREATE_QUEUE:
    case WIRE__REQUEST__OP_UPDATE_QUEUE:
        *name = binary_slice(request->create_queue->name);
        return true;
    case WIRE__REQUEST__OP_DELETE_QUEUE:
        *name = binary_slice(request->delete_queue->name);
        return true;
    case WIRE__REQUEST__OP_CREATE_GROUP:
    case WIRE__REQUEST__OP_DELETE_GROUP:
        *name = binary_slice(request->create_group->queue);
        return true;
    default:
        *name = slice_of_text(asked->queue ? asked->queue : "");
        return request->op_case >= WIRE__REQUEST__OP_OPEN_SESSION;
    }
}

/* What is checked here never reaches a lane, where its refusal would fail the enqueues behind. */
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
    call->listing = listing_hold(call->session, text);
    if (!call->listing)
        call_note_failure(call, SHARDQ_NO_MEMORY, "out of memory");
}

static bool copy_request(struct client_call *call)
{
    struct frame *frame = frame_encode(&call->asked.request->base);
    if (!frame)
        return false;
    call->asked.request =
        arena_decode(&call->arena, &wire__request__descriptor, frame->data + FRAME_PREFIX_BYTES,
                     frame->size - FRAME_PREFIX_BYTES);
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

    Wire__Request__OpCase op = op_of(call);
    if (op == WIRE__REQUEST__OP_TAKE) {
        uint64_t wait_ms = MAX(request->wait_ms, request->request->take->wait_ms);
        call->wait_until = session->now + MIN(wait_ms, NEVER - session->now);
    }
    check(call);
    call->needs_lookup = op == WIRE__REQUEST__OP_DELETE_QUEUE;
    if (call->result.status != SHARDQ_OK)
        finish(call);
    else if (op < WIRE__REQUEST__OP_OPEN_SESSION && !call->needs_lookup)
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
    drop_answers(call);
    arena_free(&call->arena);
    free(call);
}
