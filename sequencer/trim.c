/* Telling brokers what they may delete. The same request, with nothing to delete, brings a broker
 * this term and epoch, and the commit point of a log that has gone quiet. */
#include "base/invariant.h"
#include "sequencer/state.h"

enum {
    MAX_RANGES = 1024,
    QUIET_MS = 500,
};

void log_trim(struct log *log, uint64_t first, uint64_t last)
{
    if (first > last || ranges_cover(&log->trimmed, first, last))
        return;
    INVARIANT(last <= log->commit);
    ranges_add(&log->trimmed, first, last);
    ranges_remove(&log->damaged, first, last);
    log->newly_trimmed = true;
    VECTOR_EACH (replica, &log->replicas)
        ranges_add(&replica->unsent_trims, first, last);
}

const struct ranges *log_trimmed(const struct log *log)
{
    return &log->trimmed;
}

static void send_to(struct log *log, struct replica *replica)
{
    /* A round goes only when one range covers it, so send the whole range around each change. */
    uint64_t bounds[2 * MAX_RANGES];
    Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__TRIM);
    request.bounds = bounds;
    while (replica->unsent_trims.count && request.n_bounds < COUNT_OF(bounds)) {
        struct range range =
            log->trimmed.items[ranges_search(&log->trimmed, replica->unsent_trims.items[0].first)];
        bounds[request.n_bounds++] = range.first;
        bounds[request.n_bounds++] = range.last;
        ranges_remove(&replica->unsent_trims, range.first, range.last);
        ranges_add(&replica->sent_trims, range.first, range.last);
    }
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

/* A broker outside the stripe may hold entries from an earlier ring, which audits no longer look
 * for once they are trimmed. So it is told as well, once, when they all are. */
static bool needs_trims(const struct log *log, const struct replica *replica)
{
    return replica->in_stripe || replica->unaudited.count || replica->surplus.count ||
           (replica->leftovers_through &&
            ranges_cover(&log->trimmed, 1, replica->leftovers_through));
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
        VECTOR_EACH (range, &replica->sent_trims)
            ranges_add(&replica->unsent_trims, range->first, range->last);
        ranges_free(&replica->sent_trims);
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
    if (replica->leftovers_through &&
        ranges_cover(&replica->sent_trims, 1, replica->leftovers_through))
        replica->leftovers_through = 0;
    ranges_free(&replica->sent_trims);
}
