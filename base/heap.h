/* A min-heap of nodes that live inside their owners, so that any one can be moved or removed. */
#pragma once

#include "base/vector.h"

#include <stddef.h>
#include <stdint.h>

/* All zero is a node that is in no heap. */
struct heap_node {
    uint64_t key;    /* only heap_set may change it while the node is in a heap */
    size_t position; /* from 1 */
};

/* An entry repeats its node's key, so that comparing two of them reads neither owner's memory. */
struct heap_entry {
    uint64_t key;
    struct heap_node *node;
};

/* All zero is an empty heap. Free it with VECTOR_FREE. */
struct heap {
    struct heap_entry *items;
    size_t count;
    size_t capacity;
};

#define OWNER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Adds the node, or moves it if it is in the heap. */
void heap_set(struct heap *heap, struct heap_node *node, uint64_t key);
/* Does nothing for a node that is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);

static inline struct heap_node *heap_top(const struct heap *heap)
{
    return heap->count ? heap->items[0].node : NULL;
}
