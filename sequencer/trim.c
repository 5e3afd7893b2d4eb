/* Telling brokers what they may delete. The same request, with nothing to delete, brings a broker
 * this term and epoch, and the commit point of a log that has gone quiet. */
#include "base/invariant.h"
#include "sequencer/state.h"

enum {
    MAX_RANGES = 64,       /* each may cost the broker's writer a read from its disk */
    YIELDING_DELETES = 32, /* and so may each block */
    QUIET_MS = 500,
};

void log_trim(struct log *log, const struct bitmap *seqs)
{
    struct bitmap fresh = bitmap_copy(seqs);
    bitmap_subtract(&fresh, &log->trimmed);
    if (!fresh.count)
        return;
    INVARIANT(bitmap_last(&fresh) <= log->commit);
    bitmap_unite(&log->trimmed, &fresh);
    bitmap_subtract(&log->damaged, &fresh);
    log->newly_trimmed = true;
    VECTOR_EACH (replica, &log->replicas) {
        bitmap_unite(&replica->unsent_trims, &fresh);
        rewrite_note(log, replica, &fresh);
    }
    bitmap_free(&fresh);
}

const struct bitmap *log_trimmed(const struct log *log)
{
    return &log->trimmed;
}

/* A round goes only when one range covers it, so this lists the whole run around each change. */
static size_t list_unsent(const struct log *log, struct replica *replica, uint64_t *bounds)
{
    size_t count = 0;
    while (replica->unsent_trims.count && count < (size_t)2 * MAX_RANGES) {
        struct range run = bitmap_run_around(&log->trimmed, bitmap_next(&replica->unsent_trims, 0));
        bounds[count++] = run.first;
        bounds[count++] = run.last;
        bitmap_remove(&replica->unsent_trims, run.first, run.last);
        bitmap_add(&replica->sent_trims, run.first, run.last);
    }
    return count;
}

/* Where the runs are many and short, few of them cover a round, and a rewrite deletes those too. So
 * the rest of such a span is left to rewrite.c. */
static void skip_scattered(const struct log *log, struct replica *replica, const uint64_t *bounds,
                           size_t count)
{
    if (!rewrite_applies(log) || !replica->in_stripe || count < (size_t)2 * MAX_RANGES)
        return;
    uint64_t last = bounds[count - 1];
    struct range span = rewrite_span_of(last);
    if (last - bounds[1] > span.last - span.first)
        return;
    ranges_add(&replica->sparse, last, span.last);
    bitmap_remove(&replica->unsent_trims, last, span.last);
}

static void send_to(struct log *log, struct replica *replica)
{
    uint64_t bounds[2 * MAX_RANGES];
    Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__TRIM);
    request.bounds = bounds;
    /* What earlier terms have left is named only in the first request, so that one may delete as
     * much as the broker allows. It names nothing else. */
    if (replica->sealed) {
        request.most_deletes = log->ledger->yielding ? YIELDING_DELETES : 0;
        request.n_bounds = list_unsent(log, replica, bounds);
    }
    skip_scattered(log, replica, bounds, request.n_bounds);
    VECTOR(uint64_t) starts = {0};
    for (size_t i = 0; !replica->sealed && i < log->segments.count; i++) {
        VECTOR_PUSH(&starts, log->segments.items[i].term);
        VECTOR_PUSH(&starts, log->segments.items[i].first);
    }
    request.segment_starts = starts.items;
    request.n_segment_starts = starts.count;
    replica->commit_sent = log->commit;
    pending_rpc_send(log, replica, &replica->trim, &request);
    VECTOR_FREE(&starts);
}

static bool covers_leftovers(const struct bitmap *trims, const struct replica *replica)
{
    return bitmap_next_absent(trims, 1) > replica->leftovers_through;
}

/* A broker outside the stripe may hold entries from an earlier ring, which audits no longer look
 * for once they are trimmed. So it is told as well, once, when they all are. */
static bool needs_trims(const struct log *log, const struct replica *replica)
{
    return replica->in_stripe || replica->unaudited.count || replica->surplus.count ||
           (replica->may_have_leftovers && covers_leftovers(&log->trimmed, replica));
}

/* An empty log in its first term has nothing to tell. After that, a dead term may have left rounds
 * that never committed, and the first request is what deletes them. */
static bool needs_first_request(const struct log *log, const struct replica *replica)
{
    return !replica->sealed && (log->commit || log->ledger->term > 1);
}

void trim_send(struct log *log)
{
    if (log->newly_trimmed)
        cache_drop_trimmed(log);
    log->newly_trimmed = false;

    VECTOR_EACH (replica, &log->replicas) {
        if (!pending_rpc_ready(log, replica, &replica->trim))
            continue;
        bitmap_unite(&replica->unsent_trims, &replica->sent_trims);
        bitmap_free(&replica->sent_trims);
        if (needs_trims(log, replica) &&
            (replica->unsent_trims.count || needs_first_request(log, replica) ||
             (replica->commit_sent < log->commit &&
              ledger_reached(log->ledger, log->progress_at_ms + QUIET_MS))))
            send_to(log, replica);
    }
}

void trim_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply)
{
    if (!pending_rpc_done(log, &replica->trim, reply))
        return;
    replica->sealed = true;
    if (reply->more)
        return;
    if (covers_leftovers(&replica->sent_trims, replica))
        replica->may_have_leftovers = false;
    bitmap_free(&replica->sent_trims);
}
