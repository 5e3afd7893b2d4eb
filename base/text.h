/* Writing text into a buffer. Text from users or peers can be escaped, so that it comes out as
 * UTF-8 with no control code in it. */
#pragma once

#include "base/bytes.h"

static inline void append_text(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

void append_number(struct buffer *out, uint64_t number);
__attribute__((format(printf, 2, 3))) void append_format(struct buffer *out, const char *format,
                                                         ...);
/* For the names of protobuf's enum values. */
void append_lower_case(struct buffer *out, const char *text);

/* Appends text with control codes, and bytes that are not UTF-8, as \xNN. With `keep_layout`,
 * tabs and line feeds stay. */
void append_printable(struct buffer *out, struct slice text, bool keep_layout);
/* The same as a C string, which lasts until `scratch` is used again. */
const char *printable(struct buffer *scratch, struct slice text);
/* The same as a JSON string. Without `keep_layout` that is also a Prometheus label's value. */
void append_quoted(struct buffer *out, struct slice text, bool keep_layout);
