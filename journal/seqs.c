#include "journal/seqs.h"

enum {
    SHIFTS_PER_REBUILT_RANGE = 8 /* shifting a range in memory is about this much cheaper */
};

bool seqs_next(struct seq_cursor *cursor)
{
    const struct ranges *set = cursor->set;
    if (cursor->index < set->count && cursor->seq >= set->items[cursor->index].last)
        cursor->index++;
    if (cursor->index == set->count)
        return false;
    cursor->seq = greater(cursor->seq + 1, set->items[cursor->index].first);
    return true;
}

/* Adds a range that begins no earlier than any in the set, mostly without a search. */
static void append(struct ranges *set, uint64_t first, uint64_t last)
{
    if (set->count && set->room_after && first > set->items[set->count - 1].last + 1) {
        set->items[set->count++] = (struct range){first, last};
        set->room_after--;
    } else {
        ranges_add(set, first, last);
    }
}

/* As ranges_search(), for rising values. It searches only if the answer is not at hand. */
static size_t search_on(const struct ranges *set, size_t index, uint64_t value)
{
    for (size_t near = index + 3; index < near; index++)
        if (index == set->count || set->items[index].last >= value)
            return index;
    return ranges_search(set, value);
}

static void add_missing(struct ranges *missing, const struct ranges *set, size_t *index,
                        struct range within, uint64_t max_count)
{
    while (within.first <= within.last && max_count) {
        *index = search_on(set, *index, within.first);
        const struct range *next = *index < set->count ? &set->items[*index] : NULL;
        if (next && next->first <= within.first) {
            within.first = next->last + 1;
            continue;
        }
        uint64_t last = next ? lesser(next->first - 1, within.last) : within.last;
        uint64_t count = lesser(last - within.first + 1, max_count);
        append(missing, within.first, within.first + count - 1);
        max_count -= count;
        within.first += count;
    }
}

struct ranges seqs_missing(const struct ranges *set, uint64_t first, uint64_t last,
                           uint64_t max_count)
{
    struct ranges missing = {0};
    size_t index = 0;
    add_missing(&missing, set, &index, (struct range){first, last}, max_count);
    return missing;
}

uint64_t seqs_count_missing(const struct ranges *set, uint64_t first, uint64_t last)
{
    if (first > last)
        return 0;
    uint64_t count = last - first + 1;
    for (size_t i = ranges_search(set, first); i < set->count && set->items[i].first <= last; i++)
        count -= lesser(set->items[i].last, last) - greater(set->items[i].first, first) + 1;
    return count;
}

/* How many of the set's ranges would shift if the others were added one at a time. */
static uint64_t count_shifts(const struct ranges *set, const struct ranges *other)
{
    uint64_t shifts = 0;
    size_t index = 0;
    VECTOR_EACH (range, other) {
        index = search_on(set, index, greater(range->first, 1) - 1);
        size_t after = set->count - index;
        if (after && set->items[index].first > range->last + 1)
            shifts += after;
        else if (after > 1 && set->items[index + 1].first <= range->last + 1)
            shifts += lesser(index, after);
    }
    return shifts;
}

static struct ranges merged(const struct ranges *set, const struct ranges *other)
{
    struct ranges both = {0};
    for (size_t i = 0, j = 0; i < set->count || j < other->count;) {
        bool ours =
            j == other->count || (i < set->count && set->items[i].first < other->items[j].first);
        struct range range = ours ? set->items[i++] : other->items[j++];
        append(&both, range.first, range.last);
    }
    return both;
}

void seqs_add(struct ranges *set, const struct ranges *other)
{
    if (other->count > set->count ||
        count_shifts(set, other) > SHIFTS_PER_REBUILT_RANGE * (set->count + other->count)) {
        struct ranges both = merged(set, other);
        ranges_free(set);
        *set = both;
        return;
    }
    VECTOR_EACH (range, other)
        ranges_add(set, range->first, range->last);
}

static struct ranges difference(const struct ranges *set, const struct ranges *other)
{
    struct ranges rest = {0};
    size_t index = 0;
    VECTOR_EACH (range, set)
        add_missing(&rest, other, &index, *range, UINT64_MAX);
    return rest;
}

void seqs_subtract(struct ranges *set, const struct ranges *other)
{
    struct ranges rest = difference(set, other);
    ranges_free(set);
    *set = rest;
}

void seqs_intersect(struct ranges *set, const struct ranges *other)
{
    struct ranges outside = difference(set, other);
    seqs_subtract(set, &outside);
    ranges_free(&outside);
}

bool seqs_overlap(const struct ranges *few, const struct ranges *many)
{
    VECTOR_EACH (range, few) {
        size_t index = ranges_search(many, range->first);
        if (index < many->count && many->items[index].first <= range->last)
            return true;
    }
    return false;
}

bool seqs_cover(const struct ranges *set, const struct ranges *other)
{
    VECTOR_EACH (range, other)
        if (!ranges_cover(set, range->first, range->last))
            return false;
    return true;
}

uint64_t *seqs_encode(const struct range *ranges, size_t count)
{
    uint64_t *steps = memory_resize(NULL, 2 * count * sizeof(*steps));
    for (size_t i = 0; i < count; i++) {
        steps[2 * i] = ranges[i].first - (i ? ranges[i - 1].last : 0);
        steps[2 * i + 1] = ranges[i].last - ranges[i].first;
    }
    return steps;
}

struct ranges seqs_decode(const uint64_t *steps, size_t count)
{
    struct ranges set = {0};
    uint64_t last = 0;
    for (size_t i = 0; i + 1 < count; i += 2) {
        uint64_t first = last + steps[i];
        last = first + steps[i + 1];
        ranges_add(&set, first, last);
    }
    return set;
}

bool seqs_within(const uint64_t *steps, size_t count, uint64_t last)
{
    for (size_t i = 0; i < count; last -= steps[i++])
        if (steps[i] > last)
            return false;
    return !count || steps[0];
}
