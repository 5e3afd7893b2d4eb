/* Real ledgers and real brokers, with every frame between them delivered by hand.
 *
 * An entry is one letter, and a round holds two. What an owner sends waits until a test lets it
 * through, so a party that is left out is slow or cut off, and the owner cannot tell which. */
#pragma once

#include "proto/arena.h"
#include "sequencer/env.h"
#include "tests/sim/memory_store.h"
#include "tests/unit/suite.h"

/* A set of parties is these bits: four brokers, and the metadata store. */
enum {
    A = 1,
    B = 2,
    C = 4,
    D = 8,
    METADATA = 16,
    EVERYONE = 31,
};

enum {
    RIG_BROKERS = 4,
    RIG_EPOCHS = 3,
};

struct log_rig {
    struct memory_store *stores[RIG_BROKERS];
    struct snapshot *rings[RIG_EPOCHS + 1]; /* by epoch */
    uint64_t epoch;
    struct buffer record; /* the partition's, in the metadata store */
    uint64_t revision;
    VECTOR(struct owner *) owners;
    struct arena arena; /* of frames and texts */
};

struct rig_channel {
    VECTOR(const Wire__BrokerRequest *) requests;
    VECTOR(const Wire__BrokerReply *) replies;
};

/* One process. They are all the same node, started again and again. */
struct owner {
    struct log_rig *rig;
    struct ledger_env env;
    struct ledger *ledger;
    struct log *log; /* of messages */
    uint64_t wake_ms;

    struct link links[RIG_BROKERS];
    struct rig_channel channels[RIG_BROKERS];
    struct link *members[RIG_EPOCHS + 1][RIG_BROKERS];
    struct placement placements[RIG_EPOCHS + 1];
    struct {
        struct slice record; /* empty if none is waiting */
        uint64_t revision;
        uint64_t epoch;
    } swap;
};

/* With a ring of A, B and C, and a partition that has never had an owner. */
struct log_rig *rig_create(void);
void rig_destroy(struct log_rig *rig);
/* Makes the next epoch, and tells every owner. */
void rig_change_ring(struct log_rig *rig, unsigned brokers);
const Wire__PartitionRecord *rig_record(struct log_rig *rig);

struct memory_store *rig_store(struct log_rig *rig, unsigned broker);
/* Gives the broker an empty disk, and so another store id. */
void rig_wipe(struct log_rig *rig, unsigned broker);
/* Flips a bit in the last entry that the broker holds. */
void rig_damage(struct log_rig *rig, unsigned broker);
/* The intact entries in a broker's store, of live and dead terms alike. */
const char *rig_held(struct log_rig *rig, unsigned broker);

/* A process that has read the record and asked for the next term. */
struct owner *owner_start(struct log_rig *rig);
/* The same, once it has taken over with the help of these brokers alone. */
struct owner *owner_open(struct log_rig *rig, unsigned brokers);

/* Appends one batch. */
void owner_append(struct owner *owner, const char *letters);
/* Five seconds pass, in which all between the owner and these parties arrives at once. */
void owner_run(struct owner *owner, unsigned parties);
/* One answer from one of these parties reaches the owner. False if it has asked them nothing. */
bool owner_carry(struct owner *owner, unsigned parties);
/* One request reaches the broker. Its reply waits. */
void owner_deliver(struct owner *owner, unsigned broker);
/* The waiting compare-and-swap times out, having been `applied` or not. */
void owner_lose_swap(struct owner *owner, bool applied);
/* All committed entries, read with every broker's help. */
const char *owner_read(struct owner *owner);

#define EXPECT_PHASE(owner, name) ck_assert_int_eq(ledger_phase((owner)->ledger), LEDGER_##name)
#define EXPECT_COMMIT(owner, seq) ck_assert_uint_eq(log_commit((owner)->log), seq)

static inline void rig_trim(struct log *log, uint64_t first, uint64_t last)
{
    struct bitmap seqs = bitmap_of(first, last);
    log_trim(log, &seqs);
    bitmap_free(&seqs);
}
