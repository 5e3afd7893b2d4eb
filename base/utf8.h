/* Decoding UTF-8, with no regard to a locale. */
#pragma once

#include "base/bytes.h"

/* Gives the first character of text that is not empty, and returns its size. The size is 0 for what
 * is not UTF-8, which includes a surrogate and a form that is longer than it need be. */
static inline size_t utf8_decode(struct slice text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint8_t first = text.data[0];
    *code = first;
    if (first < 0x80)
        return 1;
    size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first > 0xf4 || size > text.size)
        return 0;
    *code = first & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text.data[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[size] || *code > 0x10ffff || surrogate ? 0 : size;
}
