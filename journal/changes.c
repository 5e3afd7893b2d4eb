#include "journal/changes.h"

#include "journal/apply.h"
#include "journal/seqs.h"

/* Counts a change that this owner has made, as against one that it replays. */
static void count_in_stats(struct partition_state *self, const Journal__Change *change,
                           const struct bitmap *seqs)
{
    struct group *group = state_group(self, change->group);
    if (!group)
        return;
    if (change->kind == JOURNAL__CHANGE__KIND__LEASED) {
        group->counted.received += seqs->count;
    } else if (change->kind == JOURNAL__CHANGE__KIND__RELEASED) {
        group->counted.released += seqs->count;
    } else if (change->kind == JOURNAL__CHANGE__KIND__DONE) {
        group->counted.done += seqs->count;
        /* A copy leaves out the dead letters that were given up on their way, as they are done. */
        group->counted.expired += lesser(change->expired, seqs->count);
        group->counted.dead_lettered += lesser(change->dead_lettered, seqs->count);
    }
}

static bool done_in_every_group(const struct partition_state *self, const struct bitmap *seqs)
{
    VECTOR_EACH (group, &self->groups)
        if (!bitmap_includes(&(*group)->done, seqs))
            return false;
    return true;
}

/* What must hold before this owner makes a change. A replay is not held to it: a snapshot makes
 * its changes in another order, and a salvaged journal has holes. */
static void assert_allowed(const struct partition_state *self, const Journal__Change *change,
                           const struct bitmap *seqs)
{
    INVARIANT(change->kind <= JOURNAL__CHANGE__KIND__DEDUP_IDS_AHEAD ||
              budget_may_page(self->env) || self->journal.muted);
    INVARIANT(!change->reason.len || self->env->format >= FORMAT_OF_REASONS || self->journal.muted);
    /* Only an import names seq_ids that the log has yet to reach: those that it will pass over. */
    INVARIANT(bitmap_last(seqs) <= self->commit || self->queue->archive);
    const struct group *group = state_group(self, change->group);
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__SESSION_CLOSED:
    case JOURNAL__CHANGE__KIND__SETTLED:
    case JOURNAL__CHANGE__KIND__ANSWERED:
        INVARIANT(sessions_find(&self->sessions, change->session));
        break;
    case JOURNAL__CHANGE__KIND__LEASED:
        INVARIANT(group && !bitmap_overlaps(seqs, &group->done));
        if (change->deliveries)
            break;
        INVARIANT(!bitmap_overlaps(state_in_transfer(self, group), seqs));
        INVARIANT(!bitmap_overlaps(seqs, &group->sets[SET_PAGED]) &&
                  !bitmap_overlaps(seqs, &group->sets[SET_PARKED]));
        /* A new lease has a new number, so that no earlier receipt fits it. */
        INVARIANT(change->delivery == self->last_delivery + 1);
        break;
    case JOURNAL__CHANGE__KIND__EXTENDED:
    case JOURNAL__CHANGE__KIND__RELEASED:
        /* A replay reads no page, so it could not apply these to a delivery that is in one. */
        INVARIANT(group && !bitmap_overlaps(seqs, &group->sets[SET_PAGED]));
        break;
    case JOURNAL__CHANGE__KIND__SOUGHT:
        INVARIANT(group && change->seq <= self->commit);
        break;
    case JOURNAL__CHANGE__KIND__TRANSFER_BEGUN:
        INVARIANT(group && !self->transfer.seqs.count);
        INVARIANT(change->number == self->transfer.number + 1);
        break;
    case JOURNAL__CHANGE__KIND__TRANSFER_ENDED:
        INVARIANT(self->transfer.seqs.count && change->number == self->transfer.number);
        break;
    case JOURNAL__CHANGE__KIND__DROPPED:
        INVARIANT(self->journal.muted || done_in_every_group(self, seqs));
        break;
    case JOURNAL__CHANGE__KIND__EXPORT_BEGUN:
        INVARIANT(!exports_find(self, change->number));
        break;
    case JOURNAL__CHANGE__KIND__IMPORTED:
    case JOURNAL__CHANGE__KIND__IMPORT_ENDED:
        INVARIANT(!self->imported.whole && change->number == self->imported.parts + 1);
        break;
    default:
        break;
    }
}

static void record(struct partition_state *self, const Journal__Change *change,
                   const struct bitmap *seqs)
{
    assert_allowed(self, change, seqs);
    if (seqs->count)
        journal_write_seqs(&self->journal, change, seqs);
    else
        journal_write(&self->journal, change);
    if (self->mirrors.all.count && mirrors_pass_on(change))
        self->mirrors.progress_entry = journal_position(&self->journal);
    bool known = apply_change(self, change, seqs);
    INVARIANT(known);
}

void change_record(struct partition_state *self, const Journal__Change *change)
{
    record(self, change, &(struct bitmap){0});
}

void change_record_seqs(struct partition_state *self, const Journal__Change *change,
                        const struct bitmap *seqs)
{
    if (!seqs->count)
        return;
    record(self, change, seqs);
    count_in_stats(self, change, seqs);
}

void change_give_up(struct partition_state *self, struct group *group, const struct bitmap *seqs)
{
    change_record_seqs(self, &(Journal__Change)CHANGE(DONE, .group = group->id), seqs);
    group->recheck_delayed_keys = group->recheck_leaving_keys = true;
}

void change_hide(struct partition_state *self, const struct group *group, const struct bitmap *seqs)
{
    if (seqs->count)
        record(self, &(Journal__Change)CHANGE(DONE, .group = group->id), seqs);
}

void change_add_to_set(struct partition_state *self, const struct group *group, enum group_set set,
                       const struct bitmap *seqs)
{
    struct bitmap added = bitmap_copy(seqs);
    bitmap_subtract(&added, &group->sets[set]);
    change_record_seqs(self, &(Journal__Change)CHANGE(SET_ADDED, .group = group->id, .set = set),
                       &added);
    bitmap_free(&added);
}

void change_remove_from_set(struct partition_state *self, const struct group *group,
                            enum group_set set, const struct bitmap *seqs)
{
    struct bitmap removed = bitmap_common(seqs, &group->sets[set]);
    change_record_seqs(self, &(Journal__Change)CHANGE(SET_REMOVED, .group = group->id, .set = set),
                       &removed);
    bitmap_free(&removed);
}

void change_wake_stuck(struct partition_state *self, const struct group *group,
                       const struct bitmap *seqs)
{
    struct bitmap stuck = bitmap_common(seqs, &group->sets[SET_STUCK]);
    change_remove_from_set(self, group, SET_PARKED, &stuck);
    change_remove_from_set(self, group, SET_SPENT, &stuck);
    change_remove_from_set(self, group, SET_STUCK, &stuck);
    bitmap_free(&stuck);
}

void change_restore(struct partition_state *self, const struct group *group,
                    const struct delivery_record *delivery, const struct bitmap *seqs)
{
    Journal__Change leased = delivery_leased_change(delivery, group->id);
    Journal__Change released = delivery_released_change(delivery, group->id);
    record(self, &leased, seqs);
    if (!delivery->leased)
        record(self, &released, seqs);
}

void change_count_delivery(struct partition_state *self, const struct group *group,
                           const struct bitmap *seqs, uint64_t time_ms)
{
    if (!seqs->count)
        return;
    record(self,
           &(Journal__Change)CHANGE(LEASED, .group = group->id, .time_ms = time_ms,
                                    .delivery = self->last_delivery + 1),
           seqs);
    record(self, &(Journal__Change)CHANGE(RELEASED, .group = group->id), seqs);
}

void change_forget_paged(struct partition_state *self, const struct group *group)
{
    change_remove_from_set(self, group, SET_LEASED, &group->sets[SET_PAGED]);
    change_remove_from_set(self, group, SET_PAGED, &group->sets[SET_PAGED]);
    table_drop(&self->pages, group_table(group, TABLE(DELIVERIES)));
    change_record(self, &(Journal__Change)CHANGE(INDEX_RESET, .group = group->id));
}

bool change_seqs(const Journal__Change *change, struct bitmap *seqs)
{
    *seqs = seqs_decode(change->seqs, change->n_seqs);
    return bitmap_decode(seqs, binary_slice(change->bitmap)) && !bitmap_has(seqs, 0);
}

bool change_replay(struct partition_state *self, const Journal__Change *change)
{
    struct bitmap seqs;
    bool known = change_seqs(change, &seqs) && apply_change(self, change, &seqs);
    bitmap_free(&seqs);
    return known;
}
