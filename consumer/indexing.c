#include "consumer/indexing.h"

#include "consumer/lines.h"
#include "consumer/placing.h"
#include "consumer/spill.h"
#include "journal/changes.h"

enum {
    UNCOMMITTED_ROUNDS = 128, /* a spill waits while the journal is so far behind */
};

void indexing_reset(struct partition_state *self, struct group *group)
{
    if (group->spilled)
        change_record(self, &(Journal__Change)CHANGE(INDEX_RESET, .group = group->id));
    else
        group_reset_index(group);
}

static bool has_damaged_index(const struct partition_state *self, const struct group *group)
{
    VECTOR_EACH (table, &self->pages.tables)
        if ((*table)->damaged_page && (*table)->name.kind <= TABLE(TIMERS) &&
            (*table)->name.group == group->id)
            return true;
    return false;
}

static void follow_settings(struct partition_state *self, struct group *group)
{
    const Wire__Settings *settings = self->settings;
    struct layout was = group->layout;
    struct layout layout = {state_has_tenants(self), settings->tenant_leases > 0,
                            settings->max_deliveries, settings->ttl_ms};
    group->layout = layout;
    if (layout.tenants != was.tenants || layout.tenant_leases != was.tenant_leases ||
        has_damaged_index(self, group)) {
        indexing_reset(self, group);
    } else if (group_listed(group) &&
               (layout.max_deliveries != was.max_deliveries || layout.ttl_ms != was.ttl_ms)) {
        Journal__Layout encoded = layout_encode(layout);
        change_record(self,
                      &(Journal__Change)CHANGE(LAYOUT_SET, .group = group->id, .layout = &encoded));
        change_wake_stuck(self, group, &group->sets[SET_STUCK]);
    }
}

/* Finishes the loads of lines, and reads what they summon. */
static enum finding finish_loads(struct partition_state *self, struct group *group)
{
    placing_refresh(self, group);
    while (group->spilled) {
        enum finding finding = scan_urgent(self, group);
        placing_refresh(self, group);
        bool loaded = lines_load(self, group, scan_index_is_full(self, group));
        if (finding == FOUND && group->spilled->urgent.count)
            continue;
        if (!loaded && has_damaged_index(self, group))
            state_wake(self, self->now.steady_ms);
        if (finding != FOUND || !loaded)
            return finding != FOUND ? finding : FIND_WAITING;
        if (!lines_conclude(self, group))
            break;
        placing_refresh(self, group);
    }
    return FOUND;
}

bool indexing_may_spill(const struct group *group, const void *asker)
{
    if (group->taker)
        return group->taker == asker;
    return asker || !(group->choosing.steps_to_wait || group->planning);
}

enum finding indexing_make_room(struct partition_state *self, struct group *group,
                                const void *asker)
{
    if (!indexing_may_spill(group, asker) ||
        log_uncommitted_bytes(self->journal.log) >
            (size_t)UNCOMMITTED_ROUNDS * self->env->round_bytes)
        return FIND_WAITING;
    placing_refresh_all(self, group);
    enum finding finding = finish_loads(self, group);
    if (finding == FOUND)
        spill_group(self, group);
    return finding;
}

/* Scans the new messages up to `last`. Where it cannot spill, it stops when memory is full, unless
 * it `must` go on. */
static enum finding scan_to(struct partition_state *self, struct group *group, uint64_t last,
                            const void *asker, bool must)
{
    bool may_page = budget_may_page(self->env);
    enum finding finding;
    while ((finding = finish_loads(self, group)) == FOUND && group->scanned < last) {
        if (!scan_index_is_full(self, group) || (must && !may_page))
            finding = scan_new(
                self, group,
                &(struct scan){.last = last, .wanted = SIZE_MAX, .past_memory = !may_page && must});
        else if (may_page)
            finding = indexing_make_room(self, group, asker);
        else
            break;
        if (finding != FOUND)
            break;
    }
    return finding;
}

enum finding indexing_catch_up(struct partition_state *self, struct group *group, const void *asker)
{
    follow_settings(self, group);
    return scan_to(self, group,
                   greater(group->highest_delivered, bitmap_last(&group->sets[SET_PAGED])), asker,
                   true);
}

bool indexing_has_delays_to_learn(const struct partition_state *self, const struct group *group)
{
    const struct producers *producers = &self->producers;
    return producers->last_delayed_seq > group->scanned &&
           producers->last_due_ms > timeline_stamp_of(&producers->timeline, self->now.wall_ms);
}

/* An earlier shardq did not note its last delayed message. */
enum finding indexing_learn_delays(struct partition_state *self, struct group *group)
{
    enum finding finding = indexing_catch_up(self, group, NULL);
    uint64_t last =
        indexing_has_delays_to_learn(self, group) ? self->producers.last_delayed_seq : 0;
    if (self->settings->delay_ms && !self->producers.last_delayed_seq)
        last = self->commit;
    return finding == FOUND ? scan_to(self, group, lesser(last, self->commit), NULL, false)
                            : finding;
}

enum finding indexing_load(struct partition_state *self, struct group *group,
                           const struct bitmap *seqs)
{
    enum finding finding = indexing_catch_up(self, group, NULL);
    if (finding == FOUND)
        finding = scan_to(self, group, bitmap_last(seqs), NULL, false);
    if (finding != FOUND)
        return finding;
    struct bitmap unloaded = group_unloaded(group, seqs);
    /* A selection that is short of room would spill these before they were used, again and again.
     */
    if (unloaded.count && group->choosing.steps_to_wait && group->choosing.relieved)
        finding = FIND_WAITING;
    else if (unloaded.count && scan_index_is_full(self, group))
        finding = indexing_make_room(self, group, NULL);
    if (unloaded.count && finding == FOUND) {
        lines_summon(self, group, seqs);
        finding = finish_loads(self, group);
    }
    bitmap_free(&unloaded);
    return finding;
}

bool indexing_has_too_many_deliveries(const struct partition_state *self, const struct group *group)
{
    size_t kept_bytes = group->spilled ? group->spilled->kept_bytes : 0;
    return budget_may_page(self->env) &&
           group_delivery_bytes(group) >= kept_bytes + state_index_allowance(self);
}

bool indexing_relieve(struct partition_state *self, struct group *group)
{
    follow_settings(self, group);
    return !indexing_has_too_many_deliveries(self, group) ||
           indexing_make_room(self, group, NULL) == FOUND;
}

enum finding indexing_learn_tenants(struct partition_state *self, struct group *group,
                                    uint64_t last, const void *asker)
{
    enum finding finding;
    while ((finding = finish_loads(self, group)) == FOUND) {
        struct scan scan = {.last = last, .wanted = SIZE_MAX};
        bool full = scan_index_is_full(self, group);
        if (scan_has_ended(self, group, &scan) ||
            (full && (!budget_may_page(self->env) ||
                      2 * group->keys.tenants.bytes >= state_index_allowance(self))))
            break;
        finding = full ? indexing_make_room(self, group, asker) : scan_on(self, group, &scan);
        if (finding != FOUND)
            break;
    }
    return finding == FIND_DAMAGED ? finish_loads(self, group) : finding;
}
