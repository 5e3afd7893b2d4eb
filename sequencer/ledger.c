/* The life of a term. The partition's record in the metadata store holds the term and both logs'
 * segments, and each change to it is a compare-and-swap. One swap is under way at a time, and it is
 * repeated until its outcome is known. A swap that finds another owner's record ends the term.
 *
 * A takeover is two swaps. The first claims the next term. The owner then seals the brokers, which
 * stops the old owner from committing, finds where both logs end (recovery.c), and writes what it
 * found to a quorum. The second swap closes the old term's segments at those ends, and opens this
 * term's. Nothing is served before that swap, so an owner that dies on the way has promised
 * nothing, and its successor may find another end.
 *
 * A roll moves the ledger to a new ring. One swap opens segments on the new epoch at the commit
 * points, and what was uncommitted is sent to the new replicas. A takeover seals only the open
 * segment's brokers, so the commit points stand still while the swap's outcome is unknown: an entry
 * that committed on the wrong ring would not be found.
 *
 * A switch ends a ring change. Once repair.c has verified that the new ring holds the closed
 * segments, one swap moves them to its epoch. Only then may the old copies be deleted. */
#include "base/invariant.h"
#include "proto/binary.h"
#include "proto/formats.h"
#include "sequencer/state.h"

enum {
    SWAP_RETRY_MS = 20,
    TIDY_SEGMENTS = 4, /* this many trimmed ones are worth a swap of their own */
    WINDOW_ROUNDS = 128,
};

#define EACH_LOG(log, ledger) \
    for (struct log *log = (ledger)->logs; (log) < (ledger)->logs + LOG_KINDS; (log)++)

/* A term only moves forward through its phases. */
static void enter(struct ledger *ledger, enum ledger_phase phase)
{
    INVARIANT(phase >= ledger->phase);
    ledger->phase = phase;
    ledger->phase_at_ms = ledger->env->now_ms;
}

static Wire__Segment **encode_segments(const struct segments *segments)
{
    size_t count = segments->count;
    Wire__Segment **list = memory_zeroed(count, sizeof(void *) + sizeof(Wire__Segment));
    Wire__Segment *stored = (Wire__Segment *)(list + count);
    for (size_t i = 0; i < count; i++) {
        list[i] = &stored[i];
        wire__segment__init(list[i]);
        list[i]->first = segments->items[i].first;
        list[i]->term = segments->items[i].term;
        list[i]->epoch = segments->items[i].epoch;
    }
    return list;
}

/* Proposes ledger->swap.segments. */
static void begin_swap(struct ledger *ledger, uint64_t epoch)
{
    INVARIANT(!ledger->swap.record.size && !ledger->swap.sent);
    struct ledger_env *env = ledger->env;
    Wire__PartitionRecord record = WIRE__PARTITION_RECORD__INIT;
    record.queue = binary_of(buffer_slice(&ledger->queue));
    record.stripe = ledger->stripe;
    record.term = ledger->term;
    record.owner = (char *)env->node_id;
    record.incarnation = env->incarnation;
    record.change = ++env->changes;
    record.n_messages = ledger->swap.segments[LOG_MESSAGES].count;
    record.messages = encode_segments(&ledger->swap.segments[LOG_MESSAGES]);
    record.n_journal = ledger->swap.segments[LOG_JOURNAL].count;
    record.journal = encode_segments(&ledger->swap.segments[LOG_JOURNAL]);
    Wire__AcceptedLoss loss = WIRE__ACCEPTED_LOSS__INIT;
    loss.messages_end = ledger->loss.messages_end;
    loss.journal_end = ledger->loss.journal_end;
    loss.epoch = ledger->loss.epoch;
    record.loss = ledger->loss.accepted ? &loss : NULL;
    binary_encode(&ledger->swap.record, &record.base);
    free(record.messages);
    free(record.journal);
    ledger->swap.epoch = epoch;
    ledger->swap.began_at_ms = env->now_ms;
}

static void end_swap(struct ledger *ledger)
{
    buffer_free(&ledger->swap.record);
    for (size_t kind = 0; kind < LOG_KINDS; kind++)
        VECTOR_FREE(&ledger->swap.segments[kind]);
}

/* Adds a segment, and leaves out what that makes empty or needless. */
static void push_segment(struct segments *segments, struct segment segment)
{
    if (segments->count && VECTOR_LAST(segments).first == segment.first)
        segments->count--;
    if (!segments->count || VECTOR_LAST(segments).term != segment.term ||
        VECTOR_LAST(segments).epoch != segment.epoch)
        VECTOR_PUSH(segments, segment);
}

/* How many segments at the log's start are wholly trimmed. */
static size_t trimmed_segments(const struct log *log)
{
    size_t count = 0;
    while (count + 1 < log->segments.count &&
           bitmap_covers(&log->trimmed, 1, log->segments.items[count + 1].first - 1))
        count++;
    return count;
}

/* Starts the proposal from the log's live segments, each moved to `epoch` unless that is 0. */
static struct segments *carry_segments(struct log *log, uint64_t epoch)
{
    struct segments *proposed = &log->ledger->swap.segments[log->kind];
    for (size_t i = trimmed_segments(log); i < log->segments.count; i++) {
        struct segment segment = log->segments.items[i];
        segment.epoch = epoch ? epoch : segment.epoch;
        push_segment(proposed, segment);
    }
    return proposed;
}

/* The opening of a term and a roll are the same swap. */
static void propose_open_segments(struct ledger *ledger)
{
    uint64_t epoch = ledger->env->epoch;
    EACH_LOG (log, ledger)
        push_segment(carry_segments(log, 0),
                     (struct segment){log->commit + 1, ledger->term, epoch});
    begin_swap(ledger, epoch);
}

struct ledger *ledger_create(struct ledger_env *env, uint64_t partition,
                             const Wire__PartitionRecord *record, uint64_t revision)
{
    struct ledger *ledger = NEW(struct ledger);
    ledger->env = env;
    ledger->partition = partition;
    ledger->stripe = record->stripe;
    ledger->term = record->term + 1;
    ledger->revision = revision;
    ledger->wake_at_ms = NEVER;
    buffer_append(&ledger->queue, record->queue.data, record->queue.len);
    enter(ledger, LEDGER_CLAIMING);
    if (record->loss)
        ledger->loss = (struct accepted_loss){true, record->loss->messages_end,
                                              record->loss->journal_end, record->loss->epoch};

    Wire__Segment **stored[LOG_KINDS] = {record->messages, record->journal};
    size_t counts[LOG_KINDS] = {record->n_messages, record->n_journal};
    for (enum log_kind kind = 0; kind < LOG_KINDS; kind++) {
        log_init(&ledger->logs[kind], ledger, kind);
        for (size_t i = 0; i < counts[kind]; i++) {
            const Wire__Segment *segment = stored[kind][i];
            VECTOR_PUSH(&ledger->swap.segments[kind],
                        (struct segment){segment->first, segment->term, segment->epoch});
            ledger->epoch = segment->epoch;
        }
    }
    begin_swap(ledger, 0);
    return ledger;
}

static void log_free(struct log *log)
{
    recovery_free(log);
    reader_free(log);
    cache_drop_all(log);
    replicas_free(log);
    VECTOR_EACH (round, &log->pending)
        round_free(*round);
    log->env->uncommitted_bytes -= log->pending_bytes;
    VECTOR_FREE(&log->pending);
    VECTOR_FREE(&log->segments);
    VECTOR_FREE(&log->open_offsets);
    buffer_free(&log->open_round);
    bitmap_free(&log->damaged);
    bitmap_free(&log->trimmed);
}

void ledger_destroy(struct ledger *ledger)
{
    EACH_LOG (log, ledger)
        log_free(log);
    end_swap(ledger);
    buffer_free(&ledger->queue);
    free(ledger);
}

void ledger_accept_loss(struct ledger *ledger)
{
    INVARIANT(ledger->phase == LEDGER_CLAIMING && ledger->env->format >= FORMAT_OF_ACCEPTED_LOSS);
    ledger->accepts_loss = true;
}

struct accepted_loss ledger_loss(const struct ledger *ledger)
{
    return ledger->loss;
}

static void apply_swap(struct ledger *ledger)
{
    struct ledger_env *env = ledger->env;
    EACH_LOG (log, ledger) {
        struct segments replaced = log->segments;
        log->segments = ledger->swap.segments[log->kind];
        ledger->swap.segments[log->kind] = replaced;
    }
    ledger->switched_at_ms = env->now_ms;
    if (ledger->phase == LEDGER_CLAIMING)
        enter(ledger, ledger->epoch ? LEDGER_SEALING : LEDGER_OPENING);
    if (!ledger->swap.epoch)
        return;
    /* Answers count only from an entry's current replicas, so all are asked again. */
    ledger->epoch = ledger->swap.epoch;
    EACH_LOG (log, ledger) {
        replicas_place(log, env->placement(env->context, ledger->epoch));
        struct bitmap before = bitmap_of(1, log->segments.items[0].first - 1);
        log_trim(log, &before);
        bitmap_free(&before);
    }
    enter(ledger, LEDGER_OPEN);
}

void ledger_swapped(struct ledger *ledger, enum metadata_outcome outcome,
                    struct metadata_item stored)
{
    if (ledger->phase == LEDGER_DEPOSED)
        return;
    INVARIANT(ledger->swap.sent);
    ledger->swap.sent = false;
    if (outcome == METADATA_UNKNOWN) {
        ledger->swap.retry_at_ms = ledger->env->now_ms + SWAP_RETRY_MS;
        return;
    }
    if (slice_equal(stored.value, buffer_slice(&ledger->swap.record))) {
        ledger->revision = stored.revision;
        apply_swap(ledger);
    } else if (stored.revision == ledger->revision) {
        /* The record is unchanged, so the swap failed on its other condition, that no later ring
         * exists. No attempt at it can succeed any more, and a later step proposes a new one. */
        ledger->swap.retry_at_ms = ledger->env->now_ms + SWAP_RETRY_MS;
    } else {
        enter(ledger, LEDGER_DEPOSED);
    }
    end_swap(ledger);
}

void ledger_replied(struct ledger *ledger, struct link *link, const Wire__BrokerReply *reply,
                    const struct payloads *blocks)
{
    if (reply->term != ledger->term || reply->log >= LOG_KINDS || ledger->phase == LEDGER_DEPOSED)
        return;
    if (reply->result == WIRE__BROKER_REPLY__RESULT__SEALED && reply->sealed_term > ledger->term) {
        enter(ledger, LEDGER_DEPOSED);
        return;
    }
    struct log *log = &ledger->logs[reply->log];
    struct replica *replica = replica_on(log, link);
    if (reply->op == WIRE__BROKER_REQUEST__OP__READ && !log->recovery)
        reader_replied(log, link, reply, blocks);
    else if (!replica || reply->op == WIRE__BROKER_REQUEST__OP__EVICT)
        return;
    else if (log->recovery)
        recovery_replied(log, replica, reply);
    else if (reply->op == WIRE__BROKER_REQUEST__OP__APPEND)
        replicate_replied(log, replica, reply);
    else if (reply->op == WIRE__BROKER_REQUEST__OP__CONFIRM)
        fence_replied(ledger, replica, reply);
    else if (reply->op == WIRE__BROKER_REQUEST__OP__REWRITE)
        rewrite_replied(log, replica, reply);
    else if (reply->op == WIRE__BROKER_REQUEST__OP__TRIM)
        trim_replied(log, replica, reply);
    else
        repair_replied(log, replica, reply);
}

void ledger_links_changed(struct ledger *ledger)
{
    EACH_LOG (log, ledger)
        bitmap_free(&log->damaged);
}

static void advance_sealing(struct ledger *ledger)
{
    struct ledger_env *env = ledger->env;
    const struct placement *placement = env->placement(env->context, ledger->epoch);
    if (!placement) {
        ledger_wake_at(ledger, env->now_ms + SWAP_RETRY_MS);
        return;
    }
    bool concluded = true;
    EACH_LOG (log, ledger) {
        if (!log->placement) {
            replicas_place(log, placement);
            recovery_begin(log);
        }
        if (log->recovery)
            recovery_conclude(log);
        concluded &= !log->recovery;
    }
    if (!concluded)
        return;
    /* It reaches the record together with the segments that close the logs there. */
    if (ledger->accepts_loss)
        ledger->loss = (struct accepted_loss){true, ledger->logs[LOG_MESSAGES].commit,
                                              ledger->logs[LOG_JOURNAL].commit, ledger->epoch};
    enter(ledger, LEDGER_RECOVERING);
}

void ledger_advance(struct ledger *ledger)
{
    ledger->wake_at_ms = NEVER;
    if (ledger->phase == LEDGER_SEALING)
        advance_sealing(ledger);
    if (ledger->phase != LEDGER_RECOVERING && ledger->phase != LEDGER_OPEN)
        return;
    bool settled = true;
    EACH_LOG (log, ledger) {
        if (!ledger_rolling(ledger))
            replicate_commit(log);
        reader_advance(log);
        settled &= !log->pending.count;
    }
    if (!ledger_rolling(ledger))
        fence_confirm(ledger);
    if (ledger->phase == LEDGER_RECOVERING && settled)
        enter(ledger, LEDGER_OPENING);
}

static void consider_swap(struct ledger *ledger)
{
    bool outdated = ledger->phase == LEDGER_OPEN && ledger->epoch < ledger->env->epoch;
    if (ledger->phase == LEDGER_OPENING || outdated) {
        propose_open_segments(ledger);
        return;
    }
    bool wanted = false;
    bool verified = ledger->loaded;
    EACH_LOG (log, ledger) {
        wanted |= !log_switched(log) || trimmed_segments(log) >= TIDY_SEGMENTS;
        verified &= repair_verified(log);
    }
    if (!wanted || !verified)
        return;
    EACH_LOG (log, ledger)
        carry_segments(log, ledger->epoch);
    begin_swap(ledger, 0);
}

static void send_swap(struct ledger *ledger)
{
    struct ledger_env *env = ledger->env;
    if (ledger->swap.sent || !ledger_reached(ledger, ledger->swap.retry_at_ms))
        return;
    if (!ledger->swap.record.size && !env->metadata_down)
        consider_swap(ledger);
    if (!ledger->swap.record.size)
        return;
    ledger->swap.sent = true;
    env->swap(env->context, ledger->partition, buffer_slice(&ledger->swap.record), ledger->revision,
              ledger->swap.epoch);
}

uint64_t ledger_flush(struct ledger *ledger)
{
    if (ledger->phase == LEDGER_DEPOSED)
        return NEVER;
    EACH_LOG (log, ledger) {
        log_cut_round(log);
        if (log->recovery)
            recovery_send(log);
        else
            replicate_send(log);
        if (ledger->loaded) {
            trim_send(log);
            rewrite_send(log);
            repair_send(log);
        }
    }
    fence_send(ledger);
    send_swap(ledger);
    return ledger->wake_at_ms;
}

enum ledger_phase ledger_phase(const struct ledger *ledger)
{
    return ledger->phase;
}

uint64_t ledger_term(const struct ledger *ledger)
{
    return ledger->term;
}

struct log *ledger_messages(struct ledger *ledger)
{
    return &ledger->logs[LOG_MESSAGES];
}

struct log *ledger_journal(struct ledger *ledger)
{
    return &ledger->logs[LOG_JOURNAL];
}

void ledger_loaded(struct ledger *ledger)
{
    INVARIANT(ledger->phase >= LEDGER_OPEN);
    ledger->loaded = true;
}

bool ledger_has_room(const struct ledger *ledger)
{
    const struct ledger_env *env = ledger->env;
    return ledger->logs[LOG_MESSAGES].pending_bytes < (size_t)WINDOW_ROUNDS * env->round_bytes &&
           env->uncommitted_bytes < env->uncommitted_limit_bytes;
}

void ledger_yield(struct ledger *ledger, bool yielding)
{
    ledger->yielding = yielding;
}

void ledger_expect_waiting(struct ledger *ledger, bool much_waits)
{
    ledger->much_waits = much_waits;
}
