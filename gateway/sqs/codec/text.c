#include "gateway/sqs/codec/text.h"

#include "base/base64.h"
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

enum {
    NUMBER_DIGITS = 20
};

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

bool text_is_word(struct slice text, const char *others)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        bool alphanumeric = (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
        if (!alphanumeric && (!c || !strchr(others, c)))
            return false;
    }
    return true;
}

/* Returns the size as text_character_size() does, and gives the code point too. */
static size_t decode(struct slice text, uint32_t *decoded)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint8_t first = text.data[0];
    *decoded = first;
    if (first < 0x80)
        return first >= ' ' || first == '\t' || first == '\n' || first == '\r';
    size_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
    if (first < 0xc0 || first > 0xf4 || size > text.size)
        return 0;
    uint32_t code = first & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text.data[i] & 0x3f);
    }
    bool excluded = (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff;
    *decoded = code;
    return code < least[size] || code > 0x10ffff || excluded ? 0 : size;
}

size_t text_character_size(struct slice text)
{
    uint32_t code;
    return decode(text, &code);
}

static bool is_symbol(uint32_t code)
{
    static const uint32_t ranges[][2] = {
        {0x80, 0xa9},     {0xab, 0xb4},     {0xb6, 0xb9},       {0xbb, 0xbf},
        {0xd7, 0xd7},     {0xf7, 0xf7},     {0x2000, 0x2bff},   {0x2e00, 0x2e7f},
        {0x3000, 0x3004}, {0x3008, 0x3020}, {0xe000, 0xf8ff},   {0xfe00, 0xfe6f},
        {0xfeff, 0xff0f}, {0xffe0, 0xffff}, {0x1f000, 0x1fbff}, {0xe0000, 0x10ffff},
    };
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    return false;
}

bool text_is_word_in_any_script(struct slice text, const char *others)
{
    for (size_t size; text.size; text = text_from(text, size)) {
        uint32_t code;
        size = decode(text, &code);
        if (size > 1 ? is_symbol(code) : !text_is_word((struct slice){text.data, 1}, others))
            return false;
    }
    return true;
}

bool text_valid(struct slice text)
{
    for (size_t at = 0, size; at < text.size; at += size) {
        bool plain = text.data[at] >= ' ' && text.data[at] < 0x80;
        size = plain ? 1 : text_character_size(text_from(text, at));
        if (!size)
            return false;
    }
    return true;
}

size_t text_characters(struct slice text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += (text.data[i] & 0xc0) != 0x80;
    return count;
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

struct slice text_of_number(struct arena *arena, uint64_t number, size_t least_digits)
{
    uint8_t digits[NUMBER_DIGITS];
    size_t at = sizeof(digits);
    for (; at && (number || sizeof(digits) - at < least_digits); number /= 10)
        digits[--at] = '0' + number % 10;
    return text_copy(arena, (struct slice){digits + at, sizeof(digits) - at});
}

struct slice text_to_base64(struct arena *arena, struct slice bytes)
{
    return base64_encode(bytes, allocate(arena, BASE64_ROOM(bytes.size)));
}

bool text_from_base64(struct arena *arena, struct slice text, struct slice *bytes)
{
    return base64_decode(text, allocate(arena, text.size), bytes);
}
