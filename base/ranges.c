#include "base/ranges.h"

#include "base/memory.h"

#include <string.h>

size_t ranges_search(const struct ranges *set, uint64_t value)
{
    size_t low = 0;
    size_t high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle].last < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void open_slot(struct ranges *set, size_t index)
{
    if (set->room_before && (index < set->count / 2 || (!set->room_after && index == 0))) {
        memmove(set->items - 1, set->items, index * sizeof(struct range));
        set->items--;
        set->room_before--;
        set->count++;
        return;
    }
    if (!set->room_after) {
        struct ranges grown = {.count = set->count, .room_after = set->count + 1};
        grown.items = memory_resize(NULL, (grown.count + grown.room_after) * sizeof(struct range));
        if (set->count)
            memcpy(grown.items, set->items, set->count * sizeof(struct range));
        ranges_free(set);
        *set = grown;
    }
    memmove(set->items + index + 1, set->items + index,
            (set->count - index) * sizeof(struct range));
    set->room_after--;
    set->count++;
}

/* Takes out the ranges from `index` up to `end`, by moving whichever side is shorter. */
static void close_slots(struct ranges *set, size_t index, size_t end)
{
    size_t closed = end - index;
    if (!closed)
        return;
    if (index < set->count - end) {
        memmove(set->items + closed, set->items, index * sizeof(struct range));
        set->items += closed;
        set->room_before += closed;
    } else {
        memmove(set->items + index, set->items + end, (set->count - end) * sizeof(struct range));
        set->room_after += closed;
    }
    set->count -= closed;
}

void ranges_add(struct ranges *set, uint64_t first, uint64_t last)
{
    if (first > last)
        return;
    size_t index = ranges_search(set, first ? first - 1 : 0);
    size_t end = index;
    for (; end < set->count && set->items[end].first <= last + 1; end++) {
        first = lesser(first, set->items[end].first);
        last = greater(last, set->items[end].last);
    }
    if (end == index)
        open_slot(set, index);
    else
        close_slots(set, index + 1, end);
    set->items[index] = (struct range){first, last};
}

void ranges_remove(struct ranges *set, uint64_t first, uint64_t last)
{
    size_t index = ranges_search(set, first);
    size_t end = index;
    while (end < set->count && set->items[end].first <= last)
        end++;
    if (first > last || end == index)
        return;
    struct range touched = {set->items[index].first, set->items[end - 1].last};
    close_slots(set, index, end);
    if (touched.first < first)
        ranges_add(set, touched.first, first - 1);
    if (touched.last > last)
        ranges_add(set, last + 1, touched.last);
}

void ranges_free(struct ranges *set)
{
    if (set->items)
        free(set->items - set->room_before);
    *set = (struct ranges){0};
}

bool ranges_cover(const struct ranges *set, uint64_t first, uint64_t last)
{
    size_t index = ranges_search(set, last);
    return index < set->count && set->items[index].first <= first;
}

struct range ranges_gap(const struct ranges *set, uint64_t value)
{
    size_t index = ranges_search(set, value);
    if (index < set->count && set->items[index].first <= value)
        value = set->items[index++].last + 1;
    return (struct range){value, index < set->count ? set->items[index].first - 1 : UINT64_MAX - 1};
}

uint64_t ranges_size(const struct ranges *set)
{
    uint64_t size = 0;
    for (size_t i = 0; i < set->count; i++)
        size += set->items[i].last - set->items[i].first + 1;
    return size;
}
