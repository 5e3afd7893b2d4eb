#include "cli/framework/help.h"

#include "cli/framework/options.h"
#include "cli/framework/table.h"

#include <stdio.h>

const char *help_value_name(const struct option_spec *spec)
{
    static const char *const by_kind[] = {
        [OPTION_SWITCH] = "",   [OPTION_TEXT] = "TEXT",   [OPTION_LIST] = "TEXT",
        [OPTION_NAME] = "NAME", [OPTION_NUMBER] = "N",    [OPTION_DURATION] = "DURATION",
        [OPTION_SIZE] = "SIZE", [OPTION_CONFIG] = "FILE",
    };
    return spec->value_name ? spec->value_name : by_kind[spec->kind];
}

void help_for_command(const struct invocation *call)
{
    const struct command *command = call->command;
    printf("Usage: shardq %s [OPTIONS]%s%s\n\n%s.\n", command->name, command->arguments ? " " : "",
           command->arguments ? command->arguments : "", command->summary);
    if (command->details)
        printf("%s\n", command->details);

    puts("\nOptions (--some-name can also be set as SHARDQ_SOME_NAME, unless it names another):");
    struct table table = {0};
    for (size_t i = 0; i < call->value_count; i++) {
        const struct option_spec *spec = call->values[i].spec;
        table_row(&table, "  --%s %s\t%s%s%s", spec->name, help_value_name(spec), spec->help,
                  spec->default_value ? phrase(" (default: %s)", spec->default_value).text : "",
                  spec->variable ? phrase(" (%s)", spec->variable).text : "");
    }
    table_print(&table);
    printf("\nExample:\n  %s\n", command->example);
}

bool command_in_family(const struct command *command, const char *family)
{
    size_t length = strcspn(command->name, " ");
    return strlen(family) == length && strncmp(command->name, family, length) == 0;
}

void help_for_commands(const struct command *const *commands, const char *family)
{
    if (!family)
        puts("shardq is a sharded, replicated, strictly ordered message queue.\n");
    puts("Usage: shardq COMMAND [OPTIONS] [ARGUMENTS]\n\nCommands:");
    struct table table = {0};
    const char *example = NULL;
    for (; *commands; commands++) {
        if (family && !command_in_family(*commands, family))
            continue;
        table_row(&table, "  %s\t%s", (*commands)->name, (*commands)->summary);
        example = example ? example : (*commands)->example;
    }
    table_print(&table);
    printf("\nExample:\n  %s\n\n"
           "'shardq COMMAND --help' tells more. The exit status is 0 if done, 1 if failed, 2 for\n"
           "wrong usage, 3 if there was nothing to return, and 4 if the outcome is unknown.\n",
           example);
}
