/* Reads a JSON request into parameters. This is the one place that does not parse with Jansson,
 * for three reasons:
 *
 * - Jansson has no limit on the size of its tree. A body of 4 MiB can make it allocate 300 MiB,
 *   where this parser stops at PARAMS_MOST nodes.
 * - Jansson refuses a whole document for one string that is not valid Unicode. SQS must fail only
 *   that entry of a batch, with InvalidMessageContents.
 * - Jansson takes about seven times as long over a batch of ten messages.
 *
 * tests/fuzz/sqs_parsers_fuzz.c checks that the two agree on everything else. */
#include "gateway/sqs/codec/params.h"

#include <openssl/crypto.h>

#define MALFORMED "it is not valid JSON"

struct json_reader {
    struct params *params;
    uint8_t *at, *end;
    const char *error;
};

static bool fail(struct json_reader *reader, const char *error)
{
    reader->error = error;
    return false;
}

static void skip_space(struct json_reader *reader)
{
    while (reader->at < reader->end && *reader->at && *reader->at <= ' ' &&
           strchr(" \t\r\n", *reader->at))
        reader->at++;
}

static bool take(struct json_reader *reader, const char *literal)
{
    size_t size = strlen(literal);
    if ((size_t)(reader->end - reader->at) < size || memcmp(reader->at, literal, size) != 0)
        return false;
    reader->at += size;
    return true;
}

static bool take_mark(struct json_reader *reader, uint8_t mark)
{
    skip_space(reader);
    bool found = reader->at < reader->end && *reader->at == mark;
    reader->at += found;
    return found;
}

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

static uint8_t *write_utf8(uint8_t *out, uint32_t code)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = leads[more] | code >> 6 * more;
    while (more--)
        *out++ = 0x80 | (code >> 6 * more & 0x3f);
    return out;
}

/* Half a surrogate pair is written as it stands, for text_valid() to refuse. */
static bool read_unicode_escape(struct json_reader *reader, uint8_t **out)
{
    uint32_t code, low;
    if (!take_code_unit(reader, &code))
        return false;
    struct json_reader ahead = *reader;
    if (code >> 10 == 0xd800 >> 10 && take(&ahead, "\\u") && take_code_unit(&ahead, &low) &&
        low >> 10 == 0xdc00 >> 10) {
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
        *reader = ahead;
    }
    *out = write_utf8(*out, code);
    return true;
}

static bool read_escape(struct json_reader *reader, uint8_t **out)
{
    static const char names[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    if (take(reader, "u"))
        return read_unicode_escape(reader, out);
    const char *name = reader->at < reader->end && *reader->at ? strchr(names, *reader->at) : NULL;
    if (!name)
        return false;
    reader->at++;
    *(*out)++ = meanings[name - names];
    return true;
}

/* Reads a string whose opening quote has been taken, and unescapes it in place. */
static bool read_string(struct json_reader *reader, struct slice *text)
{
    uint8_t *start = reader->at;
    uint8_t *out = start;
    for (;;) {
        uint8_t *at = reader->at;
        for (const uint8_t *end = reader->end; at < end && *at != '"' && *at != '\\' && *at >= ' ';)
            *out++ = *at++;
        reader->at = at;
        if (take(reader, "\""))
            break;
        if (!take(reader, "\\") || !read_escape(reader, &out))
            return fail(reader, MALFORMED);
    }
    *text = (struct slice){start, (size_t)(out - start)};
    return true;
}

static bool take_digits(struct json_reader *reader)
{
    const uint8_t *start = reader->at;
    while (reader->at < reader->end && *reader->at >= '0' && *reader->at <= '9')
        reader->at++;
    return reader->at > start;
}

static bool take_number(struct json_reader *reader)
{
    take(reader, "-");
    if ((!take(reader, "0") && !take_digits(reader)) || (take(reader, ".") && !take_digits(reader)))
        return false;
    if (!take(reader, "e") && !take(reader, "E"))
        return true;
    if (!take(reader, "+"))
        take(reader, "-");
    return take_digits(reader);
}

static bool read_members(struct json_reader *reader, struct param *parent, char closer, int depth);

static bool read_value(struct json_reader *reader, struct param *parent, struct slice name,
                       int depth)
{
    skip_space(reader);
    if (take(reader, "null"))
        return true;
    struct param *param = params_add(reader->params, parent, name);
    const uint8_t *start = reader->at;
    if (!param)
        return fail(reader, "it has too many parameters");
    if (take(reader, "\""))
        return read_string(reader, &param->text);
    if (take(reader, "{"))
        return read_members(reader, param, '}', depth + 1);
    if (take(reader, "["))
        return read_members(reader, param, ']', depth + 1);
    if (!take(reader, "true") && !take(reader, "false") && !take_number(reader))
        return fail(reader, MALFORMED);
    param->text = (struct slice){start, (size_t)(reader->at - start)};
    return true;
}

static bool read_members(struct json_reader *reader, struct param *parent, char closer, int depth)
{
    if (depth > PARAMS_DEPTH)
        return fail(reader, "it is nested too deeply");
    if (take_mark(reader, closer))
        return true;
    do {
        struct slice name = {0};
        if (closer == '}' &&
            !(take_mark(reader, '"') && read_string(reader, &name) && take_mark(reader, ':')))
            return fail(reader, MALFORMED);
        if (!read_value(reader, parent, name, depth))
            return false;
    } while (take_mark(reader, ','));
    return take_mark(reader, closer) || fail(reader, MALFORMED);
}

const char *params_read_json(struct params *params, uint8_t *input, size_t size)
{
    if (!size)
        return NULL;
    struct json_reader reader = {.params = params, .at = input, .end = input + size};
    take(&reader, "\xef\xbb\xbf");
    if (!take_mark(&reader, '{'))
        return "it is not a JSON object";
    if (!read_members(&reader, &params->root, '}', 1))
        return reader.error;
    skip_space(&reader);
    return reader.at < reader.end ? MALFORMED : NULL;
}
