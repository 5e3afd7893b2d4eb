/* The classes of bytes that the reader and the writer both tell apart within a string. */
#pragma once

#include "base/bytes.h"

/* How many bytes at the start are ASCII that stands for itself in a JSON string. Most of a message
 * is, so this looks at eight bytes at a time. */
static inline size_t plain_prefix_size(const uint8_t *text, size_t size)
{
    const uint64_t ones = UINT64_MAX / 0xff;
    size_t at = 0;
    for (; size - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
        uint64_t word = load_le(text + at, sizeof(uint64_t));
        /* A byte's top bit is set if it is above 127, below a space, a quote or a backslash. A
         * borrow can mark later bytes falsely, but never one before the first true mark. */
        uint64_t marks = (word | (word - ones * ' ') | ((word ^ ones * '"') - ones) |
                          ((word ^ ones * '\\') - ones)) &
                         ones * 0x80;
        if (marks)
            return at + (size_t)__builtin_ctzll(marks) / 8;
    }
    while (at < size && text[at] >= ' ' && text[at] < 0x80 && text[at] != '"' && text[at] != '\\')
        at++;
    return at;
}
