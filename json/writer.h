/* Writes compact JSON straight into a buffer. The document is well formed whatever bytes it is
 * given, and has no control code that a terminal could obey.
 *
 * Each function adds one member to the object or array that is open, with the comma before it. The
 * name is NULL in an array and for the document itself. It is not escaped. */
#pragma once

#include "base/bytes.h"

/* The bracket is '{' or '[', and then '}' or ']'. */
void json_open(struct buffer *out, const char *name, char bracket);
void json_close(struct buffer *out, char bracket);

void json_put_null(struct buffer *out, const char *name);
void json_put_flag(struct buffer *out, const char *name, bool flag);
void json_put_number(struct buffer *out, const char *name, uint64_t number);
/* A number of seconds, with as many decimals as it needs. */
void json_put_seconds(struct buffer *out, const char *name, uint64_t duration_ms);
/* RFC 3339, in UTC. */
void json_put_time(struct buffer *out, const char *name, uint64_t time_ms);

/* Text for people. If it is not UTF-8, the bytes that are not printable become \xNN. */
void json_put_text(struct buffer *out, const char *name, struct slice text);
void json_put_string(struct buffer *out, const char *name, const char *text);
/* Bytes that must come back exactly. If they are not UTF-8, the member is NAME_base64. */
void json_put_bytes(struct buffer *out, const char *name, struct slice bytes);
void json_put_base64(struct buffer *out, const char *name, struct slice bytes);
/* A member whose name a user chose. It adds nothing and returns false unless both are UTF-8. */
bool json_put_pair(struct buffer *out, struct slice name, struct slice value);
