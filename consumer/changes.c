#include "consumer/changes.h"

#include "consumer/moves.h"
#include "consumer/redrive.h"
#include "consumer/seqs.h"
#include "consumer/stamps.h"
#include "consumer/stats.h"
#include "consumer/trimming.h"

static void apply_produced(struct coordinator *self, const Journal__Change *change)
{
    struct producers *producers = &self->producers;
    self->produced = change->seq;
    producers->last_time_ms = greater(producers->last_time_ms, change->time_ms);
    producers->last_keyed_seq = greater(producers->last_keyed_seq, change->number);
    stamps_apply(&producers->timeline, change);
}

static void apply_dedup_ids(struct dedup *dedup, const Journal__Change *change)
{
    for (size_t i = 0; i < change->n_dedup_ids; i++) {
        const Journal__DedupId *id = change->dedup_ids[i];
        dedup_add(dedup, binary_slice(id->id), id->seq, id->time_ms);
    }
    dedup->unsaved = dedup->end;
}

static void apply_transferred(struct producers *producers, const Journal__Change *change)
{
    struct transfer_source *source = producers_source(producers, change->partition);
    source->saved = change->number;
    source->appended = greater(source->appended, change->number);
}

static void apply_to_session(struct coordinator *self, const Journal__Change *change)
{
    struct client_session *session = sessions_find(&self->sessions, change->session);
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

static void delete_group(struct coordinator *self, struct group *group)
{
    size_t index = 0;
    while (self->groups.items[index] != group)
        index++;
    VECTOR_REMOVE(&self->groups, index, 1);
    group_destroy(group);
}

static void apply_to_group(struct coordinator *self, const Journal__Change *change,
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

static void begin_move(struct move *move, const Journal__Change *change, const struct ranges *seqs)
{
    move->number = change->number;
    move->target = change->partition;
    move->group = change->group;
    move->cause = change->cause;
    seqs_add(&move->seqs, seqs);
}

static void apply_imported(struct coordinator *self, const Journal__Change *change)
{
    self->imported = (struct imported){change->number, change->seq,
                                       change->kind == JOURNAL__CHANGE__KIND__IMPORT_ENDED};
    self->trimming.wanted = true;
}

static bool apply(struct coordinator *self, const Journal__Change *change,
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
    case JOURNAL__CHANGE__KIND__TRANSFERRED:
        apply_transferred(&self->producers, change);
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
    case JOURNAL__CHANGE__KIND__MOVE_BEGUN:
        begin_move(&self->move, change, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__MOVE_ENDED:
        moves_clear(&self->move);
        self->trimming.wanted = true;
        return true;
    case JOURNAL__CHANGE__KIND__DROPPED:
        seqs_add(&self->dropped, seqs);
        seqs_add(&self->trimming.untrimmed, seqs);
        return true;
    case JOURNAL__CHANGE__KIND__COUNTERS:
        self->last_delivery = change->delivery;
        self->move.number = change->number;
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

void change_record(struct coordinator *self, const Journal__Change *change)
{
    journal_write(&self->journal, change);
    apply(self, change, &(struct ranges){0});
}

void change_record_seqs(struct coordinator *self, const Journal__Change *change,
                        const struct ranges *seqs)
{
    if (!seqs->count)
        return;
    journal_write_seqs(&self->journal, change, seqs);
    apply(self, change, seqs);
    stats_count(self, change, seqs);
}

void change_give_up(struct coordinator *self, struct group *group, const struct ranges *seqs)
{
    change_record_seqs(self, &(Journal__Change)CHANGE(DONE, .group = group->id), seqs);
    group->done_out_of_turn = group->given_up = true;
}

void change_hide(struct coordinator *self, const struct group *group, const struct ranges *seqs)
{
    if (!seqs->count)
        return;
    Journal__Change change = CHANGE(DONE, .group = group->id);
    journal_write_seqs(&self->journal, &change, seqs);
    apply(self, &change, seqs);
}

bool change_replay(struct coordinator *self, const Journal__Change *change)
{
    struct ranges seqs = seqs_decode(change->seqs, change->n_seqs);
    bool known = apply(self, change, &seqs);
    ranges_free(&seqs);
    return known;
}
