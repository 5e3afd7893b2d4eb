/* A broker's record of a partition: its seal, and for each log the commit point and the rounds held
 * above it. A takeover believes "I never had that entry" from this record alone.
 *
 * The store's own "not found" proves nothing, as one flipped bit in a key gives it. So records are
 * checksummed and chained, and a partition has no record only if the one before says so. */
#ifndef SHARDQ_BROKER_RECORD_H
#define SHARDQ_BROKER_RECORD_H

#include "base/vector.h"
#include "broker/store/store.h"
#include "proto/arena.h"
#include "proto/block.h"
#include "proto/peer.pb-c.h"

enum {
    STORE_FORMAT = 1
};

struct record_log {
    uint64_t commit;
    uint64_t segment_term;
    VECTOR(Wire__HeldRound) held;
};

struct record {
    uint64_t partition;
    bool stored;
    bool changed;
    uint64_t previous; /* while it is not stored: the record that it will follow */
    uint64_t next;
    uint64_t term;
    uint64_t epoch;
    struct record_log logs[LOG_KINDS];
};

/* NULL unless the item is an intact record. */
Wire__BrokerRecord *record_decode(struct arena *arena, struct store_item item);
Wire__BrokerRecord *record_head(struct store_txn *txn, struct arena *arena);
bool record_put(struct store_txn *txn, uint64_t partition, const Wire__BrokerRecord *stored);

/* Gives a blank record where there is provably none, and false where the store is damaged. */
bool record_load(struct record *record, struct store_txn *txn, struct arena *arena,
                 uint64_t partition);
bool record_save(const struct record *record, struct store_txn *txn, struct arena *arena);
void record_free(struct record *record);

/* LOG_KINDS of them, pointing into the record. */
Wire__LogEnd **record_ends(const struct record *record, struct arena *arena);

void record_commit(struct record *record, uint32_t kind, uint64_t commit);
void record_hold(struct record *record, uint32_t kind, const struct block *block);
bool record_holds(const struct record *record, uint32_t kind, const struct block *block);

#endif
