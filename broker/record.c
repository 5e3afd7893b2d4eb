#include "broker/record.h"

#include "broker/keys.h"
#include "proto/binary.h"

#include <xxhash.h>

enum {
    CHECKSUM_BYTES = 8
};

static uint64_t checksum(struct slice value, uint64_t partition)
{
    return XXH3_64bits_withSeed(value.data + CHECKSUM_BYTES, value.size - CHECKSUM_BYTES,
                                partition);
}

Wire__BrokerRecord *record_decode(struct arena *arena, struct store_item item)
{
    if (!key_is_record(item.key) || item.value.size < CHECKSUM_BYTES ||
        load_le(item.value.data, 8) != checksum(item.value, key_number(item.key, 0)))
        return NULL;
    return arena_decode(arena, &wire__broker_record__descriptor, item.value.data + CHECKSUM_BYTES,
                        item.value.size - CHECKSUM_BYTES);
}

/* The last record at or before the partition's. */
static Wire__BrokerRecord *find(struct store_txn *txn, struct arena *arena, uint64_t partition,
                                uint64_t *found)
{
    struct store_key key = record_key(partition);
    struct store_item item;
    if (txn->floor(txn, key_slice(&key), &item) != STORE_OK)
        return NULL;
    Wire__BrokerRecord *stored = record_decode(arena, item);
    if (!stored)
        return NULL;
    *found = key_number(item.key, 0);
    return *found <= partition ? stored : NULL;
}

Wire__BrokerRecord *record_head(struct store_txn *txn, struct arena *arena)
{
    uint64_t found;
    return find(txn, arena, 0, &found);
}

bool record_put(struct store_txn *txn, uint64_t partition, const Wire__BrokerRecord *stored)
{
    struct buffer value = {0};
    buffer_extend(&value, CHECKSUM_BYTES);
    binary_encode(&value, &stored->base);
    store_le(value.data, 8, checksum(buffer_slice(&value), partition));
    struct store_key key = record_key(partition);
    enum store_result result = txn->put(txn, key_slice(&key), buffer_slice(&value));
    buffer_free(&value);
    return result == STORE_OK;
}

bool record_load(struct broker_record *record, struct store_txn *txn, struct arena *arena,
                 uint64_t partition)
{
    INVARIANT(partition != 0); /* that is the head */
    *record = (struct broker_record){.partition = partition};
    const Wire__BrokerRecord *stored = find(txn, arena, partition, &record->previous);
    if (!stored)
        return false;
    record->next = stored->next;
    if (record->previous != partition)
        return stored->next == 0 || stored->next > partition;

    record->stored = true;
    record->term = stored->term;
    record->epoch = stored->epoch;
    for (size_t kind = 0; kind < stored->n_logs && kind < LOG_KINDS; kind++) {
        const Wire__LogEnd *end = stored->logs[kind];
        record->logs[kind].commit = end->commit;
        record->logs[kind].segment_term = end->segment_term;
        for (size_t i = 0; i < end->n_held; i++)
            VECTOR_PUSH(&record->logs[kind].held, *end->held[i]);
    }
    return true;
}

Wire__LogEnd **record_ends(const struct broker_record *record, struct arena *arena)
{
    Wire__LogEnd **ends = memory_must(arena_allocate(arena, LOG_KINDS * sizeof(void *)));
    for (size_t kind = 0; kind < LOG_KINDS; kind++) {
        const struct record_log *log = &record->logs[kind];
        Wire__LogEnd *end = ends[kind] = memory_must(arena_allocate(arena, sizeof(*end)));
        wire__log_end__init(end);
        end->commit = log->commit;
        end->segment_term = log->segment_term;
        end->n_held = log->held.count;
        end->held = memory_must(arena_allocate(arena, end->n_held * sizeof(void *)));
        for (size_t i = 0; i < end->n_held; i++)
            end->held[i] = &log->held.items[i];
    }
    return ends;
}

static bool link_in(const struct broker_record *record, struct store_txn *txn, struct arena *arena)
{
    INVARIANT(record->previous < record->partition);
    INVARIANT(!record->next || record->next > record->partition);
    uint64_t found;
    Wire__BrokerRecord *previous = find(txn, arena, record->previous, &found);
    if (!previous || found != record->previous)
        return false;
    previous->next = record->partition;
    return record_put(txn, found, previous);
}

bool record_save(const struct broker_record *record, struct store_txn *txn, struct arena *arena)
{
    if (!record->changed)
        return true;
    Wire__BrokerRecord stored = WIRE__BROKER_RECORD__INIT;
    stored.next = record->next;
    stored.term = record->term;
    stored.epoch = record->epoch;
    stored.n_logs = LOG_KINDS;
    stored.logs = record_ends(record, arena);
    return (record->stored || link_in(record, txn, arena)) &&
           record_put(txn, record->partition, &stored);
}

void record_free(struct broker_record *record)
{
    for (size_t kind = 0; kind < LOG_KINDS; kind++)
        VECTOR_FREE(&record->logs[kind].held);
}

void record_commit(struct broker_record *record, uint32_t kind, uint64_t commit)
{
    INVARIANT(kind < LOG_KINDS);
    struct record_log *log = &record->logs[kind];
    if (commit <= log->commit)
        return;
    log->commit = commit;
    size_t kept = 0;
    VECTOR_EACH (round, &log->held)
        if (round->first + round->count - 1 > commit)
            log->held.items[kept++] = *round;
    log->held.count = kept;
    record->changed = true;
}

bool record_holds(const struct broker_record *record, uint32_t kind, const struct block *block)
{
    INVARIANT(kind < LOG_KINDS);
    const struct record_log *log = &record->logs[kind];
    VECTOR_EACH (round, &log->held)
        if (round->first == block->first)
            return log->segment_term == block->term;
    return false;
}

void record_hold(struct broker_record *record, uint32_t kind, const struct block *block)
{
    INVARIANT(kind < LOG_KINDS);
    struct record_log *log = &record->logs[kind];
    if (block->term < log->segment_term || block_last(block) <= log->commit ||
        record_holds(record, kind, block))
        return;
    /* A term writes only after the segment before it has been closed, so no takeover will ask about
     * that segment's rounds again. */
    if (block->term > log->segment_term)
        log->held.count = 0;
    log->segment_term = block->term;
    Wire__HeldRound round = WIRE__HELD_ROUND__INIT;
    round.first = block->first;
    round.count = block->count;
    VECTOR_PUSH(&log->held, round);
    record->changed = true;
}
