/* Numbering entries, and cutting them into rounds. A round's bounds never change after its cut. */
#include "base/invariant.h"
#include "base/random.h"
#include "sequencer/state.h"

enum {
    LARGE_ENTRY_BYTES = 512,
    LARGE_ROUND_FACTOR = 4,
};

void log_init(struct log *log, struct ledger *ledger, enum log_kind kind)
{
    struct ledger_env *env = ledger->env;
    uint32_t shards = env->placement(env->context, env->epoch)->ring->plan.shards;
    uint32_t width = kind == LOG_JOURNAL ? 1 : ledger->stripe;
    *log = (struct log){
        .ledger = ledger,
        .env = env,
        .kind = kind,
        .id = log_id_of(ledger->partition, kind),
        .width = shards,
        .shards = shards,
    };
    if (width && width < shards) {
        uint64_t scrambled = log->id;
        log->width = width;
        log->first_shard = (uint32_t)random_below(&scrambled, shards);
    }
}

uint64_t log_tail(const struct log *log)
{
    return log->tail;
}

uint64_t log_commit(const struct log *log)
{
    return log->commit;
}

size_t log_uncommitted_bytes(const struct log *log)
{
    return log->pending_bytes + log->open_round.size;
}

void log_add_pending(struct log *log, struct round *round)
{
    if (!log->pending.count)
        log->progress_at_ms = log->env->now_ms;
    VECTOR_PUSH(&log->pending, round);
    log->pending_bytes += round->bytes.size;
    log->env->uncommitted_bytes += round->bytes.size;
}

void log_cut_round(struct log *log)
{
    uint32_t count = (uint32_t)log->open_offsets.count;
    if (!count)
        return;
    struct round *round = NEW(struct round);
    *round = (struct round){
        .term = log->ledger->term,
        .first = log->tail - count + 1,
        .count = count,
        .held = count,
        .last = log->tail,
        .bytes = log->open_round,
        .offsets = log->open_offsets.items,
    };
    struct block header = {.log_id = log->id,
                           .term = round->term,
                           .first = round->first,
                           .count = count,
                           .held = count};
    block_sign(round->bytes.data, round->bytes.size, &header);
    log->entry_bytes = round->bytes.size / count;
    round->payload = memory_must(payload_adopt(&log->open_round));
    log->open_offsets.items = NULL;
    log->open_offsets.count = 0;
    log_add_pending(log, round);
}

/* Every block costs each replica a search, and a page fault when it is deleted. Large messages
 * share that cost as widely as small ones do if their rounds are larger. */
size_t log_round_bytes(const struct log *log, size_t entry_bytes)
{
    bool large = log->kind == LOG_MESSAGES && entry_bytes >= LARGE_ENTRY_BYTES;
    return (size_t)log->env->round_bytes * (large ? LARGE_ROUND_FACTOR : 1);
}

uint8_t *log_append(struct log *log, size_t size, bool ends_batch)
{
    INVARIANT(log->ledger->phase >= LEDGER_OPEN && size <= ENTRY_MAX_BYTES);
    size_t whole_size = ENTRY_HEADER_BYTES + size;
    size_t round_bytes = log_round_bytes(log, size);
    struct buffer *bytes = &log->open_round;
    bool full =
        bytes->size + whole_size > round_bytes || log->open_offsets.count == ROUND_MAX_ENTRIES;
    if (full)
        log_cut_round(log);
    if (!bytes->size) {
        buffer_reserve(bytes, greater(BLOCK_HEADER_BYTES + whole_size, full ? round_bytes : 0));
        bytes->size = BLOCK_HEADER_BYTES;
    }
    uint32_t index = (uint32_t)log->open_offsets.count;
    VECTOR_PUSH(&log->open_offsets, (uint32_t)bytes->size);
    uint8_t *entry = buffer_extend(bytes, whole_size);
    block_write_entry_header(entry, index, size, ends_batch);
    log->tail++;
    return entry + ENTRY_HEADER_BYTES;
}

struct segment log_segment(const struct log *log, uint64_t seq, uint64_t *last)
{
    size_t index = log->segments.count - 1;
    *last = INT64_MAX;
    for (; index > 0 && log->segments.items[index].first > seq; index--)
        *last = log->segments.items[index].first - 1;
    return log->segments.items[index];
}

bool log_switched(const struct log *log)
{
    VECTOR_EACH (segment, &log->segments)
        if (segment->epoch != VECTOR_LAST(&log->segments).epoch)
            return false;
    return true;
}
