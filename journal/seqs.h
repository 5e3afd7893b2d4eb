/* A set of seq_ids as the journal and backups list it, with two numbers for each run: see
 * proto/journal.proto. */
#pragma once

#include "base/bitmap.h"

struct seq_steps {
    uint64_t *items;
    size_t count;
    size_t capacity;
};

/* Lists up to `max_runs` of the runs from `*first` on, and moves `*first` past them. Start at 0; at
 * the end it is BITMAP_END. The caller frees `items`. */
struct seq_steps seqs_encode(const struct bitmap *set, uint64_t *first, size_t max_runs);
struct bitmap seqs_decode(const uint64_t *steps, size_t count);
/* Whether the steps name only seq_ids from 1 to `last`. */
bool seqs_within(const uint64_t *steps, size_t count, uint64_t last);
