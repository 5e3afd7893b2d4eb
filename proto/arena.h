/* Memory for one decoded message, freed all at once. Decoding allocates for every field, so a
 * small hostile frame could take a great deal: an arena has a cap. */
#pragma once

#include "proto/payload.h"

#include <protobuf-c/protobuf-c.h>

/* All zero is an empty arena with no cap. It may be moved by assignment. */
struct arena {
    struct arena_chunk *chunks;
    struct arena_hold *holds;
    size_t used_bytes; /* with the payloads that it holds */
    size_t cap_bytes;
};

/* Not zeroed. NULL past the cap, or when out of memory. */
void *arena_allocate(struct arena *arena, size_t size);
/* NULL in the same cases. */
void *arena_copy(struct arena *arena, const void *data, size_t size);
/* Holds the payload until the arena is freed. False in the same cases. */
bool arena_hold(struct arena *arena, struct payload *payload);
void arena_free(struct arena *arena);

/* Decodes into `arena`, capped in proportion to `size` or by its own cap, which ends with that.
 * NULL if the bytes are malformed. */
void *arena_decode(struct arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                   size_t size);
