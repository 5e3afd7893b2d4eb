#include "proto/arena.h"

#include "proto/fields.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum {
#ifdef SHARDQ_FUZZ
    CHUNK_BYTES = 0, /* an allocation for each field, so that ASan sees a read past its end */
#else
    CHUNK_BYTES = 960,
#endif
    DECODED_GROWTH = 9, /* a packed one-byte varint becomes eight bytes */
    DECODED_SLACK_BYTES = 4 << 20,
};

struct arena_chunk {
    struct arena_chunk *next;
    size_t free_bytes;
    alignas(max_align_t) uint8_t data[];
};

struct arena_hold {
    struct arena_hold *next;
    struct payload *payload;
};

void *arena_allocate(struct arena *arena, size_t size)
{
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (arena->cap_bytes && arena->used_bytes + size > arena->cap_bytes)
        return NULL;
    struct arena_chunk *chunk = arena->chunks;
    if (!chunk || chunk->free_bytes < size) {
        size_t capacity = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        chunk = malloc(sizeof(*chunk) + capacity);
        if (!chunk)
            return NULL;
        chunk->next = arena->chunks;
        chunk->free_bytes = capacity;
        arena->chunks = chunk;
    }
    arena->used_bytes += size;
    chunk->free_bytes -= size;
    return chunk->data + chunk->free_bytes;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_allocate(arena, size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

bool arena_hold(struct arena *arena, struct payload *payload)
{
    struct arena_hold *hold = arena_allocate(arena, sizeof(*hold));
    if (!hold)
        return false;
    *hold = (struct arena_hold){arena->holds, payload_hold(payload)};
    arena->holds = hold;
    arena->used_bytes += payload->bytes.capacity;
    return true;
}

void arena_free(struct arena *arena)
{
    for (const struct arena_hold *hold = arena->holds; hold; hold = hold->next)
        payload_release(hold->payload);
    while (arena->chunks) {
        struct arena_chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    *arena = (struct arena){0};
}

static void *allocate_field(void *arena, size_t size)
{
    return arena_allocate(arena, size);
}

static void keep_field(void *arena, void *field)
{
    (void)arena;
    (void)field;
}

/* No field may have the number 0. protobuf-c lets one through if its tag is padded, and then writes
 * it in a form that it refuses, so such a message could be neither passed on nor stored. No schema
 * is recursive, so the depth is bounded. */
static bool has_field_zero(const ProtobufCMessage *message)
{
    for (unsigned i = 0; i < message->n_unknown_fields; i++)
        if (message->unknown_fields[i].tag == 0)
            return true;
    for (unsigned f = 0; f < message->descriptor->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[f];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        size_t count;
        ProtobufCMessage *const *nested = field_values(message, field, &count);
        for (size_t i = 0; i < count; i++)
            if (nested[i] && has_field_zero(nested[i]))
                return true;
    }
    return false;
}

void *arena_decode(struct arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                   size_t size)
{
    ProtobufCAllocator allocator = {allocate_field, keep_field, arena};
    size_t cap_bytes = arena->used_bytes + size * DECODED_GROWTH + DECODED_SLACK_BYTES;
    if (!arena->cap_bytes || cap_bytes < arena->cap_bytes)
        arena->cap_bytes = cap_bytes;
    void *message = protobuf_c_message_unpack(type, &allocator, size, data);
    arena->cap_bytes = 0;
    return message && !has_field_zero(message) ? message : NULL;
}
