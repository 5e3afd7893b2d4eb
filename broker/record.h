/* A broker's record of a partition: its seal, and for each log the commit point and the rounds held
 * above it. A takeover believes "I never had that entry" from this record alone.
 *
 * The store's own "not found" proves nothing, as one flipped bit in a key gives it. So records are
 * checksummed and chained, and a partition has no record only if the one before says so. */
#pragma once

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

struct broker_record {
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
/* The chain's first record, which has the store's id, format and count of writes. NULL if damaged.
 */
Wire__BrokerRecord *record_head(struct store_txn *txn, struct arena *arena);
bool record_put(struct store_txn *txn, uint64_t partition, const Wire__BrokerRecord *stored);

/* Loads a partition's record, or a blank one if the chain proves that there is none. Returns false
 * if the store is damaged. */
bool record_load(struct broker_record *record, struct store_txn *txn, struct arena *arena,
                 uint64_t partition);
/* Writes the record if it has changed, and links a new one into the chain. */
bool record_save(const struct broker_record *record, struct store_txn *txn, struct arena *arena);
void record_free(struct broker_record *record);

/* Returns an array of LOG_KINDS ends, which point into the record. */
Wire__LogEnd **record_ends(const struct broker_record *record, struct arena *arena);

/* Raises the commit point, and forgets the held rounds that lie wholly at or below it. */
void record_commit(struct broker_record *record, uint32_t kind, uint64_t commit);
/* Notes that the block's round is held, unless it is committed or of a superseded term. */
void record_hold(struct broker_record *record, uint32_t kind, const struct block *block);
bool record_holds(const struct broker_record *record, uint32_t kind, const struct block *block);
