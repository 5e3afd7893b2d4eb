#include "base/heap.h"

static uint64_t key_at(const struct heap *heap, size_t position)
{
    return heap->items[position - 1].key;
}

static void place(struct heap *heap, struct heap_entry entry, size_t position)
{
    heap->items[position - 1] = entry;
    entry.node->position = position;
}

static void sift(struct heap *heap, struct heap_entry entry, size_t position)
{
    for (; position > 1 && key_at(heap, position / 2) > entry.key; position /= 2)
        place(heap, heap->items[position / 2 - 1], position);
    for (size_t child; (child = 2 * position) <= heap->count; position = child) {
        if (child < heap->count)
            child += key_at(heap, child + 1) < key_at(heap, child);
        if (key_at(heap, child) >= entry.key)
            break;
        place(heap, heap->items[child - 1], position);
    }
    place(heap, entry, position);
}

void heap_set(struct heap *heap, struct heap_node *node, uint64_t key)
{
    struct heap_entry entry = {key, node};
    node->key = key;
    if (!node->position) {
        VECTOR_PUSH(heap, entry);
        node->position = heap->count;
    }
    sift(heap, entry, node->position);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (!node->position)
        return;
    struct heap_entry last = heap->items[--heap->count];
    if (last.node != node)
        sift(heap, last, node->position);
    node->position = 0;
}
