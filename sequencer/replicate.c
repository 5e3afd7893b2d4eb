/* Sending rounds to their replicas, and moving the commit point over whole batches.
 *
 * A broker gets its shares in order and answers in order, so its progress is two cursors. Nothing
 * waits for the slowest: what commits without it is left to repair. */
#include "base/invariant.h"
#include "sequencer/block_batch.h"
#include "sequencer/skip.h"
#include "sequencer/state.h"

enum {
    CONGESTED_RETRY_MS = 5,
    YIELDING_ROUNDS = 4,
};

static bool on_quorum(const struct log *log, const struct round *round)
{
    const struct snapshot *ring = log->placement->ring;
    uint32_t may_lack = ring->plan.replicas - placement_quorum(log->placement);
    uint32_t lacking = 0;
    VECTOR_EACH (replica, &log->replicas)
        lacking += replica->in_stripe && replica->stored < round->last;
    if (lacking <= may_lack)
        return true;

    for (uint64_t seq = greater(round->first, log->commit + 1); seq <= round->last; seq++) {
        const uint16_t *members = snapshot_replicas(ring, log_shard(log, seq));
        lacking = 0;
        for (uint32_t i = 0; i < ring->plan.replicas; i++)
            lacking += log->replicas.items[members[i]].stored < round->last;
        if (lacking > may_lack)
            return false;
    }
    return true;
}

/* What was sent and not answered may or may not be there. */
static void rewind_replica(struct log *log, struct replica *replica)
{
    if (replica->appends.count || replica->stored < replica->sent)
        ranges_add(&replica->unaudited, replica->stored + 1, log->commit);
    replica->appends.count = 0;
    replica->sent = replica->stored;
    replica->generation = replica->link->generation;
}

static void skip_committed(struct log *log, struct replica *replica)
{
    if (replica->sent >= log->commit)
        return;
    if (replica->in_stripe)
        ranges_add(&replica->unaudited, replica->sent + 1, log->commit);
    replica->sent = log->commit;
    if (!replica->appends.count)
        replica->stored = replica->sent;
}

static void add_share(struct log *log, const struct replica *replica, struct block_batch *batch,
                      const struct round *round)
{
    if (round->payload && placement_mirrors(log->placement)) {
        block_batch_add_round(batch, round);
        return;
    }
    for (uint64_t seq = round->first; seq <= round->last; seq++)
        if (round_has(round, seq) && replica_holds(log, replica, seq))
            block_batch_add_entry(batch, round, seq);
}

/* Sends one frame's worth from pending[*next] on, and before pending[end]. */
static void send_frame(struct log *log, struct replica *replica, size_t *next, size_t end)
{
    Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__APPEND);
    struct block_batch batch = {.log_id = log->id};
    for (; *next < end && batch.size < request.budget_bytes; ++*next) {
        add_share(log, replica, &batch, log->pending.items[*next]);
        replica->sent = log->pending.items[*next]->last;
    }
    const struct payloads *blocks = block_batch_attach(&batch, &request);
    if (request.n_blocks) {
        struct append_in_flight append = {replica_send(log, replica, &request, blocks),
                                          replica->sent};
        VECTOR_PUSH(&replica->appends, append);
    } else if (replica->appends.count) {
        VECTOR_LAST(&replica->appends).through = replica->sent;
    } else {
        replica->stored = replica->sent;
    }
    block_batch_free(&batch);
}

static void send_to(struct log *log, struct replica *replica, size_t end)
{
    if (replica->generation != replica->link->generation)
        rewind_replica(log, replica);
    skip_committed(log, replica);
    size_t next = end;
    while (next > 0 && log->pending.items[next - 1]->last > replica->sent)
        next--;
    if (next == end || !replica->link->up || !ledger_reached(log->ledger, replica->resend_at_ms))
        return;
    while (next < end && replica->link->unanswered_bytes < log->env->lag_limit_bytes)
        send_frame(log, replica, &next, end);
    if (next < end)
        ledger_wake_at(log->ledger, log->env->now_ms + CONGESTED_RETRY_MS);
}

/* How many of the pending rounds may be sent. The window is the same for all replicas, or the
 * slowest would fall behind for good. The replies that move it bring the next step. */
static size_t window_end(const struct log *log)
{
    if (!log->ledger->yielding)
        return log->pending.count;
    size_t window_bytes = (size_t)YIELDING_ROUNDS * log->env->round_bytes;
    size_t end = 0;
    while (end < log->pending.count && on_quorum(log, log->pending.items[end]))
        end++;
    for (size_t bytes = 0; end < log->pending.count && bytes < window_bytes;)
        bytes += log->pending.items[end++]->bytes.size;
    return end;
}

void replicate_send(struct log *log)
{
    size_t end = window_end(log);
    VECTOR_EACH (replica, &log->replicas)
        if (replica->in_stripe)
            send_to(log, replica, end);
}

void replicate_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply)
{
    if (!replica->appends.count || replica->appends.items[0].ticket != reply->ticket)
        return;
    replica_note_result(replica, reply);
    if (replica->failing) {
        rewind_replica(log, replica);
        replica->resend_at_ms = log->env->now_ms + RETRY_MS;
        return;
    }
    replica->stored = replica->appends.items[0].through;
    VECTOR_REMOVE(&replica->appends, 0, 1);
    if (!replica->appends.count)
        replica->stored = replica->sent;
}

void replicate_commit(struct log *log)
{
    INVARIANT(!ledger_rolling(log->ledger));
    size_t committed = 0;
    for (size_t i = 0; i < log->pending.count && on_quorum(log, log->pending.items[i]); i++)
        if (round_entry(log->pending.items[i], log->pending.items[i]->last).ends_batch)
            committed = i + 1;

    uint64_t next = log->commit + 1;
    for (size_t i = 0; i < committed; i++) {
        struct round *round = log->pending.items[i];
        INVARIANT(round->first <= next && round->last >= next);
        next = skip_successor(round, round->last);
        log->commit = round->last;
        log->progress_at_ms = log->env->now_ms;
        log->pending_bytes -= round->bytes.size;
        log->env->uncommitted_bytes -= round->bytes.size;
        eviction_note_commit(log, round);
        cache_insert(log, round);
    }
    VECTOR_REMOVE(&log->pending, 0, committed);
}
