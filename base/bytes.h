/* Borrowed bytes (slice), growing bytes (buffer), and fixed-width integers within them. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct slice {
    const uint8_t *data;
    size_t size;
};

/* All zero is an empty buffer. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

static inline struct slice slice_of_text(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

static inline bool slice_equal(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Makes room for `extra` more bytes. */
void buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);

/* Adds `size` bytes for the caller to fill. */
static inline uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!buffer->data || buffer->capacity - buffer->size < size)
        buffer_reserve(buffer, size);
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_extend(buffer, size), data, size);
}

/* The functions above abort when memory runs out. These two return false instead, and need nothing
 * linked from base/, so the client library uses them, and frees `data` itself. */
static inline bool buffer_try_reserve(struct buffer *buffer, size_t extra)
{
    if (buffer->capacity - buffer->size >= extra)
        return true;
    size_t capacity = MAX(buffer->size + extra, 2 * buffer->capacity);
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

static inline bool buffer_try_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return true;
    if (!buffer_try_reserve(buffer, size))
        return false;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}

static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data, buffer->size};
}

/* Little-endian integers of `width` bytes, from 1 to 8, at any alignment. */
static inline uint64_t load_le(const uint8_t *at, size_t width)
{
    /* One copy of three or six bytes would go through the stack, and stall the processor. */
    uint64_t value = 0;
    size_t done = 0;
#pragma GCC unroll 4
    for (size_t piece = sizeof(value); piece; piece /= 2) {
        if (!(width & piece))
            continue;
        uint64_t part = 0;
        memcpy(&part, at + done, piece);
        value |= le64toh(part) << 8 * done;
        done += piece;
    }
    return value;
}

static inline void store_le(uint8_t *at, size_t width, uint64_t value)
{
    value = htole64(value);
    memcpy(at, &value, width);
}
