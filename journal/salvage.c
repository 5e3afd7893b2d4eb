#include "journal/salvage.h"

#include "journal/changes.h"
#include "journal/producer_state.h"
#include "journal/replay.h"
#include "journal/snapshot.h"

enum {
    NUMBERS_PER_TERM_BITS = 40
};

void salvage_begin(struct partition_state *self, struct accepted_loss loss)
{
    self->loading.loss = loss;
    self->loading.stage = SALVAGING_SNAPSHOT;
    self->loading.next = self->journal.snapshot = 1;
    self->journal.muted = true;
}

static uint64_t next_readable(const struct log *log, uint64_t seq)
{
    for (uint64_t before = 0; before != seq;) {
        before = seq;
        seq = bitmap_next_absent(log_damaged(log), bitmap_next_absent(log_trimmed(log), seq));
    }
    return seq;
}

/* Uses each entry that some broker still has, from loading.next on. False while it waits. */
static bool use_entries(struct partition_state *self, replay_use *use)
{
    struct log *log = self->journal.log;
    uint64_t *seq = &self->loading.next;
    for (struct log_entry stored; (*seq = next_readable(log, *seq)) <= log_commit(log); ++*seq) {
        if (!log_read(log, *seq, LOG_AHEAD, &stored))
            return false;
        if (entry_is_page(stored.bytes))
            continue;
        Journal__Entry *entry = replay_decode(self, *seq, stored.bytes);
        bool used = entry && use(self, *seq, entry);
        journal__entry__free_unpacked(entry, NULL);
        if (!used)
            return false;
    }
    return true;
}

static uint64_t highest_seq_named(const struct partition_state *self)
{
    uint64_t highest = greater(self->produced, bitmap_last(&self->dropped));
    VECTOR_EACH (group, &self->groups)
        highest = greater(greater(highest, bitmap_last(&(*group)->sets[SET_PAGED])),
                          greater(bitmap_last(&(*group)->done), (*group)->highest_delivered));
    return highest;
}

/* A consumer may have seen any seq_id that the journal names, so the log passes over them rather
 * than give them out again. The lost messages' dedup ids are forgotten, for their resending. */
static bool drop_lost_messages(struct partition_state *self)
{
    uint64_t end = self->loading.loss.messages_end;
    if (highest_seq_named(self) > log_tail(self->messages))
        log_skip(self->messages, highest_seq_named(self), true);
    if (self->commit < log_tail(self->messages))
        return false;
    struct bitmap gone = {0};
    bitmap_unite(&gone, log_trimmed(self->messages));
    bitmap_add(&gone, end + 1, self->commit);
    change_record_seqs(self, &(Journal__Change)CHANGE(DROPPED, .group = 0), &gone);
    bitmap_free(&gone);
    struct bitmap lost = bitmap_of(end + 1, INT64_MAX);
    dedup_forget(&self->producers.dedup, &lost);
    bitmap_remove(&lost, self->paged_dedup.through + 1, INT64_MAX);
    bitmap_unite(&self->paged_dedup.forgotten, &lost);
    bitmap_free(&lost);
    return true;
}

bool salvage_run_stage(struct partition_state *self)
{
    struct loading *loading = &self->loading;
    if (loading->stage == SALVAGING_SNAPSHOT && use_entries(self, replay_heading)) {
        loading->next = journal_start(&self->journal);
        loading->stage = SALVAGING_JOURNAL;
    } else if (loading->stage == SALVAGING_JOURNAL && use_entries(self, replay_changes)) {
        loading->stage = SALVAGING_SEQS;
    } else if (loading->stage == SALVAGING_SEQS && drop_lost_messages(self)) {
        replay_turn_to_messages(self);
    } else {
        return false;
    }
    return true;
}

/* A hole in the journal may have had any change to a group's pages, so none of them is trusted. The
 * dedup ids' are, unless the journal is so old that the brokers have deleted some. */
static void forget_pages(struct partition_state *self)
{
    VECTOR_EACH (group, &self->groups)
        change_forget_paged(self, *group);
    struct bitmap pages = {0};
    tables_list_entries(&self->pages, &pages);
    if (bitmap_overlaps(&pages, log_trimmed(self->journal.log)) ||
        bitmap_overlaps(&pages, log_damaged(self->journal.log)))
        tables_free(&self->pages);
    bitmap_free(&pages);
    sizes_free(&self->sizes);
}

/* A hole in the journal may have had the end of any of these. */
static void end_what_was_under_way(struct partition_state *self)
{
    while (self->sessions.quietest)
        sessions_close(&self->sessions, self->sessions.quietest);
    exports_free(self);
    transfer_clear(&self->transfer);
    VECTOR_EACH (group, &self->groups) {
        struct bitmap done = {0};
        bitmap_unite(&done, &(*group)->done);
        bitmap_unite(&done, &self->dropped);
        group_finish(*group, &done);
        bitmap_free(&done);
        bitmap_free(&(*group)->redrive);
    }
    if (state_lacks_parts(self) && !self->queue->importing)
        self->imported = (struct imported){.parts = 1, .through = self->commit, .whole = true};
}

/* A copy may have what is lost here, and this partition, if it is one, may lack what its record
 * says.
 */
static void break_mirrors(struct partition_state *self)
{
    VECTOR_EACH (mirror, &self->mirrors.all)
        mirror->record.broken = WIRE__BREAK__BREAK_LOSS;
    if (state_is_copy(self))
        self->copy.record.broken = WIRE__BREAK__BREAK_LOSS;
}

/* Numbers that only the lost entries knew of must not come again. A receipt would fit another
 * lease, a dead-letter queue would take new transfers for repeats and drop them, and while the
 * stamps stand still a new message would get a lost one's id. */
static void pass_over_lost_numbers(struct partition_state *self)
{
    uint64_t first_of_term = ledger_term(self->ledger) << NUMBERS_PER_TERM_BITS;
    self->last_delivery = greater(self->last_delivery, first_of_term);
    self->transfer.number = greater(self->transfer.number, first_of_term);
    self->producers.last_time_ms++;
}

void salvage_conclude(struct partition_state *self)
{
    end_what_was_under_way(self);
    break_mirrors(self);
    forget_pages(self);
    pass_over_lost_numbers(self);
    producer_state_save(self);
    self->journal.muted = false;
    snapshot_write(self);
    self->loading.stage = SALVAGED;
}
