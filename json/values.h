/* The values that users write in JSON as they would on the command line. Each function returns
 * NULL, or what is wrong with the value, as the rest of a sentence that begins with its name. */
#pragma once

#include "base/units.h"
#include "proto/arena.h"
#include "json/reader.h"

/* The text of a number or a string, or else nothing. It is empty too if it does not fit. */
struct phrase value_phrase(struct json_value value);

const char *value_read_text(struct json_value value, struct slice *text);
/* The bytes lie in `arena`. */
const char *value_read_base64(struct json_value value, struct arena *arena, struct slice *bytes);
/* A number of seconds, or a string with a unit. */
const char *value_read_duration(struct json_value value, uint64_t *duration_ms);
/* The time at which a message is due. */
const char *value_read_due_time(const char *text, uint64_t now_ms, uint64_t *at_ms);
