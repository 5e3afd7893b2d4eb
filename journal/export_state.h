/* The exports that are under way on a partition.
 *
 * A cut copies the groups' progress and pins the stored messages, so that consumers go on while the
 * brokers keep what is still to be read. All of it is journalled, so a takeover changes nothing.
 * A pin shrinks as the client reads, and ends when the client is done or falls silent. */
#pragma once

#include "base/bitmap.h"
#include "base/vector.h"
#include "proto/journal.pb-c.h"

struct partition_state;

struct export_state {
    uint64_t id;
    uint32_t timeout_ms;
    bool holds_transfers;
    bool cut;
    uint64_t tail;
    uint64_t passed; /* the client has the messages up to here */
    struct bitmap pinned;
    VECTOR(ProtobufCBinaryData) group_parts; /* each an encoded wire.GroupProgress */

    uint64_t journal_seq; /* nothing is read before this is committed */
    size_t charged_bytes;
    uint64_t ends_at_ms; /* 0 if the client has just been heard */
};

struct export_state *exports_find(const struct partition_state *self, uint64_t id);
bool exports_hold_transfers(const struct partition_state *self);

/* For the journal's EXPORT_ changes. */
void exports_apply(struct partition_state *self, const Journal__Change *change,
                   const struct bitmap *seqs);
void exports_write_snapshot(struct partition_state *self);
void exports_free(struct partition_state *self);
