#include "journal/writer.h"

#include "journal/budget.h"
#include "journal/seqs.h"
#include "proto/binary.h"

enum {
    RANGES_PER_CHANGE = 1 << 16, /* a take or a transfer always fits in one */
    ENTRY_COST_BYTES = 128,      /* many small entries load more slowly than their size says */
    ROUNDS_PER_SNAPSHOT = 4,
    PAGES_PER_ROUND_OF_COST = 256, /* a load passes over pages, but only a snapshot frees them */
};

static void pack_onto(struct buffer *buffer, const Journal__Entry *entry)
{
    journal__entry__pack(entry, buffer_extend(buffer, journal__entry__get_packed_size(entry)));
}

/* Encoded messages merge when they are joined, so an entry is its changes and then its heading. */
static void append_entry(struct journal *journal, bool ends_batch, size_t pages)
{
    Journal__Entry heading = JOURNAL__ENTRY__INIT;
    heading.snapshot = journal->snapshot;
    heading.prelude = journal->prelude;
    heading.queue_version = journal->queue_version;
    heading.pages = (uint32_t)pages;
    if (budget_may_page(journal->env))
        heading.format = FORMAT_OF_PAGES;
    struct buffer *entry = &journal->changes;
    pack_onto(entry, &heading);
    memcpy(log_append(journal->log, entry->size, ends_batch), entry->data, entry->size);
    journal_count(journal, entry->size, pages);
    journal->appended_bytes += entry->size;
    journal->batch_open = !ends_batch;
    buffer_free(entry);
}

void journal_write(struct journal *journal, const Journal__Change *change)
{
    if (journal->muted)
        return;
    if (journal->changes.size >= journal->env->round_bytes)
        append_entry(journal, false, 0);
    Journal__Change *changes[] = {(Journal__Change *)change};
    Journal__Entry entry = JOURNAL__ENTRY__INIT;
    entry.n_changes = 1;
    entry.changes = changes;
    pack_onto(&journal->changes, &entry);
}

void journal_write_seqs(struct journal *journal, const Journal__Change *change,
                        const struct bitmap *seqs)
{
    Journal__Change piece = *change;
    bool as_bitmap = budget_may_page(journal->env) && bitmap_is_scattered(seqs);
    for (uint64_t first = 0; seqs->count && first < BITMAP_END;) {
        struct buffer encoded = {0};
        struct seq_steps steps = {0};
        if (as_bitmap)
            bitmap_encode(seqs, &first, journal->env->round_bytes, &encoded);
        else
            steps = seqs_encode(seqs, &first, RANGES_PER_CHANGE);
        piece.bitmap = binary_of(buffer_slice(&encoded));
        piece.seqs = steps.items;
        piece.n_seqs = steps.count;
        journal_write(journal, &piece);
        VECTOR_FREE(&steps);
        buffer_free(&encoded);
        piece.expired = piece.dead_lettered = 0;
    }
}

/* The pages are trimmed together, and long after the changes around them. In rounds of their own
 * they leave no block half dead, for the brokers to read and rewrite. */
uint64_t journal_write_pages(struct journal *journal, const struct buffer *pages, size_t count)
{
    append_entry(journal, false, count);
    log_cut_round(journal->log);
    uint64_t first = log_tail(journal->log) + 1;
    for (size_t i = 0; i < count; i++) {
        memcpy(log_append(journal->log, pages[i].size, false), pages[i].data, pages[i].size);
        journal->appended_bytes += pages[i].size;
    }
    log_cut_round(journal->log);
    return first;
}

uint64_t journal_position(const struct journal *journal)
{
    return log_tail(journal->log) + (journal->changes.size || journal->batch_open ? 1 : 0);
}

void journal_flush(struct journal *journal)
{
    if (journal->changes.size || journal->batch_open)
        append_entry(journal, true, 0);
}

void journal_count(struct journal *journal, size_t entry_bytes, size_t pages)
{
    journal->cost_since_snapshot += entry_bytes + ENTRY_COST_BYTES +
                                    pages * journal->env->round_bytes / PAGES_PER_ROUND_OF_COST;
}

bool journal_wants_snapshot(const struct journal *journal)
{
    return !journal->snapshot_end &&
           journal->cost_since_snapshot >
               greater((uint64_t)ROUNDS_PER_SNAPSHOT * journal->env->round_bytes,
                       2 * journal->snapshot_cost);
}

void journal_begin_snapshot(struct journal *journal, uint64_t prelude, uint64_t prelude_cost)
{
    journal_flush(journal);
    journal->snapshot = log_tail(journal->log) + 1;
    journal->prelude = prelude;
    journal->cost_since_snapshot = prelude_cost;
}

void journal_end_snapshot(struct journal *journal, struct bitmap pages)
{
    bitmap_free(&journal->kept);
    journal->kept = pages;
    journal_flush(journal);
    journal->snapshot_end = log_tail(journal->log);
    journal->snapshot_cost = journal->cost_since_snapshot;
    journal->cost_since_snapshot = 0;
}

uint64_t journal_start(const struct journal *journal)
{
    return journal->prelude ? journal->prelude : journal->snapshot;
}

void journal_trim(struct journal *journal, uint64_t first_kept)
{
    if (journal->snapshot_end && log_commit(journal->log) >= journal->snapshot_end) {
        bitmap_free(&journal->needless);
        journal->needless =
            bitmap_absent(&journal->kept, 1, journal_start(journal) - 1, UINT64_MAX);
        bitmap_free(&journal->kept);
        journal->snapshot_end = 0;
    }
    if (!journal->needless.count || bitmap_next(&journal->needless, 0) >= first_kept)
        return;
    struct bitmap trimmed = bitmap_copy(&journal->needless);
    bitmap_remove(&trimmed, first_kept, BITMAP_END);
    log_trim(journal->log, &trimmed);
    bitmap_free(&trimmed);
    bitmap_remove(&journal->needless, 0, first_kept - 1);
}
