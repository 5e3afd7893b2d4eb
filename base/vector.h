/* Growing arrays of any type. All zero is an empty vector. Growth moves the items. */
#pragma once

#include "base/memory.h"

#include <string.h>

#define VECTOR(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

static inline void *vector_grow(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (items && count < *capacity)
        return items;
    *capacity = count ? 2 * count : 2;
    return memory_resize(items, *capacity * item_size);
}

#define VECTOR_ITEM_SIZE(v) sizeof(__typeof__(*(v)->items))

#define VECTOR_GROW(v) \
    ((v)->items = vector_grow((v)->items, (v)->count, &(v)->capacity, VECTOR_ITEM_SIZE(v)))

#define VECTOR_PUSH(v, ...) (VECTOR_GROW(v), (void)((v)->items[(v)->count++] = (__VA_ARGS__)))

#define VECTOR_INSERT(v, index, ...)                          \
    (VECTOR_GROW(v),                                          \
     memmove((v)->items + (index) + 1, (v)->items + (index),  \
             ((v)->count++ - (index)) * VECTOR_ITEM_SIZE(v)), \
     (void)((v)->items[index] = (__VA_ARGS__)))

/* Removes `n` items from `index` on, and keeps the order of the rest. */
#define VECTOR_REMOVE(v, index, n)                                              \
    ((n) ? (void)memmove((v)->items + (index), (v)->items + (index) + (n),      \
                         (((v)->count -= (n)) - (index)) * VECTOR_ITEM_SIZE(v)) \
         : (void)0)

#define VECTOR_LAST(v) ((v)->items[(v)->count - 1])

#define VECTOR_FREE(v) (free((v)->items), (v)->items = NULL, (void)((v)->count = (v)->capacity = 0))

/* Declares `item` as a pointer to each item in turn. */
#define VECTOR_EACH(item, v)                                                                     \
    for (__typeof__(*(v)->items) *item = (v)->items; (item) && (item) < (v)->items + (v)->count; \
         (item)++)
