/* Building and printing the JSON of --json, with Jansson. Each object is one line of valid JSON,
 * whatever bytes went into it, and holds no control code that a terminal would obey. */
#pragma once

#include "base/text.h"

#include <jansson.h>

/* Each writes `object` as one line, and takes over the caller's reference to it. */
void append_json(struct buffer *out, json_t *object);
void write_json(FILE *stream, json_t *object);
void print_json(json_t *object);

/* Sets `name` to the bytes if they are UTF-8, and otherwise sets `name`_base64. */
void json_set_bytes(json_t *object, const char *name, struct slice bytes);
/* For names and sentences, which need not come back byte for byte: bytes that are not printable
 * are written as \xNN. json_set_text() does the same. */
json_t *json_printable(struct slice text);
void json_set_text(json_t *object, const char *name, const char *text);
/* For a user's words, such as a nack's reason: as they are if they are UTF-8, and otherwise as
 * json_printable() gives them. */
void json_set_words(json_t *object, const char *name, struct slice words);
void json_set_number(json_t *object, const char *name, uint64_t number);
void json_set_flag(json_t *object, const char *name, bool flag);
/* Returns the new, empty array, which belongs to `object`. */
json_t *json_set_array(json_t *object, const char *name);
