#include "consumer/pacing.h"

enum {
    SCAN_PER_STEP = 1 << 15, /* messages */
    ROWS_PER_STEP = 1 << 16, /* of the pages */

    YIELDING_STEP_DIVISOR = 4,
    YIELDING_SPILL_ROUNDS = 64,
    YIELDING_WINDOW_ROUNDS = 4,
    YIELDING_ROUND_BYTES_PER_TAKEN = 16,
    SMALL_BATCHES_PER_ROUND = 4,

    TOLERATED_LAG = 1 << 16, /* messages */
    LONGEST_WAIT_MS = 1000,
    NOTICED_WAIT_MS = 100,
    RECHECK_MS = 5,
};

/* A scan that goes ahead by itself, and needs whole steps, is passing over much that waits. */
static bool has_much_waiting(const struct partition_state *self)
{
    VECTOR_EACH (group, &self->groups)
        if (group_listed(*group) || (*group)->pace.scanning_far)
            return true;
    return self->pages.tables.count;
}

static bool shares_its_node(const struct partition_state *self)
{
    const struct active_queue *active = self->env->active;
    bool own_is_latest = active[0].queue == self->partition / LIMIT_PARTITIONS;
    return active[own_is_latest ? 1 : 0].until_ms > self->now.steady_ms;
}

void pacing_begin_step(struct partition_state *self)
{
    const struct coordinator_env *env = self->env;
    bool much_waits = has_much_waiting(self);
    ledger_expect_waiting(self->ledger, much_waits);
    self->yielding = much_waits && shares_its_node(self);
    self->taken_in_step = 0;
    int divisor = self->yielding ? YIELDING_STEP_DIVISOR : 1;
    self->scan_allowance = SCAN_PER_STEP / divisor;
    self->pages.allowance = self->pages.merge_allowance = ROWS_PER_STEP / divisor;
    ledger_yield(self->ledger, self->yielding);
    self->spill_bytes = env->spill_bytes;
    if (self->yielding)
        self->spill_bytes =
            lesser(self->spill_bytes, (size_t)YIELDING_SPILL_ROUNDS * env->round_bytes);
}

size_t pacing_take_limit(struct partition_state *self, const struct group *group)
{
    size_t most = self->env->round_bytes / YIELDING_ROUND_BYTES_PER_TAKEN;
    if (!self->yielding || !group_listed(group))
        return SIZE_MAX;
    if (self->taken_in_step < most)
        return most;
    state_wake(self, self->now.steady_ms);
    return 0;
}

void pacing_note(const struct partition_state *self, struct group *group, bool scanning_ahead)
{
    struct pace *pace = &group->pace;
    if (!scanning_ahead && !group->choosing.began_at_ms)
        *pace = (struct pace){.listed = group_listed(group)};
    else if (!pace->tail && group_listed(group) > pace->listed)
        *pace = (struct pace){.tail = log_tail(self->messages), .scanned = group->scanned};
    pace->scanning_far = scanning_ahead && self->scan_allowance <= 0;
}

static bool is_outrun(const struct group *group, uint64_t tail)
{
    const struct pace *pace = &group->pace;
    uint64_t progress = greater(group->scanned, pace->scanned) - pace->scanned;
    return pace->tail && tail > group->scanned + TOLERATED_LAG && tail > pace->tail + progress / 2;
}

/* A small batch goes ahead of other sessions' large ones. */
static bool must_yield(const struct partition_state *self, const Wire__Batch *batch)
{
    size_t round_bytes = self->env->round_bytes;
    return self->yielding &&
           log_uncommitted_bytes(self->messages) + log_uncommitted_bytes(self->journal.log) >=
               YIELDING_WINDOW_ROUNDS * round_bytes &&
           producers_plain_bytes(batch) > round_bytes / SMALL_BATCHES_PER_ROUND;
}

bool pacing_holds_back(struct partition_state *self, const Wire__Batch *batch, uint64_t arrived_ms)
{
    bool outrun = false;
    VECTOR_EACH (group, &self->groups)
        outrun |= is_outrun(*group, log_tail(self->messages));
    if (!(outrun || must_yield(self, batch)) || arrived_ms + LONGEST_WAIT_MS <= self->now.steady_ms)
        return false;
    if (arrived_ms + NOTICED_WAIT_MS <= self->now.steady_ms)
        state_hold(self, WIRE__HOLD__HOLD_INDEXING);
    state_wake(self, lesser(arrived_ms + LONGEST_WAIT_MS, self->now.steady_ms + RECHECK_MS));
    return true;
}
