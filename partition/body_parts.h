/* The bodies of an answer as `Batch.body_parts`. Bodies that follow each other in a stored block
 * stay there, and the answer holds the block. The rest are copied. All zero is an empty one. */
#pragma once

#include "base/vector.h"
#include "proto/client.pb-c.h"
#include "proto/payload.h"

struct body_parts {
    VECTOR(ProtobufCBinaryData) parts;
    struct payloads payloads; /* one for each part */
    VECTOR(uint32_t) gaps;
    size_t payload_bytes;

    struct buffer copies;  /* the next part */
    struct slice stretch;  /* which follows the copies, and may still grow */
    struct payload *block; /* that the stretch lies in, or NULL if there is none */
};

/* `block` has the body, or is NULL. With `may_join`, the reader may be sent what lies between the
 * last body and this one, if the same block has both. */
void body_parts_add(struct body_parts *self, struct slice body, struct payload *block,
                    bool may_join);
/* Points the batch at the parts. */
void body_parts_finish(struct body_parts *self, Wire__Batch *batch);
/* All the memory that it keeps from being freed. */
size_t body_parts_bytes(const struct body_parts *self);
void body_parts_free(struct body_parts *self);
