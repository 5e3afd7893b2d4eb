/* A cluster node's copy of etcd's records, from which they can be rebuilt.
 *
 * It is a local store (metadata/local/table.h) whose values are: rank (8, little-endian) | record.
 * A rank is the cluster's generation and etcd's revision in one number, so of two nodes' versions
 * of a record the one with the higher rank is the later, across rebuilds too. */
#pragma once

#include "metadata/backend.h"

#include <uthash.h>

/* The latest version seen of a key. A set of them is a uthash head, and NULL is empty. */
struct copied_record {
    char *key;
    uint64_t rank;
    bool tombstone; /* history.c sets it for the record of a deleted queue or partition */
    struct buffer value;
    UT_hash_handle hh;
};

static inline uint64_t copy_rank(uint32_t generation, uint64_t revision)
{
    return (uint64_t)generation << 48 | revision;
}

static inline uint32_t copy_generation(uint64_t rank)
{
    return (uint32_t)(rank >> 48);
}

/* Whether a copy whose highest rank is `rank` knows more than a rebuild from `rebuilt_from` did. */
static inline bool copy_was_missed(uint64_t rank, uint64_t rebuilt_from)
{
    return rebuilt_from && copy_generation(rank) == copy_generation(rebuilt_from) &&
           rank > rebuilt_from;
}

uint64_t copy_highest_rank(const struct copied_record *set);
struct copied_record *copy_find(struct copied_record *set, const char *key);
/* The key's row, emptied and at `rank`; or NULL if it has that rank or a higher one already. */
struct copied_record *copy_advance(struct copied_record **set, const char *key, uint64_t rank);
/* Moves into `set` whatever `other` has of a higher rank, and frees the rest. */
void copy_merge(struct copied_record **set, struct copied_record **other);
/* Frees the rows up to that rank, or only the tombstones among them, and returns how many. */
size_t copy_forget(struct copied_record **set, uint64_t through_rank, bool only_tombstones);
void copy_free(struct copied_record **set);

/* Appends a record as the copy stores it. */
void copy_encode(struct buffer *stored, uint64_t rank, struct slice record);

/* Merges the copy in `directory`, which is made if it is missing, into the set. */
bool copy_load(struct copied_record **set, const char *directory, struct metadata_error *error);
