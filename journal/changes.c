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

static void delete_group(struct partition_state *self, struct group *group)
{
    size_t index = 0;
    while (self->groups.items[index] != group)
        index++;
    VECTOR_REMOVE(&self->groups, index, 1);
    group_destroy(group);
}

static void trimming_note_done(struct trimming *trimming, const struct ranges *seqs)
{
    if (trimming->swept)
        seqs_add(&trimming->newly_done, seqs);
    trimming->wanted = true;
}

/* Makes the next pass of trimming look at every message. */
static void trimming_sweep_again(struct trimming *trimming)
{
    trimming->swept = 0;
    trimming->wanted = true;
}

static void apply_to_group(struct partition_state *self, const Journal__Change *change,
                           const struct ranges *seqs)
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
        break;
    case JOURNAL__CHANGE__KIND__SOUGHT:
        group_seek(group, change->seq, &self->dropped);
        trimming_sweep_again(&self->trimming);
        break;
    case JOURNAL__CHANGE__KIND__REDRIVE:
        seqs_add(&group->redrive, seqs);
        break;
    case JOURNAL__CHANGE__KIND__REDRIVE_ENDED:
        seqs_subtract(&group->redrive, seqs);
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
                           const struct ranges *seqs)
{
    transfer->number = change->number;
    transfer->target = change->partition;
    transfer->group = change->group;
    transfer->cause = change->cause;
    seqs_add(&transfer->seqs, seqs);
}

static void apply_imported(struct partition_state *self, const Journal__Change *change)
{
    self->imported = (struct imported){change->number, change->seq,
                                       change->kind == JOURNAL__CHANGE__KIND__IMPORT_ENDED};
    self->trimming.wanted = true;
}

static bool apply(struct partition_state *self, const Journal__Change *change,
                  const struct ranges *seqs)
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
        seqs_add(&self->dropped, seqs);
        seqs_add(&self->trimming.untrimmed, seqs);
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
    default:
        return false;
    }
}

/* Counts a change that this owner has made, as against one that it replays. */
static void count_in_stats(struct partition_state *self, const Journal__Change *change,
                           const struct ranges *seqs)
{
    struct group *group = state_group(self, change->group);
    if (!group)
        return;
    if (change->kind == JOURNAL__CHANGE__KIND__LEASED) {
        group->counted.received += ranges_size(seqs);
    } else if (change->kind == JOURNAL__CHANGE__KIND__RELEASED) {
        group->counted.released += ranges_size(seqs);
    } else if (change->kind == JOURNAL__CHANGE__KIND__DONE) {
        group->counted.done += ranges_size(seqs);
        group->counted.expired += change->expired;
        group->counted.dead_lettered += change->dead_lettered;
    }
}

static bool done_in_every_group(const struct partition_state *self, const struct ranges *seqs)
{
    VECTOR_EACH (group, &self->groups)
        if (!seqs_cover(&(*group)->done, seqs))
            return false;
    return true;
}

/* What must hold before this owner makes a change. A replay is not held to it: a snapshot makes
 * its changes in another order, and a salvaged journal has holes. */
static void assert_allowed(const struct partition_state *self, const Journal__Change *change,
                           const struct ranges *seqs)
{
    /* Only an import names seq_ids that the log has yet to reach: those that it will pass over. */
    INVARIANT(!seqs->count || VECTOR_LAST(seqs).last <= self->commit || self->queue->archive);
    const struct group *group = state_group(self, change->group);
    switch (change->kind) {
    case JOURNAL__CHANGE__KIND__SESSION_CLOSED:
    case JOURNAL__CHANGE__KIND__SETTLED:
    case JOURNAL__CHANGE__KIND__ANSWERED:
        INVARIANT(sessions_find(&self->sessions, change->session));
        break;
    case JOURNAL__CHANGE__KIND__LEASED:
        INVARIANT(group && !seqs_overlap(seqs, &group->done));
        INVARIANT(!seqs_overlap(state_in_transfer(self, group), seqs));
        /* A new lease has a new number, so that no earlier receipt fits it. */
        INVARIANT(change->delivery == self->last_delivery + 1 || self->queue->archive);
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
                   const struct ranges *seqs)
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
    record(self, change, &(struct ranges){0});
}

void change_record_seqs(struct partition_state *self, const Journal__Change *change,
                        const struct ranges *seqs)
{
    if (!seqs->count)
        return;
    record(self, change, seqs);
    count_in_stats(self, change, seqs);
}

void change_give_up(struct partition_state *self, struct group *group, const struct ranges *seqs)
{
    change_record_seqs(self, &(Journal__Change)CHANGE(DONE, .group = group->id), seqs);
    group->recheck_delayed_keys = group->recheck_leaving_keys = true;
}

void change_hide(struct partition_state *self, const struct group *group, const struct ranges *seqs)
{
    if (seqs->count)
        record(self, &(Journal__Change)CHANGE(DONE, .group = group->id), seqs);
}

bool change_replay(struct partition_state *self, const Journal__Change *change)
{
    struct ranges seqs = seqs_decode(change->seqs, change->n_seqs);
    bool known = apply(self, change, &seqs);
    ranges_free(&seqs);
    return known;
}
