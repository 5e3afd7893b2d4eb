#include "sequencer/producers.h"

#include "proto/limits.h"

void producers_free(struct producers *producers)
{
    dedup_expire(&producers->dedup, UINT64_MAX);
    VECTOR_EACH (batch, &producers->unsaved)
        buffer_free(&batch->duplicates);
    VECTOR_FREE(&producers->unsaved);
    VECTOR_FREE(&producers->sources);
    VECTOR_FREE(&producers->rises);
    VECTOR_FREE(&producers->timestamps.latest_ms);
}

struct transfer_source *producers_source(struct producers *producers, uint64_t partition)
{
    VECTOR_EACH (source, &producers->sources)
        if (source->partition == partition)
            return source;
    VECTOR_PUSH(&producers->sources, (struct transfer_source){.partition = partition});
    return &VECTOR_LAST(&producers->sources);
}

static void note_batch(struct producers *producers, uint64_t last,
                       const struct stored_message *message)
{
    const struct message_trailer *trailer = &message->trailer;
    struct produced_batch batch = {
        .sender = trailer->sender,
        .number = trailer->number,
        .seqs = {last + 1 - lesser(trailer->count, last), last},
        .only_group = message->for_one_group ? message->only_group : 0,
        .for_one_group = message->for_one_group,
        .transfer = trailer->transfer,
    };
    buffer_append(&batch.duplicates, trailer->duplicates.data, trailer->duplicates.size);
    VECTOR_PUSH(&producers->unsaved, batch);
    if (batch.transfer)
        producers_source(producers, batch.sender)->appended = batch.number;
}

static void note_message(struct producers *producers, uint64_t seq,
                         const struct stored_message *message)
{
    producers->last_time_ms = greater(producers->last_time_ms, message->time_ms);
    struct timestamps *timestamps = &producers->timestamps;
    /* The first bucket may have earlier messages, which have only their enqueue times. */
    if (message->timestamp_ms && !timestamps->latest_ms.count)
        timestamps_raise(timestamps, 0, seq, producers->last_time_ms);
    if (timestamps->latest_ms.count)
        timestamps_raise(timestamps, 0, seq,
                         message->timestamp_ms ? message->timestamp_ms : message->time_ms);
    if (message->key.size)
        producers->last_keyed_seq = greater(producers->last_keyed_seq, seq);
    if (message->delay_ms) {
        producers->last_delayed_seq = greater(producers->last_delayed_seq, seq);
        producers->last_due_ms =
            greater(producers->last_due_ms, message->time_ms + message->delay_ms);
    }
    if (message->has_trailer)
        note_batch(producers, seq, message);
}

void producers_replay(struct producers *producers, uint64_t seq,
                      const struct stored_message *message)
{
    if (!message->is_copy || message->dedup_in_force)
        dedup_add(&producers->dedup, message->dedup_id, seq, message->time_ms);
    note_message(producers, seq, message);
}

static uint64_t next_stamp(const struct producers *producers, uint64_t wall_ms)
{
    return greater(timeline_stamp_of(&producers->timeline, wall_ms), producers->last_time_ms);
}

static void append(struct producers *producers, uint64_t seq, const struct stored_message *message)
{
    size_t size = message_size(message);
    message_write(message, log_append(producers->log, size, message->has_trailer));
    producers->appended_bytes += size;
    note_message(producers, seq, message);
}

static void add_duplicate(struct buffer *duplicates, size_t index, uint64_t seq)
{
    uint8_t *at = buffer_extend(duplicates, DUPLICATE_BYTES);
    store_le(at, DUPLICATE_INDEX_BYTES, index);
    store_le(at + DUPLICATE_INDEX_BYTES, DUPLICATE_SEQ_BYTES, seq);
}

/* The seq_id of the message that has the dedup id of the cursor's last row, or 0. */
static uint64_t first_with_id(const struct producers *producers, struct checked_batch checked,
                              const struct batch_cursor *cursor, struct slice id)
{
    uint64_t seq = dedup_find(&producers->dedup, id);
    return seq || !checked.paged_seqs ? seq : checked.paged_seqs[cursor->index - 1];
}

size_t producers_plain_bytes(const Wire__Batch *batch)
{
    return batch_bytes(batch) + batch->n_body_sizes * MESSAGE_PLAIN_BYTES;
}

size_t producers_dedup_cost(const struct producers *producers, struct checked_batch checked)
{
    const Wire__Batch *batch = checked.batch;
    size_t cost = 0;
    struct batch_cursor cursor = {.batch = batch};
    for (struct batch_row row; batch->dedup_ids.len && batch_next(&cursor, &row);)
        if (row.dedup_id.size && !first_with_id(producers, checked, &cursor, row.dedup_id))
            cost += dedup_cost(row.dedup_id);
    return cost;
}

bool producers_all_duplicates(const struct producers *producers, struct checked_batch checked,
                              struct buffer *duplicates)
{
    struct batch_cursor cursor = {.batch = checked.batch};
    for (struct batch_row row; batch_next(&cursor, &row);) {
        uint64_t seq = first_with_id(producers, checked, &cursor, row.dedup_id);
        if (!seq)
            return false;
        add_duplicate(duplicates, cursor.index - 1, seq);
    }
    return true;
}

/* Enters the new ids under the seq_ids that their messages are about to get, and lists the rest. */
static struct buffer claim_dedup_ids(struct producers *producers, struct checked_batch checked,
                                     uint64_t time_ms)
{
    const Wire__Batch *batch = checked.batch;
    struct buffer duplicates = {0};
    uint64_t seq = log_tail(producers->log);
    struct batch_cursor cursor = {.batch = batch};
    for (struct batch_row row; batch->dedup_ids.len && batch_next(&cursor, &row);) {
        uint64_t first = first_with_id(producers, checked, &cursor, row.dedup_id);
        if (first)
            add_duplicate(&duplicates, cursor.index - 1, first);
        else
            dedup_add(&producers->dedup, row.dedup_id, ++seq, time_ms);
    }
    return duplicates;
}

void producers_fill_message(struct stored_message *message, const struct batch_row *row,
                            uint8_t *header_sizes)
{
    message->body = row->body;
    message->key = row->key;
    message->dedup_id = row->dedup_id;
    message->timestamp_ms = row->timestamp_ms;
    message->extra = row->extra;
    message->header_count = (uint8_t)row->header_count;
    message->headers = row->headers;
    message->header_sizes = header_sizes;
    for (size_t i = 0; i < 2 * (size_t)row->header_count; i++)
        store_le(header_sizes + i * HEADER_SIZE_BYTES, HEADER_SIZE_BYTES, row->header_sizes[i]);
}

/* A time is stored as the delay that leads to it. One that has passed means no delay at all. */
static uint64_t delay_of(const struct batch_row *row, uint64_t time_ms, uint64_t default_delay_ms)
{
    if (row->due_at_ms)
        return lesser(greater(row->due_at_ms, time_ms) - time_ms, LIMIT_DELAY_MS);
    return row->delay_ms ? row->delay_ms : default_delay_ms;
}

const struct produced_batch *producers_enqueue(struct producers *producers,
                                               struct checked_batch checked, uint64_t sender,
                                               uint64_t number, uint64_t wall_ms,
                                               uint64_t default_delay_ms)
{
    const Wire__Batch *batch = checked.batch;
    struct stored_message message = {.time_ms = next_stamp(producers, wall_ms)};
    uint64_t time_ms = timeline_time_of(&producers->timeline, message.time_ms);
    struct buffer duplicates = claim_dedup_ids(producers, checked, message.time_ms);
    message.trailer = (struct message_trailer){
        .sender = sender,
        .number = number,
        .duplicates = buffer_slice(&duplicates),
        .count = (uint32_t)(batch->n_body_sizes - duplicates.size / DUPLICATE_BYTES),
    };
    uint64_t seq = log_tail(producers->log);
    uint64_t last = seq + message.trailer.count;
    uint8_t header_sizes[2 * LIMIT_HEADERS * HEADER_SIZE_BYTES];
    size_t passed = 0;
    struct batch_cursor cursor = {.batch = batch};
    for (struct batch_row row; batch_next(&cursor, &row);) {
        if (passed < duplicates.size &&
            load_le(duplicates.data + passed, DUPLICATE_INDEX_BYTES) == cursor.index - 1) {
            passed += DUPLICATE_BYTES;
            continue;
        }
        producers_fill_message(&message, &row, header_sizes);
        message.delay_ms = delay_of(&row, time_ms, default_delay_ms);
        message.has_trailer = ++seq == last;
        append(producers, seq, &message);
    }
    buffer_free(&duplicates);
    return &VECTOR_LAST(&producers->unsaved);
}

static bool parse_transferred(const Wire__Transfer *transfer, size_t index,
                              struct stored_message *message)
{
    ProtobufCBinaryData bytes = transfer->messages[index];
    return message_parse((struct slice){bytes.data, bytes.len}, message) &&
           (message->is_copy || !message->dedup_id.size);
}

bool producers_has_transfer(struct producers *producers, const Wire__Transfer *transfer)
{
    return transfer->number <= producers_source(producers, transfer->source)->appended;
}

bool producers_transfer(struct producers *producers, const Wire__Transfer *transfer,
                        uint64_t wall_ms)
{
    struct stored_message message = {0};
    for (size_t i = 0; i < transfer->n_messages; i++)
        if (!parse_transferred(transfer, i, &message))
            return false;
    if (producers_has_transfer(producers, transfer))
        return true;
    for (size_t i = 0; i < transfer->n_messages; i++) {
        parse_transferred(transfer, i, &message);
        message.time_ms = next_stamp(producers, wall_ms);
        message.has_trailer = i + 1 == transfer->n_messages;
        message.trailer = (struct message_trailer){.sender = transfer->source,
                                                   .number = transfer->number,
                                                   .count = (uint32_t)transfer->n_messages,
                                                   .transfer = true};
        append(producers, log_tail(producers->log) + 1, &message);
    }
    return true;
}
