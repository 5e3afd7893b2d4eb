#include "json/writer.h"

#include "base/base64.h"
#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "json/characters.h"

static void append_byte(struct buffer *out, char byte)
{
    *buffer_extend(out, 1) = (uint8_t)byte;
}

/* No value ends in a bracket that opens, or in the line feed that ends an earlier document. */
static void begin_member(struct buffer *out, const char *name)
{
    uint8_t last = out->size ? out->data[out->size - 1] : '\n';
    if (last != '{' && last != '[' && last != '\n')
        append_byte(out, ',');
    if (!name)
        return;
    append_byte(out, '"');
    append_text(out, name);
    append_text(out, "\":");
}

static void append_escape(struct buffer *out, uint32_t code)
{
    static const char names[0x80] = {['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
                                     ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't'};
    static const char digits[] = "0123456789ABCDEF";
    if (code < sizeof(names) && names[code])
        buffer_append(out, (char[]){'\\', names[code]}, 2);
    else
        buffer_append(out, (char[]){'\\', 'u', '0', '0', digits[code >> 4], digits[code & 15]}, 6);
}

/* Returns false, with part of the string written, if the text is not UTF-8. */
static bool append_string(struct buffer *out, struct slice text)
{
    append_byte(out, '"');
    size_t copied = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        at += plain_prefix_size(text.data + at, text.size - at);
        if (at == text.size)
            break;
        uint32_t code;
        size = utf8_decode((struct slice){text.data + at, text.size - at}, &code);
        if (!size)
            return false;
        if (code >= 0xa0)
            continue;
        buffer_append(out, text.data + copied, at - copied);
        append_escape(out, code);
        copied = at + size;
    }
    if (copied < text.size)
        buffer_append(out, text.data + copied, text.size - copied);
    append_byte(out, '"');
    return true;
}

void json_open(struct buffer *out, const char *name, char bracket)
{
    begin_member(out, name);
    append_byte(out, bracket);
}

void json_close(struct buffer *out, char bracket)
{
    append_byte(out, bracket);
}

void json_put_null(struct buffer *out, const char *name)
{
    begin_member(out, name);
    append_text(out, "null");
}

void json_put_flag(struct buffer *out, const char *name, bool flag)
{
    begin_member(out, name);
    append_text(out, flag ? "true" : "false");
}

void json_put_number(struct buffer *out, const char *name, uint64_t number)
{
    begin_member(out, name);
    append_number(out, number);
}

void json_put_seconds(struct buffer *out, const char *name, uint64_t duration_ms)
{
    json_put_number(out, name, duration_ms / 1000);
    unsigned rest = duration_ms % 1000;
    if (rest)
        append_byte(out, '.');
    for (unsigned unit = 100; rest; rest %= unit, unit /= 10)
        append_byte(out, (char)('0' + rest / unit));
}

void json_put_time(struct buffer *out, const char *name, uint64_t time_ms)
{
    json_put_string(out, name, format_time(time_ms).text);
}

void json_put_text(struct buffer *out, const char *name, struct slice text)
{
    begin_member(out, name);
    size_t start = out->size;
    if (append_string(out, text))
        return;
    out->size = start;
    append_quoted(out, text, true);
}

void json_put_string(struct buffer *out, const char *name, const char *text)
{
    json_put_text(out, name, slice_of_text(text));
}

void json_put_base64(struct buffer *out, const char *name, struct slice bytes)
{
    begin_member(out, name);
    append_byte(out, '"');
    base64_encode(bytes, buffer_extend(out, BASE64_ROOM(bytes.size)));
    out->data[out->size - 1] = '"'; /* in place of the closing zero */
}

void json_put_bytes(struct buffer *out, const char *name, struct slice bytes)
{
    size_t start = out->size;
    begin_member(out, name);
    if (append_string(out, bytes))
        return;
    out->size = start;
    json_put_base64(out, phrase("%s_base64", name).text, bytes);
}

bool json_put_pair(struct buffer *out, struct slice name, struct slice value)
{
    size_t start = out->size;
    begin_member(out, NULL);
    if (append_string(out, name)) {
        append_byte(out, ':');
        if (append_string(out, value))
            return true;
    }
    out->size = start;
    return false;
}
