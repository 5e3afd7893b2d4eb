/* A fuzz target is a file NAME_fuzz.c that defines fuzz_seeds() and fuzz_one(). */
#pragma once

#include "base/bytes.h"
#include "base/invariant.h"
#include "base/memory.h"

/* Calls fuzz_seed() with each well-formed input that it can think of. */
void fuzz_seeds(void);
/* Must free all that it allocates. INVARIANT states what must hold of the result. */
void fuzz_one(struct slice input);

/* The engine's. The input is only borrowed. */
void fuzz_seed(struct slice input);

/* An input may be made of numbered pieces, which are laid out as protobuf's `bytes` fields. */
struct piece {
    uint32_t number;
    struct slice bytes;
};

void piece_append(struct buffer *input, struct piece piece);
/* False at the end, and where the rest is not a piece. */
bool piece_next(struct slice *rest, struct piece *piece);
/* A seed that is this one piece. */
void piece_seed(uint32_t number, struct slice bytes);

/* Changes the input in place, and returns its new size. Where the input reads as protobuf, it
 * mostly changes one field and mends the lengths around it. Other bytes are left to `blind`. */
typedef size_t blind_mutator(uint8_t *data, size_t size, size_t room);
size_t fuzz_mutate(uint8_t *data, size_t size, size_t room, uint64_t seed, blind_mutator *blind);
