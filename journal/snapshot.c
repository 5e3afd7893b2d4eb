#include "journal/snapshot.h"

#include "journal/groups/redrives.h"
#include "journal/pages/merge.h"
#include "journal/pages/run_writer.h"
#include "journal/producer_state.h"

enum {
    ROUNDS_PER_PIECE = 4,
    SESSION_BYTES = 64, /* about what one takes in the journal */
    KEEP_FREED_PAGES_MS = 10000,
};

static bool write_dedup_ids(struct partition_state *self, Journal__Change__Kind kind,
                            uint64_t most_bytes)
{
    return producer_state_write_dedup_ids(self, kind, &self->prelude.place, most_bytes);
}

static void write_producers(struct partition_state *self)
{
    struct producers *producers = &self->producers;
    write_dedup_ids(self, JOURNAL__CHANGE__KIND__DEDUP_IDS, UINT64_MAX);
    if (self->paged_dedup.through)
        journal_write(&self->journal,
                      &(Journal__Change)CHANGE(DEDUP_PAGED, .seq = self->paged_dedup.through));
    journal_write_seqs(&self->journal, &(Journal__Change)CHANGE(DEDUP_FORGOTTEN, .group = 0),
                       &self->paged_dedup.forgotten);
    VECTOR_EACH (source, &producers->sources)
        journal_write(&self->journal,
                      &(Journal__Change)CHANGE(TRANSFER_RECEIVED, .partition = source->partition,
                                               .number = source->saved));
    producer_state_write_timestamps(self, 1);
    producer_state_note(self, self->produced);
}

static void write_answers(struct journal *journal, const struct session_state *session,
                          const struct answers *answers, bool ahead)
{
    Journal__Change change = CHANGE(SETTLED, .session = session->id, .settled = answers->settled,
                                    .enqueues = answers == &session->enqueues, .ahead = ahead);
    if (answers->settled)
        journal_write(journal, &change);
    change.kind = JOURNAL__CHANGE__KIND__ANSWERED;
    VECTOR_EACH (kept, &answers->kept) {
        change.number = kept->number;
        change.answer = (ProtobufCBinaryData){kept->size, kept->encoded};
        if (kept->journalled)
            journal_write(journal, &change);
    }
}

static void write_session(struct journal *journal, struct session_state *session, bool ahead)
{
    journal_write(journal,
                  &(Journal__Change)CHANGE(
                      SESSION_OPENED, .session = session->id, .access_key = session->access_key,
                      .client = {session->client_size, session->client}, .ahead = ahead));
    write_answers(journal, session, &session->enqueues, ahead);
    write_answers(journal, session, &session->others, ahead);
}

/* Writes those that the snapshot lacks so far. True if that was all of them. */
static bool write_sessions(struct partition_state *self, bool ahead, uint64_t most)
{
    for (; most > 0; most--) {
        struct session_state *session = sessions_walk(&self->sessions, WALK_FOR_SNAPSHOT);
        if (!session)
            return true;
        write_session(&self->journal, session, ahead);
    }
    return false;
}

/* Writes `first` and the deliveries after it that have the same lease, and returns the next one. */
static const struct delivery *write_deliveries(struct journal *journal, uint32_t group,
                                               const struct delivery *first)
{
    struct delivery_record record = delivery_record_of(first, 0);
    struct bitmap seqs = {0};
    const struct delivery *next = first;
    for (; next; next = next->hh.next) {
        struct delivery_record other = delivery_record_of(next, 0);
        if (!delivery_records_equal(&record, &other))
            break;
        bitmap_add_one(&seqs, next->seq);
    }
    Journal__Change leased = delivery_leased_change(&record, group);
    Journal__Change released = delivery_released_change(&record, group);
    journal_write_seqs(journal, &leased, &seqs);
    if (!first->leased)
        journal_write_seqs(journal, &released, &seqs);
    bitmap_free(&seqs);
    return next;
}

static void write_spilled(struct journal *journal, const struct group *group)
{
    Journal__Layout layout = layout_encode(group->layout);
    journal_write(journal,
                  &(Journal__Change)CHANGE(LAYOUT_SET, .group = group->id, .layout = &layout));
    journal_write(journal, &(Journal__Change)CHANGE(SPILLED, .group = group->id,
                                                    .seq = group->spilled->listed));
    for (enum group_set set = 0; set < GROUP_SETS; set++)
        journal_write_seqs(journal,
                           &(Journal__Change)CHANGE(SET_ADDED, .group = group->id, .set = set),
                           &group->sets[set]);
}

static void write_redrives(struct journal *journal, const struct group *group)
{
    VECTOR_EACH (kept, &group->redrives) {
        Journal__RedriveRecord record = redrive_encode(kept);
        journal_write(journal, &(Journal__Change)CHANGE(REDRIVE_NOTED, .group = group->id,
                                                        .redrive = &record));
    }
}

static void write_commit(struct journal *journal, const struct group *group)
{
    const struct group_commit *commit = &group->commit;
    if (commit->generation)
        journal_write(journal, &(Journal__Change)CHANGE(CLAIMED, .group = group->id,
                                                        .number = commit->generation));
    if (commit->made)
        journal_write(journal, &(Journal__Change)CHANGE(
                                   COMMITTED, .group = group->id, .seq = commit->next_seq,
                                   .number = commit->pointer,
                                   .answer = binary_of(buffer_slice(&commit->metadata))));
}

static void write_group(struct journal *journal, const struct group *group)
{
    journal_write(journal,
                  &(Journal__Change)CHANGE(DONE, .group = group->id, .expired = group->expired,
                                           .dead_lettered = group->dead_lettered));
    journal_write_seqs(journal, &(Journal__Change)CHANGE(DONE, .group = group->id), &group->done);
    journal_write_seqs(journal, &(Journal__Change)CHANGE(MOVED, .group = group->id), &group->moved);
    journal_write_seqs(journal, &(Journal__Change)CHANGE(REDRIVE, .group = group->id),
                       &group->redrive);
    journal_write_seqs(journal, &(Journal__Change)CHANGE(REJECTED, .group = group->id),
                       &group->rejected);
    write_redrives(journal, group);
    write_commit(journal, group);
    for (const struct delivery *delivery = group->deliveries; delivery;)
        delivery = write_deliveries(journal, group->id, delivery);
    if (group->spilled)
        write_spilled(journal, group);
}

static void write_imported(struct journal *journal, struct imported imported)
{
    Journal__Change change = CHANGE(IMPORTED, .number = imported.parts, .seq = imported.through);
    if (imported.whole)
        change.kind = JOURNAL__CHANGE__KIND__IMPORT_ENDED;
    if (imported.parts)
        journal_write(journal, &change);
}

/* Gives the pages that the snapshot needs, or that a merge under way will. */
static struct bitmap write_pages(struct partition_state *self)
{
    const struct timer_clock *clock = &self->timer_clock;
    if (clock->noted_ms)
        journal_write(&self->journal,
                      &(Journal__Change)CHANGE(TIMER_CLOCK, .time_ms = clock->noted_ms,
                                               .duration_ms = clock->lead_ms));
    VECTOR_EACH (stretch, &self->sizes.stretches)
        journal_write(&self->journal, &(Journal__Change)CHANGE(SIZE_NOTED, .seq = stretch->last,
                                                               .settled = stretch->count,
                                                               .number = stretch->bytes));
    tables_write_snapshot(&self->pages);
    struct bitmap entries = {0};
    tables_list_entries(&self->pages, &entries);
    merges_list_entries(&self->pages, &entries);
    self->pages.freed = 0;
    self->pages.trim_freed_at_ms = 0;
    return entries;
}

void snapshot_write(struct partition_state *self)
{
    struct journal *journal = &self->journal;
    const struct transfer *transfer = &self->transfer;
    producer_state_save(self);
    journal_begin_snapshot(journal, self->prelude.first, self->prelude.cost);
    journal_write(journal, &(Journal__Change)CHANGE(COUNTERS, .delivery = self->last_delivery,
                                                    .number = transfer->number));
    write_producers(self);
    write_sessions(self, false, UINT64_MAX);
    sessions_end_walk(&self->sessions, WALK_FOR_SNAPSHOT);
    VECTOR_EACH (group, &self->groups)
        write_group(journal, *group);
    journal_write_seqs(journal, &(Journal__Change)CHANGE(DROPPED, .group = 0), &self->dropped);
    journal_write_seqs(
        journal,
        &(Journal__Change)CHANGE(TRANSFER_BEGUN, .number = transfer->number,
                                 .group = transfer->group, .partition = transfer->target,
                                 .cause = transfer->cause, .only_group = transfer->only_group),
        &transfer->seqs);
    exports_write_snapshot(self);
    write_imported(journal, self->imported);
    mirrors_write_snapshot(self);
    copy_write_snapshot(self);
    journal_end_snapshot(journal, write_pages(self));
    self->prelude = (struct prelude){0};
}

/* Writes the next piece of the prelude. True if that has caught up with the ids and sessions. A
 * piece is larger than all that was journalled since the one before, so it gains on new ones. */
static bool write_piece(struct partition_state *self, uint64_t piece_bytes)
{
    struct journal *journal = &self->journal;
    struct prelude *prelude = &self->prelude;
    journal_flush(journal);
    uint64_t before = journal->cost_since_snapshot;
    if (prelude->first)
        piece_bytes += 2 * (before - prelude->journal_cost);
    else
        prelude->first = log_tail(journal->log) + 1;
    bool caught_up = write_dedup_ids(self, JOURNAL__CHANGE__KIND__DEDUP_IDS_AHEAD, piece_bytes);
    if (budget_may_page(self->env))
        caught_up &= write_sessions(self, true, piece_bytes / SESSION_BYTES);
    journal_flush(journal);
    prelude->last = log_tail(journal->log);
    prelude->journal_cost = journal->cost_since_snapshot;
    prelude->cost += prelude->journal_cost - before;
    return caught_up;
}

/* Pages that no table has any more stay on disk until the next snapshot. Many are worth one at
 * once. A few wait for one that is written anyway, but not for long, as the queue may be at rest.
 */
static bool freed_pages_are_due(struct partition_state *self)
{
    struct pages *pages = &self->pages;
    if (!pages->freed || self->journal.snapshot_end)
        return false;
    if (!pages->trim_freed_at_ms)
        pages->trim_freed_at_ms = self->now.steady_ms + KEEP_FREED_PAGES_MS;
    uint64_t many_bytes = greater((uint64_t)ROUNDS_PER_PIECE * self->env->round_bytes,
                                  4 * self->journal.snapshot_cost);
    if (!pages->tables.count || pages->freed * pages_page_bytes(pages) > many_bytes ||
        pages->trim_freed_at_ms <= self->now.steady_ms)
        return true;
    state_wake(self, pages->trim_freed_at_ms);
    return false;
}

/* Many dedup ids or sessions would make the step long, and answers would wait behind them, so they
 * go in pieces. */
void snapshot_step(struct partition_state *self)
{
    const struct journal *journal = &self->journal;
    /* A damaged journal entry would stop the next owner. This one still has the state in memory, so
     * it writes a snapshot that makes the entry needless. */
    bool urgent = self->prelude.demanded ||
                  (!journal->snapshot_end &&
                   bitmap_last(log_damaged(journal->log)) >= journal_start(journal)) ||
                  freed_pages_are_due(self);
    bool due = self->prelude.first
                   ? log_commit(journal->log) >= self->prelude.last
                   : urgent || (journal->changes.size && journal_wants_snapshot(journal));
    uint64_t piece_bytes = (uint64_t)ROUNDS_PER_PIECE * self->env->round_bytes;
    bool small = self->producers.dedup.charged_bytes <= piece_bytes &&
                 (HASH_COUNT(self->sessions.by_id) <= piece_bytes / SESSION_BYTES ||
                  !budget_may_page(self->env));
    if (due && (small || write_piece(self, piece_bytes)))
        snapshot_write(self);
}

/* Dedup ids that have gone ahead may no longer be true, so they go again. */
void snapshot_demand(struct partition_state *self)
{
    self->prelude = (struct prelude){.demanded = true};
    sessions_end_walk(&self->sessions, WALK_FOR_SNAPSHOT);
}
