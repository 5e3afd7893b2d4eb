#include "consumer/loading.h"

#include "consumer/changes.h"
#include "consumer/enqueue.h"
#include "consumer/seqs.h"
#include "consumer/trimming.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    JOURNAL_FORMAT = 1
};

static bool give_up(struct coordinator *self, uint64_t seq, const char *why)
{
    char problem[200];
    (void)snprintf(problem, sizeof(problem), "entry %" PRIu64 " of the partition's journal %s", seq,
                   why);
    self->loading.problem = memory_must(strdup(problem));
    return false;
}

static bool read_entry(struct coordinator *self, uint64_t seq, enum log_access access,
                       struct log_entry *entry)
{
    if (ranges_has(log_damaged(self->journal.log), seq))
        return give_up(self, seq,
                       "is damaged on every replica; restore a data folder from a backup, or "
                       "delete the queue");
    return log_read(self->journal.log, seq, access, entry);
}

/* The journal names only committed messages, but for the holes that an import announces. */
static bool fits_log(const struct coordinator *self, const Journal__Entry *entry)
{
    for (size_t i = 0; i < entry->n_changes; i++) {
        const Journal__Change *change = entry->changes[i];
        bool holes = self->queue->archive && (change->kind == JOURNAL__CHANGE__KIND__DONE ||
                                              change->kind == JOURNAL__CHANGE__KIND__DROPPED);
        if (!seqs_within(change->seqs, change->n_seqs, holes ? INT64_MAX : self->commit))
            return false;
    }
    return true;
}

/* Before the snapshot, only the dedup ids that went ahead of it count. After it, any that went
 * ahead are for a snapshot that never came. */
static bool replay_changes(struct coordinator *self, uint64_t seq, const Journal__Entry *entry)
{
    for (size_t i = 0; i < entry->n_changes; i++) {
        bool ahead = entry->changes[i]->kind == JOURNAL__CHANGE__KIND__DEDUP_IDS_AHEAD;
        if (ahead == (seq < self->journal.snapshot) && !change_replay(self, entry->changes[i]))
            return false;
    }
    return true;
}

static bool take_heading(struct coordinator *self, uint64_t seq, const Journal__Entry *entry)
{
    self->journal.snapshot = entry->snapshot;
    self->journal.prelude = entry->prelude;
    self->journal.queue_version = entry->queue_version;
    return entry->snapshot >= 1 && entry->snapshot <= seq && entry->prelude <= entry->snapshot;
}

/* Takes an entry's changes if `replay` is set, and otherwise its heading. */
static bool decode_entry(struct coordinator *self, uint64_t seq, struct slice bytes, bool replay)
{
    Journal__Entry *entry = journal__entry__unpack(NULL, bytes.size, bytes.data);
    char why[100] = "";
    if (entry && entry->format > JOURNAL_FORMAT)
        (void)snprintf(why, sizeof(why),
                       "has format %u and this shardq knows format %d; upgrade it", entry->format,
                       JOURNAL_FORMAT);
    else if (entry && !fits_log(self, entry))
        (void)snprintf(why, sizeof(why),
                       "names messages that the partition's log does not have; restore the queue "
                       "from a backup");
    else if (!entry || !(replay ? replay_changes : take_heading)(self, seq, entry))
        (void)snprintf(why, sizeof(why), "is not in a form that this version knows; upgrade it");
    if (entry)
        journal__entry__free_unpacked(entry, NULL);
    return !*why || give_up(self, seq, why);
}

static bool find_snapshot(struct coordinator *self)
{
    uint64_t last = log_commit(self->journal.log);
    struct log_entry entry;
    self->journal.snapshot = 1;
    if (last && !(read_entry(self, last, LOG_SINGLE, &entry) &&
                  decode_entry(self, last, entry.bytes, false)))
        return false;
    self->loading.next = journal_start(&self->journal);
    self->loading.stage = LOADING_JOURNAL;
    return true;
}

static bool replay_journal(struct coordinator *self)
{
    struct journal *journal = &self->journal;
    struct loading *loading = &self->loading;
    for (struct log_entry entry; loading->next <= log_commit(journal->log); loading->next++) {
        if (!read_entry(self, loading->next, LOG_AHEAD, &entry) ||
            !decode_entry(self, loading->next, entry.bytes, true))
            return false;
        journal_count(journal, entry.bytes.size);
        if (entry.ends_batch && loading->next >= journal->snapshot && !journal->snapshot_end) {
            journal->snapshot_end = loading->next;
            journal->snapshot_cost = journal->cost_since_snapshot;
            journal->cost_since_snapshot = 0;
        }
    }
    loading->next = self->produced + 1;
    loading->stage = LOADING_MESSAGES;
    return true;
}

static bool replay_messages(struct coordinator *self)
{
    struct loading *loading = &self->loading;
    /* Only an import drops seq_ids this high: those that it has no messages for. */
    for (struct stored_message message;
         (loading->next = ranges_gap(&self->dropped, loading->next).first) <= self->commit;
         loading->next++) {
        enum reading reading = state_read(self, loading->next, LOG_AHEAD, &message);
        if (reading == READ_WAITING)
            return false;
        if (reading == READ_DAMAGED) {
            loading->met_damage = true;
            continue;
        }
        producers_replay(&self->producers, loading->next, &message);
        if (message.has_trailer)
            enqueue_remember(self, &VECTOR_LAST(&self->producers.unsaved));
    }
    return true;
}

static void finish(struct coordinator *self)
{
    journal_trim(&self->journal);
    trimming_resume(self);
    ledger_loaded(self->ledger);
    /* A damaged message may have been any session's, so none can be told what became of its own. */
    while (self->loading.met_damage && self->sessions.quietest)
        change_record(
            self, &(Journal__Change)CHANGE(SESSION_CLOSED, .session = self->sessions.quietest->id));
    for (struct client_session *session = self->sessions.quietest; session; session = session->next)
        session->heard_ms = self->now.steady_ms;
    VECTOR_EACH (group, &self->groups)
        group_restart_leases(*group, self->now);
    self->loading.stage = LOADED;
}

bool loading_step(struct coordinator *self)
{
    const struct loading *loading = &self->loading;
    if (loading->problem || (loading->stage == LOADING_LAST_ENTRY && !find_snapshot(self)) ||
        (loading->stage == LOADING_JOURNAL && !replay_journal(self)) || !replay_messages(self))
        return false;
    finish(self);
    return true;
}
