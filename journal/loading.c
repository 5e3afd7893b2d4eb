#include "journal/loading.h"

#include "journal/changes.h"
#include "journal/producer_state.h"
#include "journal/replay.h"
#include "journal/salvage.h"
#include "journal/seqs.h"
#include "journal/trimming.h"

#define REMEDY                                                                                   \
    "; restore the queue from a backup, or go on without what is lost by `shardq queue recover " \
    "%.*s --accept-loss`"
#define QUEUE_NAME(self) (int)(self)->queue->name.len, (const char *)(self)->queue->name.data

static bool read_entry(struct partition_state *self, uint64_t seq, enum log_access access,
                       struct log_entry *entry)
{
    if (!bitmap_has(log_damaged(self->journal.log), seq))
        return log_read(self->journal.log, seq, access, entry);
    state_stop(self, ENTRY_IS "is damaged on every replica" REMEDY, seq, QUEUE_NAME(self));
    return false;
}

static bool bitmap_within(const Journal__Change *change, uint64_t last)
{
    struct bitmap seqs = {0};
    bool within = bitmap_decode(&seqs, binary_slice(change->bitmap)) &&
                  bitmap_last(&seqs) <= last &&
                  (change->kind != JOURNAL__CHANGE__KIND__SPILLED || change->seq <= last);
    bitmap_free(&seqs);
    return within;
}

/* The journal names only committed messages, but for the holes that an import announces. */
static bool fits_log(struct partition_state *self, uint64_t seq, const Journal__Entry *entry)
{
    for (size_t i = 0; i < entry->n_changes; i++) {
        const Journal__Change *change = entry->changes[i];
        bool holes = self->queue->archive && (change->kind == JOURNAL__CHANGE__KIND__DONE ||
                                              change->kind == JOURNAL__CHANGE__KIND__DROPPED);
        uint64_t last = holes ? INT64_MAX : self->commit;
        if (!seqs_within(change->seqs, change->n_seqs, last) || !bitmap_within(change, last)) {
            state_stop(self,
                       ENTRY_IS "names messages that the partition's log does not have" REMEDY, seq,
                       QUEUE_NAME(self));
            return false;
        }
    }
    return true;
}

static bool take_entry(struct partition_state *self, uint64_t seq, struct slice bytes,
                       replay_use *use, size_t *pages)
{
    Journal__Entry *entry = replay_decode(self, seq, bytes);
    bool taken = entry && fits_log(self, seq, entry) && use(self, seq, entry);
    *pages = taken ? entry->pages : 0;
    journal__entry__free_unpacked(entry, NULL);
    return taken;
}

static bool find_snapshot(struct partition_state *self)
{
    uint64_t last = log_commit(self->journal.log);
    struct log_entry entry;
    self->journal.snapshot = 1;
    if (last && !(read_entry(self, last, LOG_SINGLE, &entry) &&
                  take_entry(self, last, entry.bytes, replay_heading, &(size_t){0})))
        return false;
    self->loading.next = journal_start(&self->journal);
    self->loading.stage = LOADING_JOURNAL;
    return true;
}

static bool replay_journal(struct partition_state *self)
{
    struct journal *journal = &self->journal;
    struct loading *loading = &self->loading;
    for (struct log_entry entry; loading->next <= log_commit(journal->log); loading->next++) {
        size_t pages;
        if (!read_entry(self, loading->next, LOG_AHEAD, &entry) ||
            !take_entry(self, loading->next, entry.bytes, replay_changes, &pages))
            return false;
        journal_count(journal, entry.bytes.size, pages);
        loading->next += pages;
        self->pages.freed += pages;
        if (entry.ends_batch && loading->next >= journal->snapshot && !journal->snapshot_end) {
            journal->snapshot_end = loading->next;
            journal->snapshot_cost = journal->cost_since_snapshot;
            journal->cost_since_snapshot = 0;
        }
    }
    replay_turn_to_messages(self);
    return true;
}

static bool replay_messages(struct partition_state *self)
{
    struct loading *loading = &self->loading;
    /* Only an import drops seq_ids this high: those that it has no messages for. */
    for (struct stored_message message;
         (loading->next = bitmap_next_absent(&self->dropped, loading->next)) <= self->commit;
         loading->next++) {
        enum reading reading = state_read_stamped(self, loading->next, LOG_AHEAD, &message);
        if (reading == READ_WAITING)
            return false;
        if (reading == READ_DAMAGED) {
            loading->met_damage = true;
            continue;
        }
        producers_replay(&self->producers, loading->next, &message);
        if (message.has_trailer)
            producer_state_remember(self, &VECTOR_LAST(&self->producers.unsaved));
    }
    return true;
}

static void finish(struct partition_state *self)
{
    bitmap_free(&self->journal.kept);
    tables_list_entries(&self->pages, &self->journal.kept);
    journal_trim(&self->journal, mirrors_first_entry(self));
    trimming_resume(self);
    ledger_loaded(self->ledger);
    /* A damaged message may have been any session's, so none can be told what became of its own. */
    while (self->loading.met_damage && self->sessions.quietest)
        change_record(
            self, &(Journal__Change)CHANGE(SESSION_CLOSED, .session = self->sessions.quietest->id));
    for (struct session_state *session = self->sessions.quietest; session; session = session->next)
        session->heard_ms = self->now.steady_ms;
    VECTOR_EACH (group, &self->groups)
        group_resume(*group, self->now);
    self->mirrors.progress_entry = log_commit(self->journal.log);
    self->loading.ended_at_ms = self->now.steady_ms;
    self->loading.stage = LOADED;
}

/* False while it waits, or if it has met a problem. */
static bool run_stage(struct partition_state *self)
{
    switch (self->loading.stage) {
    case LOADING_LAST_ENTRY:
        return find_snapshot(self);
    case LOADING_JOURNAL:
        return replay_journal(self);
    case LOADING_MESSAGES:
        if (!replay_messages(self))
            return false;
        if (self->loading.loss.accepted)
            salvage_conclude(self);
        else
            finish(self);
        return true;
    case SALVAGED:
        if (log_commit(self->journal.log) < log_tail(self->journal.log))
            return false;
        finish(self);
        return true;
    default:
        return salvage_run_stage(self);
    }
}

bool loading_step(struct partition_state *self)
{
    while (self->loading.stage != LOADED)
        if (self->loading.problem || !run_stage(self))
            return false;
    return true;
}
