#include "partition/idempotency.h"

#include "journal/changes.h"
#include "journal/seqs.h"
#include "partition/handlers.h"

enum {
    EXPIRIES_PER_STEP = 4096,
    PRODUCER_IDLE_MS = 24 * 3600 * 1000,
    LEAST_PRODUCER_IDLE_MS = 15 * 60 * 1000,
    SESSION_COUNTER_BITS = 32,
    GUARANTEED_ANSWERS = 4, /* what a session may leave unsettled when their memory is full */
};

static bool sessions_are_full(const struct partition_state *self)
{
    return self->env->session_bytes > self->env->session_limit_bytes;
}

struct session_state *idempotency_session_of(const struct partition_state *self,
                                             const struct call *call)
{
    struct session_state *session = sessions_find(&self->sessions, call->request->session);
    return session && !(session->id & PRODUCER_SESSION_BIT) &&
                   session->access_key == call->access_key
               ? session
               : NULL;
}

/* Producers never close their sessions, so they are kept from crowding out the clients that do. */
bool idempotency_check_room(struct partition_state *self, struct task *task)
{
    if (task->request->op_case == WIRE__REQUEST__OP_PRODUCE &&
        self->env->session_bytes > self->env->session_limit_bytes / 4 * 3) {
        state_hold(self, WIRE__HOLD__HOLD_SESSIONS);
        task_fail(self, task, WIRE__STATUS__FULL,
                  "the node has no room for another idempotent producer; reuse producers, wait 15 "
                  "minutes for silent ones to expire, or raise --max-memory");
    } else if (sessions_are_full(self) || self->sessions.opened == UINT32_MAX) {
        state_hold(self, WIRE__HOLD__HOLD_SESSIONS);
        task_fail(self, task, WIRE__STATUS__FULL,
                  "the node has no room for another session; close idle clients, wait 5 minutes "
                  "for abandoned ones to expire, or raise --max-memory");
    }
    return !task->concluded;
}

void handle_open_session(struct partition_state *self, struct task *task)
{
    if (!idempotency_check_room(self, task))
        return;
    struct slice client = binary_slice(task->request->open_session->client);
    client.size = lesser(client.size, LIMIT_NAME_BYTES);
    uint64_t id = ledger_term(self->ledger) << SESSION_COUNTER_BITS | ++self->sessions.opened;
    change_record(self, &(Journal__Change)CHANGE(SESSION_OPENED, .session = id,
                                                 .client = binary_of(client),
                                                 .access_key = task->call->access_key));
    task->response.result_case = WIRE__RESPONSE__RESULT_SESSION;
    task->response.session = id;
    task_wrote(self, task);
}

void handle_close_session(struct partition_state *self, struct task *task)
{
    uint64_t id = task->request->session;
    if (!idempotency_session_of(self, task->call)) {
        task_looked(self, task);
        return;
    }
    if (!task->call->abandoned && task_follows_enqueue(task))
        return;
    change_record(self, &(Journal__Change)CHANGE(SESSION_CLOSED, .session = id));
    task_wrote(self, task);
}

/* A producer's session lasts longer, because one that is forgotten cannot refuse a repeat. */
static bool outlasts_silence(const struct partition_state *self, struct session_state *session)
{
    bool short_of_room = self->env->session_bytes > self->env->session_limit_bytes / 2;
    uint64_t silence_ms = (uint64_t)++session->idle_periods * SESSION_IDLE_MS;
    return session->id & PRODUCER_SESSION_BIT &&
           silence_ms < (short_of_room ? LEAST_PRODUCER_IDLE_MS : PRODUCER_IDLE_MS);
}

void idempotency_expire_sessions(struct partition_state *self)
{
    size_t closed = 0;
    for (struct session_state *session; (session = self->sessions.quietest);) {
        if (session->heard_ms + SESSION_IDLE_MS > self->now.steady_ms ||
            ++closed > EXPIRIES_PER_STEP) {
            state_wake(self, greater(session->heard_ms + SESSION_IDLE_MS, self->now.steady_ms));
            return;
        }
        if (outlasts_silence(self, session))
            sessions_hear(&self->sessions, session, self->now.steady_ms);
        else
            change_record(self, &(Journal__Change)CHANGE(SESSION_CLOSED, .session = session->id));
    }
}

void idempotency_fail_forgotten(struct partition_state *self, struct task *task)
{
    task_fail(self, task, WIRE__STATUS__NO_SESSION,
              "the owner no longer remembers this session or request, so the outcome of an earlier "
              "attempt is unknown");
}

/* A journalled answer keeps its messages from being trimmed, so settling it is journalled too. */
static void settle(struct partition_state *self, const Wire__Request *request,
                   struct answers *answers)
{
    bool journalled = false;
    VECTOR_EACH (kept, &answers->kept) {
        if (kept->number > request->settled)
            break;
        journalled |= kept->journalled;
    }
    if (journalled && request->op_case != WIRE__REQUEST__OP_ENQUEUE)
        change_record(self, &(Journal__Change)CHANGE(SETTLED, .session = request->session,
                                                     .settled = request->settled));
    answers_settle(&self->sessions, answers, request->settled);
}

struct session_state *idempotency_admit(struct partition_state *self, struct task *task)
{
    const Wire__Request *request = task->request;
    struct session_state *session = idempotency_session_of(self, task->call);
    if (!session) {
        idempotency_fail_forgotten(self, task);
        return NULL;
    }
    if (request->number <= request->settled ||
        request->number - request->settled > LIMIT_UNSETTLED) {
        task_fail(self, task, WIRE__STATUS__INVALID,
                  "a request's number must be 1 to %d above `settled`", LIMIT_UNSETTLED);
        return NULL;
    }
    struct answers *answers =
        request->op_case == WIRE__REQUEST__OP_ENQUEUE ? &session->enqueues : &session->others;
    if (request->settled > answers->settled)
        settle(self, request, answers);
    if (request->number <= answers->settled)
        idempotency_fail_forgotten(self, task);
    else if (sessions_are_full(self) && answers->kept.count >= GUARANTEED_ANSWERS &&
             request->number > answers_highest(answers))
        task_fail(self, task, WIRE__STATUS__BUSY, "the node has no room for more answers");
    return task->concluded ? NULL : session;
}

static void set_first_deliveries(struct task *task, const struct group *group,
                                 Wire__Messages *messages)
{
    messages->n_first_deliveries_ms = messages->n_seq_steps;
    messages->first_deliveries_ms = task_allocate(task, messages->n_seq_steps, sizeof(uint64_t));
    uint64_t seq = 0;
    for (size_t i = 0; i < messages->n_seq_steps; i++) {
        seq += messages->seq_steps[i];
        const struct delivery *delivery = group_delivery(group, seq);
        messages->first_deliveries_ms[i] = delivery ? delivery->first_at_ms : 0;
    }
}

void idempotency_set_messages(const struct partition_state *self, struct task *task,
                              const Journal__Answer *answer)
{
    Wire__Messages *messages = task_set_messages(task);
    messages->delivery = answer->delivery;
    messages->lease_ms = answer->lease_ms;
    messages->more = answer->more;
    const struct group *group = state_group(self, answer->group);
    if (group && task->request->take->first_deliveries)
        set_first_deliveries(task, group, messages);
}

static void repeat_take(struct partition_state *self, struct task *task,
                        const Journal__Answer *answer)
{
    if (!task->reply && answer->n_seqs && !reply_may_begin(self))
        return;
    if (!task->reply)
        task->reply = reply_create(answer->group, seqs_decode(answer->seqs, answer->n_seqs), 0);
    switch (reply_fill(self, task->reply)) {
    case FILLED:
        for (size_t i = 0; i < answer->n_earlier_deliveries; i++)
            VECTOR_PUSH(&task->reply->earlier_deliveries, answer->earlier_deliveries[i]);
        idempotency_set_messages(self, task, answer);
        task_looked(self, task);
        break;
    case FILL_DAMAGED:
        task_fail_damaged(self, task, task->reply->passed + 1);
        break;
    case FILL_TRIMMED:
        idempotency_fail_forgotten(self, task);
        break;
    case FILL_WAITING:
        break;
    }
}

static void repeat(struct partition_state *self, struct task *task, const struct kept_answer *kept)
{
    if (!task->first_answer) {
        task_start_over(self, task);
        task->first_answer = answer_decode(&task->arena, kept);
    }
    const Journal__Answer *answer = task->first_answer;
    if (answer->refusal) {
        task_fail(self, task, answer->refusal, "%s", answer->error);
    } else if (task->request->op_case == WIRE__REQUEST__OP_TAKE) {
        repeat_take(self, task, answer);
    } else {
        task_set_count(task, answer->count);
        task_looked(self, task);
    }
}

static void remember_in_memory(struct partition_state *self, const struct task *task,
                               struct answers *answers)
{
    Journal__Answer answer = JOURNAL__ANSWER__INIT;
    answer.refusal = task->response.status;
    answer.error = task->response.error;
    ProtobufCBinaryData encoded = answer_encode(&answer);
    answers_keep(&self->sessions, answers, task->request->number, binary_slice(encoded), false);
    free(encoded.data);
}

void idempotency_run(struct partition_state *self, struct task *task, task_handler *handler)
{
    struct session_state *session = idempotency_admit(self, task);
    if (!session)
        return;
    const struct kept_answer *kept = answers_find(&session->others, task->request->number);
    if (kept) {
        repeat(self, task, kept);
        return;
    }
    handler(self, task);
    if (task->concluded && task->response.status != WIRE__STATUS__BUSY &&
        !answers_find(&session->others, task->request->number))
        remember_in_memory(self, task, &session->others);
}

void idempotency_conclude(struct partition_state *self, struct task *task,
                          const Journal__Answer *answer)
{
    const Wire__Request *request = task->request;
    Journal__Change change =
        CHANGE(ANSWERED, .session = request->session, .settled = request->settled,
               .number = request->number, .answer = answer_encode(answer));
    change_record(self, &change);
    free(change.answer.data);
    task_wrote(self, task);
}

void idempotency_conclude_count(struct partition_state *self, struct task *task, uint64_t count)
{
    Journal__Answer answer = JOURNAL__ANSWER__INIT;
    answer.count = count;
    task_set_count(task, count);
    idempotency_conclude(self, task, &answer);
}
