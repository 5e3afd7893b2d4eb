#include "json/reader.h"

#include "base/invariant.h"
#include "base/utf8.h"
#include "json/characters.h"

#include <openssl/crypto.h>

#define MALFORMED "it is not valid JSON"

enum {
    MOST_DEPTH = 16
};

static size_t bytes_left(const struct json_reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

static bool take_byte(struct json_reader *reader, uint8_t byte)
{
    bool found = reader->at < reader->end && *reader->at == byte;
    reader->at += found;
    return found;
}

bool json_take(struct json_reader *reader, const char *literal)
{
    size_t size = 0;
    for (; literal[size]; size++)
        if (size == bytes_left(reader) || reader->at[size] != (uint8_t)literal[size])
            return false;
    reader->at += size;
    return true;
}

void json_skip_space(struct json_reader *reader)
{
    while (reader->at < reader->end && *reader->at <= ' ' && *reader->at &&
           strchr(" \t\r\n", *reader->at))
        reader->at++;
}

bool json_take_mark(struct json_reader *reader, uint8_t mark)
{
    json_skip_space(reader);
    return take_byte(reader, mark);
}

static bool take_digits(struct json_reader *reader)
{
    const uint8_t *start = reader->at;
    while (reader->at < reader->end && *reader->at >= '0' && *reader->at <= '9')
        reader->at++;
    return reader->at > start;
}

bool json_take_number(struct json_reader *reader)
{
    take_byte(reader, '-');
    if ((!take_byte(reader, '0') && !take_digits(reader)) ||
        (take_byte(reader, '.') && !take_digits(reader)))
        return false;
    if (!take_byte(reader, 'e') && !take_byte(reader, 'E'))
        return true;
    if (!take_byte(reader, '+'))
        take_byte(reader, '-');
    return take_digits(reader);
}

/* ---- Strings */

static bool take_code_unit(struct json_reader *reader, uint32_t *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = reader->at < reader->end ? OPENSSL_hexchar2int(*reader->at++) : -1;
        if (digit < 0)
            return false;
        *unit = *unit << 4 | (uint32_t)digit;
    }
    return true;
}

static bool take_unicode_escape(struct json_reader *reader, uint32_t *code)
{
    if (!take_code_unit(reader, code))
        return false;
    struct json_reader ahead = *reader;
    uint32_t low;
    if (*code >> 10 == 0xd800 >> 10 && json_take(&ahead, "\\u") && take_code_unit(&ahead, &low) &&
        low >> 10 == 0xdc00 >> 10) {
        *code = 0x10000 + ((*code & 0x3ff) << 10 | (low & 0x3ff));
        *reader = ahead;
    }
    return true;
}

static bool take_escape(struct json_reader *reader, uint32_t *code)
{
    static const char names[] = "\"\\/bfnrt";
    static const uint8_t meanings[] = "\"\\/\b\f\n\r\t";
    if (!take_byte(reader, '\\'))
        return false;
    if (take_byte(reader, 'u'))
        return take_unicode_escape(reader, code);
    const char *name = reader->at < reader->end && *reader->at ? strchr(names, *reader->at) : NULL;
    if (!name)
        return false;
    reader->at++;
    *code = meanings[name - names];
    return true;
}

static uint8_t *write_utf8(uint8_t *out, uint32_t code)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = leads[more] | code >> 6 * more;
    while (more--)
        *out++ = 0x80 | (code >> 6 * more & 0x3f);
    return out;
}

bool json_take_string(struct json_reader *reader, struct slice *text)
{
    uint8_t *start = reader->at;
    uint8_t *out = start;
    for (;;) {
        size_t size = plain_prefix_size(reader->at, bytes_left(reader));
        if (out != reader->at)
            memmove(out, reader->at, size);
        out += size;
        reader->at += size;
        uint32_t code;
        if (take_byte(reader, '"'))
            break;
        if (reader->at < reader->end && *reader->at >= 0x80)
            *out++ = *reader->at++;
        else if (take_escape(reader, &code))
            out = write_utf8(out, code);
        else
            return false;
    }
    *text = (struct slice){start, (size_t)(out - start)};
    return true;
}

/* ---- Checking, which changes nothing. Each function returns NULL, or what is wrong. */

static const char *check_string(struct json_reader *reader)
{
    for (;;) {
        reader->at += plain_prefix_size(reader->at, bytes_left(reader));
        uint32_t code;
        if (take_byte(reader, '"'))
            return NULL;
        if (reader->at < reader->end && *reader->at >= 0x80) {
            size_t size = utf8_decode((struct slice){reader->at, bytes_left(reader)}, &code);
            if (!size)
                return "it is not UTF-8";
            reader->at += size;
        } else if (!take_escape(reader, &code)) {
            return MALFORMED;
        } else if (code >= 0xd800 && code <= 0xdfff) {
            return "it has half of a surrogate pair, which is not Unicode";
        }
    }
}

static const char *check_members(struct json_reader *reader, uint8_t closer, int depth);

static const char *check_value(struct json_reader *reader, enum value_kind *kind, int depth)
{
    if (take_byte(reader, '"')) {
        *kind = VALUE_STRING;
        return check_string(reader);
    }
    if (take_byte(reader, '{')) {
        *kind = VALUE_OBJECT;
        return check_members(reader, '}', depth + 1);
    }
    if (take_byte(reader, '[')) {
        *kind = VALUE_ARRAY;
        return check_members(reader, ']', depth + 1);
    }
    if (json_take(reader, "null"))
        *kind = VALUE_NULL;
    else if (json_take(reader, "true") || json_take(reader, "false"))
        *kind = VALUE_FLAG;
    else if (json_take_number(reader))
        *kind = VALUE_NUMBER;
    else
        return MALFORMED;
    return NULL;
}

static const char *check_name(struct json_reader *reader)
{
    const char *wrong = json_take_mark(reader, '"') ? check_string(reader) : MALFORMED;
    return wrong || json_take_mark(reader, ':') ? wrong : MALFORMED;
}

static const char *check_members(struct json_reader *reader, uint8_t closer, int depth)
{
    if (depth > MOST_DEPTH)
        return "it is nested too deeply";
    if (json_take_mark(reader, closer))
        return NULL;
    do {
        enum value_kind kind;
        const char *wrong = closer == '}' ? check_name(reader) : NULL;
        json_skip_space(reader);
        wrong = wrong ? wrong : check_value(reader, &kind, depth);
        if (wrong)
            return wrong;
    } while (json_take_mark(reader, ','));
    return json_take_mark(reader, closer) ? NULL : MALFORMED;
}

/* ---- Values */

static const char *take_value(struct json_reader *reader, struct json_value *value)
{
    json_skip_space(reader);
    const uint8_t *start = reader->at;
    const char *wrong = check_value(reader, &value->kind, 0);
    value->text = (struct slice){start, (size_t)(reader->at - start)};
    return wrong;
}

const char *json_parse(uint8_t *input, size_t size, struct json_value *document, size_t *error_at)
{
    *error_at = 0;
    if (!size)
        return MALFORMED;
    struct json_reader reader = {input, input + size};
    json_take(&reader, "\xef\xbb\xbf");
    const char *wrong = take_value(&reader, document);
    json_skip_space(&reader);
    *error_at = (size_t)(reader.at - input);
    if (wrong || reader.at < reader.end)
        return wrong ? wrong : MALFORMED;
    if (document->kind == VALUE_STRING) {
        reader.at = (uint8_t *)document->text.data + 1;
        json_take_string(&reader, &document->text);
    }
    return NULL;
}

struct json_reader json_members(struct json_value container)
{
    INVARIANT(container.kind == VALUE_ARRAY || container.kind == VALUE_OBJECT);
    uint8_t *start = (uint8_t *)container.text.data;
    return (struct json_reader){start + 1, start + container.text.size - 1};
}

bool json_next(struct json_reader *members, struct slice *name, struct json_value *value)
{
    json_take_mark(members, ',');
    if (members->at == members->end)
        return false;
    bool checked = !name || (json_take_mark(members, '"') && json_take_string(members, name) &&
                             json_take_mark(members, ':'));
    if (json_take_mark(members, '"')) {
        value->kind = VALUE_STRING;
        checked &= json_take_string(members, &value->text);
    } else {
        checked &= !take_value(members, value);
    }
    INVARIANT(checked);
    return true;
}
