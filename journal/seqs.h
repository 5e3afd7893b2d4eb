/* Arithmetic on sets of seq_ids, and their form in the journal. Results are the caller's to free.
 */
#pragma once

#include "base/ranges.h"
#include "base/vector.h"

/* Start it as {.set = set}. The set must not change meanwhile. */
struct seq_cursor {
    const struct ranges *set;
    size_t index;
    uint64_t seq;
};

/* Moves `seq` to the next member; false after the last. */
bool seqs_next(struct seq_cursor *cursor);

/* The lowest `max_count` seq_ids from `first` to `last` that are not in the set. */
struct ranges seqs_missing(const struct ranges *set, uint64_t first, uint64_t last,
                           uint64_t max_count);
uint64_t seqs_count_missing(const struct ranges *set, uint64_t first, uint64_t last);

/* Subtracting and intersecting rebuild `set`, but visit only the part of `other` that it meets. */
void seqs_add(struct ranges *set, const struct ranges *other);
void seqs_subtract(struct ranges *set, const struct ranges *other);
void seqs_intersect(struct ranges *set, const struct ranges *other);
bool seqs_overlap(const struct ranges *few, const struct ranges *many);
bool seqs_cover(const struct ranges *set, const struct ranges *other);

/* The journal's form has two numbers for each range: see proto/journal.proto. */
uint64_t *seqs_encode(const struct range *ranges, size_t count);
struct ranges seqs_decode(const uint64_t *steps, size_t count);
/* Whether the steps name only seq_ids from 1 to `last`. */
bool seqs_within(const uint64_t *steps, size_t count, uint64_t last);
