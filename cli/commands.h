/* Every command, and choosing the one that a command line names. */
#ifndef SHARDQ_CLI_COMMANDS_H
#define SHARDQ_CLI_COMMANDS_H

#include "cli/command.h"

extern const struct command ring_simulate_command;
extern const struct command version_command;

/* Returns the exit status. */
int commands_run(int argc, char **argv);

#endif
