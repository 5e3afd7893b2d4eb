/* Growing a buffer where running out of memory is a failure to report, not a reason to abort. */
#ifndef SHARDQ_CLIENT_CORE_GROWTH_H
#define SHARDQ_CLIENT_CORE_GROWTH_H

#include "base/bytes.h"

#include <stdlib.h>
#include <sys/param.h>

/* Makes room for `extra` more bytes. Release the buffer with free(buffer->data). */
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

#endif
