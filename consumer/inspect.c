#include "consumer/inspect.h"

#include "consumer/order.h"
#include "consumer/seqs.h"

enum {
    AGE_PATIENCE_MS = 2000, /* after this, a description does without the oldest message's age */
    MAX_BLOCKED_KEYS = 10000,
};

/* False while it waits for the read. */
static bool learn_oldest(struct coordinator *self, struct group *group)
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

static uint64_t count_delayed(const struct coordinator *self, const struct group *group)
{
    if (group->latest_due_ms <= self->now.steady_ms)
        return 0;
    uint64_t count = 0;
    uint64_t due_ms;
    for (const struct key *key = group->keys.by_name; key; key = key->hh.next)
        for (uint32_t at = key->head; at < key->end; at++)
            count += order_obstacle(self, group, &key->line[at], &due_ms) == KEY_DELAYED &&
                     !ranges_has(&group->done, key->line[at].seq);
    return count;
}

static Wire__GroupState *describe_group(struct coordinator *self, struct task *task,
                                        const Wire__Group *named)
{
    const struct group *group = state_group_or_new(self, named->id);
    Wire__GroupState *state = task_message(task, &wire__group_state__descriptor);
    state->name = task_copy(task, slice_of_field(named->name));
    state->pointer = group_pointer(group);
    state->depth = state_depth(self, group);
    state->leased = group->leases.count;
    if (group->oldest_seq == state->pointer + 1 && group->oldest_time_ms < self->now.wall_ms)
        state->oldest_age_ms = self->now.wall_ms - group->oldest_time_ms;
    state->expired = group->expired;
    state->dead_lettered = group->dead_lettered;
    state->redriving = ranges_size(&group->redrive);
    state->delayed = count_delayed(self, group);
    return state;
}

static void describe_damage(struct coordinator *self, struct task *task,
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

void inspect_run_describe(struct coordinator *self, struct task *task)
{
    bool known = !horizon_searching(&self->expiry);
    VECTOR_EACH (group, &self->groups)
        known &= learn_oldest(self, *group);
    if (!known && task->arrived_ms + AGE_PATIENCE_MS > self->now.steady_ms) {
        state_wake(self, task->arrived_ms + AGE_PATIENCE_MS);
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
    task->response.result_case = WIRE__RESPONSE__RESULT_PARTITION;
    task->response.partition = state;
    task_looked(self, task);
}

static uint64_t count_waiting(const struct coordinator *self, const struct group *group,
                              const struct key *key)
{
    uint64_t count = 0;
    for (uint32_t at = key->head + 1; at < key->end; at++)
        count += !ranges_has(&group->done, key->line[at].seq) &&
                 !group_has_leased(group, key->line[at].seq);
    if (!key_name(key).size && order_rest_is_keyless(self, group))
        count += seqs_count_missing(&group->done, group->scanned + 1, self->commit);
    return count;
}

/* The delivery that holds up a leased key, which need not be that of its oldest message. */
static const struct delivery *first_lease(const struct group *group, const struct key *key)
{
    uint32_t at = key->head;
    while (!group_has_leased(group, key->line[at].seq))
        at++;
    return group_delivery(group, key->line[at].seq);
}

static Wire__BlockedKey *describe_key(const struct coordinator *self, struct task *task,
                                      const struct group *group, const struct key *key)
{
    Wire__BlockedKey *blocked = task_message(task, &wire__blocked_key__descriptor);
    if (!self->settings->unordered)
        blocked->key = task_copy(task, key_name(key));
    blocked->seq = key_oldest(key);
    const struct delivery *delivery = group_delivery(group, blocked->seq);
    blocked->deliveries = delivery ? delivery->count : 0;
    uint64_t free_at_ms = 0;
    if (key->state == KEY_LEASED) {
        delivery = first_lease(group, key);
        free_at_ms = delivery->timer.key;
    } else if (key->state == KEY_DELAYED) {
        blocked->reason = WIRE__BLOCKED_KEY__REASON__DELAYED;
        free_at_ms = key->node.key;
    } else {
        blocked->reason = WIRE__BLOCKED_KEY__REASON__OUT_OF_DELIVERIES;
    }
    if (delivery)
        blocked->holder =
            task_copy(task, (struct slice){delivery->holder->name, delivery->holder->size});
    blocked->free_in_ms = greater(free_at_ms, self->now.steady_ms) - self->now.steady_ms;
    return blocked;
}

struct blocked_key {
    const struct key *key;
    uint64_t waiting;
};

static int compare_by_oldest(const void *a, const void *b)
{
    uint64_t first = key_oldest(((const struct blocked_key *)a)->key);
    uint64_t second = key_oldest(((const struct blocked_key *)b)->key);
    return (first > second) - (first < second);
}

void inspect_run_list_blocked(struct coordinator *self, struct task *task)
{
    const Wire__ListBlocked *list = task->request->list_blocked;
    struct group *group = task_group(self, task);
    if (!group || (self->settings->unordered ? order_catch_up(self, group)
                                             : order_scan_for(self, group, NULL)) == FIND_WAITING)
        return;
    VECTOR(struct blocked_key) found = {0};
    for (const struct key *key = group->keys.by_name; key; key = key->hh.next) {
        if (key->state == KEY_READY || key->state == KEY_LEAVING ||
            key_oldest(key) <= list->after_seq)
            continue;
        /* A message that is out of deliveries needs an operator even with none behind it. */
        uint64_t waiting = count_waiting(self, group, key);
        if (waiting || key->state == KEY_SPENT)
            VECTOR_PUSH(&found, (struct blocked_key){key, waiting});
    }
    if (found.count)
        qsort(found.items, found.count, sizeof(*found.items), compare_by_oldest);
    Wire__BlockedKeys *blocked = task_message(task, &wire__blocked_keys__descriptor);
    blocked->n_keys = lesser(
        found.count, lesser(list->max_count ? list->max_count : UINT32_MAX, MAX_BLOCKED_KEYS));
    blocked->more = blocked->n_keys < found.count;
    blocked->keys = task_allocate(task, blocked->n_keys, sizeof(Wire__BlockedKey *));
    for (size_t i = 0; i < blocked->n_keys; i++) {
        blocked->keys[i] = describe_key(self, task, group, found.items[i].key);
        blocked->keys[i]->waiting = found.items[i].waiting;
    }
    VECTOR_FREE(&found);
    task->response.result_case = WIRE__RESPONSE__RESULT_BLOCKED;
    task->response.blocked = blocked;
    task_looked(self, task);
}
