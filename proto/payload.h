/* Bytes that several layers hold at once, so that none has to copy them: a round, the bodies of an
 * answer, or a large frame that has arrived. They never change, and the last holder frees them.
 * Holders may be on different threads. */
#pragma once

#include "base/bytes.h"
#include "base/memory.h"

#include <stdatomic.h>

struct payload {
    atomic_size_t holders;
    struct buffer bytes;
};

struct payloads {
    struct payload **items;
    size_t count;
    size_t capacity;
};

/* Takes the buffer's memory, with the caller as its one holder, and empties the buffer. When memory
 * runs out it gives NULL, and leaves the buffer as it is. */
static inline struct payload *payload_adopt(struct buffer *buffer)
{
    struct payload *payload = malloc(sizeof(*payload));
    if (!payload)
        return NULL;
    atomic_init(&payload->holders, 1);
    payload->bytes = *buffer;
    *buffer = (struct buffer){0};
    return payload;
}

static inline struct payload *payload_hold(struct payload *payload)
{
    atomic_fetch_add_explicit(&payload->holders, 1, memory_order_relaxed);
    return payload;
}

/* Whoever holds a payload for these bytes of it is charged for them alone. So it copies them
 * instead, unless they are at least half of the payload's memory. */
static inline bool payload_is_mostly(const struct payload *payload, struct slice bytes)
{
    return bytes.size >= payload->bytes.capacity / 2;
}

/* For a node alone, as it aborts when memory runs out. */
static inline struct payload *payload_copy(struct slice bytes)
{
    struct buffer copy = {memory_copy(bytes.data, bytes.size), bytes.size, bytes.size};
    return memory_must(payload_adopt(&copy));
}

/* NULL is allowed. */
void payload_release(struct payload *payload);
/* Releases each, and empties the list. */
void payloads_release(struct payloads *payloads);
