#include "consumer/seqs.h"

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

static void add_missing(struct ranges *missing, const struct ranges *set, struct range within,
                        uint64_t max_count)
{
    while (within.first <= within.last && max_count) {
        struct range gap = ranges_gap(set, within.first);
        if (gap.first > within.last)
            return;
        uint64_t count = lesser(lesser(gap.last, within.last) - gap.first + 1, max_count);
        ranges_add(missing, gap.first, gap.first + count - 1);
        max_count -= count;
        within.first = gap.first + count;
    }
}

struct ranges seqs_missing(const struct ranges *set, uint64_t first, uint64_t last,
                           uint64_t max_count)
{
    struct ranges missing = {0};
    add_missing(&missing, set, (struct range){first, last}, max_count);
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

void seqs_add(struct ranges *set, const struct ranges *other)
{
    VECTOR_EACH (range, other)
        ranges_add(set, range->first, range->last);
}

static struct ranges difference(const struct ranges *set, const struct ranges *other)
{
    struct ranges rest = {0};
    VECTOR_EACH (range, set)
        add_missing(&rest, other, *range, UINT64_MAX);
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
