/* A set of seq_ids, as a compressed bitmap. All zero is the empty set.
 *
 * It costs four bytes for a run of members, and never much more than a bit for each seq_id that it
 * spans, however the members are scattered. A change costs the same wherever it falls. Members are
 * below BITMAP_END. */
#pragma once

#include "base/bitmap_chunk.h"
#include "base/ranges.h"
#include "base/vector.h"

#define BITMAP_END (UINT64_C(1) << 63)

struct bitmap {
    uint64_t count;                     /* of members */
    struct ranges full;                 /* the numbers of the chunks that lack no member */
    VECTOR(struct bitmap_chunk) chunks; /* those that have some, by number */
};

void bitmap_free(struct bitmap *set);

/* Both do nothing if first > last. */
void bitmap_add(struct bitmap *set, uint64_t first, uint64_t last);
void bitmap_remove(struct bitmap *set, uint64_t first, uint64_t last);

/* These change `set`. They visit only the parts of the two sets that meet, or that are added. */
void bitmap_unite(struct bitmap *set, const struct bitmap *other);
void bitmap_subtract(struct bitmap *set, const struct bitmap *other);
void bitmap_intersect(struct bitmap *set, const struct bitmap *other);

/* The first member, or the first value that is none, from `value` on. BITMAP_END if there is none.
 */
uint64_t bitmap_next(const struct bitmap *set, uint64_t value);
uint64_t bitmap_next_absent(const struct bitmap *set, uint64_t value);
/* The whole run that a member is in. */
struct range bitmap_run_around(const struct bitmap *set, uint64_t member);
/* 0 if it is empty. */
uint64_t bitmap_last(const struct bitmap *set);
bool bitmap_has(const struct bitmap *set, uint64_t value);

uint64_t bitmap_count_within(const struct bitmap *set, uint64_t first, uint64_t last);
/* How many members the two have in common. It is quickest if `few` is the smaller. */
uint64_t bitmap_count_common(const struct bitmap *few, const struct bitmap *many);

/* New sets, which are the caller's to free. */
struct bitmap bitmap_of(uint64_t first, uint64_t last);
struct bitmap bitmap_copy(const struct bitmap *set);
struct bitmap bitmap_common(const struct bitmap *few, const struct bitmap *many);
/* The lowest `max_count` members from `first` on. */
struct bitmap bitmap_lowest(const struct bitmap *set, uint64_t first, uint64_t max_count);
/* The lowest `max_count` values from `first` to `last` that are no members. */
struct bitmap bitmap_absent(const struct bitmap *set, uint64_t first, uint64_t last,
                            uint64_t max_count);

/* Whether a list of its runs would be far longer than its encoding. */
bool bitmap_is_scattered(const struct bitmap *set);
/* Appends about `most_bytes` of the encoding of the members from `*first` on, and moves `*first`
 * past them. Each such piece decodes by itself. Start at 0; at the end `*first` is BITMAP_END. */
void bitmap_encode(const struct bitmap *set, uint64_t *first, size_t most_bytes,
                   struct buffer *out);
/* Adds a piece's members. False if it is malformed. */
bool bitmap_decode(struct bitmap *set, struct slice bytes);

static inline void bitmap_add_one(struct bitmap *set, uint64_t value)
{
    bitmap_add(set, value, value);
}

static inline void bitmap_remove_one(struct bitmap *set, uint64_t value)
{
    bitmap_remove(set, value, value);
}

/* The first run of members from `value` on. If there is none, it begins at BITMAP_END. */
static inline struct range bitmap_run(const struct bitmap *set, uint64_t value)
{
    uint64_t first = bitmap_next(set, value);
    return (struct range){first, bitmap_next_absent(set, first) - 1};
}

/* The first run of values from `value` on that are no members. */
static inline struct range bitmap_gap(const struct bitmap *set, uint64_t value)
{
    uint64_t first = bitmap_next_absent(set, value);
    return (struct range){first, bitmap_next(set, first) - 1};
}

static inline bool bitmap_covers(const struct bitmap *set, uint64_t first, uint64_t last)
{
    return bitmap_next_absent(set, first) > last;
}

static inline bool bitmap_overlaps(const struct bitmap *few, const struct bitmap *many)
{
    return few->count && many->count && bitmap_count_common(few, many);
}

static inline bool bitmap_includes(const struct bitmap *set, const struct bitmap *other)
{
    return bitmap_count_common(other, set) == other->count;
}

/* Declares `run` as each run of members in turn. */
#define BITMAP_EACH_RUN(run, set)                                         \
    for (struct range run = bitmap_run(set, 0); (run).first < BITMAP_END; \
         (run) = bitmap_run(set, (run).last + 1))

/* Declares `seq` as each member in turn. The body may remove members up to `seq`. */
#define BITMAP_EACH(seq, set)                                                                 \
    for (uint64_t seq = bitmap_next(set, 0), seq##_end = bitmap_next_absent(set, seq);        \
         (seq) < BITMAP_END; ++(seq) == seq##_end ? ((seq) = bitmap_next(set, seq),           \
                                                    seq##_end = bitmap_next_absent(set, seq)) \
                                                  : 0)
