/* Where a partition stands that is a mirror's copy of another.
 *
 * The tail of its message log says how far it has the source's messages. Its record says how far it
 * has the source's cut and changes, and is journalled in one batch with whatever those did here. So
 * any mirror can go on from the two, whatever became of the one before. */
#pragma once

#include "base/bytes.h"
#include "base/clock.h"
#include "proto/client.pb-c.h"
#include "proto/journal.pb-c.h"

struct partition_state;

struct copy {
    Journal__CopyRecord record;

    /* What this owner knows besides. The first three reach the record with its next change. */
    uint64_t source_tail;
    uint64_t birth_seq, birth;
    uint64_t heard_at_ms; /* when a mirror last told it its lag, by the steady clock; or 0 */
    uint64_t lag_ms;      /* as it was then */
    uint64_t noted_at_ms;
    uint64_t busy_at_ms;  /* when a feed whose turn it was last ran */
    uint64_t holes_entry; /* the log passes over no hole before this entry has committed */

    /* The start of a batch whose end has yet to arrive: each message's size:4 and bytes. */
    struct buffer staged;
    uint64_t staged_count;
    uint64_t staged_at_ms;
};

/* The state has no cursor. */
Wire__CopyState copy_describe(const struct partition_state *self, struct instant now);

void copy_clear_staged(struct partition_state *self);

/* For the journal's COPY_NOTED. False if it is malformed. */
bool copy_apply(struct partition_state *self, const Journal__CopyRecord *record);
void copy_write_snapshot(struct partition_state *self);
