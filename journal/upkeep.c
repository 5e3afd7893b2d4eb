#include "journal/upkeep.h"

#include "journal/dedup_pages.h"
#include "journal/pages/merge.h"
#include "journal/pages/summaries.h"

static struct liveness members_of(const struct bitmap *first, const struct bitmap *second)
{
    return (struct liveness){.in = {first, second},
                             .count = first->count + (second ? second->count : 0)};
}

static struct liveness dedup_liveness(const struct partition_state *self)
{
    const struct table *log = table_find(&self->pages, DEDUP_LOG_TABLE);
    return (struct liveness){.above = log ? log->cut : UINT64_MAX,
                             .count = log ? table_rows(log) : 0};
}

static struct liveness group_liveness(const struct group *group, Journal__Change__Table kind)
{
    uint64_t listed = group_listed(group);
    switch (kind) {
    case TABLE(KEY_LINES):
        return (struct liveness){.not_in = &group->done,
                                 .count = listed - bitmap_count_within(&group->done, 1, listed)};
    case TABLE(TENANT_LINES):
        return members_of(&group->sets[SET_BACKLOG], NULL);
    case TABLE(LEASES):
        return members_of(&group->sets[SET_LEASED], NULL);
    case TABLE(TIMERS):
        return members_of(&group->sets[SET_DELAYED], &group->sets[SET_LEASED]);
    default:
        return members_of(&group->sets[SET_PAGED], NULL);
    }
}

static void tend(struct partition_state *self, struct table *table, bool may_merge)
{
    Journal__Change__Table kind = table->name.kind;
    if (kind == TABLE(DEDUP_LOG) || kind == TABLE(EXPORTED_DELIVERIES))
        return;
    state_wake(self, summaries_tend(&self->pages, table));
    const struct group *group = state_group(self, table->name.group);
    struct liveness liveness = kind == TABLE(DEDUP_INDEX) ? dedup_liveness(self)
                               : group                    ? group_liveness(group, kind)
                                                          : (struct liveness){0};
    if (!liveness.count)
        table_drop(&self->pages, table->name);
    else if (may_merge)
        state_wake(self, merges_step(&self->pages, table, &liveness));
}

void upkeep_step(struct partition_state *self)
{
    struct pages *pages = &self->pages;
    dedup_spill_if_due(self);
    /* A merge needs room for a second copy of its rows before it frees the first. */
    bool may_merge = pages->tables.count && !ledger_is_full(self->ledger, NULL, 0);
    for (size_t i = pages->tables.count; i-- > 0;)
        tend(self, pages->tables.items[i], may_merge);
    merges_sweep(pages);
    if (!pages->allowance)
        state_wake(self, self->now.steady_ms);
    pages_fetch(pages);
}
