#include "journal/apply.h"

#include "journal/groups/redrives.h"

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

static bool apply_timestamps(struct timestamps *timestamps, const Journal__Change *change)
{
    if (change->number >= 63 || !change->n_timestamps ||
        change->timestamps[0] > BITMAP_END >> change->number)
        return false;
    unsigned bits = (unsigned)change->number;
    timestamps_forget_before(timestamps, change->seq << bits);
    for (size_t i = 1; i < change->n_timestamps; i++)
        timestamps_raise(timestamps, bits, (change->timestamps[0] + i - 1) << bits,
                         change->timestamps[i]);
    return true;
}

static void apply_committed(struct group_commit *commit, const Journal__Change *change)
{
    commit->made = true;
    commit->next_seq = change->seq;
    commit->pointer = change->number;
    buffer_free(&commit->metadata);
    buffer_append(&commit->metadata, change->answer.data, change->answer.len);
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
        if (change->deliveries)
            group_set_reason(group, seqs, binary_slice(change->reason));
        self->last_delivery = greater(self->last_delivery, change->delivery);
        break;
    case JOURNAL__CHANGE__KIND__EXTENDED:
        group_extend(group, seqs, change->duration_ms, self->now);
        break;
    case JOURNAL__CHANGE__KIND__RELEASED:
        group_release(group, seqs, change->duration_ms, change->time_ms, self->now);
        if (change->reason.len)
            group_set_reason(group, seqs, binary_slice(change->reason));
        if (group->spilled && (self->settings->max_deliveries || group->rejected.count))
            hurry_released(group, seqs);
        break;
    case JOURNAL__CHANGE__KIND__SOUGHT:
        group_seek(group, change->seq, &self->dropped);
        forget_tables(self, group, TABLE(DELIVERIES));
        trimming_sweep_again(&self->trimming);
        break;
    case JOURNAL__CHANGE__KIND__REJECTED:
        bitmap_unite(&group->rejected, seqs);
        break;
    case JOURNAL__CHANGE__KIND__CLAIMED:
        group->commit.generation = change->number;
        break;
    case JOURNAL__CHANGE__KIND__COMMITTED:
        apply_committed(&group->commit, change);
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

bool apply_change(struct partition_state *self, const Journal__Change *change,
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
    case JOURNAL__CHANGE__KIND__REJECTED:
    case JOURNAL__CHANGE__KIND__CLAIMED:
    case JOURNAL__CHANGE__KIND__COMMITTED:
    case JOURNAL__CHANGE__KIND__GROUP_DELETED:
        if (change->reason.len > LIMIT_REASON_BYTES)
            return false;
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
        dedup_forget(&self->producers.dedup, seqs);
        bitmap_unite(&self->paged_dedup.forgotten, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__SET_ADDED:
    case JOURNAL__CHANGE__KIND__SET_REMOVED:
    case JOURNAL__CHANGE__KIND__SPILLED:
    case JOURNAL__CHANGE__KIND__LAYOUT_SET:
    case JOURNAL__CHANGE__KIND__INDEX_RESET:
        return apply_to_index(self, change, seqs);
    case JOURNAL__CHANGE__KIND__ARRIVED:
    case JOURNAL__CHANGE__KIND__MIRROR_NOTED:
    case JOURNAL__CHANGE__KIND__MIRROR_ENDED:
        return mirrors_apply(self, change);
    case JOURNAL__CHANGE__KIND__MIRROR_CUT:
    case JOURNAL__CHANGE__KIND__HANDED_OVER:
        return true;
    case JOURNAL__CHANGE__KIND__COPY_NOTED:
        return copy_apply(self, change->copy);
    case JOURNAL__CHANGE__KIND__TIMESTAMPS:
        return apply_timestamps(&self->producers.timestamps, change);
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
