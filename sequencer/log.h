/* A replicated log of opaque entries with the dense seq_ids 1, 2, 3, ..., as its owner uses it.
 *
 * Nothing here waits. What is appended goes out when the ledger next steps, and whoever uses the
 * log is stepped again whenever the commit point moves, a read arrives or a fence is confirmed. */
#pragma once

#include "base/bitmap.h"

struct log;

struct log_entry {
    struct slice bytes;
    bool ends_batch;
};

/* The last seq_id given out, and the last that is durable with all before it. A batch commits
 * whole, and a takeover keeps it whole or not at all. */
uint64_t log_tail(const struct log *log);
uint64_t log_commit(const struct log *log);

/* Adds the entry log_tail() + 1, of under 8 MiB, for the caller to fill before its next call on
 * the log. A batch must be ended before the ledger steps. */
uint8_t *log_append(struct log *log, size_t size, bool ends_batch);

/* Has the next entry begin a new round. Brokers delete a round only as a whole. */
void log_cut_round(struct log *log);

/* Moves the tail to `last` with nothing to read on the way, at a cost that does not follow the
 * distance. The caller has made it durable that no owner reads those seq_ids, and trims them once
 * they are committed. No entry of the caller's own may be nine bytes that begin with 0xff. */
void log_skip(struct log *log, uint64_t last, bool ends_batch);

enum log_access {
    LOG_SINGLE, /* this entry alone is wanted */
    LOG_AHEAD,  /* those after it will be too */
};

/* Gives a committed entry that is not trimmed, valid until the step ends. If it is not in memory
 * this fetches it and gives false: ask again at the next step. Reading in order is O(1). */
bool log_read(struct log *log, uint64_t seq, enum log_access access, struct log_entry *entry);

/* Right after log_read() has given an entry: the block of a whole round that it lies in, or NULL.
 */
struct payload *log_last_payload(const struct log *log);

/* Whether log_read() would give the entry now. It fetches nothing. */
bool log_has_cached(const struct log *log, uint64_t seq);

/* Fetches the first few hundred of these committed entries that are neither in memory nor trimmed,
 * in one round trip and without the rest of their rounds. It is a hint: log_read() works without.
 */
void log_prefetch(struct log *log, const struct bitmap *seqs);

/* What has been appended and is not yet committed. */
size_t log_uncommitted_bytes(const struct log *log);

/* Entries that a read has found no intact copy of, though all their replicas answered. */
const struct bitmap *log_damaged(const struct log *log);

/* Lets the brokers delete committed entries, for good. The caller must have made this durable, so
 * that no later owner reads them; and a new owner says again all that is trimmed, before
 * ledger_loaded(). A broker deletes a round once all of it is trimmed, and rewrites one of messages
 * that is mostly trimmed. */
void log_trim(struct log *log, const struct bitmap *seqs);
const struct bitmap *log_trimmed(const struct log *log);
