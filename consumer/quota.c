#include "consumer/quota.h"

#include "journal/changes.h"

enum {
    STRETCHES_PER_QUOTA = 1024,
    LONGEST_STRETCH_BYTES = 16 << 20, /* a new owner reads this much again */
    MEASURING_WAIT_MS = 2000,
};

static void close_stretch(struct partition_state *self)
{
    struct stretch open = self->sizes.open;
    change_record(self, &(Journal__Change)CHANGE(SIZE_NOTED, .seq = open.last,
                                                 .settled = open.count, .number = open.bytes));
}

static void measure(struct partition_state *self, uint64_t stretch_bytes)
{
    struct sizes *sizes = &self->sizes;
    struct stretch *open = &sizes->open;
    for (uint64_t seq;
         (seq = bitmap_next_absent(&self->dropped, sizes_measured(sizes) + 1)) <= self->commit;) {
        if (self->scan_allowance-- <= 0) {
            state_wake(self, self->now.steady_ms);
            return;
        }
        struct stored_message message;
        enum reading reading = state_read(self, seq, LOG_AHEAD, &message);
        if (reading == READ_WAITING)
            return;
        *open = (struct stretch){seq, open->count + 1,
                                 open->bytes + (reading == READ_DONE ? message.weight : 0)};
        if (open->bytes >= stretch_bytes)
            close_stretch(self);
    }
    open->last = self->commit;
}

void quota_step(struct partition_state *self)
{
    uint64_t quota = quota_of(self->settings);
    if (!quota || !budget_may_page(self->env)) {
        sizes_free(&self->sizes);
        return;
    }
    measure(self, lesser(quota / STRETCHES_PER_QUOTA, LONGEST_STRETCH_BYTES));
    sizes_update(&self->sizes, &self->dropped);
}

void quota_note_appended(struct partition_state *self, uint64_t bytes)
{
    if (quota_of(self->settings))
        VECTOR_PUSH(&self->sizes.appended,
                    (struct stretch){.last = log_tail(self->messages), .bytes = bytes});
}

uint64_t quota_used_bytes(const struct partition_state *self)
{
    return sizes_stored_bytes(&self->sizes, &self->dropped);
}

bool quota_is_unknown(struct partition_state *self)
{
    uint64_t deadline_ms = self->configured_at_ms + MEASURING_WAIT_MS;
    if (!quota_of(self->settings) || sizes_measured(&self->sizes) >= self->configured_tail ||
        deadline_ms <= self->now.steady_ms)
        return false;
    state_wake(self, deadline_ms);
    return true;
}
