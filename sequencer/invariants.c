/* What holds of a ledger between any two steps. The simulator and the unit tests check all of it
 * after every step. */
#include "base/invariant.h"
#include "sequencer/state.h"

static void check_segments(const struct log *log)
{
    const struct segment *before = NULL;
    VECTOR_EACH (segment, &log->segments) {
        INVARIANT(segment->term <= log->ledger->term);
        INVARIANT(!before || (before->first < segment->first && before->term <= segment->term &&
                              before->epoch <= segment->epoch));
        before = segment;
    }
    if (log->ledger->phase != LEDGER_OPEN)
        return;
    /* Only the open segment has uncommitted entries, and it is this term's. */
    INVARIANT(before && before->term == log->ledger->term && before->epoch == log->ledger->epoch);
    INVARIANT(before->first <= log->commit + 1);
}

/* The pending rounds reach from the commit point to the tail, and the cache is below them. */
static void check_rounds(const struct log *log)
{
    uint64_t last = 0;
    VECTOR_EACH (round, &log->cached) {
        INVARIANT((*round)->log == log && (*round)->first > last && (*round)->first <= log->commit);
        last = (*round)->last;
    }
    last = log->commit;
    size_t bytes = 0;
    VECTOR_EACH (round, &log->pending) {
        INVARIANT((*round)->last > last && (*round)->last - (*round)->first < (*round)->count);
        last = (*round)->last;
        bytes += (*round)->bytes.size;
    }
    INVARIANT(last == log->tail && bytes == log->pending_bytes && !log->open_offsets.count);
}

static bool ends_by(const struct ranges *set, uint64_t seq)
{
    return !set->count || VECTOR_LAST(set).last <= seq;
}

static void check_replica(const struct log *log, const struct replica *replica)
{
    INVARIANT(replica->stored <= replica->sent && replica->sent <= log->tail);
    uint64_t through = replica->stored;
    VECTOR_EACH (append, &replica->appends) {
        INVARIANT(append->through >= through && append->through <= replica->sent);
        through = append->through;
    }
    INVARIANT(ends_by(&replica->unaudited, log->commit) && ends_by(&replica->missing, log->commit));
    INVARIANT(replica->commit_sent <= log->commit);
    INVARIANT(replica->confirmed <= log->ledger->fences_taken);
    INVARIANT(bitmap_includes(&log->trimmed, &replica->unsent_trims));
}

void ledger_check(const struct ledger *ledger)
{
    if (ledger->phase == LEDGER_DEPOSED)
        return;
    INVARIANT(ledger->fences_confirmed <= ledger->fences_taken);
    INVARIANT(!ledger->swap.sent || ledger->swap.record.size);
    for (const struct log *log = ledger->logs; log < ledger->logs + LOG_KINDS; log++) {
        INVARIANT(log->commit <= log->tail && (!log->recovery || ledger->phase == LEDGER_SEALING));
        INVARIANT(greater(bitmap_last(&log->trimmed), bitmap_last(&log->damaged)) <= log->commit);
        check_segments(log);
        check_rounds(log);
        VECTOR_EACH (replica, &log->replicas)
            check_replica(log, replica);
    }
}
