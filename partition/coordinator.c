/* A coordinator's life, and the order of one step.
 *
 * A step first lets time pass: leases lapse and messages expire. It then runs the requests in their
 * order of arrival, does the background work, and writes all that it changed to the journal as one
 * batch. Last it answers the requests whose writes have committed, which are mostly those of
 * earlier steps. */
#include "partition/coordinator.h"

#include "consumer/clock_correction.h"
#include "consumer/expiry.h"
#include "consumer/foreign.h"
#include "consumer/horizon.h"
#include "consumer/indexing.h"
#include "consumer/order.h"
#include "consumer/pacing.h"
#include "consumer/quota.h"
#include "consumer/stats.h"
#include "consumer/timers.h"
#include "consumer/transfer.h"
#include "journal/changes.h"
#include "journal/loading.h"
#include "journal/producer_state.h"
#include "journal/salvage.h"
#include "journal/snapshot.h"
#include "journal/trimming.h"
#include "journal/upkeep.h"
#include "partition/handlers.h"
#include "partition/idempotency.h"
#include "partition/mirror/copy.h"
#include "partition/mirror/refusal.h"
#include "partition/mirror/source.h"
#include "proto/operations.h"
#include "proto/part.h"

#include <utlist.h>

enum {
    FIRST_GROUP_ID = 1,
    IMPORTING_RETRY_MS = 100,
};

struct coordinator {
    struct partition_state state;
    struct task *running;   /* in order of arrival */
    struct task *concluded; /* their answers wait for commits */
    bool reconfigured;      /* the next step is to follow the queue's record */
    bool knows_groups;      /* also those that the journal has never heard of */
};

#define HANDLER_ROW(op, function) [WIRE__REQUEST__OP_##op] = (function),
static task_handler *const handlers[] = {PARTITION_HANDLERS(HANDLER_ROW)};

struct coordinator *coordinator_create(struct coordinator_env *env, struct ledger *ledger,
                                       uint64_t partition, const Wire__Queue *queue)
{
    struct coordinator *self = NEW(struct coordinator);
    state_init(&self->state, env, ledger, partition);
    coordinator_configure(self, queue);
    return self;
}

static void dismiss_all(struct partition_state *state, struct task *tasks)
{
    while (tasks) {
        struct task *task = tasks;
        tasks = task->next;
        task_dismiss(state, task, WIRE__STATUS__MOVED);
    }
}

void coordinator_destroy(struct coordinator *self)
{
    dismiss_all(&self->state, self->concluded);
    dismiss_all(&self->state, self->running);
    state_free(&self->state);
    free(self);
}

void coordinator_configure(struct coordinator *self, const Wire__Queue *queue)
{
    static const Wire__Settings defaults = WIRE__SETTINGS__INIT;
    self->state.queue = queue;
    self->state.settings = queue->settings ? queue->settings : &defaults;
    self->reconfigured = true;
}

bool coordinator_ready(const struct coordinator *self)
{
    return self->state.loading.stage == LOADED;
}

const char *coordinator_problem(const struct coordinator *self)
{
    return self->state.loading.problem;
}

bool coordinator_too_old(const struct coordinator *self)
{
    return self->state.loading.too_old;
}

bool coordinator_yields(const struct coordinator *self)
{
    return self->state.yielding;
}

void coordinator_salvage(struct coordinator *self, struct accepted_loss loss)
{
    if (log_commit(self->state.journal.log) <= loss.journal_end)
        salvage_begin(&self->state, loss);
}

void coordinator_call(struct coordinator *self, struct instant now, struct call *call)
{
    INVARIANT(coordinator_ready(self));
    struct session_state *session = idempotency_session_of(&self->state, call);
    if (session)
        sessions_hear(&self->state.sessions, session, now.steady_ms);
    struct task *task = task_create(call, now);
    DL_APPEND(self->running, task);
}

void coordinator_transferred(struct coordinator *self, uint64_t number, Wire__Status status,
                             uint64_t target_tail)
{
    struct transfer *transfer = &self->state.transfer;
    if (!coordinator_ready(self) || !transfer->letters.count || number != transfer->number)
        return;
    transfer->refused |= status == WIRE__STATUS__FULL;
    if (status == WIRE__STATUS__OK)
        transfer_note_arrival(&self->state, target_tail);
    if (status == WIRE__STATUS__OK || status == WIRE__STATUS__NO_QUEUE)
        transfer_end(&self->state, status == WIRE__STATUS__OK);
}

void coordinator_stats(const struct coordinator *self, uint32_t group_id, struct instant now,
                       struct arena *arena, Wire__GroupStats *stats)
{
    stats_of_group(&self->state, group_id, now, arena, stats);
}

uint32_t coordinator_holds(const struct coordinator *self, struct instant now)
{
    return stats_holds(&self->state, now.steady_ms);
}

uint32_t coordinator_mirror_statuses(const struct coordinator *self, struct instant now)
{
    return stats_mirror_statuses(&self->state, now);
}

/* A new group needs no journal entry: nothing is dropped until it has made a change of its own. */
static void add_group(struct partition_state *state, uint32_t id)
{
    struct group *group = state_group_or_new(state, id);
    /* The first group is as old as its queue, so it has seen every redriven message arrive. */
    if (id != FIRST_GROUP_ID)
        foreign_begin(state, group, 0);
}

/* This node's catalog may lag behind what an earlier owner acted on. A group that the queue's
 * record lacks counts as deleted only if the record is at least as new as that. */
static void follow_queue(struct coordinator *self)
{
    struct partition_state *state = &self->state;
    const Wire__Queue *queue = state->queue;
    bool current = queue->version >= state->journal.queue_version;
    if (current)
        state->journal.queue_version = queue->version;
    state->retention = (struct horizon){0};
    state->configured_at_ms = state->now.steady_ms;
    state->configured_tail = log_tail(state->messages);
    if (self->knows_groups)
        trimming_drop_now(state);
    self->knows_groups = true;
    for (size_t i = 0; i < queue->n_groups; i++)
        if (!state_group(state, queue->groups[i]->id))
            add_group(state, queue->groups[i]->id);
    for (size_t i = state->groups.count; i-- > 0;) {
        struct group *group = state->groups.items[i];
        keys_touch_all(&group->keys);
        group->may_have_expired = true;
        group->expired_swept = 0;
        if (group->spilled)
            group->spilled->resting_until_ms = 0;
        if (current && !queue_group_with_id(queue, group->id))
            change_record(state, &(Journal__Change)CHANGE(GROUP_DELETED, .group = group->id));
    }
    state->trimming.wanted |= state->commit > 0;
    self->reconfigured = false;
}

static void follow_clock(struct partition_state *state)
{
    clock_correction_step(state);
    enqueue_prepare(state);
    export_end_silent(state);
    copy_step(state);
    if (state_importing(state))
        return;
    quota_step(state);
    /* A peek waits until expiry is up to date, which it always is where nothing expires. */
    if (state_is_copy(state) || mirrors_stop(state))
        state->expiry_as_of_ms = state->now.steady_ms;
    if (state_is_copy(state))
        return;
    foreign_step(state);
    VECTOR_EACH (group, &state->groups) {
        timers_step(state, *group);
        expiry_lapse_leases(state, *group);
        indexing_catch_up(state, *group, NULL);
    }
    if (mirrors_stop(state))
        state->expiry = (struct horizon){0};
    else
        expiry_step(state);
    state->trimming.wanted |= horizon_follow(state, &state->retention, state->settings->retain_ms);
}

static void run(struct partition_state *state, struct task *task)
{
    size_t op = task->request->op_case;
    task_handler *handler = op < COUNT_OF(handlers) ? handlers[op] : NULL;
    if (handler && mirror_refuses(state, op))
        handler = mirror_refuse;
    if (state_is_copy(state) && handler == mirror_refuse) {
        mirror_refuse(state, task);
    } else if (state_importing(state) && !state_is_copy(state) && handler != handle_import &&
               handler != handle_describe) {
        task_fail(state, task, WIRE__STATUS__BUSY, STILL_IMPORTING, (int)state->queue->name.len,
                  (const char *)state->queue->name.data);
        task->response.retry_after_ms = IMPORTING_RETRY_MS;
    } else if (!handler) {
        task_fail(state, task, WIRE__STATUS__UNSUPPORTED, "a partition has no such operation");
    } else if (operation_of(op)->numbered && handler != handle_enqueue) {
        /* Enqueues are numbered apart from the rest, and their handler checks that itself. */
        idempotency_run(state, task, handler);
    } else {
        handler(state, task);
    }
}

/* True if a task has ended behind one that still waits, which may then have something to do. */
static bool run_tasks(struct coordinator *self)
{
    struct partition_state *state = &self->state;
    bool again = false;
    struct task *task;
    struct task *next;
    state->generation++;
    DL_FOREACH_SAFE (self->running, task, next) {
        /* A client hangs up right after it closes its sessions, so a close runs even then. */
        if (!task->call->abandoned || task->request->op_case == WIRE__REQUEST__OP_CLOSE_SESSION)
            run(state, task);
        if (!task->concluded && !task->call->abandoned) {
            task->waited = true;
            continue;
        }
        again |= task != self->running &&
                 (task->request->op_case != WIRE__REQUEST__OP_ENQUEUE || task->waited);
        if (task->request->op_case != WIRE__REQUEST__OP_ENQUEUE) {
            state->generation++;
            expiry_give_up(state);
        }
        task_yield_turn(state, task);
        DL_DELETE(self->running, task);
        DL_APPEND(self->concluded, task);
    }
    return again;
}

static void answer_tasks(struct coordinator *self)
{
    struct task *task;
    struct task *next;
    DL_FOREACH_SAFE (self->concluded, task, next) {
        /* The audit log needs the result of an act, even if its client has gone. */
        bool wanted = !task->call->abandoned ||
                      (task->concluded && operation_is_administrative(task->request));
        if (wanted && !task_may_answer(&self->state, task))
            continue;
        DL_DELETE(self->concluded, task);
        if (!wanted)
            task_dismiss(&self->state, task, WIRE__STATUS__UNAVAILABLE);
        else
            task_answer(&self->state, task);
    }
}

static void write_journal(struct partition_state *state)
{
    /* A new owner reads the messages above `produced` to rebuild the producers' state, so none of
     * those may be trimmed. A journal batch that drops messages therefore saves that state too,
     * which moves `produced` past them. */
    producer_state_save_if_due(state);
    journal_trim(&state->journal, mirrors_first_entry(state));
    snapshot_step(state);
    journal_flush(&state->journal);
}

uint64_t coordinator_step(struct coordinator *self, struct instant now)
{
    struct partition_state *state = &self->state;
    INVARIANT(log_commit(state->messages) >= state->commit);
    state->now = now;
    state->commit = log_commit(state->messages);
    state->wake_ms = NEVER;
    pacing_begin_step(state);
    state->pages.now_ms = now.steady_ms;
    if (!coordinator_ready(self)) {
        state->loading.commit = state->commit;
        if (!loading_step(state))
            return NEVER;
    }
    if (self->reconfigured)
        follow_queue(self);
    follow_clock(state);
    while (run_tasks(self))
        continue;
    idempotency_expire_sessions(state);
    if (!state_is_passive(state)) {
        transfer_step(state);
        VECTOR_EACH (group, &state->groups)
            order_step(state, *group);
    }
    upkeep_step(state);
    source_step(state);
    trimming_step(state);
    sizes_update(&state->sizes, &state->dropped);
    stats_step(state);
    write_journal(state);
    answer_tasks(self);
    VECTOR_EACH (group, &state->groups)
        if ((*group)->leases.count)
            state_wake(state, heap_top(&(*group)->leases)->key);
    return state->wake_ms;
}

void coordinator_check(const struct coordinator *self)
{
    if (coordinator_ready(self))
        state_check(&self->state);
    for (const struct task *task = self->running; task; task = task->next)
        INVARIANT(!task->concluded);
    for (const struct task *task = self->concluded; task; task = task->next)
        INVARIANT(task->call->abandoned || task->concluded);
}
