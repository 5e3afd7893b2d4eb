/* Allocation for the server and the commands: it succeeds or aborts. libshardq does not use it. */
#pragma once

#include <stdlib.h>

/* Passes on the result of any allocator, and aborts if it is NULL. */
__attribute__((returns_nonnull)) void *memory_must(void *allocated);

__attribute__((returns_nonnull)) void *memory_zeroed(size_t count, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *memory, size_t size);
__attribute__((returns_nonnull)) void *memory_copy(const void *data, size_t size);

#define NEW(type) ((type *)memory_zeroed(1, sizeof(type)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
