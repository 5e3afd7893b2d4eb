/* Reading a command line into an invocation. A flag wins over the environment (--node-id is
 * SHARDQ_NODE_ID), the environment over the configuration file, and that over the default. */
#pragma once

#include "cli/framework/options.h"

/* The options that client commands, and all commands, have beside their own. Each ends in {0}. */
extern const struct option_spec client_options[];
extern const struct option_spec common_options[];

/* Lists the options of `command`, all unset. */
void invocation_begin(struct invocation *call, const struct command *command);
/* Reads flags and arguments from argv[1] on, and then the other sources unless --help is among the
 * flags. It returns false after reporting a mistake. */
bool invocation_parse(struct invocation *call, int argc, char **argv);
void invocation_free(struct invocation *call);
