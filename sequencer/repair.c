/* Making every broker of the open ring hold its share of the committed entries, and no more.
 *
 * Joining, draining, catching up and repair are all this one loop, for each broker: audit a range,
 * copy what is missing from wherever it can be read, and audit the copies. Only then may closed
 * segments switch to the open epoch, and only after the switch are old copies shed. The loop keeps
 * nothing durable: a new owner starts by auditing everything. */
#include "proto/binary.h"
#include "sequencer/block_batch.h"
#include "sequencer/state.h"

#include <stdatomic.h>

enum {
    SHED_GRACE_MS = 1000,
    AUDIT_FRAMES = 4,
    YIELDING_AUDIT_ROUNDS = 2,
    RESTS_PER_AUDIT = 2, /* each as long as it took */
    LONGEST_REST_MS = 50,
    AUDIT_DISCOUNT = 8,
    AUDIT_ROUNDS_PER_SECOND = 1024,
    BURST_US = 20000,
};

static bool pace_allows(struct log *log)
{
    return ledger_reached(log->ledger, log->env->move_paid_until_us / 1000);
}

/* An audit reads in place and sends nothing, so a slow rate for copies need not hold it up. */
static uint64_t audit_rate(const struct ledger_env *env)
{
    return greater(AUDIT_DISCOUNT * env->move_bytes_per_second,
                   (uint64_t)AUDIT_ROUNDS_PER_SECOND * env->round_bytes);
}

static void pace_charge(struct ledger_env *env, uint64_t bytes, uint64_t bytes_per_second)
{
    uint64_t earliest_us = greater(env->now_ms * 1000, BURST_US) - BURST_US;
    uint64_t cost_us = bytes * 1000000 / bytes_per_second;
    uint64_t paid_us = env->move_paid_until_us;
    while (!atomic_compare_exchange_weak(&env->move_paid_until_us, &paid_us,
                                         greater(paid_us, earliest_us) + cost_us))
        continue;
}

/* Sends an audit or a shed, of the set's first range and the replica's shards. */
static void send_selection(struct log *log, struct replica *replica, Wire__BrokerRequest__Op op,
                           const struct ranges *set)
{
    uint64_t end;
    struct segment segment = log_segment(log, set->items[0].first, &end);
    replica->repairing = (struct range){set->items[0].first, lesser(set->items[0].last, end)};
    Wire__Selection selection = log_selection(log, segment.term, replica->repairing);
    uint8_t bits[SNAPSHOT_MAX_SHARDS / 8];
    if (!placement_mirrors(log->placement)) {
        selection.shard_bits = binary_of((struct slice){bits, (log->shards + 7) / 8});
        memset(bits, 0, selection.shard_bits.len);
        for (uint32_t i = 0; i < log->width; i++) {
            uint32_t shard = log_shard(log, i);
            bits[shard / 8] |= (uint8_t)(replica_holds(log, replica, i) << shard % 8);
        }
    }
    Wire__BrokerRequest request = log_request(log, op);
    request.selection = &selection;
    request.verify = replica->verify;
    /* An audit keeps one of the broker's few readers busy, for long if the disk must be read. */
    if (op == WIRE__BROKER_REQUEST__OP__AUDIT)
        request.budget_bytes = log->ledger->yielding ? YIELDING_AUDIT_ROUNDS * log->env->round_bytes
                                                     : AUDIT_FRAMES * request.budget_bytes;
    replica->asked_at_ms = log->env->now_ms;
    pending_rpc_send(log, replica, &replica->repair, &request);
}

/* The first run from `seq` on that is missing and may be readable; first > last if there is none.
 */
static struct range next_missing(const struct log *log, const struct replica *replica, uint64_t seq)
{
    size_t index = ranges_search(&replica->missing, seq);
    for (; index < replica->missing.count; index = ranges_search(&replica->missing, seq)) {
        struct range run = replica->missing.items[index];
        seq = bitmap_gap(&log->damaged, greater(seq, run.first)).first;
        if (seq <= run.last)
            return (struct range){seq, lesser(run.last, bitmap_gap(&log->damaged, seq).last)};
    }
    return (struct range){1, 0};
}

/* Packs missing entries until one has to be fetched. `replica->repairing` is what that covers. */
static void pack_missing(struct log *log, struct replica *replica, struct block_batch *batch)
{
    size_t budget = (size_t)ROUNDS_PER_FRAME * log->env->round_bytes;
    struct range run = next_missing(log, replica, 1);
    replica->repairing = (struct range){run.first, run.first - 1};
    uint64_t limit = bitmap_gap(&log->damaged, run.first).last;
    for (; run.first <= run.last && run.last <= limit;
         run = next_missing(log, replica, run.last + 1)) {
        for (uint64_t seq = run.first; seq <= run.last; seq++) {
            uint64_t untrimmed = bitmap_gap(&log->trimmed, seq).first;
            if (untrimmed > seq) {
                seq = lesser(untrimmed - 1, run.last);
            } else if (replica_holds(log, replica, seq)) {
                const struct round *round = reader_round(log, seq, LOG_AHEAD);
                if (!round || (batch->size >= budget && round->first != batch->share.first))
                    return;
                block_batch_add_entry(batch, round, seq);
            }
            replica->repairing.last = seq;
        }
    }
}

/* Whether there is anything to wait for. */
static bool copy_missing(struct log *log, struct replica *replica)
{
    struct block_batch batch = {.log_id = log->id};
    pack_missing(log, replica, &batch);
    if (batch.size) {
        Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__COPY);
        const struct payloads *blocks = block_batch_attach(&batch, &request);
        replica->repair.ticket = replica_send(log, replica, &request, blocks);
        pace_charge(log->env, batch.size, log->env->move_bytes_per_second);
    } else if (replica->repairing.first <= replica->repairing.last) {
        ranges_remove(&replica->missing, replica->repairing.first, replica->repairing.last);
        ledger_wake_at(log->ledger, log->env->now_ms);
    }
    block_batch_free(&batch);
    struct range left = next_missing(log, replica, 1);
    return left.first <= left.last;
}

static void begin_second_pass(struct log *log, struct replica *replica)
{
    ranges_free(&replica->unaudited);
    replica->unaudited = replica->copied;
    replica->copied = (struct ranges){0};
    replica->second_pass = true;
    /* A copy may have landed after the trim of its round. */
    replica_resend_trims(log, replica);
    ledger_wake_at(log->ledger, log->env->now_ms);
}

static void repair_next(struct log *log, struct replica *replica)
{
    bool no_room = replica->link->full && log->kind == LOG_MESSAGES;
    if (replica->missing.count && !no_room && (!pace_allows(log) || copy_missing(log, replica)))
        return;
    if (!replica->unaudited.count && replica->copied.count)
        begin_second_pass(log, replica);
    if (replica->unaudited.count) {
        if (pace_allows(log))
            send_selection(log, replica, WIRE__BROKER_REQUEST__OP__AUDIT, &replica->unaudited);
        return;
    }
    replica->verify &= replica->missing.count > 0;
    struct ledger *ledger = log->ledger;
    if (replica->surplus.count && log_switched(log) && !ledger->swap.record.size &&
        ledger_reached(ledger, ledger->switched_at_ms + SHED_GRACE_MS) && pace_allows(log))
        send_selection(log, replica, WIRE__BROKER_REQUEST__OP__SHED, &replica->surplus);
}

void repair_send(struct log *log)
{
    VECTOR_EACH (replica, &log->replicas) {
        log_drop_trimmed_start(log, &replica->unaudited);
        log_drop_trimmed_start(log, &replica->missing);
        log_drop_trimmed_start(log, &replica->copied);
        if (!pending_rpc_ready(log, replica, &replica->repair))
            continue;
        if (replica->suspicions != replica->link->suspicions) {
            replica->suspicions = replica->link->suspicions;
            replica->verify = true;
            ranges_add(&replica->unaudited, 1, log->commit);
            log_drop_trimmed_start(log, &replica->unaudited);
        }
        if (replica->sealed)
            repair_next(log, replica);
    }
}

static void take_audit(struct log *log, struct replica *replica, const Wire__BrokerReply *reply)
{
    struct range seen = {replica->repairing.first, lesser(replica->repairing.last, reply->through)};
    ranges_remove(&replica->unaudited, seen.first, seen.last);
    /* A rewritten round has a gap for each entry that was trimmed, and those are not missing. */
    for (size_t i = 0; i + 1 < reply->n_bounds; i += 2)
        ranges_add(&replica->missing,
                   bitmap_next_absent(&log->trimmed, greater(seen.first, reply->bounds[i])),
                   lesser(seen.last, reply->bounds[i + 1]));
    if (reply->more)
        ranges_add(&replica->surplus, seen.first, seen.last);
    if (reply->entry_bytes)
        log->entry_bytes = reply->entry_bytes;
    pace_charge(log->env, reply->seen_bytes, audit_rate(log->env));
    /* The rate hardly limits an audit of headers, though each may cost a read from the disk. So one
     * that yields also rests, unless it has found something to copy. */
    uint64_t now_ms = log->env->now_ms;
    if (log->ledger->yielding && !replica->verify && !replica->missing.count)
        replica->repair.retry_at_ms =
            now_ms + lesser(RESTS_PER_AUDIT * (now_ms - replica->asked_at_ms), LONGEST_REST_MS);
}

void repair_replied(struct log *log, struct replica *replica, const Wire__BrokerReply *reply)
{
    if (!pending_rpc_done(log, &replica->repair, reply))
        return;
    struct range moved = replica->repairing;
    if (reply->op == WIRE__BROKER_REQUEST__OP__AUDIT) {
        take_audit(log, replica, reply);
    } else if (reply->op == WIRE__BROKER_REQUEST__OP__COPY) {
        ranges_remove(&replica->missing, moved.first, moved.last);
        ranges_add(&replica->copied, moved.first, moved.last);
        log->env->moved_bytes += reply->block_bytes;
    } else {
        ranges_remove(&replica->surplus, moved.first, lesser(moved.last, reply->through));
        pace_charge(log->env, reply->seen_bytes, audit_rate(log->env) / 2);
    }
}

static bool starts_below(const struct ranges *set, uint64_t seq)
{
    return set->count && set->items[0].first < seq;
}

/* Whether the replica is known to hold its share of all below `seq`. */
static bool complete_below(const struct replica *replica, uint64_t seq)
{
    return !replica->in_stripe ||
           !(starts_below(&replica->unaudited, seq) || starts_below(&replica->missing, seq) ||
             starts_below(&replica->copied, seq));
}

bool repair_verified(const struct log *log)
{
    if (log_switched(log))
        return true;
    VECTOR_EACH (replica, &log->replicas)
        if (!complete_below(replica, VECTOR_LAST(&log->segments).first))
            return false;
    return true;
}

/* The part of the log's shards that the replica has gained since the oldest segment's ring. */
static double gained_share(const struct log *log, const struct replica *replica)
{
    const struct placement *old =
        log->env->placement(log->env->context, log->segments.items[0].epoch);
    const struct snapshot_member *member =
        old ? snapshot_member(old->ring, replica->link->id) : NULL;
    bool kept_store = member && member->store_id == replica->store_id && old != log->placement;
    uint32_t samples = (uint32_t)lesser(log->width, 256);
    uint32_t gained = 0;
    for (uint32_t i = 0; i < samples; i++)
        gained += replica_holds(log, replica, i) &&
                  !(kept_store && placement_has(old, log_shard(log, i),
                                                (size_t)(member - old->ring->plan.members)));
    return (double)gained / samples;
}

struct ledger_progress ledger_progress(const struct ledger *ledger,
                                       void (*behind)(struct link *link))
{
    struct ledger_progress progress = {0};
    for (const struct log *log = ledger->logs; log < ledger->logs + LOG_KINDS; log++) {
        bool moving = !log_switched(log);
        VECTOR_EACH (replica, &log->replicas) {
            if (complete_below(replica, UINT64_MAX) &&
                replica->suspicions == replica->link->suspicions)
                continue;
            behind(replica->link);
            uint64_t entries = ranges_size(&replica->missing);
            if (moving && !replica->second_pass) {
                progress.copying = true;
                entries += ranges_size(&replica->unaudited);
            }
            if (entries)
                progress.bytes_left +=
                    (uint64_t)(gained_share(log, replica) * (double)(entries * log->entry_bytes));
        }
    }
    return progress;
}
