/* What a command says to its user, as --json and --yes decide. */
#pragma once

#include "base/units.h"
#include "cli/framework/command.h"
#include "cli/framework/json.h"
#include "cli/framework/report.h"

/* Prints what the command has done: `object` with --json, and otherwise the sentence. It takes over
 * the caller's reference to `object`. */
__attribute__((format(printf, 3, 4))) void print_result(const struct invocation *call,
                                                        json_t *object, const char *format, ...);

/* Asks for confirmation on a terminal. With --yes, or in a script, it is true without asking. */
bool confirm(const struct invocation *call, const char *question);
