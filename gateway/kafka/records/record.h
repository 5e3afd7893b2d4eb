/* One Kafka record as a native message, and back again exactly.
 *
 * The value is the body. The key, the first 64 headers and the timestamp are the native ones, and a
 * null key is no key. That is all that most records need. What it cannot express goes into the
 * message's extra bytes, which only this gateway reads:
 *
 *     'K' | flags | the parts that the flags announce, in their order
 *
 * A key that is too long is replaced by its beginning and its hash. So other protocols see records
 * with the same key under one native key, which keeps their order, and with the same tenant. */
#pragma once

#include "gateway/kafka/codec/wire.h"
#include "gateway/kafka/errors.h"
#include "proto/batch_builder.h"

enum record_flag {
    RECORD_NULL_VALUE = 1 << 0,
    RECORD_KEY = 1 << 1,          /* the key, as in a record: it is empty or too long */
    RECORD_TIMESTAMP = 1 << 2,    /* a varint: one that is 0, negative or beyond 48 bits */
    RECORD_NULL_HEADERS = 1 << 3, /* a varint, with a bit for each native header that is null */
    RECORD_MORE_HEADERS = 1 << 4, /* a varint that counts them, and the headers as in a record */
};

/* A slice with NULL data is null. */
struct kafka_record {
    struct slice key, value;
    bool timed; /* the oldest format has no timestamps */
    int64_t timestamp_ms;
    uint64_t header_count;
    struct slice headers; /* as in a record, and not checked yet */
};

struct kafka_failure kafka_record_store(struct batch_builder *builder,
                                        const struct kafka_record *record);

/* What a message needs besides its row in order to be a record. */
struct stored_record {
    struct slice key, value;
    int64_t timestamp_ms;
    uint64_t null_headers;
    uint64_t more_header_count;
    struct slice more_headers;
};

/* A native client can write any extra bytes. Those that are not well formed are ignored. */
void kafka_record_apply_extra(struct stored_record *record, struct slice extra);

/* It is inline because it runs for every record of a fetch. */
static inline struct stored_record kafka_record_load(const struct batch_row *row,
                                                     uint64_t enqueued_at_ms)
{
    struct stored_record record = {
        .key = {row->key.size ? row->key.data : NULL, row->key.size},
        .value = {row->body.size ? row->body.data : (const uint8_t *)"", row->body.size},
        .timestamp_ms = (int64_t)(row->timestamp_ms ? row->timestamp_ms : enqueued_at_ms)};
    if (row->extra.size)
        kafka_record_apply_extra(&record, row->extra);
    return record;
}
