/* A coordinator's life, and the order of one step. */
#include "partition/coordinator.h"

#include "consumer/blocked.h"
#include "consumer/changes.h"
#include "consumer/enqueue.h"
#include "consumer/expiry.h"
#include "consumer/exporting.h"
#include "consumer/foreign.h"
#include "consumer/importing.h"
#include "consumer/inspect.h"
#include "consumer/leases.h"
#include "consumer/loading.h"
#include "consumer/moves.h"
#include "consumer/operate.h"
#include "consumer/order.h"
#include "consumer/redrive.h"
#include "consumer/salvage.h"
#include "consumer/snapshot.h"
#include "consumer/stamps.h"
#include "consumer/stats.h"
#include "consumer/take.h"
#include "consumer/trimming.h"

#include <utlist.h>

enum {
    FIRST_GROUP_ID = 1,
    SCAN_PER_STEP = 1 << 17, /* so that a long scan does not hold up the node */
};

struct coordinator *coordinator_create(struct coordinator_env *env, struct ledger *ledger,
                                       uint64_t partition, const Wire__Queue *queue)
{
    struct coordinator *self = NEW(struct coordinator);
    self->env = env;
    self->ledger = ledger;
    self->partition = partition;
    self->messages = self->producers.log = ledger_messages(ledger);
    self->journal.log = ledger_journal(ledger);
    self->journal.round_bytes = env->round_bytes;
    self->sessions.used_bytes = self->producers.dedup.used_bytes = &env->table_bytes;
    coordinator_configure(self, queue);
    return self;
}

static void dismiss_all(struct coordinator *self, struct task *tasks)
{
    while (tasks) {
        struct task *task = tasks;
        tasks = task->next;
        task_dismiss(self, task, WIRE__STATUS__MOVED);
    }
}

void coordinator_destroy(struct coordinator *self)
{
    dismiss_all(self, self->concluded);
    dismiss_all(self, self->running);
    VECTOR_EACH (group, &self->groups)
        group_destroy(*group);
    VECTOR_FREE(&self->groups);
    while (self->sessions.quietest)
        sessions_close(&self->sessions, self->sessions.quietest);
    producers_free(&self->producers);
    moves_clear(&self->move);
    exports_free(self);
    buffer_free(&self->journal.changes);
    ranges_free(&self->dropped);
    ranges_free(&self->damaged);
    trimming_free(&self->trimming);
    free(self->loading.problem);
    free(self);
}

void coordinator_configure(struct coordinator *self, const Wire__Queue *queue)
{
    static const Wire__Settings defaults = WIRE__SETTINGS__INIT;
    self->queue = queue;
    self->settings = queue->settings ? queue->settings : &defaults;
    self->reconfigured = true;
}

bool coordinator_ready(const struct coordinator *self)
{
    return self->loading.stage == LOADED;
}

const char *coordinator_problem(const struct coordinator *self)
{
    return self->loading.problem;
}

bool coordinator_too_old(const struct coordinator *self)
{
    return self->loading.too_old;
}

void coordinator_salvage(struct coordinator *self, struct accepted_loss loss)
{
    if (log_commit(self->journal.log) <= loss.journal_end)
        salvage_begin(self, loss);
}

void coordinator_call(struct coordinator *self, struct instant now, struct call *call)
{
    struct client_session *session = numbered_session_of(self, call);
    if (session)
        sessions_hear(&self->sessions, session, now.steady_ms);
    struct task *task = task_create(call, now);
    DL_APPEND(self->running, task);
}

void coordinator_transferred(struct coordinator *self, uint64_t number, Wire__Status status)
{
    if (coordinator_ready(self) && self->move.letters.count && number == self->move.number &&
        (status == WIRE__STATUS__OK || status == WIRE__STATUS__NO_QUEUE))
        moves_end(self, status == WIRE__STATUS__OK);
}

/* A new group needs no journal entry: nothing is dropped until it has made a change of its own. */
static void add_group(struct coordinator *self, uint32_t id)
{
    struct group *group = state_group_or_new(self, id);
    /* The first group is as old as its queue, so it has seen every redriven message arrive. */
    if (id != FIRST_GROUP_ID)
        foreign_begin(self, group, 0);
}

static void follow_queue(struct coordinator *self)
{
    const Wire__Queue *queue = self->queue;
    bool current = queue->version >= self->journal.queue_version;
    if (current)
        self->journal.queue_version = queue->version;
    self->retention = (struct horizon){0};
    if (self->knows_groups)
        trimming_drop(self);
    self->knows_groups = true;
    for (size_t i = 0; i < queue->n_groups; i++)
        if (!state_group(self, queue->groups[i]->id))
            add_group(self, queue->groups[i]->id);
    for (size_t i = self->groups.count; i-- > 0;) {
        struct group *group = self->groups.items[i];
        keys_touch_all(&group->keys);
        group->may_have_expired = true;
        if (current && !queue_group_with_id(queue, group->id))
            change_record(self, &(Journal__Change)CHANGE(GROUP_DELETED, .group = group->id));
    }
    self->trimming.wanted |= self->commit > 0;
    self->reconfigured = false;
}

static void follow_clock(struct coordinator *self)
{
    stamps_follow_clock(self);
    enqueue_prepare(self);
    exports_step(self);
    if (importing_under_way(self))
        return;
    foreign_step(self);
    VECTOR_EACH (group, &self->groups) {
        leases_lapse(self, *group);
        order_catch_up(self, *group);
    }
    expiry_step(self);
    self->trimming.wanted |= horizon_follow(self, &self->retention, self->settings->retain_ms);
}

static void run(struct coordinator *self, struct task *task)
{
    if (!importing_admits(self, task))
        return;
    switch (task->request->op_case) {
    case WIRE__REQUEST__OP_OPEN_SESSION:
        numbered_open_session(self, task);
        break;
    case WIRE__REQUEST__OP_CLOSE_SESSION:
        numbered_close_session(self, task);
        break;
    case WIRE__REQUEST__OP_ENQUEUE:
        enqueue_run(self, task);
        break;
    case WIRE__REQUEST__OP_TRANSFER:
        enqueue_run_transfer(self, task);
        break;
    case WIRE__REQUEST__OP_TAKE:
        numbered_run(self, task, take_run);
        break;
    case WIRE__REQUEST__OP_AWAIT:
        take_run_await(self, task);
        break;
    case WIRE__REQUEST__OP_PEEK:
        take_run_peek(self, task);
        break;
    case WIRE__REQUEST__OP_SETTLE:
        leases_run_settle(self, task);
        break;
    case WIRE__REQUEST__OP_DESCRIBE:
        inspect_run_describe(self, task);
        break;
    case WIRE__REQUEST__OP_LIST_BLOCKED:
        blocked_run_list(self, task);
        break;
    case WIRE__REQUEST__OP_PURGE:
        numbered_run(self, task, operate_run_purge);
        break;
    case WIRE__REQUEST__OP_SKIP:
        numbered_run(self, task, operate_run_skip);
        break;
    case WIRE__REQUEST__OP_SEEK:
        numbered_run(self, task, operate_run_seek);
        break;
    case WIRE__REQUEST__OP_REDRIVE:
        numbered_run(self, task, redrive_run);
        break;
    case WIRE__REQUEST__OP_EXPORT_PARTITION:
        exporting_run(self, task);
        break;
    case WIRE__REQUEST__OP_IMPORT_PARTITION:
        importing_run(self, task);
        break;
    default:
        task_fail(self, task, WIRE__STATUS__UNSUPPORTED, "a partition has no such operation");
    }
}

/* True if a task has ended behind one that still waits, which may then have something to do. */
static bool run_tasks(struct coordinator *self)
{
    bool again = false;
    struct task *task;
    struct task *next;
    self->moment++;
    DL_FOREACH_SAFE (self->running, task, next) {
        /* A client hangs up right after it closes its sessions. */
        if (!task->call->abandoned || task->request->op_case == WIRE__REQUEST__OP_CLOSE_SESSION)
            run(self, task);
        if (!task->concluded && !task->call->abandoned)
            continue;
        if (task->request->op_case != WIRE__REQUEST__OP_ENQUEUE) {
            again |= task != self->running;
            self->moment++;
            expiry_give_up(self);
        }
        task_yield_turn(self, task);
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
        if (!task->call->abandoned && !task_may_answer(self, task))
            continue;
        DL_DELETE(self->concluded, task);
        if (task->call->abandoned)
            task_dismiss(self, task, WIRE__STATUS__UNAVAILABLE);
        else
            task_answer(self, task);
    }
}

static void write_journal(struct coordinator *self)
{
    /* Saving in the same batch keeps every dropped message below where a new owner reads from. */
    enqueue_save_if_due(self);
    journal_trim(&self->journal);
    snapshot_step(self);
    journal_flush(&self->journal);
}

uint64_t coordinator_step(struct coordinator *self, struct instant now)
{
    self->now = now;
    self->commit = log_commit(self->messages);
    self->wake_ms = NEVER;
    self->scan_allowance = SCAN_PER_STEP;
    if (!coordinator_ready(self)) {
        self->loading.commit = self->commit;
        if (!loading_step(self))
            return NEVER;
    }
    if (self->reconfigured)
        follow_queue(self);
    follow_clock(self);
    while (run_tasks(self))
        continue;
    numbered_expire_sessions(self);
    if (!importing_under_way(self))
        moves_step(self);
    trimming_step(self);
    stats_step(self);
    write_journal(self);
    answer_tasks(self);
    VECTOR_EACH (group, &self->groups)
        if ((*group)->leases.count)
            state_wake(self, heap_top(&(*group)->leases)->key);
    return self->wake_ms;
}
