/* Options from an INI file: `name = value`, with the flags' names in any letter case and with _ or
 * -. Sections only organise the file. A name that is no option is a mistake, never ignored. */
#pragma once

#include "cli/framework/command.h"

/* Returns false after reporting a mistake and its line number. */
bool config_file_read(struct invocation *call, const char *path);
