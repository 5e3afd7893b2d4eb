#include "base/heap.h"

static struct heap_node *node_at(const struct heap *heap, size_t position)
{
    return heap->items[position - 1];
}

static void place(struct heap *heap, struct heap_node *node, size_t position)
{
    heap->items[position - 1] = node;
    node->position = position;
}

static void sift(struct heap *heap, struct heap_node *node, size_t position)
{
    for (; position > 1 && node_at(heap, position / 2)->key > node->key; position /= 2)
        place(heap, node_at(heap, position / 2), position);
    for (size_t child; (child = 2 * position) <= heap->count; position = child) {
        if (child < heap->count)
            child += node_at(heap, child + 1)->key < node_at(heap, child)->key;
        if (node_at(heap, child)->key >= node->key)
            break;
        place(heap, node_at(heap, child), position);
    }
    place(heap, node, position);
}

void heap_set(struct heap *heap, struct heap_node *node, uint64_t key)
{
    node->key = key;
    if (!node->position) {
        VECTOR_PUSH(heap, node);
        node->position = heap->count;
    }
    sift(heap, node, node->position);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (!node->position)
        return;
    struct heap_node *last = heap->items[--heap->count];
    if (last != node)
        sift(heap, last, node->position);
    node->position = 0;
}
