/* Standard base64 with padding (RFC 4648, section 4). */
#pragma once

#include "base/bytes.h"

/* The room that the text of `size` bytes needs, its closing zero included. */
#define BASE64_ROOM(size) (((size) + 2) / 3 * 4 + 1)

/* Returns the text, which is written to `room`. */
struct slice base64_encode(struct slice bytes, void *room);
/* Returns the text as a new Jansson string. */
struct json_t *base64_json(struct slice bytes);

/* Writes `bytes` to `room`, for which the size of the text is enough. Returns false if the text has
 * a character outside the alphabet, or if its padding is missing or misplaced. */
bool base64_decode(struct slice text, void *room, struct slice *bytes);
