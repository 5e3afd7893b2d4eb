/* Finding where a dead term's log ends.
 *
 * Each broker of the open segment is sealed, says what it holds above its commit point, and is
 * read. The walk then goes up from the highest commit point. An entry is present if any sealed
 * replica has it, and absent if R - W + 1 never had it, for then it was never acknowledged.
 * Otherwise it is unknown, and the takeover waits.
 *
 * If too many replicas are lost, it would wait for ever. An operator may then accept the loss: once
 * every replica that is left has said all that it can, an unknown entry counts as absent. No quorum
 * could store what was found, so that counts as committed, and repair copies it afterwards. */
#include "base/invariant.h"
#include "proto/binary.h"
#include "sequencer/skip.h"
#include "sequencer/state.h"

/* What one broker has said of the log's end. */
struct recovery_source {
    struct pending_rpc rpc;
    bool sealed;
    struct ranges has;
    struct ranges unclear; /* held rounds that it has not shown intact */
    uint64_t read_through;
    bool doubted; /* it has been read to the end, and some rounds are still unclear */
};

struct recovery {
    uint64_t term;
    uint64_t commit;
    struct recovery_source *sources; /* by member */
    VECTOR(struct round *) rounds;   /* by seq_id */
};

void recovery_begin(struct log *log)
{
    struct recovery *recovery = log->recovery = NEW(struct recovery);
    recovery->term = VECTOR_LAST(&log->segments).term;
    recovery->commit = VECTOR_LAST(&log->segments).first - 1;
    recovery->sources = memory_zeroed(log->replicas.count, sizeof(struct recovery_source));
}

void recovery_free(struct log *log)
{
    struct recovery *recovery = log->recovery;
    if (!recovery)
        return;
    for (size_t i = 0; i < log->replicas.count; i++) {
        ranges_free(&recovery->sources[i].has);
        ranges_free(&recovery->sources[i].unclear);
    }
    VECTOR_EACH (round, &recovery->rounds)
        if (*round)
            round_free(*round);
    VECTOR_FREE(&recovery->rounds);
    free(recovery->sources);
    free(recovery);
    log->recovery = NULL;
}

static void read_unclear(struct log *log, struct replica *replica, struct recovery_source *source)
{
    struct range range = {greater(source->unclear.items[0].first, source->read_through + 1),
                          VECTOR_LAST(&source->unclear).last};
    Wire__Selection selection = log_selection(log, log->recovery->term, range);
    Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__READ);
    request.selection = &selection;
    pending_rpc_send(log, replica, &source->rpc, &request);
}

void recovery_send(struct log *log)
{
    VECTOR_EACH (replica, &log->replicas) {
        struct recovery_source *source = &log->recovery->sources[replica->member];
        if (!replica->in_stripe || !pending_rpc_ready(log, replica, &source->rpc))
            continue;
        if (!source->sealed) {
            Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__SEAL);
            pending_rpc_send(log, replica, &source->rpc, &request);
        } else if (source->unclear.count) {
            read_unclear(log, replica, source);
        }
    }
}

static void take_seal(struct recovery *recovery, struct recovery_source *source,
                      const Wire__LogEnd *end)
{
    source->sealed = true;
    recovery->commit = greater(recovery->commit, end->commit);
    for (size_t i = 0; end->segment_term == recovery->term && i < end->n_held; i++)
        ranges_add(&source->unclear, end->held[i]->first,
                   end->held[i]->first + end->held[i]->count - 1);
}

static struct round *round_for(struct recovery *recovery, const struct block *block)
{
    size_t index = recovery->rounds.count;
    while (index > 0 && recovery->rounds.items[index - 1]->first >= block->first)
        index--;
    if (index == recovery->rounds.count || recovery->rounds.items[index]->first != block->first)
        VECTOR_INSERT(&recovery->rounds, index, round_create(block));
    return recovery->rounds.items[index];
}

static void take_block(struct log *log, struct recovery_source *source, struct slice bytes)
{
    struct block block;
    if (!block_open(bytes, &block) || block.log_id != log->id || block.term != log->recovery->term)
        return;
    round_absorb(round_for(log->recovery, &block), block);
    if (!block_intact(&block))
        return;
    ranges_remove(&source->unclear, block.first, block_last(&block));
    for (struct block_entry entry; block_next(&block, &entry);)
        ranges_add(&source->has, block.first + entry.index, block.first + entry.index);
}

void recovery_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply)
{
    struct recovery_source *source = &log->recovery->sources[replica->member];
    if (reply->ticket == source->rpc.ticket)
        replica_note_result(replica, reply);
    if (!pending_rpc_done(log, &source->rpc, reply))
        return;
    if (reply->op == WIRE__BROKER_REQUEST__OP__SEAL) {
        if (reply->n_logs == LOG_KINDS)
            take_seal(log->recovery, source, reply->logs[log->kind]);
        return;
    }
    for (size_t i = 0; i < reply->n_blocks; i++)
        take_block(log, source, binary_slice(reply->blocks[i]));
    source->read_through = reply->through;
    if (source->unclear.count && VECTOR_LAST(&source->unclear).last <= reply->through) {
        source->doubted = true;
        source->read_through = 0;
        source->rpc.retry_at_ms = log->env->now_ms + RETRY_MS;
    }
}

bool recovery_doubts(const struct log *log, const struct replica *replica)
{
    return log->recovery && log->recovery->sources[replica->member].doubted;
}

static bool absent(const struct log *log, uint64_t seq)
{
    const struct snapshot *ring = log->placement->ring;
    const uint16_t *members = snapshot_replicas(ring, log_shard(log, seq));
    uint32_t never_had = 0;
    for (uint32_t i = 0; i < ring->plan.replicas; i++) {
        const struct recovery_source *source = &log->recovery->sources[members[i]];
        never_had +=
            source->sealed && !ranges_has(&source->has, seq) && !ranges_has(&source->unclear, seq);
    }
    return never_had > ring->plan.replicas - placement_quorum(log->placement);
}

/* Sets `*end` to the end of the last whole batch before the first entry that was not found. Returns
 * true if that entry is proven absent, and false while it is unknown. */
static bool walk(const struct log *log, uint64_t *end)
{
    const struct recovery *recovery = log->recovery;
    uint64_t seq = recovery->commit + 1;
    *end = recovery->commit;
    VECTOR_EACH (round, &recovery->rounds)
        for (; round_has(*round, seq); seq = skip_successor(*round, seq))
            if (round_entry(*round, seq).ends_batch)
                *end = seq;
    return absent(log, seq);
}

/* A sole broker holds whole rounds, and nobody else can be asked about one that is damaged. Its
 * entries may have been acknowledged, so they keep their seq_ids, and readers are told of the loss.
 * Only a batch that is provably unfinished is cut. */
static void accept_sole_damage(const struct log *log)
{
    struct recovery *recovery = log->recovery;
    struct recovery_source *source = recovery->sources;
    if (log->replicas.count > 1 || !source->doubted || !source->unclear.count)
        return;
    uint64_t end = VECTOR_LAST(&source->unclear).last;
    if (source->has.count)
        end = greater(end, VECTOR_LAST(&source->has).last);
    for (size_t i = recovery->rounds.count; i-- > 0;) {
        const struct round *round = recovery->rounds.items[i];
        if (round->last == end && round_has(round, end) && !round_entry(round, end).ends_batch)
            end = round->first - 1;
    }
    recovery->commit = greater(recovery->commit, end);
    ranges_free(&source->unclear);
    VECTOR_EACH (round, &recovery->rounds)
        round_free(*round);
    recovery->rounds.count = 0;
    ranges_free(&source->has);
}

static bool heard_all_that_is_left(const struct log *log)
{
    VECTOR_EACH (replica, &log->replicas) {
        const struct recovery_source *source = &log->recovery->sources[replica->member];
        bool told_all = source->sealed && (!source->unclear.count || source->doubted);
        if (replica->in_stripe && !told_all && !replica_lost(replica) && !replica->broken)
            return false;
    }
    return true;
}

void recovery_conclude(struct log *log)
{
    struct recovery *recovery = log->recovery;
    uint64_t end;
    accept_sole_damage(log);
    bool certain = walk(log, &end);
    bool accepts_loss = log->ledger->accepts_loss;
    if (accepts_loss ? !heard_all_that_is_left(log) : !certain)
        return;
    INVARIANT(end >= recovery->commit && !log->pending.count);
    log->commit = accepts_loss ? end : recovery->commit;
    log->tail = end;
    VECTOR_EACH (round, &recovery->rounds) {
        (*round)->last = lesser((*round)->last, end);
        if ((*round)->last > log->commit && (*round)->first <= end) {
            log_add_pending(log, *round);
            *round = NULL;
        }
    }
    recovery_free(log);
    replicas_place(log, log->placement);
}
