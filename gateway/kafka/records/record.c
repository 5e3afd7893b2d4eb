#include "gateway/kafka/records/record.h"

#include "base/invariant.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

enum {
    EXTRA_MARK = 'K',
    KEPT_KEY_BYTES = 90,
};

/* The cut falls between characters, so that a key that was text still is. */
static struct slice shorten_key(struct slice key, char text[LIMIT_KEY_CHARACTERS])
{
    size_t kept = KEPT_KEY_BYTES;
    while (kept && (key.data[kept] & 0xc0) == 0x80)
        kept--;
    memcpy(text, key.data, kept);
    XXH128_hash_t hash = XXH3_128bits(key.data, key.size);
    int added = snprintf(text + kept, LIMIT_KEY_CHARACTERS - kept, "#%016" PRIx64 "%016" PRIx64,
                         hash.high64, hash.low64);
    return (struct slice){(const uint8_t *)text, kept + (size_t)added};
}

/* Whether the reader holds exactly that many headers. */
static bool headers_well_formed(struct wire_reader reader, uint64_t count)
{
    for (; count && !reader.failed; count--) {
        if (!wire_read_field(&reader).data)
            return false;
        wire_read_field(&reader);
    }
    return !reader.failed && !wire_left(&reader);
}

/* Adds the headers that a native message has room for, and notes the rest in `stored`. */
static bool store_headers(struct batch_builder *builder, const struct kafka_record *record,
                          struct batch_row *row, struct stored_record *stored)
{
    struct buffer *bytes = &builder->columns[COLUMN_HEADERS];
    struct wire_reader reader = wire_reader_of(record->headers);
    row->header_count = (uint32_t)MIN(record->header_count, LIMIT_HEADERS);
    for (uint32_t i = 0; i < row->header_count; i++) {
        struct slice name = wire_read_field(&reader);
        struct slice value = wire_read_field(&reader);
        if (!name.data)
            return false;
        stored->null_headers |= (uint64_t)!value.data << i;
        const uint32_t sizes[] = {(uint32_t)name.size, (uint32_t)value.size};
        buffer_append(&builder->columns[COLUMN_HEADER_SIZES], sizes, sizeof(sizes));
        buffer_append(bytes, name.data, name.size);
        buffer_append(bytes, value.data, value.size);
        row->headers.size += name.size + value.size;
    }
    stored->more_header_count = record->header_count - row->header_count;
    stored->more_headers = (struct slice){reader.at, wire_left(&reader)};
    return headers_well_formed(reader, stored->more_header_count);
}

static void write_extra(struct buffer *extra, unsigned flags, const struct stored_record *stored)
{
    buffer_reserve(extra, 2 + 4 * VARINT_MOST_BYTES + stored->key.size + stored->more_headers.size);
    uint8_t *at = extra->data;
    *at++ = EXTRA_MARK;
    *at++ = (uint8_t)flags;
    if (flags & RECORD_KEY)
        at = wire_put_field(at, stored->key);
    if (flags & RECORD_TIMESTAMP)
        at = wire_put_varint(at, stored->timestamp_ms);
    if (flags & RECORD_NULL_HEADERS)
        at = wire_put_unsigned_varint(at, stored->null_headers);
    if (flags & RECORD_MORE_HEADERS)
        at = mempcpy(wire_put_unsigned_varint(at, stored->more_header_count),
                     stored->more_headers.data, stored->more_headers.size);
    extra->size = (size_t)(at - extra->data);
}

struct kafka_failure kafka_record_store(struct batch_builder *builder,
                                        const struct kafka_record *record)
{
    struct batch_row row = {.body = record->value, .key = record->key};
    struct stored_record stored = {.key = record->key, .timestamp_ms = record->timestamp_ms};
    if ((record->header_count || record->headers.size) &&
        !store_headers(builder, record, &row, &stored))
        return (struct kafka_failure){KAFKA_INVALID_RECORD, "a record's headers are malformed"};

    char short_key[LIMIT_KEY_CHARACTERS];
    bool long_key = row.key.size > LIMIT_KEY_CHARACTERS && !key_valid(row.key.data, row.key.size);
    if (long_key)
        row.key = shorten_key(record->key, short_key);
    if (record->timestamp_ms > 0 && (uint64_t)record->timestamp_ms <= LIMIT_TIMESTAMP_MS)
        row.timestamp_ms = (uint64_t)record->timestamp_ms;
    unsigned flags = (row.body.size || row.body.data ? 0 : RECORD_NULL_VALUE) |
                     (long_key || (!row.key.size && row.key.data) ? RECORD_KEY : 0) |
                     (record->timed && !row.timestamp_ms ? RECORD_TIMESTAMP : 0) |
                     (stored.null_headers ? RECORD_NULL_HEADERS : 0) |
                     (stored.more_header_count ? RECORD_MORE_HEADERS : 0);
    struct buffer extra = {0};
    if (flags)
        write_extra(&extra, flags, &stored);
    row.extra = buffer_slice(&extra);

    bool fits = row.body.size + row.headers.size + row.extra.size <= LIMIT_MESSAGE_BYTES;
    INVARIANT(!fits || batch_builder_add(builder, &row));
    if (flags)
        buffer_free(&extra);
    return fits ? (struct kafka_failure){0}
                : (struct kafka_failure){KAFKA_MESSAGE_TOO_LARGE,
                                         "a record with its headers may be at most 1 MiB"};
}

static bool read_extra(struct slice extra, struct stored_record *stored)
{
    struct wire_reader reader = wire_reader_of(extra);
    if (wire_read_int(&reader, 1) != EXTRA_MARK)
        return false;
    int64_t flags = wire_read_int(&reader, 1);
    if (flags & RECORD_NULL_VALUE && !stored->value.size)
        stored->value.data = NULL;
    if (flags & RECORD_KEY)
        stored->key = wire_read_field(&reader);
    if (flags & RECORD_TIMESTAMP)
        stored->timestamp_ms = wire_read_varint(&reader);
    if (flags & RECORD_NULL_HEADERS)
        stored->null_headers = wire_read_unsigned_varint(&reader);
    if (flags & RECORD_MORE_HEADERS)
        stored->more_header_count = wire_read_unsigned_varint(&reader);
    stored->more_headers = (struct slice){reader.at, wire_left(&reader)};
    return headers_well_formed(reader, stored->more_header_count);
}

void kafka_record_apply_extra(struct stored_record *record, struct slice extra)
{
    struct stored_record exact = *record;
    if (read_extra(extra, &exact))
        *record = exact;
}
