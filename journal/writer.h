/* Writing the journal, the log of changes to a partition's durable state. The changes of one step
 * become one batch of entries, so they survive a takeover together or not at all. The entries
 * before the last snapshot are trimmed once all of that snapshot has committed, but for the pages
 * that it names. */
#pragma once

#include "journal/env.h"
#include "proto/journal.pb-c.h"
#include "sequencer/log.h"

/* An initialiser: CHANGE(DONE, .group = 1). */
#define CHANGE(name, ...)                                              \
    {                                                                  \
        .base = PROTOBUF_C_MESSAGE_INIT(&journal__change__descriptor), \
        .kind = JOURNAL__CHANGE__KIND__##name, __VA_ARGS__             \
    }

struct journal {
    struct log *log;
    const struct coordinator_env *env;
    struct buffer changes; /* encoded, for the next entry */
    uint64_t queue_version;
    uint64_t snapshot;       /* the first entry of the last snapshot */
    uint64_t prelude;        /* from where its dedup ids went ahead of it, or 0 */
    uint64_t snapshot_end;   /* its last entry, until what came before it is trimmed */
    struct bitmap kept;      /* the pages that the last snapshot names */
    struct bitmap needless;  /* entries behind that snapshot, which only a mirror still reads */
    uint64_t appended_bytes; /* by this owner */
    uint64_t snapshot_cost;
    uint64_t cost_since_snapshot;
    bool batch_open; /* it has pages, and needs an entry to end it */
    bool muted;      /* changes are not written, as a snapshot is to follow */
};

void journal_write(struct journal *journal, const Journal__Change *change);
/* Writes the change for all of `seqs`, in pieces if they are many, and not at all if none. */
void journal_write_seqs(struct journal *journal, const Journal__Change *change,
                        const struct bitmap *seqs);

/* Appends pages, which are consecutive entries of the log, and gives the first one's seq_id. */
uint64_t journal_write_pages(struct journal *journal, const struct buffer *pages, size_t count);

/* Once this entry is committed, so is every change written so far. */
uint64_t journal_position(const struct journal *journal);

/* Ends the batch. */
void journal_flush(struct journal *journal);

/* Counts an entry's cost. A snapshot is wanted once the entries since the last cost twice as much
 * as that did. */
void journal_count(struct journal *journal, size_t entry_bytes, size_t pages);
bool journal_wants_snapshot(const struct journal *journal);

/* What is written between these two calls is a snapshot. `prelude` is the entry from which its
 * dedup ids were written ahead of it, or 0. The second takes the set of the pages that it names. */
void journal_begin_snapshot(struct journal *journal, uint64_t prelude, uint64_t prelude_cost);
void journal_end_snapshot(struct journal *journal, struct bitmap pages);

/* The entry at which loading starts. */
uint64_t journal_start(const struct journal *journal);

/* Trims what the last snapshot has made needless, but for the entries from `first_kept` on. */
void journal_trim(struct journal *journal, uint64_t first_kept);
