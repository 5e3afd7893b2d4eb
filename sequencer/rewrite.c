/* Having brokers rewrite the rounds that are mostly trimmed, so that a few entries that stay do not
 * keep all their neighbours on disk.
 *
 * Each broker is taken through the spans of the log in which something was trimmed, and is given
 * all that is trimmed there. It decides which rounds are worth it (broker/delete.c). A pass waits a
 * little first, because in a queue that flows most rounds are soon trimmed whole.
 *
 * An entry that a rewrite has dropped is trimmed, and so is never looked for: repair passes over
 * what is trimmed, and a takeover begins above the commit point that the request stored. */
#include "proto/binary.h"
#include "proto/formats.h"
#include "sequencer/state.h"

enum {
    SPAN = 1 << 16, /* a broker looks at every round of a span, so it is a few MiB */
    BETWEEN_PASSES_MS = 2000,
    BETWEEN_REQUESTS_MS = 5, /* which leaves the broker's writer to the appends */
};

/* The journal needs none. All that stays there is files of pages, which have their own rounds. */
bool rewrite_applies(const struct log *log)
{
    return log->kind == LOG_MESSAGES && log->env->format >= FORMAT_OF_REWRITES;
}

struct range rewrite_span_of(uint64_t seq)
{
    uint64_t first = seq - seq % SPAN;
    return (struct range){greater(first, 1), first + SPAN - 1};
}

static void wait_for_next_pass(const struct log *log, struct replica *replica)
{
    replica->rewriting = (struct range){0};
    replica->rewrite.retry_at_ms = log->env->now_ms + BETWEEN_PASSES_MS;
}

/* Only a round at the end of a run of trimmed entries can be partly trimmed. The one at the end of
 * the log's trimmed start is left alone, as it is the next to go. */
void rewrite_note(const struct log *log, struct replica *replica, const struct bitmap *seqs)
{
    if (log->kind == LOG_JOURNAL)
        return;
    if (!replica->sparse.count && !replica->rewrite.ticket)
        wait_for_next_pass(log, replica);
    uint64_t seq = bitmap_next_absent(&log->trimmed, 1);
    for (struct range run; (run = bitmap_run(seqs, seq)).first < BITMAP_END;) {
        struct range low = rewrite_span_of(run.first);
        struct range high = rewrite_span_of(run.last);
        ranges_add(&replica->sparse, low.first, low.last);
        ranges_add(&replica->sparse, high.first, high.last);
        seq = high.last + 1;
    }
}

static void send_to(struct log *log, struct replica *replica, uint64_t first)
{
    uint64_t end;
    struct segment segment = log_segment(log, first, &end);
    replica->rewriting = (struct range){first, lesser(rewrite_span_of(first).last, end)};
    /* What is trimmed while the request is on its way puts the span back. */
    ranges_remove(&replica->sparse, first, replica->rewriting.last);
    struct bitmap trimmed = bitmap_of(greater(first, ROUND_MAX_ENTRIES) - ROUND_MAX_ENTRIES,
                                      replica->rewriting.last + ROUND_MAX_ENTRIES);
    bitmap_intersect(&trimmed, &log->trimmed);
    struct buffer encoded = {0};
    bitmap_encode(&trimmed, &(uint64_t){0}, SIZE_MAX, &encoded);
    Wire__Selection selection = log_selection(log, segment.term, replica->rewriting);
    Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__REWRITE);
    request.selection = &selection;
    request.trimmed = binary_of(buffer_slice(&encoded));
    pending_rpc_send(log, replica, &replica->rewrite, &request);
    buffer_free(&encoded);
    bitmap_free(&trimmed);
}

static void go_on(struct log *log, struct replica *replica)
{
    uint64_t after = replica->rewriting.last;
    size_t index = ranges_search(&replica->sparse, after + 1);
    if (index < replica->sparse.count) {
        send_to(log, replica, greater(replica->sparse.items[index].first, after + 1));
        return;
    }
    wait_for_next_pass(log, replica);
    ledger_wake_at(log->ledger, replica->rewrite.retry_at_ms);
}

void rewrite_send(struct log *log)
{
    if (!rewrite_applies(log))
        return;
    VECTOR_EACH (replica, &log->replicas) {
        if (replica->rewrite.ticket && replica->rewrite.generation != replica->link->generation) {
            ranges_add(&replica->sparse, replica->rewriting.first, replica->rewriting.last);
            replica->rewrite.ticket = 0;
        }
        if (replica->may_be_sparse_anywhere)
            rewrite_note(log, replica, &log->trimmed);
        replica->may_be_sparse_anywhere = false;
        if (!replica->sparse.count)
            continue;
        log_drop_trimmed_start(log, &replica->sparse);
        if (bitmap_last(&log->trimmed) < bitmap_next_absent(&log->trimmed, 1))
            ranges_free(&replica->sparse);
        if (replica->sparse.count && replica->in_stripe && replica->sealed &&
            pending_rpc_ready(log, replica, &replica->rewrite))
            go_on(log, replica);
    }
}

void rewrite_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply)
{
    if (replica->rewrite.ticket != reply->ticket)
        return;
    struct range *asked = &replica->rewriting;
    uint64_t through = asked->first - 1;
    if (pending_rpc_done(log, &replica->rewrite, reply)) {
        through = lesser(greater(reply->through, asked->first), asked->last);
        replica->rewrite.retry_at_ms = log->env->now_ms + BETWEEN_REQUESTS_MS;
    }
    ranges_add(&replica->sparse, through + 1, asked->last);
    asked->last = through;
}
