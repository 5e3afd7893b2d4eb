#include "consumer/timers.h"

#include "consumer/recall.h"
#include "journal/changes.h"
#include "journal/pages/run_writer.h"

enum {
    CLOCK_JITTER_MS = 20,
    MOST_WOKEN = 1 << 15, /* in one step */
    MOST_RECALLED = 1024,
    ALLOWANCE_PER_RECALLED_BYTES = 1024,
};

/* ---- The clock */

static void note_clock(struct partition_state *self, uint64_t now_ms)
{
    change_record(
        self, &(Journal__Change)CHANGE(TIMER_CLOCK, .time_ms = now_ms,
                                       .duration_ms = now_ms - lesser(self->now.wall_ms, now_ms)));
}

static uint64_t clock_now(struct partition_state *self)
{
    struct timer_clock *clock = &self->timer_clock;
    uint64_t by_wall_ms = self->now.wall_ms + clock->lead_ms;
    uint64_t now_ms = self->now.steady_ms + clock->offset_ms;
    if (!clock->started) {
        now_ms = greater(by_wall_ms, clock->noted_ms);
        VECTOR_EACH (table, &self->pages.tables)
            if ((*table)->name.kind == TABLE(TIMERS))
                now_ms = greater(now_ms, (*table)->cut);
    } else if (by_wall_ms > now_ms + CLOCK_JITTER_MS) {
        now_ms = by_wall_ms;
    }
    clock->started = true;
    clock->offset_ms = now_ms - self->now.steady_ms;
    if (now_ms > by_wall_ms + CLOCK_TOLERANCE_MS)
        note_clock(self, now_ms);
    return now_ms;
}

uint64_t timers_time_of(struct partition_state *self, uint64_t steady_ms)
{
    return clock_now(self) + greater(steady_ms, self->now.steady_ms + 1) - self->now.steady_ms;
}

void timers_add(struct partition_state *self, struct group *group, struct places *timers)
{
    if (!timers->count)
        return;
    struct timers *state = &group->spilled->timers;
    if (!state_table(self, group, TABLE(TIMERS)) && !state->target_ms)
        state->next_ms = NEVER;
    VECTOR_EACH (timer, timers)
        state->next_ms = lesser(state->next_ms, timer->key);
    note_clock(self, clock_now(self));
    table_spill(&self->pages, group_table(group, TABLE(TIMERS)), timers);
    if (state->next_ms < NEVER)
        state_wake(self, self->now.steady_ms + greater(state->next_ms, clock_now(self)) -
                             clock_now(self));
}

/* ---- A pass over those that are due */

struct pass {
    const struct group *group;
    struct timers *timers;
    size_t most_recalled;
    struct bitmap woken;
};

/* A delivery's timer may be that of an earlier lease or delay, so only the delivery can say. */
static enum visit fire(void *context, const struct row *row)
{
    struct pass *pass = context;
    struct timers *timers = pass->timers;
    uint64_t seq = row->place.number;
    if (row->place.key > timers->target_ms) {
        timers->next_ms = lesser(timers->next_ms, row->place.key);
        return VISIT_NEXT_RUN;
    }
    if (pass->woken.count == MOST_WOKEN || timers->to_recall.count == pass->most_recalled)
        return VISIT_PAUSE;
    timers->any_due = true;
    bool delayed = group_has(pass->group, SET_DELAYED, seq);
    if (!group_has(pass->group, SET_PAGED, seq)) {
        if (delayed)
            bitmap_add_one(&pass->woken, seq);
    } else if (delayed || group_has(pass->group, SET_LEASED, seq)) {
        bitmap_add_one(&timers->to_recall, seq);
    }
    return VISIT_ON;
}

/* False while it waits. What is damaged stays where it is, until an operator gives it up. */
static bool recall_due(struct partition_state *self, struct group *group)
{
    struct timers *timers = &group->spilled->timers;
    if (recall_deliveries(self, group, &timers->recall, &timers->to_recall) == READ_WAITING)
        return false;
    bitmap_free(&timers->to_recall);
    return true;
}

/* The table is cut only at the end, so a new owner fires again whatever this one has not finished.
 */
static void go_on(struct partition_state *self, struct group *group, struct table *table)
{
    struct timers *timers = &group->spilled->timers;
    if (!recall_due(self, group))
        return;
    size_t most = state_index_allowance(self) / ALLOWANCE_PER_RECALLED_BYTES;
    struct pass pass = {
        .group = group, .timers = timers, .most_recalled = lesser(greater(most, 1), MOST_RECALLED)};
    enum reading reading = table_search(&self->pages, table, &timers->search, fire, &pass);
    if (pass.woken.count == MOST_WOKEN || timers->to_recall.count)
        state_wake(self, self->now.steady_ms);
    change_remove_from_set(self, group, SET_DELAYED, &pass.woken);
    change_remove_from_set(self, group, SET_PARKED, &pass.woken);
    bitmap_free(&pass.woken);
    if (reading != READ_DONE || timers->to_recall.count)
        return;
    if (table && timers->any_due)
        table_cut(&self->pages, table->name, timers->target_ms);
    timers->target_ms = 0;
    timers->cleared_at_ms = timers->began_at_ms;
}

void timers_step(struct partition_state *self, struct group *group)
{
    struct table *table = group->spilled ? state_table(self, group, TABLE(TIMERS)) : NULL;
    if (!table && !(group->spilled && group->spilled->timers.target_ms))
        return;
    struct timers *timers = &group->spilled->timers;
    uint64_t now_ms = clock_now(self);
    if (timers->target_ms)
        go_on(self, group, table);
    table = state_table(self, group, TABLE(TIMERS));
    if (table && !timers->target_ms && timers->next_ms <= now_ms) {
        timers->target_ms = now_ms;
        timers->began_at_ms = self->now.steady_ms;
        timers->next_ms = NEVER;
        timers->any_due = false;
        timers->search = (struct search){.from = {table->cut + 1, 0}, .last_key = UINT64_MAX};
        go_on(self, group, table);
    }
    if (table && !timers->target_ms && timers->next_ms < NEVER)
        state_wake(self, self->now.steady_ms + greater(timers->next_ms, now_ms) - now_ms);
}
