/* A partition's state as an operator sees it. Damaged messages do not stop the answer. */
#include "consumer/foreign.h"
#include "consumer/horizon.h"
#include "consumer/indexing.h"
#include "consumer/quota.h"
#include "consumer/stats.h"
#include "consumer/timers.h"
#include "partition/handlers.h"

enum {
    READS_TIMEOUT_MS = 2000, /* after this, a description does without what it has to read */
};

/* False while it waits for the read. */
static bool learn_oldest(struct partition_state *self, struct group *group)
{
    uint64_t seq = group_pointer(group) + 1;
    if (seq > self->commit || seq == group->oldest_seq)
        return true;
    struct stored_message message;
    enum reading reading = state_read(self, seq, LOG_SINGLE, &message);
    if (reading == READ_DONE) {
        group->oldest_seq = seq;
        group->oldest_time_ms = message.time_ms;
    }
    return reading != READ_WAITING;
}

static void describe_redrives(struct task *task, const struct group *group, Wire__GroupState *state)
{
    state->redrives = task_allocate(task, group->redrives.count, sizeof(Wire__RedriveRun *));
    VECTOR_EACH (record, &group->redrives) {
        Wire__RedriveRun *run = task_message(task, &wire__redrive_run__descriptor);
        run->id = record->id;
        run->started_at_ms = record->started_at_ms;
        run->destination = task_copy(task, slice_of_text(record->destination));
        run->rate = record->rate;
        run->count = record->count;
        run->moved = record->moved;
        run->running = group->redrive.count && record == &VECTOR_LAST(&group->redrives);
        run->cancelled = record->cancelled;
        run->failed = record->failed;
        state->redrives[state->n_redrives++] = run;
    }
}

static Wire__GroupState *describe_group(struct partition_state *self, struct task *task,
                                        const Wire__Group *named)
{
    const struct group *group = state_group_or_new(self, named->id);
    Wire__GroupState *state = task_message(task, &wire__group_state__descriptor);
    state->name = task_copy(task, binary_slice(named->name));
    state->pointer = group_pointer(group);
    state->depth = state_depth(self, group);
    state->leased = group->sets[SET_LEASED].count;
    if (group->oldest_seq == state->pointer + 1 && group->oldest_time_ms < self->now.wall_ms)
        state->oldest_age_ms = self->now.wall_ms - group->oldest_time_ms;
    state->expired = group->expired;
    state->dead_lettered = group->dead_lettered;
    state->redriving = group->redrive.count;
    state->delayed = stats_count_delayed(self, group, self->now.steady_ms);
    describe_redrives(task, group, state);
    /* A consumer that is told of no position may begin at the end, and commit past a backlog. */
    if (group->commit.made || !named->awaits_commit) {
        state->committed = task_allocate(task, 1, sizeof(Wire__Position));
        *state->committed = commit_position(group);
        state->committed->metadata = task_copy(task, buffer_slice(&group->commit.metadata));
    }
    return state;
}

static void describe_damage(struct partition_state *self, struct task *task,
                            Wire__PartitionState *state)
{
    const struct bitmap *damaged = state_damaged(self);
    size_t count = 0;
    BITMAP_EACH_RUN (run, damaged)
        count++;
    state->damaged = task_allocate(task, count, sizeof(Wire__SeqRange *));
    BITMAP_EACH_RUN (run, damaged) {
        Wire__SeqRange *described = task_message(task, &wire__seq_range__descriptor);
        described->first = run.first;
        described->last = run.last;
        state->damaged[state->n_damaged++] = described;
    }
}

void handle_describe(struct partition_state *self, struct task *task)
{
    bool known = !horizon_searching(&self->expiry) && !quota_is_unknown(self);
    VECTOR_EACH (group, &self->groups) {
        known &= !foreign_searching(*group);
        known &= learn_oldest(self, *group);
        known &= state_is_passive(self) || (indexing_learn_delays(self, *group) != FIND_WAITING &&
                                            !timers_behind(*group, task->arrived_ms));
    }
    if (!known && task->arrived_ms + READS_TIMEOUT_MS > self->now.steady_ms) {
        state_wake(self, task->arrived_ms + READS_TIMEOUT_MS);
        return;
    }
    Wire__PartitionState *state = task_message(task, &wire__partition_state__descriptor);
    state->tail = self->commit;
    state->oldest_stored = bitmap_next_absent(&self->dropped, 1);
    state->n_groups = self->queue->n_groups;
    state->groups = task_allocate(task, state->n_groups, sizeof(Wire__GroupState *));
    for (size_t i = 0; i < state->n_groups; i++)
        state->groups[i] = describe_group(self, task, self->queue->groups[i]);
    describe_damage(self, task, state);
    state->holds = stats_holds(self, self->now.steady_ms);
    state->stored_bytes = quota_used_bytes(self);
    state->tenants =
        busiest_list(self->busiest, self->now.steady_ms, &task->arena, &state->n_tenants);
    state->mirrors = stats_mirrors(self, self->now, &task->arena, &state->n_mirrors);
    state->copy = stats_copy(self, self->now, &task->arena);
    task->response.result_case = WIRE__RESPONSE__RESULT_PARTITION;
    task->response.partition = state;
    task_looked(self, task);
}
