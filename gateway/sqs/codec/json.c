/* Reads a JSON request into parameters. It uses the tokens of json/reader.h and not json_parse(),
 * which refuses a whole document for one string that is not valid Unicode. SQS must fail only that
 * entry of a batch, with InvalidMessageContents.
 *
 * tests/fuzz/sqs_parsers_fuzz.c checks that it agrees with Jansson on everything else. */
#include "gateway/sqs/codec/params.h"

#include "json/reader.h"

#define MALFORMED "it is not valid JSON"

/* Each function returns NULL, or what is wrong. */
static const char *read_members(struct params *params, struct json_reader *reader,
                                struct param *parent, char closer, int depth);

static const char *read_value(struct params *params, struct json_reader *reader,
                              struct param *parent, struct slice name, int depth)
{
    json_skip_space(reader);
    if (json_take(reader, "null"))
        return NULL;
    struct param *param = params_add(params, parent, name);
    const uint8_t *start = reader->at;
    if (!param)
        return "it has too many parameters";
    if (json_take(reader, "\""))
        return json_take_string(reader, &param->text) ? NULL : MALFORMED;
    if (json_take(reader, "{"))
        return read_members(params, reader, param, '}', depth + 1);
    if (json_take(reader, "["))
        return read_members(params, reader, param, ']', depth + 1);
    if (!json_take(reader, "true") && !json_take(reader, "false") && !json_take_number(reader))
        return MALFORMED;
    param->text = (struct slice){start, (size_t)(reader->at - start)};
    return NULL;
}

static const char *read_members(struct params *params, struct json_reader *reader,
                                struct param *parent, char closer, int depth)
{
    if (depth > PARAMS_DEPTH)
        return "it is nested too deeply";
    if (json_take_mark(reader, closer))
        return NULL;
    do {
        struct slice name = {0};
        if (closer == '}' && !(json_take_mark(reader, '"') && json_take_string(reader, &name) &&
                               json_take_mark(reader, ':')))
            return MALFORMED;
        const char *wrong = read_value(params, reader, parent, name, depth);
        if (wrong)
            return wrong;
    } while (json_take_mark(reader, ','));
    return json_take_mark(reader, closer) ? NULL : MALFORMED;
}

const char *params_read_json(struct params *params, uint8_t *input, size_t size)
{
    if (!size)
        return NULL;
    struct json_reader reader = {input, input + size};
    json_take(&reader, "\xef\xbb\xbf");
    if (!json_take_mark(&reader, '{'))
        return "it is not a JSON object";
    const char *wrong = read_members(params, &reader, &params->root, '}', 1);
    json_skip_space(&reader);
    return wrong || reader.at == reader.end ? wrong : MALFORMED;
}
