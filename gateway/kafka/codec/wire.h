/* Kafka's primitive encodings: big-endian integers and varints. The functions are inline because
 * they run for every record. */
#pragma once

#include "base/bytes.h"

enum {
    VARINT_MOST_BYTES = 10
};

/* A read past the end fails the reader. From then on every read gives zero or an empty slice, so a
 * caller may check `failed` once, after several reads. */
struct wire_reader {
    const uint8_t *at, *end;
    bool failed;
};

/* The reader's slices never have NULL for their data, which stands for Kafka's null. */
static inline struct wire_reader wire_reader_of(struct slice bytes)
{
    const uint8_t *start = bytes.data ? bytes.data : (const uint8_t *)"";
    return (struct wire_reader){.at = start, .end = start + bytes.size};
}

static inline size_t wire_left(const struct wire_reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

static inline void wire_fail(struct wire_reader *reader)
{
    reader->at = reader->end;
    reader->failed = true;
}

static inline struct slice wire_read_bytes(struct wire_reader *reader, uint64_t size)
{
    if (size > wire_left(reader)) {
        wire_fail(reader);
        size = 0;
    }
    reader->at += size;
    return (struct slice){reader->at - size, size};
}

/* A signed integer of `width` bytes, from 1 to 8. */
static inline int64_t wire_read_int(struct wire_reader *reader, size_t width)
{
    struct slice bytes = wire_read_bytes(reader, width);
    uint64_t value = 0;
    memcpy(&value, bytes.data, bytes.size);
    return (int64_t)be64toh(value) >> (64 - 8 * width);
}

static inline uint64_t wire_read_unsigned_varint(struct wire_reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && reader->at < reader->end; shift += 7) {
        uint8_t byte = *reader->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    wire_fail(reader);
    return 0;
}

static inline int64_t wire_read_varint(struct wire_reader *reader)
{
    uint64_t zigzag = wire_read_unsigned_varint(reader);
    return (int64_t)((zigzag >> 1) ^ -(zigzag & 1));
}

/* The bytes after a length that has been read. The length -1 gives null. */
static inline struct slice wire_read_nullable(struct wire_reader *reader, int64_t length)
{
    return length == -1 ? (struct slice){0} : wire_read_bytes(reader, (uint64_t)length);
}

/* A key, a value or a part of a header, in a record. */
static inline struct slice wire_read_field(struct wire_reader *reader)
{
    return wire_read_nullable(reader, wire_read_varint(reader));
}

/* Each wire_put_* writes where the caller has made room, and returns the end of what it wrote. */

static inline uint8_t *wire_put_int(uint8_t *at, size_t width, int64_t value)
{
    uint64_t big = htobe64((uint64_t)value << (64 - 8 * width));
    memcpy(at, &big, width);
    return at + width;
}

static inline uint8_t *wire_put_unsigned_varint(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

static inline uint64_t wire_zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline uint8_t *wire_put_varint(uint8_t *at, int64_t value)
{
    return wire_put_unsigned_varint(at, wire_zigzag(value));
}

static inline uint8_t *wire_put_field(uint8_t *at, struct slice field)
{
    at = wire_put_varint(at, field.data ? (int64_t)field.size : -1);
    if (field.data)
        memcpy(at, field.data, field.size);
    return at + field.size;
}

static inline size_t wire_varint_size(int64_t value)
{
    return (size_t)(70 - __builtin_clzll(wire_zigzag(value) | 1)) / 7;
}

static inline size_t wire_field_size(struct slice field)
{
    return wire_varint_size((int64_t)field.size) + field.size;
}

static inline void wire_append_int(struct buffer *out, size_t width, int64_t value)
{
    wire_put_int(buffer_extend(out, width), width, value);
}

static inline void wire_append_unsigned_varint(struct buffer *out, uint64_t value)
{
    buffer_reserve(out, VARINT_MOST_BYTES);
    out->size = (size_t)(wire_put_unsigned_varint(out->data + out->size, value) - out->data);
}
