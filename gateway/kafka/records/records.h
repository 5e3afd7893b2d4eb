/* Kafka's record batches, read into native batches and written from native messages.
 *
 *     base offset:8 | length:4 | leader epoch:4 | magic:1 | CRC-32C of the rest:4 | attributes:2 |
 *     last offset delta:4 | base timestamp:8 | greatest timestamp:8 | producer id:8 | epoch:2 |
 *     base sequence:4 | count:4 | records, which may be compressed
 *
 * A batch is not stored as it came. Its records become ordinary messages, so every protocol can
 * read them, and a fetch can begin at any of them. */
#pragma once

#include "gateway/kafka/records/record.h"

#include <isa-l/crc.h>

enum {
    BATCH_MAGIC = 2,
    BATCH_MAGIC_AT = 16, /* in the older formats too */
    BATCH_LENGTH_END = 12,
    BATCH_CRC_END = 21,
    BATCH_HEADER_BYTES = 61,
};

static inline uint32_t records_crc(const uint8_t *data, size_t size)
{
    return ~crc32_iscsi((uint8_t *)data, (int)size, UINT32_MAX);
}

/* Zero it before use, and clear `builder` afterwards, even after a failure. */
struct received_batch {
    struct batch_builder builder;
    int64_t producer_id; /* negative unless the producer is idempotent */
    int16_t epoch;
    int32_t sequence;
    bool garbled; /* it fails its checksum, so its producer is not known */
};

/* Reads what a producer sends to one partition: one batch, or a message set in one of the two older
 * formats. `*room_bytes` bounds the records' size once decompressed, and is reduced by it. */
struct kafka_failure records_read(struct slice bytes, size_t *room_bytes,
                                  struct received_batch *batch);

/* Appends the messages as uncompressed batches, with their seq_ids as offsets, which may be sparse.
 * It stops before a record that would take `out` past `limit_bytes`, though never before the first
 * if `at_least_one`. Returns how many it wrote. */
size_t records_write(struct buffer *out, const Wire__Messages *messages, size_t limit_bytes,
                     bool at_least_one);

/* Appends a batch without records, which moves a consumer past these offsets. */
void records_write_gap(struct buffer *out, uint64_t first, uint64_t last);
