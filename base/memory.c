#include "base/memory.h"

#include <stdio.h>
#include <string.h>

void *memory_must(void *allocated)
{
    if (!allocated) {
        fputs("shardq: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *memory_zeroed(size_t count, size_t size)
{
    return memory_must(calloc(count ? count : 1, size));
}

void *memory_resize(void *memory, size_t size)
{
    return memory_must(realloc(memory, size ? size : 1));
}

void *memory_copy(const void *data, size_t size)
{
    void *copy = memory_resize(NULL, size);
    return size ? memcpy(copy, data, size) : copy;
}
