/* Reads JSON where it lies, with no tree and no allocation. Messages and requests are read with
 * this and not with Jansson, which takes about seven times as long, and whose tree for a document
 * of 4 MiB can take 300 MiB.
 *
 * json_parse() checks a whole document, and json_next() then walks its objects and arrays. Strings
 * are unescaped in place, so a value can be walked only once, and points into the input. */
#pragma once

#include "base/bytes.h"

struct json_reader {
    uint8_t *at, *end;
};

enum value_kind {
    VALUE_NULL, /* so a value that is all zero is an absent one */
    VALUE_FLAG,
    VALUE_NUMBER,
    VALUE_STRING,
    VALUE_ARRAY,
    VALUE_OBJECT,
};

struct json_value {
    enum value_kind kind;
    struct slice text; /* of a string, its characters; of any other kind, as it was written */
};

/* Returns NULL, or a static sentence on what is wrong, with its offset in `*error_at`. It passes
 * over a byte order mark, and refuses text that is not Unicode. */
const char *json_parse(uint8_t *input, size_t size, struct json_value *document, size_t *error_at);

/* Starts a walk over an object or an array of a document that json_parse() has accepted. */
struct json_reader json_members(struct json_value container);
/* Gives the next member, or returns false. `name` must be NULL for an array, and only then. */
bool json_next(struct json_reader *members, struct slice *name, struct json_value *value);

/* ---- Tokens, for a parser with rules of its own. Each returns whether it found its token. */

bool json_take(struct json_reader *reader, const char *literal);
void json_skip_space(struct json_reader *reader);
/* This one passes over space first. */
bool json_take_mark(struct json_reader *reader, uint8_t mark);
bool json_take_number(struct json_reader *reader);
/* Reads a string whose opening quote has been taken. It does not check that the text is Unicode:
 * other bytes stay as they are, and half a surrogate pair is encoded as if it were a character. */
bool json_take_string(struct json_reader *reader, struct slice *text);
