/* A ledger whose commits, reads and fences happen when a test says so. It stands in for the
 * sequencer's at link time, and fails the test if the coordinator breaks the log's contract. */
#pragma once

#include "base/vector.h"
#include "sequencer/ledger.h"

struct log {
    VECTOR(struct log_entry) entries;
    uint64_t commit;
    struct bitmap trimmed; /* as this term's owner has said */
    struct bitmap deleted; /* as any owner has */
    struct bitmap damaged;
    struct bitmap wanted;
    struct bitmap fetched;
    bool cold; /* only what was fetched last is in memory */
    uint64_t reads;
    uint64_t most_prefetched; /* entries that one call has asked for */
};

struct ledger {
    struct log messages;
    struct log journal;
    uint64_t term;
    uint64_t fences;
    uint64_t confirmed;
    bool crowded;
    bool much_waits;
    bool yielding;
    size_t yielding_steps;
    const char *full_broker;
};

/* Each says whether anything happened. */
bool log_commit_all(struct log *log);
bool log_fetch_all(struct log *log);
bool ledger_confirm_all(struct ledger *ledger);

/* Begins a new term, without what was not committed. */
void ledger_depose(struct ledger *ledger);
void ledger_erase(struct ledger *ledger);

size_t log_stored_bytes(const struct log *log);
