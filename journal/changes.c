#include "journal/changes.h"

#include "journal/groups/redrives.h"
#include "journal/seqs.h"

static void apply_corrections(struct timeline *timeline, const Journal__Change *change)
{
    timeline->count = lesser(change->n_clock_corrections / 2, TIMELINE_CORRECTIONS);
    for (size_t i = 0; i < timeline->count; i++)
        timeline->corrections[i] = (struct clock_correction){change->clock_corrections[2 * i],
                                                             change->clock_corrections[2 * i + 1]};
}

static void apply_produced(struct partition_state *self, const Journal__Change *change)
{
    struct producers *producers = &self->producers;
    self->produced = change->seq;
    producers->last_time_ms = greater(producers->last_time_ms, change->time_ms);
    producers->last_keyed_seq = greater(producers->last_keyed_seq, change->number);
    producers->last_delayed_seq = greater(producers->last_delayed_seq, change->settled);
    producers->last_due_ms = greater(producers->last_due_ms, change->duration_ms);
    apply_corrections(&producers->timeline, change);
}

static void apply_dedup_ids(struct dedup *dedup, const Journal__Change *change)
{
    for (size_t i = 0; i < change->n_dedup_ids; i++) {
        const Journal__DedupId *id = change->dedup_ids[i];
        dedup_add(dedup, binary_slice(id->id), id->seq, id->time_ms);
    }
    dedup->unsaved = dedup->end;
}

static void apply_transfer_received(struct producers *producers, const Journal__Change *change)
{
    struct transfer_source *source = producers_source(producers, change->partition);
    source->saved = change->number;
    source->appended = greater(source->appended, change->number);
}

static void apply_to_session(struct partition_state *self, const Journal__Change *change)
{
    struct session_state *session = sessions_find(&self->sessions, change->session);
    if (!session)
        return;
    self->trimming.wanted |= !change->enqueues;
    if (change->kind == JOURNAL__CHANGE__KIND__SESSION_CLOSED) {
        sessions_close(&self->sessions, session);
        return;
    }
    struct answers *answers = change->enqueues ? &session->enqueues : &session->others;
    answers_settle(&self->sessions, answers, change->settled);
    if (change->kind == JOURNAL__CHANGE__KIND__ANSWERED)
        answers_keep(&self->sessions, answers, change->number, binary_slice(change->answer), true);
}

/* Forgets the group's tables of the kinds up to `last`. */
static void forget_tables(struct partition_state *self, const struct group *group,
                          Journal__Change__Table last)
{
    for (Journal__Change__Table kind = TABLE(KEY_LINES); kind <= last; kind++)
        tables_forget(&self->pages, group_table(group, kind));
}

static void delete_group(struct partition_state *self, struct group *group)
{
    forget_tables(self, group, TABLE(DELIVERIES));
    size_t index = 0;
    while (self->groups.items[index] != group)
        index++;
    VECTOR_REMOVE(&self->groups, index, 1);
    group_destroy(group);
}

static void trimming_note_done(struct trimming *trimming, const struct bitmap *seqs)
{
    if (trimming->swept)
        bitmap_unite(&trimming->newly_done, seqs);
    trimming->wanted = true;
}

/* Makes the next pass of trimming look at every message. */
static void trimming_sweep_again(struct trimming *trimming)
{
    trimming->swept = 0;
    trimming->wanted = true;
}

/* They may be out of deliveries, and must then leave even if no consumer asks for more. */
static void hurry_released(struct group *group, const struct bitmap *seqs)
{
    struct bitmap unread = bitmap_common(seqs, &group->spilled->woken);
    bitmap_unite(&group->spilled->urgent, &unread);
    bitmap_free(&unread);
}

static bool apply_to_index(struct partition_state *self, const Journal__Change *change,
                           const struct bitmap *seqs)
{
    if (change->set >= GROUP_SETS)
        return false;
    struct group *group = state_group_or_new(self, change->group);
    const Journal__Layout *layout = change->layout;
    if (change->kind == JOURNAL__CHANGE__KIND__SET_ADDED) {
        group_add_to_set(group, change->set, seqs);
    } else if (change->kind == JOURNAL__CHANGE__KIND__SET_REMOVED) {
        group_remove_from_set(group, change->set, seqs);
        self->trimming.wanted |= change->set >= SET_ANCHORS;
    } else if (change->kind == JOURNAL__CHANGE__KIND__SPILLED) {
        group_note_spill(group, change->seq);
    } else if (change->kind == JOURNAL__CHANGE__KIND__LAYOUT_SET && layout) {
        group->layout = (struct layout){layout->tenants, layout->tenant_leases,
                                        layout->max_deliveries, layout->ttl_ms};
    } else {
        group_reset_index(group);
        forget_tables(self, group, TABLE(TIMERS));
        self->trimming.wanted = true;
    }
    return true;
}

static void apply_to_group(struct partition_state *self, const Journal__Change *change,
                           const struct bitmap *seqs)
{
    struct group *group = state_group_or_new(self, change->group);
    struct lease_terms terms = {change->delivery,    change->deliveries,
                                change->duration_ms, binary_slice(change->client),
                                change->time_ms,     change->attempt};
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__DONE:
        group_finish(group, seqs);
        group->expired += change->expired;
        group->dead_lettered += change->dead_lettered;
        trimming_note_done(&self->trimming, seqs);
        break;
    case JOURNAL__CHANGE__KIND__LEASED:
        group_lease(group, seqs, terms, self->now);
        self->last_delivery = greater(self->last_delivery, change->delivery);
        break;
    case JOURNAL__CHANGE__KIND__EXTENDED:
        group_extend(group, seqs, change->duration_ms, self->now);
        break;
    case JOURNAL__CHANGE__KIND__RELEASED:
        group_release(group, seqs, change->duration_ms, change->time_ms, self->now);
        if (group->spilled && self->settings->max_deliveries)
            hurry_released(group, seqs);
        break;
    case JOURNAL__CHANGE__KIND__SOUGHT:
        group_seek(group, change->seq, &self->dropped);
        forget_tables(self, group, TABLE(DELIVERIES));
        trimming_sweep_again(&self->trimming);
        break;
    case JOURNAL__CHANGE__KIND__MOVED:
        bitmap_unite(&group->moved, seqs);
        break;
    case JOURNAL__CHANGE__KIND__REDRIVE:
        bitmap_unite(&group->redrive, seqs);
        break;
    case JOURNAL__CHANGE__KIND__REDRIVE_ENDED:
        bitmap_subtract(&group->redrive, seqs);
        break;
    case JOURNAL__CHANGE__KIND__REDRIVE_NOTED:
        redrive_apply(group, change->redrive);
        break;
    default:
        delete_group(self, group);
        trimming_sweep_again(&self->trimming);
    }
}

static void begin_transfer(struct transfer *transfer, const Journal__Change *change,
                           const struct bitmap *seqs)
{
    transfer->number = change->number;
    transfer->target = change->partition;
    transfer->group = change->group;
    transfer->cause = change->cause;
    transfer->only_group = change->only_group;
    bitmap_unite(&transfer->seqs, seqs);
}

static void apply_imported(struct partition_state *self, const Journal__Change *change)
{
    self->imported = (struct imported){change->number, change->seq,
                                       change->kind == JOURNAL__CHANGE__KIND__IMPORT_ENDED};
    self->trimming.wanted = true;
}

static bool apply(struct partition_state *self, const Journal__Change *change,
                  const struct bitmap *seqs)
{
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__PRODUCED:
        apply_produced(self, change);
        return true;
    case JOURNAL__CHANGE__KIND__DEDUP_IDS:
    case JOURNAL__CHANGE__KIND__DEDUP_IDS_AHEAD:
        apply_dedup_ids(&self->producers.dedup, change);
        return true;
    case JOURNAL__CHANGE__KIND__TRANSFER_RECEIVED:
        apply_transfer_received(&self->producers, change);
        return true;
    case JOURNAL__CHANGE__KIND__SESSION_OPENED:
        sessions_open(&self->sessions, change->session, change->access_key,
                      binary_slice(change->client), self->now.steady_ms);
        return true;
    case JOURNAL__CHANGE__KIND__SESSION_CLOSED:
    case JOURNAL__CHANGE__KIND__SETTLED:
    case JOURNAL__CHANGE__KIND__ANSWERED:
        apply_to_session(self, change);
        return true;
    case JOURNAL__CHANGE__KIND__DONE:
    case JOURNAL__CHANGE__KIND__LEASED:
    case JOURNAL__CHANGE__KIND__EXTENDED:
    case JOURNAL__CHANGE__KIND__RELEASED:
    case JOURNAL__CHANGE__KIND__SOUGHT:
    case JOURNAL__CHANGE__KIND__REDRIVE:
    case JOURNAL__CHANGE__KIND__REDRIVE_ENDED:
    case JOURNAL__CHANGE__KIND__REDRIVE_NOTED:
    case JOURNAL__CHANGE__KIND__MOVED:
    case JOURNAL__CHANGE__KIND__GROUP_DELETED:
        apply_to_group(self, change, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__TRANSFER_BEGUN:
        begin_transfer(&self->transfer, change, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__TRANSFER_ENDED:
        transfer_clear(&self->transfer);
        self->trimming.wanted = true;
        return true;
    case JOURNAL__CHANGE__KIND__DROPPED:
        bitmap_unite(&self->dropped, seqs);
        bitmap_unite(&self->trimming.untrimmed, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__COUNTERS:
        self->last_delivery = change->delivery;
        self->transfer.number = change->number;
        return true;
    case JOURNAL__CHANGE__KIND__EXPORT_BEGUN:
    case JOURNAL__CHANGE__KIND__EXPORT_CUT:
    case JOURNAL__CHANGE__KIND__EXPORT_GROUP:
    case JOURNAL__CHANGE__KIND__EXPORT_PASSED:
    case JOURNAL__CHANGE__KIND__EXPORT_ENDED:
        exports_apply(self, change, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__IMPORTED:
    case JOURNAL__CHANGE__KIND__IMPORT_ENDED:
        apply_imported(self, change);
        return true;
    case JOURNAL__CHANGE__KIND__RUN_ADDED:
    case JOURNAL__CHANGE__KIND__RUN_EXTENDED:
    case JOURNAL__CHANGE__KIND__TABLE_CUT:
    case JOURNAL__CHANGE__KIND__TABLE_DROPPED:
        tables_apply(&self->pages, change);
        return (unsigned)change->table <= TABLE(DEDUP_INDEX);
    case JOURNAL__CHANGE__KIND__DEDUP_PAGED:
        self->paged_dedup.through = greater(self->paged_dedup.through, change->seq);
        dedup_cut(&self->producers.dedup, change->seq);
        return true;
    case JOURNAL__CHANGE__KIND__DEDUP_FORGOTTEN:
        bitmap_unite(&self->paged_dedup.forgotten, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__SET_ADDED:
    case JOURNAL__CHANGE__KIND__SET_REMOVED:
    case JOURNAL__CHANGE__KIND__SPILLED:
    case JOURNAL__CHANGE__KIND__LAYOUT_SET:
    case JOURNAL__CHANGE__KIND__INDEX_RESET:
        return apply_to_index(self, change, seqs);
    case JOURNAL__CHANGE__KIND__TIMER_CLOCK:
        self->timer_clock.noted_ms = change->time_ms;
        self->timer_clock.lead_ms = change->duration_ms;
        return true;
    case JOURNAL__CHANGE__KIND__SIZE_NOTED:
        sizes_add(&self->sizes, (struct stretch){change->seq, change->settled, change->number},
                  &self->dropped);
        return true;
    default:
        return false;
    }
}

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
        group->counted.expired += change->expired;
        group->counted.dead_lettered += change->dead_lettered;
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
    bool known = apply(self, change, seqs);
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

void change_restore(struct partition_state *self, const struct group *group,
                    const struct delivery_record *delivery, const struct bitmap *seqs)
{
    Journal__Change leased = delivery_leased_change(delivery, group->id);
    Journal__Change released = delivery_released_change(delivery, group->id);
    record(self, &leased, seqs);
    if (!delivery->leased)
        record(self, &released, seqs);
}

void change_forget_paged(struct partition_state *self, const struct group *group)
{
    change_remove_from_set(self, group, SET_LEASED, &group->sets[SET_PAGED]);
    change_remove_from_set(self, group, SET_PAGED, &group->sets[SET_PAGED]);
    table_drop(&self->pages, group_table(group, TABLE(DELIVERIES)));
    change_record(self, &(Journal__Change)CHANGE(INDEX_RESET, .group = group->id));
}

static bool change_seqs(const Journal__Change *change, struct bitmap *seqs)
{
    *seqs = seqs_decode(change->seqs, change->n_seqs);
    return bitmap_decode(seqs, binary_slice(change->bitmap)) && !bitmap_has(seqs, 0);
}

bool change_replay(struct partition_state *self, const Journal__Change *change)
{
    struct bitmap seqs;
    bool known = change_seqs(change, &seqs) && apply(self, change, &seqs);
    bitmap_free(&seqs);
    return known;
}
