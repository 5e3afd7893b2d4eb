/* Options that hold a secret. One is refused as a flag, which any user could read in the process
 * list. It comes from the environment, the configuration file, or the file that its companion
 * option NAME-file names. */
#pragma once

#include "cli/framework/options.h"

/* Reads or refuses an OPTION_SECRET, once all other sources have been read. It returns false
 * after reporting a mistake. */
bool secret_read(struct invocation *call, struct option_value *secret);
