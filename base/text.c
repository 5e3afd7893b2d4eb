#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void append_number(struct buffer *out, uint64_t number)
{
    char digits[20];
    size_t at = sizeof(digits);
    do
        digits[--at] = (char)('0' + number % 10);
    while (number /= 10);
    buffer_append(out, digits + at, sizeof(digits) - at);
}

void append_format(struct buffer *out, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    append_text(out, memory_must(vasprintf(&text, format, arguments) < 0 ? NULL : text));
    va_end(arguments);
    free(text);
}

void append_lower_case(struct buffer *out, const char *text)
{
    for (; *text; text++)
        *buffer_extend(out, 1) = (uint8_t)tolower((unsigned char)*text);
}
