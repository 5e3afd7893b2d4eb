/* Reading committed entries back from the brokers into the cache, checking each one.
 *
 * A fetch first asks one replica for each shard. If that leaves its entry missing it asks every
 * broker that might have it, and only if all of those answer is the entry called damaged. */
#include "base/invariant.h"
#include "proto/binary.h"
#include "sequencer/state.h"

#include <utlist.h>

enum {
    MAX_FETCHES = 8,
    MAX_SCATTERED = 512,   /* entries in one prefetch */
    SCATTERED_SPACING = 8, /* entries that lie closer than this on average are fetched as a range */
    PAGES_PER_ROUND = 8,   /* at least, on average; the journal's scattered entries are pages */
    FETCHES_AHEAD = 3,
    MOST_FRAMES_PER_FETCH = 3,
    BUDGET_RETRY_MS = 5,
    OVERDUE_MS = 50,
    MOST_OVERDUE_FETCHES = 4,
    SLOW_BROKER_MS = 1000,
    UNUSED_MS = 10000, /* a cached round that nobody has read for this long is evicted */
};

struct fetch_request {
    const struct link *link;
    uint64_t generation;
    uint64_t ticket;
};

struct fetch {
    struct range range; /* its end comes down to where the first source stopped */
    struct bitmap only; /* unless it is empty, no other entries of the range are asked for */
    uint32_t frames;    /* how many times the usual budget it has */
    size_t charged_bytes;
    bool overdue;
    enum {
        FETCH_FROM_NEAREST,
        FETCH_FROM_ALL,
        FETCH_BACKING_OFF
    } stage;
    bool unheard;         /* some broker that might have the first entry has not said */
    bool partial;         /* one is down that might have others than the first */
    uint64_t retry_at_ms; /* or, while it waits, when it stops waiting for slow brokers */
    VECTOR(struct fetch_request) waiting;
};

static struct round *cached_round(const struct log *log, uint64_t seq)
{
    size_t index = cache_search(log, seq);
    if (index == log->cached.count || log->cached.items[index]->first > seq)
        return NULL;
    return log->cached.items[index];
}

bool log_has_cached(const struct log *log, uint64_t seq)
{
    if (log->current && round_has(log->current, seq))
        return true;
    const struct round *round = cached_round(log, seq);
    return round && round_has(round, seq);
}

static void ask(struct log *log, struct fetch *fetch, const struct placement *placement,
                size_t member, struct slice shard_bits)
{
    const struct snapshot_plan *plan = &placement->ring->plan;
    uint64_t end;
    Wire__Selection selection =
        log_selection(log, log_segment(log, fetch->range.first, &end).term, fetch->range);
    selection.shard_bits = binary_of(shard_bits);
    Wire__BrokerRequest request = log_request(log, WIRE__BROKER_REQUEST__OP__READ);
    request.store_id = plan->members[member].store_id;
    request.selection = &selection;
    request.budget_bytes =
        fetch->only.count ? (uint32_t)fetch->charged_bytes : request.budget_bytes * fetch->frames;
    request.budget_bytes /=
        (uint32_t)greater(1, lesser(log->width, plan->member_count / plan->replicas));
    uint64_t bounds[2 * MAX_SCATTERED];
    request.bounds = bounds;
    BITMAP_EACH_RUN (run, &fetch->only) {
        bounds[request.n_bounds++] = run.first;
        bounds[request.n_bounds++] = run.last;
    }
    struct link *link = placement->links[member];
    VECTOR_PUSH(&fetch->waiting, (struct fetch_request){link, link->generation, request.ticket});
    log->env->send(log->env->context, link, &request, NULL);
}

/* This node's own copy if it has one, else the live replica of the lowest index, so that few
 * brokers are asked. */
int placement_nearest(const struct placement *placement, uint32_t shard)
{
    const uint16_t *members = snapshot_replicas(placement->ring, shard);
    int best = -1;
    for (uint32_t i = 0; i < placement->ring->plan.replicas; i++) {
        const struct link *link = placement->links[members[i]];
        if (!link->up || link->disk_hung)
            continue;
        if (link->local)
            return members[i];
        if (best < 0 || members[i] < best)
            best = members[i];
    }
    return best;
}

static void ask_nearest(struct log *log, struct fetch *fetch, const struct placement *placement)
{
    uint64_t seqs = lesser(log->width, fetch->range.last - fetch->range.first + 1);
    if (placement_mirrors(placement) || log->width == 1) {
        int member = placement_nearest(placement, log_shard(log, fetch->range.first));
        if (member >= 0)
            ask(log, fetch, placement, (size_t)member, (struct slice){0});
        return;
    }
    size_t members = placement->ring->plan.member_count;
    size_t size = (log->shards + 7) / 8;
    uint8_t *bits = memory_zeroed(members, size);
    bool *chosen = memory_zeroed(members, sizeof(bool));
    for (uint64_t i = 0; i < seqs; i++) {
        uint32_t shard = log_shard(log, fetch->range.first + i);
        int member = placement_nearest(placement, shard);
        if (member < 0)
            continue;
        chosen[member] = true;
        bits[(size_t)member * size + shard / 8] |= (uint8_t)(1 << shard % 8);
    }
    for (size_t member = 0; member < members; member++)
        if (chosen[member])
            ask(log, fetch, placement, member, (struct slice){bits + member * size, size});
    free(bits);
    free(chosen);
}

static void ask_all(struct log *log, struct fetch *fetch, const struct placement *placement)
{
    for (size_t member = 0; member < placement->ring->plan.member_count; member++) {
        const struct link *link = placement->links[member];
        if (link->up) {
            ask(log, fetch, placement, member, (struct slice){0});
        } else if (!link->given_up) {
            fetch->unheard |= placement_has(placement, log_shard(log, fetch->range.first), member);
            fetch->partial = true;
        }
    }
}

static void send_fetch(struct log *log, struct fetch *fetch)
{
    uint64_t end;
    uint64_t epoch = log_segment(log, fetch->range.first, &end).epoch;
    const struct placement *placement = log->env->placement(log->env->context, epoch);
    fetch->unheard = !placement;
    fetch->retry_at_ms = log->env->now_ms + SLOW_BROKER_MS;
    if (placement && fetch->stage == FETCH_FROM_NEAREST)
        ask_nearest(log, fetch, placement);
    else if (placement)
        ask_all(log, fetch, placement);
    /* The repair may already have put the only good copy on the newer ring. */
    if (fetch->stage == FETCH_FROM_ALL && placement != log->placement)
        ask_all(log, fetch, log->placement);
    ledger_wake_at(log->ledger, fetch->waiting.count ? fetch->retry_at_ms : log->env->now_ms);
}

static bool is_being_fetched(const struct log *log, uint64_t seq)
{
    VECTOR_EACH (fetch, &log->fetches)
        if (seq >= (*fetch)->range.first && seq <= (*fetch)->range.last &&
            (!(*fetch)->only.count || bitmap_has(&(*fetch)->only, seq)))
            return true;
    return false;
}

/* If not, the ledger steps again when that may have changed.
 *
 * Whoever steps first gets what is free of the budget, and may do so for ever. So a few fetches may
 * go beyond it, and the longer a log has waited, the more of those places are open to it. */
static bool may_fetch(struct log *log)
{
    if (log->fetches.count == MAX_FETCHES)
        return false;
    const struct ledger_env *env = log->env;
    if (env->fetch_bytes < env->fetch_limit_bytes)
        return true;
    if (!log->refused_since_ms)
        log->refused_since_ms = env->now_ms;
    if (env->overdue_fetches <
        lesser((env->now_ms - log->refused_since_ms) / OVERDUE_MS, MOST_OVERDUE_FETCHES))
        return true;
    ledger_wake_at(log->ledger, log->env->now_ms + BUDGET_RETRY_MS);
    return false;
}

static size_t frame_bytes(const struct log *log)
{
    return (size_t)ROUNDS_PER_FRAME * log->env->round_bytes;
}

/* A fetch begins only when the one before it has said where it stopped, so a reader that goes
 * straight on needs larger ones. If the cache loses what was read ahead, the next fetch is out of
 * line, and they are small again. */
static uint32_t next_stream_frames(struct log *log, uint64_t seq)
{
    size_t most = lesser(log->env->cache.limit_bytes / 8 / frame_bytes(log), MOST_FRAMES_PER_FETCH);
    bool straight_on = seq == log->fetched_through + 1;
    log->stream_frames =
        (uint32_t)greater(straight_on ? lesser(log->stream_frames + 1, most) : 1, 1);
    return log->stream_frames;
}

/* Takes `only`. */
static void add_fetch(struct log *log, struct range range, struct bitmap only, uint32_t frames)
{
    struct fetch *fetch = NEW(struct fetch);
    fetch->overdue = log->env->fetch_bytes >= log->env->fetch_limit_bytes;
    log->env->overdue_fetches += fetch->overdue;
    log->refused_since_ms = 0;
    fetch->frames = frames;
    fetch->range = range;
    fetch->only = only;
    uint64_t count = only.count ? only.count : range.last - range.first + 1;
    if (only.count && log->kind == LOG_JOURNAL)
        count = count / PAGES_PER_ROUND + 1;
    fetch->charged_bytes = lesser(count, ROUNDS_PER_FRAME) * log->env->round_bytes * frames;
    if (!only.count) /* However few entries it asks for, it gets a whole block. */
        fetch->charged_bytes =
            greater(fetch->charged_bytes, log_round_bytes(log, log->entry_bytes));
    log->env->fetch_bytes += fetch->charged_bytes;
    VECTOR_PUSH(&log->fetches, fetch);
    send_fetch(log, fetch);
}

static void start_fetch(struct log *log, uint64_t seq, enum log_access access)
{
    if (is_being_fetched(log, seq) || !may_fetch(log))
        return;
    struct range range = {seq, seq};
    if (access == LOG_AHEAD) {
        log_segment(log, seq, &range.last);
        range.last = lesser(range.last, log->commit);
        for (size_t i = cache_search(log, seq); i < log->cached.count; i++) {
            const struct round *round = log->cached.items[i];
            if (round->first > seq && round->held == round->count) {
                range.last = lesser(range.last, round->first - 1);
                break;
            }
        }
    }
    VECTOR_EACH (other, &log->fetches)
        if ((*other)->range.first > seq && !(*other)->only.count)
            range.last = lesser(range.last, (*other)->range.first - 1);
    add_fetch(log, range, (struct bitmap){0},
              access == LOG_AHEAD ? next_stream_frames(log, seq) : 1);
}

void log_prefetch(struct log *log, const struct bitmap *seqs)
{
    if (!seqs->count || !may_fetch(log))
        return;
    struct bitmap only = {0};
    uint64_t last = log->commit;
    size_t looked_at = 0;
    BITMAP_EACH (seq, seqs) {
        if (seq > last || only.count == MAX_SCATTERED || looked_at++ == (size_t)4 * MAX_SCATTERED)
            break;
        if (log_has_cached(log, seq) || is_being_fetched(log, seq) ||
            bitmap_has(&log->trimmed, seq) || bitmap_has(&log->damaged, seq))
            continue;
        if (!only.count) {
            log_segment(log, seq, &last);
            last = lesser(last, log->commit);
        }
        bitmap_add_one(&only, seq);
    }
    struct range range = {bitmap_next(&only, 0), bitmap_last(&only)};
    if (!only.count)
        return;
    if (log->kind == LOG_MESSAGES &&
        range.last - range.first < SCATTERED_SPACING * (only.count - 1)) {
        bitmap_free(&only);
        start_fetch(log, range.first, LOG_AHEAD);
    } else {
        add_fetch(log, range, only, 1);
    }
}

static void read_ahead(struct log *log, const struct round *from)
{
    size_t ahead_bytes = lesser(FETCHES_AHEAD * greater(log->stream_frames, 1) * frame_bytes(log),
                                log->env->cache.limit_bytes / 4);
    uint64_t seq = from->last + 1;
    size_t index = cache_search(log, seq);
    for (size_t seen = 0; seen < ahead_bytes && seq <= log->commit; index++) {
        const struct round *round = index < log->cached.count ? log->cached.items[index] : NULL;
        if (!round || round->first > seq || round->held < round->count) {
            seq = bitmap_gap(&log->trimmed, seq).first;
            if (seq <= log->commit && !log_has_cached(log, seq) && !bitmap_has(&log->damaged, seq))
                start_fetch(log, seq, LOG_AHEAD);
            return;
        }
        seen += round->charged_bytes;
        seq = round->last + 1;
    }
}

const struct round *reader_round(struct log *log, uint64_t seq, enum log_access access)
{
    if (log->current && round_has(log->current, seq))
        return log->current;
    INVARIANT(seq >= 1 && seq <= log->commit);
    struct round *round = cached_round(log, seq);
    if (!round || !round_has(round, seq)) {
        INVARIANT(!bitmap_has(&log->trimmed, seq));
        start_fetch(log, seq, access);
        return NULL;
    }
    cache_touch(round);
    log->current = round;
    log->reads_ahead = access == LOG_AHEAD;
    if (log->reads_ahead)
        read_ahead(log, round);
    return round;
}

bool log_read(struct log *log, uint64_t seq, enum log_access access, struct log_entry *entry)
{
    const struct round *round = reader_round(log, seq, access);
    if (!round)
        return false;
    struct block_entry stored = round_entry(round, seq);
    entry->bytes.data = stored.whole.data + ENTRY_HEADER_BYTES;
    entry->bytes.size = stored.whole.size - ENTRY_HEADER_BYTES;
    entry->ends_batch = stored.ends_batch;
    return true;
}

struct payload *log_last_payload(const struct log *log)
{
    return log->current->payload;
}

const struct bitmap *log_damaged(const struct log *log)
{
    return &log->damaged;
}

/* A block that came over the network is only a part of its frame, so it gets a payload of its own.
 */
static bool share_whole(struct round *round, struct block block, struct slice bytes,
                        struct payload *payload)
{
    if (block.held < block.count)
        return false;
    payload = payload ? payload_hold(payload) : payload_copy(bytes);
    block.entries.data = payload->bytes.data + BLOCK_HEADER_BYTES;
    bool shared = round_share(round, block, payload);
    payload_release(payload);
    return shared;
}

/* `payload` is NULL, or is just these bytes. */
static void absorb(struct log *log, struct slice bytes, struct payload *payload)
{
    struct block block;
    uint64_t end;
    if (!block_open(bytes, &block) || block.log_id != log->id || block.first > log->commit ||
        log_segment(log, block.first, &end).term != block.term)
        return;
    struct round *round = cached_round(log, block.first);
    bool is_new = !round;
    if (is_new) {
        round = round_create(&block);
        round->last = lesser(round->last, end);
        cache_insert(log, round);
    }
    if (!is_new || !share_whole(round, block, bytes, payload))
        round_absorb(round, block);
    cache_touch(round);
    log->entry_bytes = round->bytes.size / greater(1, round->held);
}

void reader_replied(struct log *log, const struct link *link, const Wire__BrokerReply *reply,
                    const struct payloads *blocks)
{
    VECTOR_EACH (each, &log->fetches) {
        struct fetch *fetch = *each;
        for (size_t i = 0; i < fetch->waiting.count; i++) {
            if (fetch->waiting.items[i].ticket != reply->ticket ||
                fetch->waiting.items[i].link != link)
                continue;
            VECTOR_REMOVE(&fetch->waiting, i, 1);
            if (reply->result == WIRE__BROKER_REPLY__RESULT__OK)
                fetch->range.last =
                    greater(fetch->range.first, lesser(fetch->range.last, reply->through));
            else if (reply->result != WIRE__BROKER_REPLY__RESULT__WRONG_STORE &&
                     !(reply->result == WIRE__BROKER_REPLY__RESULT__FAILED && link->condemned))
                fetch->unheard = true;
            for (size_t b = 0; b < reply->n_blocks; b++)
                absorb(log, binary_slice(reply->blocks[b]), blocks ? blocks->items[b] : NULL);
            return;
        }
    }
}

/* Notes the run of lost entries that the fetch starts with, and lets it cover only those. */
static void note_damage(struct log *log, struct fetch *fetch)
{
    uint64_t seq = fetch->range.first;
    uint64_t last = lesser(fetch->range.last, bitmap_gap(&log->trimmed, seq).last);
    while (!fetch->partial && seq < last && !log_has_cached(log, seq + 1))
        seq++;
    fetch->range.last = seq;
    bitmap_add(&log->damaged, fetch->range.first, seq);
}

/* Whether the fetch is over. */
static bool advance(struct log *log, struct fetch *fetch)
{
    if (fetch->stage == FETCH_BACKING_OFF)
        return ledger_reached(log->ledger, fetch->retry_at_ms);
    for (size_t i = fetch->waiting.count; i-- > 0;) {
        if (fetch->waiting.items[i].generation != fetch->waiting.items[i].link->generation) {
            VECTOR_REMOVE(&fetch->waiting, i, 1);
            fetch->unheard = true;
        }
    }
    if (fetch->waiting.count && !ledger_reached(log->ledger, fetch->retry_at_ms))
        return false;
    uint64_t seq = fetch->range.first;
    if (log_has_cached(log, seq) || bitmap_has(&log->trimmed, seq)) {
        bitmap_remove(&log->damaged, seq, fetch->only.count ? seq : fetch->range.last);
        log->unreachable_until_ms = 0;
        log->fetched_through = fetch->range.last;
        return true;
    }
    if (fetch->stage == FETCH_FROM_NEAREST) {
        fetch->stage = FETCH_FROM_ALL;
        if (fetch->only.count)
            fetch->range.last = seq;
        bitmap_free(&fetch->only);
        send_fetch(log, fetch);
        return false;
    }
    if (fetch->waiting.count)
        return false;
    if (fetch->unheard)
        log->unreachable_until_ms = log->env->now_ms + 2 * (uint64_t)RETRY_MS;
    else
        note_damage(log, fetch);
    fetch->stage = FETCH_BACKING_OFF;
    fetch->retry_at_ms = log->env->now_ms + RETRY_MS;
    ledger_wake_at(log->ledger, fetch->retry_at_ms);
    return false;
}

static void fetch_free(struct log *log, struct fetch *fetch)
{
    log->env->fetch_bytes -= fetch->charged_bytes;
    log->env->overdue_fetches -= fetch->overdue;
    VECTOR_FREE(&fetch->waiting);
    bitmap_free(&fetch->only);
    free(fetch);
}

void reader_advance(struct log *log)
{
    size_t kept = 0;
    bool arrived = false;
    VECTOR_EACH (fetch, &log->fetches) {
        if (advance(log, *fetch)) {
            arrived |= (*fetch)->stage != FETCH_BACKING_OFF;
            fetch_free(log, *fetch);
        } else {
            log->fetches.items[kept++] = *fetch;
        }
    }
    log->fetches.count = kept;
    /* The reader may be waiting for a commit, and the next fetch need not wait with it. */
    if (arrived && log->reads_ahead && log->current)
        read_ahead(log, log->current);
}

void reader_free(struct log *log)
{
    VECTOR_EACH (fetch, &log->fetches)
        fetch_free(log, *fetch);
    VECTOR_FREE(&log->fetches);
}

/* Whether a fetch is still adding entries to the round. */
static bool is_filling(const struct log *log, const struct round *round)
{
    VECTOR_EACH (fetch, &log->fetches)
        if ((*fetch)->stage != FETCH_BACKING_OFF && !(*fetch)->only.count &&
            round->last >= (*fetch)->range.first && round->first <= (*fetch)->range.last)
            return true;
    return false;
}

uint64_t cache_evict(struct cache *cache, uint64_t now_ms)
{
    struct round *round;
    struct round *next;
    DL_FOREACH_SAFE (cache->rounds, round, next) {
        if (cache->used_bytes <= cache->limit_bytes && round->used_at_ms + UNUSED_MS > now_ms)
            return round->used_at_ms + UNUSED_MS;
        if (!is_filling(round->log, round))
            cache_drop(round);
    }
    return NEVER;
}
