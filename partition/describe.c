/* A partition's state as an operator sees it. Damaged messages do not stop the answer. */
#include "consumer/foreign.h"
#include "consumer/horizon.h"
#include "consumer/order.h"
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
    enum journal_reading reading = state_read(self, seq, LOG_SINGLE, &message);
    if (reading == READ_DONE) {
        group->oldest_seq = seq;
        group->oldest_time_ms = message.time_ms;
    }
    return reading != READ_WAITING;
}

/* Only indexed messages can be counted as delayed. False while it waits for a read. */
static bool learn_delayed(struct partition_state *self, struct group *group)
{
    uint64_t last = self->settings->delay_ms ? self->commit : self->last_delayed_seq;
    return order_scan_to(self, group, lesser(last, self->commit)) != FIND_WAITING;
}

static uint64_t count_delayed(const struct partition_state *self, const struct group *group)
{
    if (group->latest_due_ms <= self->now.steady_ms)
        return 0;
    uint64_t count = 0;
    uint64_t due_ms;
    for (const struct key_queue *key = group->keys.by_name; key; key = key->hh.next)
        for (uint32_t at = key->head; at < key->end; at++)
            count += order_obstacle(self, group, &key->messages[at], &due_ms) == KEY_DELAYED &&
                     !ranges_has(&group->done, key->messages[at].seq);
    return count;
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
    state->leased = group->leases.count;
    if (group->oldest_seq == state->pointer + 1 && group->oldest_time_ms < self->now.wall_ms)
        state->oldest_age_ms = self->now.wall_ms - group->oldest_time_ms;
    state->expired = group->expired;
    state->dead_lettered = group->dead_lettered;
    state->redriving = ranges_size(&group->redrive);
    state->delayed = count_delayed(self, group);
    describe_redrives(task, group, state);
    return state;
}

static void describe_damage(struct partition_state *self, struct task *task,
                            Wire__PartitionState *state)
{
    const struct ranges *damaged = state_damaged(self);
    state->damaged = task_allocate(task, damaged->count, sizeof(Wire__SeqRange *));
    VECTOR_EACH (range, damaged) {
        Wire__SeqRange *described = task_message(task, &wire__seq_range__descriptor);
        described->first = range->first;
        described->last = range->last;
        state->damaged[state->n_damaged++] = described;
    }
}

uint32_t describe_holds(const struct partition_state *self, struct instant now)
{
    (void)now;
    char why[256];
    return ledger_is_full(self->ledger, why, sizeof(why)) ? 1U << WIRE__HOLD__HOLD_DISK_FULL : 0;
}

void handle_describe(struct partition_state *self, struct task *task)
{
    bool known = !horizon_searching(&self->expiry);
    VECTOR_EACH (group, &self->groups) {
        known &= !foreign_searching(*group);
        known &= learn_oldest(self, *group);
        known &= learn_delayed(self, *group);
    }
    if (!known && task->arrived_ms + READS_TIMEOUT_MS > self->now.steady_ms) {
        state_wake(self, task->arrived_ms + READS_TIMEOUT_MS);
        return;
    }
    Wire__PartitionState *state = task_message(task, &wire__partition_state__descriptor);
    state->tail = self->commit;
    state->oldest_stored = ranges_gap(&self->dropped, 1).first;
    state->n_groups = self->queue->n_groups;
    state->groups = task_allocate(task, state->n_groups, sizeof(Wire__GroupState *));
    for (size_t i = 0; i < state->n_groups; i++)
        state->groups[i] = describe_group(self, task, self->queue->groups[i]);
    describe_damage(self, task, state);
    state->holds = describe_holds(self, self->now);
    task->response.result_case = WIRE__RESPONSE__RESULT_PARTITION;
    task->response.partition = state;
    task_looked(self, task);
}
