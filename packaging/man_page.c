/* Prints the man page, shardq(1), from the commands' tables. */
#include "cli/commands/commands.h"
#include "cli/framework/help.h"
#include "cli/framework/invocation.h"

#include <stdio.h>

static const char opening[] =
    ".TH SHARDQ 1 \"\" \"shardq " SHARDQ_VERSION "\"\n"
    ".ad l\n"
    ".nh\n"
    ".SH NAME\n"
    "shardq \\- a sharded, replicated, strictly ordered message queue\n"
    ".SH SYNOPSIS\n"
    ".B shardq\n"
    "COMMAND [OPTIONS] [ARGUMENTS]\n"
    ".SH DESCRIPTION\n"
    "One program is the server, its clients and the operator's tools.\n"
    "Results go to standard output; progress, logs and errors to standard error.\n"
    ".PP\n"
    "A DURATION is written as 500ms, 2s, 5m, 1h or 4d, and a SIZE as 4096, 64KiB or 10GB.\n";

static const char closing[] =
    ".SH ENVIRONMENT\n"
    "Any option \\-\\-some\\-name can also be set as SHARDQ_SOME_NAME, unless it names another "
    "variable.\n"
    "A flag wins over the environment, and that over a configuration file.\n"
    ".SH FILES\n"
    ".TP\n/etc/shardq/shardq.conf\nThe settings of the systemd service.\n"
    ".TP\n/var/lib/shardq\nIts data folder.\n"
    ".SH EXIT STATUS\n"
    ".TP\n0\nDone.\n"
    ".TP\n1\nFailed.\n"
    ".TP\n2\nWrong usage.\n"
    ".TP\n3\nThere was nothing to return.\n"
    ".TP\n4\nThe outcome is unknown.\n";

/* Escapes the text, so that roff takes none of it for a request, and so that an example can be
 * pasted into a shell. */
static void print_text(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (at == text || at[-1] == '\n')
            fputs("\\&", stdout);
        if (*at == '\\')
            fputs("\\e", stdout);
        else if (*at == '-')
            fputs("\\-", stdout);
        else if (*at == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*at);
    }
}

static void print_option(const struct option_spec *spec)
{
    fputs(".TP\n\\fB\\-\\-", stdout);
    print_text(spec->name);
    fputs("\\fR ", stdout);
    print_text(help_value_name(spec));
    putchar('\n');
    print_text(spec->help);
    if (spec->default_value) {
        fputs(" (default: ", stdout);
        print_text(spec->default_value);
        putchar(')');
    }
    if (spec->variable)
        printf(" (%s)", spec->variable);
    putchar('\n');
}

static void print_options(const struct option_spec *spec)
{
    for (; spec->name; spec++)
        print_option(spec);
}

static void print_command(const struct command *command)
{
    fputs(".SS \"shardq ", stdout);
    print_text(command->name);
    fputs(command->client ? " [CLIENT OPTIONS] " : " ", stdout);
    print_text(command->arguments ? command->arguments : "");
    puts("\"");
    print_text(command->summary);
    puts(".");
    if (command->details) {
        print_text(command->details);
        putchar('\n');
    }
    struct invocation call;
    invocation_begin(&call, command);
    for (size_t i = 0; i < call.own_value_count; i++)
        print_option(call.values[i].spec);
    invocation_free(&call);
    puts(".PP\nExample:\n.RS");
    print_text(command->example);
    puts("\n.RE");
}

int main(void)
{
    fputs(opening, stdout);
    puts(".SH OPTIONS\nEvery command has these:");
    print_options(common_options);
    puts(".SH CLIENT OPTIONS");
    print_options(client_options);
    puts(".SH COMMANDS");
    for (const struct command *const *command = commands; *command; command++)
        print_command(*command);
    fputs(closing, stdout);
    return fflush(stdout) != 0;
}
