#include "gateway/sqs/codec/text.h"

#include "base/memory.h"
#include "base/utf8.h"

enum {
    NUMBER_DIGITS = 20
};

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
    size_t size = utf8_decode(text, decoded);
    uint32_t code = *decoded;
    bool control = code < ' ' && code != '\t' && code != '\n' && code != '\r';
    return control || code == 0xfffe || code == 0xffff ? 0 : size;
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

struct slice text_of_number(struct arena *arena, uint64_t number, size_t least_digits)
{
    uint8_t digits[NUMBER_DIGITS];
    size_t at = sizeof(digits);
    for (; at && (number || sizeof(digits) - at < least_digits); number /= 10)
        digits[--at] = '0' + number % 10;
    return text_copy(arena, (struct slice){digits + at, sizeof(digits) - at});
}
