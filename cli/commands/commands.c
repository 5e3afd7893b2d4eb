#include "cli/commands/commands.h"

#include "cli/framework/connection.h"
#include "cli/framework/help.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/invocation.h"
#include "cli/framework/report.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define ADDRESS_OF(name) &(name),
const struct command *const commands[] = {EACH_COMMAND(ADDRESS_OF) NULL};

/* A command line, from which the command's name is taken a word at a time. */
struct words {
    char *const *whole;
    char **left;
    int count;
};

/* Removes and returns the first word that is neither a flag nor a flag's value. Only the flags
 * that all client commands share may have a value in front of the command's name. */
static const char *take_word(struct words *words)
{
    for (int i = 1; i < words->count; i++) {
        const char *word = words->left[i];
        if (word[0] != '-') {
            memmove(words->left + i, words->left + i + 1, (size_t)(words->count - i) * sizeof word);
            words->count--;
            return word;
        }
        for (const struct option_spec *spec = client_options; spec->name; spec++)
            if (spec->kind != OPTION_SWITCH && spec->kind != OPTION_SECRET)
                i += strcmp(word, phrase("--%s", spec->name).text) == 0;
    }
    return NULL;
}

static const struct command *find_command(const char *name)
{
    const struct command *const *command = commands;
    while (*command && strcmp((*command)->name, name) != 0)
        command++;
    return *command;
}

static bool is_family(const char *word)
{
    for (const struct command *const *command = commands; *command; command++)
        if (command_in_family(*command, word))
            return !find_command(word);
    return false;
}

static bool has_flag(const struct words *words, const char *flag)
{
    for (int i = 1; i < words->count; i++)
        if (strcmp(words->left[i], flag) == 0)
            return true;
    return false;
}

static enum exit_status run_with_client(struct invocation *call)
{
    call->client = connection_open(call);
    if (!call->client)
        return EXIT_USAGE;
    enum exit_status status = call->command->run(call);
    interrupt_detach();
    shardq_close(call->client);
    return status;
}

static enum exit_status run_command(const struct command *command, bool help, struct words *words)
{
    struct invocation call;
    invocation_begin(&call, command);
    call.command_line = words->whole;
    enum exit_status status = EXIT_DONE;
    if (!help && !invocation_parse(&call, words->count, words->left))
        status = EXIT_USAGE;
    else if (help || option_switch(&call, "help"))
        help_for_command(&call);
    else
        status = command->client ? run_with_client(&call) : command->run(&call);
    if (status == EXIT_USAGE)
        fprintf(stderr, "Try 'shardq %s --help'.\n", command->name);
    invocation_free(&call);
    return status;
}

/* Names the commands that end in the word, for a user who left their family out or mistook it. */
static void suggest_commands(const char *word)
{
    for (const struct command *const *command = commands; *command; command++) {
        const char *blank = strchr((*command)->name, ' ');
        if (strcmp(blank ? blank + 1 : (*command)->name, word) == 0)
            report("did you mean 'shardq %s'?", (*command)->name);
    }
}

static enum exit_status dispatch(struct words *words)
{
    const char *word = take_word(words);
    if (!word && has_flag(words, "--version"))
        return run_command(&version_command, false, &(struct words){words->whole, words->left, 1});
    bool help = word && strcmp(word, "help") == 0;
    if (help)
        word = take_word(words);
    const char *family = word && is_family(word) ? word : NULL;
    if (family)
        word = take_word(words);
    if (!word) {
        help_for_commands(commands, family);
        help = help || has_flag(words, "--help") || has_flag(words, "-h");
        return help ? EXIT_DONE : EXIT_USAGE;
    }

    struct phrase name = family ? phrase("%s %s", family, word) : phrase("%s", word);
    const struct command *command = find_command(name.text);
    if (command)
        return run_command(command, help, words);
    report("there is no command '%s'; 'shardq --help' lists them", name.text);
    suggest_commands(word);
    return EXIT_USAGE;
}

/* If a standard stream stayed closed, a socket or the store could get its descriptor, and the
 * command's output would be written there. */
static void plug_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY);
}

int commands_run(int argc, char **argv)
{
    plug_closed_streams();
    struct words words = {argv, memory_copy(argv, ((size_t)argc + 1) * sizeof *argv), argc};
    enum exit_status status = dispatch(&words);
    free(words.left);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    report("cannot write to standard output: %s", strerror(errno));
    return EXIT_FAILED;
}
