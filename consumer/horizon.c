#include "consumer/horizon.h"

enum {
    FOLLOW_EVERY_MS = 100
};

static uint64_t next_readable(const struct partition_state *self, uint64_t seq)
{
    for (uint64_t before = 0; before != seq;) {
        before = seq;
        seq = bitmap_next_absent(&self->damaged, bitmap_next_absent(&self->dropped, seq));
    }
    return seq;
}

static void begin(struct horizon *horizon, uint64_t time_ms)
{
    if (time_ms < horizon->time_ms)
        *horizon = (struct horizon){0};
    if (horizon->later_time_ms <= time_ms)
        horizon->later_seq = horizon->later_time_ms = 0;
    horizon->goal_ms = time_ms;
    horizon->stride = 1;
}

/* Reads one message: a stride further on, but at most halfway to `end`. False while it waits for a
 * read. */
static bool narrow(struct partition_state *self, struct horizon *horizon, uint64_t end)
{
    uint64_t probe = horizon->seq + lesser(horizon->stride, (end - horizon->seq + 1) / 2);
    uint64_t seq = next_readable(self, probe);
    if (seq > end) {
        horizon->later_seq = probe;
        return true;
    }
    struct stored_message message;
    enum reading reading = state_read(self, seq, LOG_SINGLE, &message);
    if (reading != READ_DONE)
        return reading == READ_DAMAGED;
    if (message.time_ms > horizon->goal_ms) {
        horizon->later_seq = probe;
        horizon->later_time_ms = message.time_ms;
    } else {
        horizon->seq = seq;
        horizon->time_ms = message.time_ms;
        horizon->stride = lesser(2 * horizon->stride, end);
    }
    return true;
}

bool horizon_search(struct partition_state *self, struct horizon *horizon, uint64_t time_ms)
{
    if (!horizon_searching(horizon))
        begin(horizon, time_ms);
    for (;;) {
        uint64_t end = horizon->later_seq ? horizon->later_seq - 1 : self->commit;
        horizon->seq = lesser(bitmap_next_absent(&self->dropped, horizon->seq + 1) - 1, end);
        if (horizon->seq == end)
            break;
        if (!narrow(self, horizon, end))
            return false;
    }
    horizon->stride = 0;
    return true;
}

bool horizon_follow(struct partition_state *self, struct horizon *horizon, uint64_t age_ms)
{
    uint64_t before = horizon->seq;
    if (!age_ms || age_ms > self->now.wall_ms) {
        *horizon = (struct horizon){0};
        return before;
    }
    uint64_t time_ms = self->now.wall_ms - age_ms;
    if (horizon_search(self, horizon, time_ms) && horizon->later_time_ms) {
        uint64_t wait_ms = greater(horizon->later_time_ms, time_ms + FOLLOW_EVERY_MS) - time_ms;
        state_wake(self, self->now.steady_ms + wait_ms);
    }
    return horizon->seq != before;
}
