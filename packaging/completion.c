/* Prints the commands' tables as the bash array that completion.sh looks things up in. */
#include "cli/commands/commands.h"
#include "cli/framework/invocation.h"

#include <stdio.h>

int main(void)
{
    puts("declare -gA _shardq_options=(");
    for (const struct command *const *command = commands; *command; command++) {
        struct invocation call;
        invocation_begin(&call, *command);
        printf("    ['%s']='", (*command)->name);
        for (size_t i = 0; i < call.value_count; i++) {
            const struct option_spec *spec = call.values[i].spec;
            printf(" --%s%s", spec->name, spec->kind == OPTION_SWITCH ? "" : "=");
        }
        puts("'");
        invocation_free(&call);
    }
    puts(")");
    return fflush(stdout) != 0;
}
