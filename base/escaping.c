/* The part of text.h that escapes what others have written. It uses the C library's locales, which
 * the cores may not. */
#include "base/text.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

static void append_escaping(struct buffer *out, struct slice text, bool keep_layout)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    for (size_t at = 0; at < text.size;) {
        wchar_t character = 0;
        size_t size =
            mbrtowc(&character, (const char *)text.data + at, text.size - at, &(mbstate_t){0});
        bool layout = keep_layout && (character == '\n' || character == '\t');
        if (size <= text.size - at && (iswprint((wint_t)character) || layout)) {
            buffer_append(out, text.data + at, size);
            at += size;
        } else {
            append_format(out, "\\x%02x", text.data[at++]);
        }
    }
    uselocale(before);
    if (utf8)
        freelocale(utf8);
}

/* Most text is plain ASCII, and does not need a locale loaded. */
static bool is_plain(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ' || text.data[i] > '~')
            return false;
    return true;
}

void append_printable(struct buffer *out, struct slice text, bool keep_layout)
{
    if (is_plain(text))
        buffer_append(out, text.data, text.size);
    else
        append_escaping(out, text, keep_layout);
}

const char *printable(struct buffer *scratch, struct slice text)
{
    scratch->size = 0;
    append_printable(scratch, text, false);
    *buffer_extend(scratch, 1) = 0;
    return (const char *)scratch->data;
}

void append_quoted(struct buffer *out, struct slice text, bool keep_layout)
{
    struct buffer escaped = {0};
    if (!is_plain(text)) {
        append_escaping(&escaped, text, keep_layout);
        text = buffer_slice(&escaped);
    }
    append_text(out, "\"");
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte == '"' || byte == '\\' || byte == '\n' || byte == '\t')
            append_text(out, "\\");
        *buffer_extend(out, 1) = byte == '\n' ? 'n' : byte == '\t' ? 't' : byte;
    }
    append_text(out, "\"");
    buffer_free(&escaped);
}
