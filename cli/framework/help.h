/* The help, made from the commands' tables. */
#pragma once

#include "cli/framework/command.h"

void help_for_command(const struct invocation *call);
/* Lists the commands (the list ends in NULL) whose first word is `family`, or all if it is NULL. */
void help_for_commands(const struct command *const *commands, const char *family);

/* What stands for the option's value, such as "DURATION"; "" for a switch. */
const char *help_value_name(const struct option_spec *spec);
bool command_in_family(const struct command *command, const char *family);
