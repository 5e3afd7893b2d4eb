/* Dedup ids that have left memory.
 *
 * When a partition has enough recent ids they are written to two tables. DEDUP_LOG has the ids
 * themselves, in the order of their messages, so it is never merged and expires from its start.
 * DEDUP_INDEX leads from an id's hash to its seq_id, in rows of 10 bytes that are cheap to merge. A
 * new id mostly misses the index's filters, and costs no read. A match in the index counts only
 * once the log has shown the same bytes, so a collision of hashes loses no message. */
#pragma once

#include "journal/state.h"

#define DEDUP_LOG_TABLE ((struct table_name){.kind = TABLE(DEDUP_LOG)})
#define DEDUP_INDEX_TABLE ((struct table_name){.kind = TABLE(DEDUP_INDEX)})

/* Looking up a batch's ids. All zero is one that has not begun. */
struct dedup_lookup {
    uint64_t *seqs; /* for each message, the seq_id that has its id, or 0; or NULL if none has */
    struct batch_cursor cursor;
    VECTOR(struct dedup_probe) probes;
    uint64_t searched_spill, newest_spill;
};

/* When it is done, `seqs` holds until the next spill; call it again in a later step to catch up. An
 * id that cannot be read is READ_DAMAGED, and never counts as new. */
enum reading dedup_look_up(struct partition_state *self, struct dedup_lookup *lookup,
                           const Wire__Batch *batch);
void dedup_lookup_free(struct dedup_lookup *lookup);

/* Whether a row of DEDUP_LOG still counts. */
bool dedup_row_counts(const struct partition_state *self, const struct row *row);

/* Writes the committed ids to pages if they have outgrown their memory. */
void dedup_spill_if_due(struct partition_state *self);
/* Forgets the ids, in memory and in pages, whose window has passed. */
void dedup_expire_all(struct partition_state *self);

void dedup_drop_pages(struct partition_state *self);
/* Forgets the ids of all the messages that are committed. */
void dedup_forget_committed(struct partition_state *self);
/* Forgets the ids of just these messages. */
void dedup_forget_seqs(struct partition_state *self, const struct bitmap *seqs);
