#include "gateway/kafka/records/records.h"

enum {
    USUAL_RECORD_OVERHEAD_BYTES = 16,
};

/* A batch whose header has yet to be filled in. */
struct open_batch {
    size_t start; /* in the buffer */
    uint64_t first, last;
    int64_t base_time_ms, greatest_time_ms;
    size_t count;
};

/* A batch names no leader epoch. What has been committed is never truncated, so a consumer has
 * nothing to check when the leader changes. */
static void close_batch(struct buffer *out, const struct open_batch *batch)
{
    uint8_t *start = out->data + batch->start;
    size_t size = out->size - batch->start;
    uint8_t *at = wire_put_int(start, sizeof(int64_t), (int64_t)batch->first);
    at = wire_put_int(at, sizeof(int32_t), (int64_t)size - BATCH_LENGTH_END);
    at = wire_put_int(at, sizeof(int32_t), -1);
    uint8_t *crc = wire_put_int(at, 1, BATCH_MAGIC);
    at = wire_put_int(start + BATCH_CRC_END, sizeof(int16_t), 0);
    at = wire_put_int(at, sizeof(int32_t), (int64_t)(batch->last - batch->first));
    at = wire_put_int(at, sizeof(int64_t), batch->base_time_ms);
    at = wire_put_int(at, sizeof(int64_t), batch->greatest_time_ms);
    at = wire_put_int(at, sizeof(int64_t), -1);
    at = wire_put_int(at, sizeof(int16_t), -1);
    at = wire_put_int(at, sizeof(int32_t), -1);
    wire_put_int(at, sizeof(int32_t), (int64_t)batch->count);
    wire_put_int(crc, sizeof(int32_t), records_crc(start + BATCH_CRC_END, size - BATCH_CRC_END));
}

void records_write_gap(struct buffer *out, uint64_t first, uint64_t last)
{
    struct open_batch batch = {out->size, first, MIN(last, first + INT32_MAX), -1, -1, 0};
    buffer_extend(out, BATCH_HEADER_BYTES);
    close_batch(out, &batch);
}

/* A null value takes one byte, as an empty one does. */
static size_t headers_size(const struct batch_row *row, const struct stored_record *record)
{
    size_t size = wire_varint_size((int64_t)(row->header_count + record->more_header_count)) +
                  row->headers.size + record->more_headers.size;
    for (size_t i = 0; i < 2 * (size_t)row->header_count; i++)
        size += wire_varint_size(row->header_sizes[i]);
    return size;
}

static void put_headers(uint8_t *at, const struct batch_row *row,
                        const struct stored_record *record)
{
    at = wire_put_varint(at, (int64_t)(row->header_count + record->more_header_count));
    struct wire_reader headers = wire_reader_of(row->headers);
    for (size_t i = 0; i < row->header_count; i++) {
        at = wire_put_field(at, wire_read_bytes(&headers, row->header_sizes[2 * i]));
        struct slice value = wire_read_bytes(&headers, row->header_sizes[2 * i + 1]);
        bool null = !value.size && i < LIMIT_HEADERS && record->null_headers >> i & 1;
        at = wire_put_field(at, null ? (struct slice){0} : value);
    }
    if (record->more_headers.size)
        memcpy(at, record->more_headers.data, record->more_headers.size);
}

size_t records_write(struct buffer *out, const Wire__Messages *messages, size_t limit_bytes,
                     bool at_least_one)
{
    if (!messages->n_seq_steps)
        return 0;
    buffer_reserve(out, BATCH_HEADER_BYTES + batch_bytes(messages->batch) +
                            messages->n_seq_steps * USUAL_RECORD_OVERHEAD_BYTES);
    struct batch_cursor cursor = {.batch = messages->batch};
    struct open_batch batch = {0};
    uint64_t seq = 0, time_ms = 0;
    size_t count = 0;
    for (struct batch_row row; batch_next(&cursor, &row); count++) {
        seq += messages->seq_steps[count];
        time_ms += messages->time_steps[count];
        struct stored_record record = kafka_record_load(&row, time_ms);
        int64_t time_delta;
        if (!batch.count || seq <= batch.last || seq - batch.first > INT32_MAX ||
            __builtin_sub_overflow(record.timestamp_ms, batch.base_time_ms, &time_delta)) {
            if (batch.count)
                close_batch(out, &batch);
            batch = (struct open_batch){out->size, seq, seq, record.timestamp_ms, INT64_MIN, 0};
            time_delta = 0;
        }
        int64_t offset_delta = (int64_t)(seq - batch.first);
        size_t length = 1 + wire_varint_size(time_delta) + wire_varint_size(offset_delta) +
                        wire_field_size(record.key) + wire_field_size(record.value) +
                        headers_size(&row, &record);
        size_t header_bytes = batch.count ? 0 : BATCH_HEADER_BYTES;
        size_t size = header_bytes + wire_varint_size((int64_t)length) + length;
        if (out->size + size > limit_bytes && (count || !at_least_one))
            break;
        uint8_t *at = wire_put_varint(buffer_extend(out, size) + header_bytes, (int64_t)length);
        *at = 0;
        at = wire_put_varint(wire_put_varint(at + 1, time_delta), offset_delta);
        put_headers(wire_put_field(wire_put_field(at, record.key), record.value), &row, &record);
        batch.last = seq;
        batch.greatest_time_ms = MAX(batch.greatest_time_ms, record.timestamp_ms);
        batch.count++;
    }
    if (batch.count)
        close_batch(out, &batch);
    return count;
}
