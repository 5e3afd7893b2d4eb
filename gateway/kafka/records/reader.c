#include "gateway/kafka/records/records.h"

#include "gateway/kafka/records/compression.h"

#include <zlib.h>

enum {
    ATTRIBUTE_TRANSACTIONAL = 1 << 4,
    ATTRIBUTE_CONTROL = 1 << 5,
    ROW_BYTES = 32, /* what a record takes in a builder, however empty it is */
};

static const struct kafka_failure malformed = {KAFKA_INVALID_RECORD,
                                               "the records are not one well-formed batch"};
static const struct kafka_failure wrong_crc = {KAFKA_CORRUPT_MESSAGE,
                                               "the batch does not match its checksum"};
static const struct kafka_failure too_large = {
    KAFKA_MESSAGE_TOO_LARGE,
    "a batch may have at most 16 MiB, 1048576 records and 2097152 headers, and a request 32 MiB"};

static struct kafka_failure add(struct batch_builder *builder, const struct kafka_record *record)
{
    if (builder->count == LIMIT_BATCH_MESSAGES)
        return too_large;
    struct kafka_failure failure = kafka_record_store(builder, record);
    size_t headers = builder->columns[COLUMN_HEADER_SIZES].size / (2 * sizeof(uint32_t));
    return headers > LIMIT_BATCH_HEADERS ? too_large : failure;
}

/* Points `bytes` at what they hold, which lies in `scratch` if they were compressed. */
static struct kafka_failure unpack(int64_t attributes, struct slice *bytes, size_t *room_bytes,
                                   struct buffer *scratch)
{
    size_t limit_bytes = MIN(*room_bytes, LIMIT_BATCH_BYTES);
    struct kafka_failure failure = {0};
    if (attributes & COMPRESSION_MASK) {
        failure = kafka_decompress(attributes & COMPRESSION_MASK, *bytes, limit_bytes, scratch);
        /* An attempt that fails is charged too, or a request could ask for any number of them. */
        *bytes = (struct slice){scratch->data, failure.error ? scratch->capacity : scratch->size};
    }
    *room_bytes -= MIN(*room_bytes, bytes->size);
    return !failure.error && bytes->size > limit_bytes ? too_large : failure;
}

static struct kafka_failure read_records(struct slice bytes, int64_t count, int64_t base_time_ms,
                                         struct batch_builder *builder)
{
    if (!bytes.size)
        return malformed;
    buffer_reserve(&builder->columns[COLUMN_BODIES], bytes.size);
    struct wire_reader all = wire_reader_of(bytes);
    for (; count > 0; count--) {
        struct wire_reader one = wire_reader_of(wire_read_field(&all));
        wire_read_bytes(&one, 1); /* attributes, of which none is defined */
        struct kafka_record record = {.timed = true};
        record.timestamp_ms = (int64_t)((uint64_t)base_time_ms + (uint64_t)wire_read_varint(&one));
        wire_read_varint(&one); /* the offset delta, which the partition decides anew */
        record.key = wire_read_field(&one);
        record.value = wire_read_field(&one);
        record.header_count = (uint64_t)wire_read_varint(&one);
        record.headers = (struct slice){one.at, wire_left(&one)};
        struct kafka_failure failure = one.failed ? malformed : add(builder, &record);
        if (failure.error)
            return failure;
    }
    return wire_left(&all) ? malformed : (struct kafka_failure){0};
}

static struct kafka_failure read_batch(struct slice bytes, size_t *room_bytes,
                                       struct received_batch *batch)
{
    struct wire_reader reader = wire_reader_of(bytes);
    wire_read_bytes(&reader, sizeof(int64_t));
    int64_t length = wire_read_int(&reader, sizeof(int32_t));
    if (bytes.size < BATCH_HEADER_BYTES || length != (int64_t)wire_left(&reader))
        return malformed;
    wire_read_bytes(&reader, sizeof(int32_t) + 1);
    uint32_t crc = (uint32_t)wire_read_int(&reader, sizeof(int32_t));
    batch->garbled = crc != records_crc(reader.at, wire_left(&reader));
    if (batch->garbled)
        return wrong_crc;
    int64_t attributes = wire_read_int(&reader, sizeof(int16_t));
    wire_read_bytes(&reader, sizeof(int32_t));
    int64_t base_time_ms = wire_read_int(&reader, sizeof(int64_t));
    wire_read_bytes(&reader, sizeof(int64_t));
    batch->producer_id = wire_read_int(&reader, sizeof(int64_t));
    batch->epoch = (int16_t)wire_read_int(&reader, sizeof(int16_t));
    batch->sequence = (int32_t)wire_read_int(&reader, sizeof(int32_t));
    int64_t count = wire_read_int(&reader, sizeof(int32_t));
    if (attributes & (ATTRIBUTE_TRANSACTIONAL | ATTRIBUTE_CONTROL))
        return (struct kafka_failure){KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                                      "shardq has no transactions; unset transactional.id"};
    if (batch->producer_id >= 0 && (batch->epoch < 0 || batch->sequence < 0))
        return malformed;

    struct buffer scratch = {0};
    struct slice records = {reader.at, wire_left(&reader)};
    struct kafka_failure failure = unpack(attributes, &records, room_bytes, &scratch);
    if (!failure.error)
        failure = read_records(records, count, base_time_ms, &batch->builder);
    buffer_free(&scratch);
    return failure;
}

/* In the older formats, each message is
 *
 *     offset:8 | length:4 | CRC-32 of the rest:4 | magic:1 | attributes:1 | timestamp:8 if the
 *     magic is 1 | key | value
 *
 * and the value of a compressed message is a set of messages that are not compressed. */
static struct kafka_failure read_message_set(struct slice bytes, bool inner, size_t *room_bytes,
                                             struct batch_builder *builder)
{
    struct kafka_failure failure = {0};
    for (struct wire_reader all = wire_reader_of(bytes); wire_left(&all) && !failure.error;) {
        wire_read_bytes(&all, sizeof(int64_t));
        uint64_t length = (uint64_t)wire_read_int(&all, sizeof(int32_t));
        struct wire_reader one = wire_reader_of(wire_read_bytes(&all, length));
        uint32_t crc = (uint32_t)wire_read_int(&one, sizeof(int32_t));
        if (crc != crc32_z(0, one.at, wire_left(&one)))
            return wrong_crc;
        int64_t magic = wire_read_int(&one, 1);
        int64_t attributes = wire_read_int(&one, 1);
        struct kafka_record record = {.timed = magic == 1};
        record.timestamp_ms = record.timed ? wire_read_int(&one, sizeof(int64_t)) : 0;
        record.key = wire_read_nullable(&one, wire_read_int(&one, sizeof(int32_t)));
        record.value = wire_read_nullable(&one, wire_read_int(&one, sizeof(int32_t)));
        bool wrapper = attributes & COMPRESSION_MASK;
        if (one.failed || wire_left(&one) || magic < 0 || magic > 1 ||
            (wrapper && (inner || !record.value.size)))
            return malformed;
        struct buffer scratch = {0};
        if (!inner)
            failure = unpack(attributes, &record.value, room_bytes, &scratch);
        if (!failure.error)
            failure = wrapper ? read_message_set(record.value, true, room_bytes, builder)
                              : add(builder, &record);
        buffer_free(&scratch);
    }
    return failure;
}

struct kafka_failure records_read(struct slice bytes, size_t *room_bytes,
                                  struct received_batch *batch)
{
    batch->producer_id = -1;
    if (bytes.size <= BATCH_MAGIC_AT)
        return malformed;
    struct kafka_failure failure =
        bytes.data[BATCH_MAGIC_AT] == BATCH_MAGIC
            ? read_batch(bytes, room_bytes, batch)
            : read_message_set(bytes, false, room_bytes, &batch->builder);
    *room_bytes -= MIN(*room_bytes, batch->builder.count * ROW_BYTES);
    if (failure.error)
        return failure;
    Wire__Batch view = batch_builder_view(&batch->builder);
    if (batch_bytes(&view) > LIMIT_BATCH_BYTES)
        return too_large;
    return view.n_body_sizes ? failure : malformed;
}
