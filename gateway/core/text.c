#include "gateway/core/text.h"

#include "base/base64.h"
#include "base/memory.h"

#include <openssl/crypto.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

struct slice text_shorten(struct slice text, size_t most_bytes)
{
    if (text.size <= most_bytes)
        return text;
    size_t size = most_bytes;
    while (size && most_bytes - size < 3 && (text.data[size] & 0xc0) == 0x80)
        size--;
    return (struct slice){text.data, size};
}

bool text_unescape_url(struct slice *text)
{
    uint8_t *data = (uint8_t *)text->data;
    size_t size = 0;
    for (size_t at = 0; at < text->size; at++) {
        uint8_t byte = data[at] == '+' ? ' ' : data[at];
        if (byte == '%') {
            int high = text->size - at > 2 ? OPENSSL_hexchar2int(data[++at]) : -1;
            int low = high < 0 ? -1 : OPENSSL_hexchar2int(data[++at]);
            if (low < 0)
                return false;
            byte = (uint8_t)(high << 4 | low);
        }
        data[size++] = byte;
    }
    text->size = size;
    return true;
}

bool text_is_in_any_case(struct slice text, const char *other)
{
    return text.size == strlen(other) &&
           (!text.size || strncasecmp((const char *)text.data, other, text.size) == 0);
}

bool text_begins(struct slice text, const char *start)
{
    size_t size = strlen(start);
    return text.size >= size && text_is((struct slice){text.data, size}, start);
}

bool text_ends(struct slice text, const char *end)
{
    size_t size = strlen(end);
    return text.size >= size && text_is(text_from(text, text.size - size), end);
}

struct slice text_cut(struct slice *rest, char mark)
{
    const uint8_t *found = rest->size ? memchr(rest->data, mark, rest->size) : NULL;
    struct slice before = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = text_from(*rest, before.size + (found != NULL));
    return before;
}

bool text_to_number(struct slice text, uint64_t *number)
{
    *number = 0;
    if (!text.size || text.size > 18)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
        *number = *number * 10 + (text.data[i] - '0');
    }
    return true;
}

void text_write_hex(struct slice bytes, uint8_t *out)
{
    for (size_t i = 0; i < bytes.size; i++) {
        out[2 * i] = "0123456789abcdef"[bytes.data[i] >> 4];
        out[2 * i + 1] = "0123456789abcdef"[bytes.data[i] & 15];
    }
}

static uint8_t *allocate(struct arena *arena, size_t size)
{
    return memory_must(arena_allocate(arena, size + 1));
}

struct slice text_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    uint8_t *text = allocate(arena, size);
    va_start(arguments, format);
    vsnprintf((char *)text, size + 1, format, arguments);
    va_end(arguments);
    return (struct slice){text, size};
}

struct slice text_copy(struct arena *arena, struct slice text)
{
    uint8_t *copy = allocate(arena, text.size);
    if (text.size)
        memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return (struct slice){copy, text.size};
}

struct slice text_to_base64(struct arena *arena, struct slice bytes)
{
    return base64_encode(bytes, allocate(arena, BASE64_ROOM(bytes.size)));
}

bool text_from_base64(struct arena *arena, struct slice text, struct slice *bytes)
{
    return base64_decode(text, allocate(arena, text.size), bytes);
}
