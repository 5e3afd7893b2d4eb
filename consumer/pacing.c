#include "consumer/pacing.h"

enum {
    TOLERATED_LAG = 1 << 16, /* messages */
    LONGEST_WAIT_MS = 1000,
    NOTICED_WAIT_MS = 100,
    RECHECK_MS = 5,
};

void pacing_note(const struct partition_state *self, struct group *group, bool scanning)
{
    struct pace *pace = &group->pace;
    if (!scanning)
        *pace = (struct pace){.listed = group_listed(group)};
    else if (!pace->tail && group_listed(group) > pace->listed)
        *pace = (struct pace){.tail = log_tail(self->messages), .scanned = group->scanned};
}

static bool is_outrun(const struct group *group, uint64_t tail)
{
    const struct pace *pace = &group->pace;
    uint64_t progress = greater(group->scanned, pace->scanned) - pace->scanned;
    return pace->tail && tail > group->scanned + TOLERATED_LAG && tail > pace->tail + progress / 2;
}

bool pacing_holds_back(struct partition_state *self, uint64_t arrived_ms)
{
    bool outrun = false;
    VECTOR_EACH (group, &self->groups)
        outrun |= is_outrun(*group, log_tail(self->messages));
    if (!outrun || arrived_ms + LONGEST_WAIT_MS <= self->now.steady_ms)
        return false;
    if (arrived_ms + NOTICED_WAIT_MS <= self->now.steady_ms)
        state_hold(self, WIRE__HOLD__HOLD_INDEXING);
    state_wake(self, lesser(arrived_ms + LONGEST_WAIT_MS, self->now.steady_ms + RECHECK_MS));
    return true;
}
