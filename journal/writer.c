#include "journal/writer.h"

#include "journal/seqs.h"

enum {
    RANGES_PER_CHANGE = 1 << 16, /* a take or a transfer always fits in one */
    ENTRY_COST_BYTES = 128,      /* many small entries load more slowly than their size says */
    ROUNDS_PER_SNAPSHOT = 4,
};

static void pack_onto(struct buffer *buffer, const Journal__Entry *entry)
{
    journal__entry__pack(entry, buffer_extend(buffer, journal__entry__get_packed_size(entry)));
}

/* Encoded messages merge when they are joined, so an entry is its changes and then its heading. */
static void append_entry(struct journal *journal, bool ends_batch)
{
    Journal__Entry heading = JOURNAL__ENTRY__INIT;
    heading.snapshot = journal->snapshot;
    heading.prelude = journal->prelude;
    heading.queue_version = journal->queue_version;
    struct buffer *entry = &journal->changes;
    pack_onto(entry, &heading);
    memcpy(log_append(journal->log, entry->size, ends_batch), entry->data, entry->size);
    journal_count(journal, entry->size);
    buffer_free(entry);
}

void journal_write(struct journal *journal, const Journal__Change *change)
{
    if (journal->muted)
        return;
    if (journal->changes.size >= journal->round_bytes)
        append_entry(journal, false);
    Journal__Change *changes[] = {(Journal__Change *)change};
    Journal__Entry entry = JOURNAL__ENTRY__INIT;
    entry.n_changes = 1;
    entry.changes = changes;
    pack_onto(&journal->changes, &entry);
}

void journal_write_seqs(struct journal *journal, const Journal__Change *change,
                        const struct ranges *seqs)
{
    Journal__Change piece = *change;
    for (size_t at = 0; at < seqs->count; at += RANGES_PER_CHANGE) {
        size_t count = lesser(seqs->count - at, RANGES_PER_CHANGE);
        piece.seqs = seqs_encode(seqs->items + at, count);
        piece.n_seqs = 2 * count;
        journal_write(journal, &piece);
        free(piece.seqs);
        piece.expired = piece.dead_lettered = 0;
    }
}

uint64_t journal_position(const struct journal *journal)
{
    return log_tail(journal->log) + (journal->changes.size ? 1 : 0);
}

void journal_flush(struct journal *journal)
{
    if (journal->changes.size)
        append_entry(journal, true);
}

void journal_count(struct journal *journal, size_t entry_bytes)
{
    journal->cost_since_snapshot += entry_bytes + ENTRY_COST_BYTES;
}

bool journal_wants_snapshot(const struct journal *journal)
{
    return !journal->snapshot_end &&
           journal->cost_since_snapshot >
               greater((uint64_t)ROUNDS_PER_SNAPSHOT * journal->round_bytes,
                       2 * journal->snapshot_cost);
}

void journal_begin_snapshot(struct journal *journal, uint64_t prelude, uint64_t prelude_cost)
{
    journal_flush(journal);
    journal->snapshot = log_tail(journal->log) + 1;
    journal->prelude = prelude;
    journal->cost_since_snapshot = prelude_cost;
}

void journal_end_snapshot(struct journal *journal)
{
    journal_flush(journal);
    journal->snapshot_end = log_tail(journal->log);
    journal->snapshot_cost = journal->cost_since_snapshot;
    journal->cost_since_snapshot = 0;
}

uint64_t journal_start(const struct journal *journal)
{
    return journal->prelude ? journal->prelude : journal->snapshot;
}

void journal_trim(struct journal *journal)
{
    if (!journal->snapshot_end || log_commit(journal->log) < journal->snapshot_end)
        return;
    if (journal_start(journal) > 1)
        log_trim(journal->log, 1, journal_start(journal) - 1);
    journal->snapshot_end = 0;
}
