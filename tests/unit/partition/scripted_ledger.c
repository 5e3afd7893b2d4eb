#include "tests/unit/partition/scripted_ledger.h"

#include <stdio.h>

#include "base/invariant.h"

enum {
    READ_AHEAD = 3,
    PREFETCHED = 40,
};

uint64_t log_tail(const struct log *log)
{
    return log->entries.count;
}

uint64_t log_commit(const struct log *log)
{
    return log->commit;
}

uint8_t *log_append(struct log *log, size_t size, bool ends_batch)
{
    uint8_t *data = memory_resize(NULL, size);
    VECTOR_PUSH(&log->entries, (struct log_entry){{data, size}, ends_batch});
    return data;
}

void log_skip(struct log *log, uint64_t last, bool ends_batch)
{
    while (log_tail(log) < last)
        log_append(log, 1, ends_batch && log_tail(log) + 1 == last);
}

bool log_read(struct log *log, uint64_t seq, enum log_access access, struct log_entry *entry)
{
    INVARIANT(seq >= 1 && seq <= log->commit && !bitmap_has(&log->deleted, seq));
    if (log->cold && !bitmap_has(&log->fetched, seq)) {
        bitmap_add(&log->wanted, seq, seq + (access == LOG_AHEAD ? READ_AHEAD : 0));
        return false;
    }
    log->reads++;
    *entry = log->entries.items[seq - 1];
    return true;
}

/* The scripted log has entries, and no rounds. */
struct payload *log_last_payload(const struct log *log)
{
    (void)log;
    return NULL;
}

void log_cut_round(struct log *log)
{
    (void)log;
}

bool log_has_cached(const struct log *log, uint64_t seq)
{
    return !bitmap_has(&log->deleted, seq) && !bitmap_has(&log->damaged, seq) &&
           (!log->cold || bitmap_has(&log->fetched, seq));
}

void log_prefetch(struct log *log, const struct bitmap *seqs)
{
    log->most_prefetched = greater(log->most_prefetched, seqs->count);
    struct bitmap first = bitmap_lowest(seqs, 0, PREFETCHED);
    BITMAP_EACH (seq, &first)
        if (log->cold && seq <= log->commit && !bitmap_has(&log->fetched, seq))
            bitmap_add_one(&log->wanted, seq);
    bitmap_free(&first);
}

size_t log_uncommitted_bytes(const struct log *log)
{
    size_t bytes = 0;
    for (size_t i = log->commit; i < log->entries.count; i++)
        bytes += log->entries.items[i].bytes.size;
    return bytes;
}

const struct bitmap *log_damaged(const struct log *log)
{
    return &log->damaged;
}

void log_trim(struct log *log, const struct bitmap *seqs)
{
    INVARIANT(!bitmap_has(seqs, 0) && bitmap_last(seqs) <= log->commit);
    bitmap_unite(&log->trimmed, seqs);
    bitmap_unite(&log->deleted, seqs);
    bitmap_subtract(&log->damaged, seqs);
}

const struct bitmap *log_trimmed(const struct log *log)
{
    return &log->trimmed;
}

uint64_t ledger_term(const struct ledger *ledger)
{
    return ledger->term;
}

struct log *ledger_messages(struct ledger *ledger)
{
    return &ledger->messages;
}

struct log *ledger_journal(struct ledger *ledger)
{
    return &ledger->journal;
}

void ledger_loaded(struct ledger *ledger)
{
    INVARIANT(bitmap_includes(&ledger->messages.trimmed, &ledger->messages.deleted));
    INVARIANT(bitmap_includes(&ledger->journal.trimmed, &ledger->journal.deleted));
}

uint64_t ledger_fence(struct ledger *ledger)
{
    return ++ledger->fences;
}

bool ledger_confirmed(const struct ledger *ledger, uint64_t ticket)
{
    return ticket <= ledger->confirmed;
}

bool ledger_has_room(const struct ledger *ledger)
{
    return !ledger->crowded;
}

void ledger_yield(struct ledger *ledger, bool yielding)
{
    ledger->yielding = yielding;
    ledger->yielding_steps += yielding;
}

void ledger_expect_waiting(struct ledger *ledger, bool much_waits)
{
    ledger->much_waits = much_waits;
}

bool ledger_is_full(const struct ledger *ledger, char *why, size_t why_size)
{
    if (ledger->full_broker)
        snprintf(why, why_size, "%s is full", ledger->full_broker);
    return ledger->full_broker;
}

bool log_commit_all(struct log *log)
{
    if (log->commit == log->entries.count)
        return false;
    INVARIANT(VECTOR_LAST(&log->entries).ends_batch);
    log->commit = log->entries.count;
    return true;
}

bool log_fetch_all(struct log *log)
{
    if (!log->wanted.count)
        return false;
    bitmap_free(&log->fetched);
    log->fetched = log->wanted;
    log->wanted = (struct bitmap){0};
    return true;
}

bool ledger_confirm_all(struct ledger *ledger)
{
    bool any = ledger->confirmed < ledger->fences;
    ledger->confirmed = ledger->fences;
    return any;
}

static void cut_back(struct log *log, uint64_t last)
{
    while (log->entries.count > last)
        free((void *)log->entries.items[--log->entries.count].bytes.data);
    bitmap_free(&log->trimmed);
    bitmap_free(&log->wanted);
    bitmap_free(&log->fetched);
}

void ledger_depose(struct ledger *ledger)
{
    cut_back(&ledger->messages, ledger->messages.commit);
    cut_back(&ledger->journal, ledger->journal.commit);
    ledger->term++;
}

static void erase(struct log *log)
{
    cut_back(log, 0);
    VECTOR_FREE(&log->entries);
    bitmap_free(&log->deleted);
    bitmap_free(&log->damaged);
}

void ledger_erase(struct ledger *ledger)
{
    erase(&ledger->messages);
    erase(&ledger->journal);
}

size_t log_stored_bytes(const struct log *log)
{
    size_t bytes = 0;
    for (uint64_t seq = 0; (seq = bitmap_next_absent(&log->deleted, seq + 1)) <= log->commit;)
        bytes += log->entries.items[seq - 1].bytes.size;
    return bytes;
}
