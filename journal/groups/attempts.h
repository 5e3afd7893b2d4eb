/* The takes that named an attempt, so that a retry from any session can be given the same messages.
 * An attempt is remembered for as long as some message's last lease is that take's, and is in
 * memory. consumer/recall.h brings back those that are not. */
#pragma once

#include "base/bitmap.h"

#include <uthash.h>

struct take_attempt {
    UT_hash_handle hh;
    uint64_t id;
    uint64_t token; /* of its lease */
    struct bitmap seqs;
    size_t holders; /* how many `struct holder`s refer to it; a snapshot may split one take */
};

struct attempts {
    struct take_attempt *by_id;
    _Atomic size_t *used_bytes;
};

/* Each holder of a lease is added and removed once. An id stands for its newest take, and 0 for
 * none. */
void attempts_add(struct attempts *attempts, uint64_t id, uint64_t token,
                  const struct bitmap *seqs);
void attempts_remove(struct attempts *attempts, uint64_t id, uint64_t token);

struct take_attempt *attempts_find(const struct attempts *attempts, uint64_t id);
