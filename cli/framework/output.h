/* Speaking to people and to scripts. Results go to standard output and all else to standard
 * error. Text that others chose never reaches a terminal as control codes, and never breaks JSON.
 */
#ifndef SHARDQ_CLI_FRAMEWORK_OUTPUT_H
#define SHARDQ_CLI_FRAMEWORK_OUTPUT_H

#include "base/text.h"
#include "cli/framework/command.h"
#include "cli/framework/units.h"

#include <jansson.h>

/* One line on standard error, after "shardq: ", with control codes escaped. */
__attribute__((format(printf, 1, 2))) void report(const char *format, ...);

/* What a command has done: with --json `object`, whose reference it takes, and else a sentence. */
__attribute__((format(printf, 3, 4))) void print_result(const struct invocation *call,
                                                        json_t *object, const char *format, ...);

/* Asks on a terminal, unless --yes was given. A script is never asked. */
bool confirm(const struct invocation *call, const char *question);

/* These take the reference to `object`, and make one line of it. */
void append_json(struct buffer *out, json_t *object);
void print_json(json_t *object);

/* Sets `name` to the bytes if they are UTF-8, and otherwise `name`_base64. */
void json_set_bytes(json_t *object, const char *name, struct slice bytes);
/* For labels and sentences: a string of the text as append_printable() has it. */
json_t *json_printable(struct slice text);
void json_set_text(json_t *object, const char *name, const char *text);
void json_set_number(json_t *object, const char *name, uint64_t number);
void json_set_flag(json_t *object, const char *name, bool flag);
/* Returns the new, empty array, which belongs to `object`. */
json_t *json_set_array(json_t *object, const char *name);

#endif
