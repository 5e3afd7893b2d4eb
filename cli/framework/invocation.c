#include "cli/framework/invocation.h"

#include "base/invariant.h"
#include "cli/framework/config_file.h"
#include "cli/framework/report.h"
#include "cli/framework/secrets.h"
#include "proto/limits.h"

#include <getopt.h>

const struct option_spec client_options[] = {
    {"server", OPTION_TEXT, "HOST:PORT,...", .help = "nodes to ask; any one live node is enough",
     .default_value = DEFAULT_SERVER},
    {"timeout", OPTION_DURATION, .help = "how long to retry without progress",
     .default_value = "30s", .least = 1, .most = UINT32_MAX},
    {"access-key", OPTION_SECRET, "ID:SECRET", .help = "only as SHARDQ_ACCESS_KEY, not as a flag"},
    {"access-key-file", OPTION_TEXT, "FILE", .help = "a file that holds the access key"},
    {"tls-ca", OPTION_TEXT, "FILE", .help = "use TLS, and trust this authority"},
    {"tls", OPTION_SWITCH, .help = "use TLS, and trust the system's authorities"},
    {0},
};

const struct option_spec common_options[] = {
    {"json", OPTION_SWITCH, .help = "print one JSON object a line"},
    {"yes", OPTION_SWITCH, .help = "never ask for confirmation"},
    {"help", OPTION_SWITCH, .help = "show this help"},
    {0},
};

static void add_options(struct invocation *call, const struct option_spec *spec)
{
    for (; spec && spec->name; spec++)
        option_add(call, spec);
}

void invocation_begin(struct invocation *call, const struct command *command)
{
    *call = (struct invocation){.command = command};
    add_options(call, command->options);
    if (command->declare_options)
        command->declare_options(call);
    call->own_value_count = call->value_count;
    add_options(call, command->client ? client_options : NULL);
    add_options(call, common_options);
}

void invocation_free(struct invocation *call)
{
    for (size_t i = 0; i < call->value_count; i++) {
        VECTOR_EACH (text, &call->values[i].texts)
            free(*text);
        VECTOR_FREE(&call->values[i].texts);
    }
    free(call->values);
    free(call->arguments);
    arena_free(&call->arena);
}

enum {
    FLAG_ARGUMENT = 1,  /* what getopt_long returns for an argument, when asked to keep the order */
    FLAG_FIRST = 0x100, /* plus the option's index */
};

static bool take_flag(struct invocation *call, int flag, const char *word)
{
    if (flag == FLAG_ARGUMENT) {
        call->arguments[call->argument_count++] = optarg;
        return true;
    }
    if (flag == 'h' || flag == 'y')
        return option_set(option_find(call, flag == 'h' ? "help" : "yes"), SOURCE_FLAG, word, "on");
    if (flag == ':') {
        report("%s needs a value", word);
        return false;
    }
    if (flag < FLAG_FIRST) {
        /* The value is left out: it may be a secret. */
        report("'%.*s' is not an option of 'shardq %s'; put -- before an argument that starts "
               "with -",
               (int)strcspn(word, "="), word, call->command->name);
        return false;
    }
    struct option_value *value = &call->values[flag - FLAG_FIRST];
    return option_set(value, SOURCE_FLAG, phrase("--%s", value->spec->name).text,
                      optarg ? optarg : "on");
}

static bool read_flags(struct invocation *call, int argc, char **argv)
{
    struct option *flags = memory_zeroed(call->value_count + 1, sizeof *flags);
    for (size_t i = 0; i < call->value_count; i++) {
        const struct option_spec *spec = call->values[i].spec;
        int value = spec->kind == OPTION_SWITCH ? optional_argument : required_argument;
        flags[i] = (struct option){spec->name, value, NULL, FLAG_FIRST + (int)i};
    }
    call->arguments = memory_zeroed((size_t)argc, sizeof *call->arguments);

    bool good = true;
    optind = 0;
    for (int at = 1, flag; good && (flag = getopt_long(argc, argv, "-:hy", flags, NULL)) != -1;) {
        good = take_flag(call, flag, argv[at]);
        at = optind;
    }
    while (good && optind < argc)
        call->arguments[call->argument_count++] = argv[optind++];
    free(flags);
    return good;
}

/* An empty variable counts as unset, which is how compose files and unit files leave one out. */
static bool read_environment(struct option_value *value)
{
    struct phrase variable = option_variable(value->spec);
    const char *text = getenv(variable.text);
    return !text || !*text || option_set(value, SOURCE_ENVIRONMENT, variable.text, text);
}

/* The limits are read from the words that the help shows, such as "QUEUE [BODY...]". */
static bool check_argument_count(const struct invocation *call)
{
    const struct command *command = call->command;
    const char *usage = command->arguments ? command->arguments : "";
    size_t required = 0;
    size_t allowed = 0;
    for (const char *at = usage; *at; at++) {
        bool starts_argument = (at == usage || at[-1] == ' ') && *at != '-';
        allowed += starts_argument;
        required += starts_argument && *at != '[';
    }
    if (call->argument_count < required)
        report("too few arguments: use 'shardq %s %s'", command->name, usage);
    else if (call->argument_count > allowed && !strstr(usage, "..."))
        report("'shardq %s' has no use for the argument '%s'", command->name,
               call->arguments[allowed]);
    else
        return true;
    return false;
}

bool invocation_parse(struct invocation *call, int argc, char **argv)
{
    if (!read_flags(call, argc, argv))
        return false;
    if (option_switch(call, "help"))
        return true;
    struct option_value *end = call->values + call->value_count;
    for (struct option_value *value = call->values; value < end; value++)
        if (!read_environment(value))
            return false;
    for (struct option_value *value = call->values; value < end; value++)
        if (value->spec->kind == OPTION_CONFIG && value->texts.count &&
            !config_file_read(call, VECTOR_LAST(&value->texts)))
            return false;
    for (struct option_value *value = call->values; value < end; value++)
        if (value->spec->default_value)
            INVARIANT(option_set(value, SOURCE_DEFAULT, "a default", value->spec->default_value));
    for (struct option_value *value = call->values; value < end; value++)
        if (value->spec->kind == OPTION_SECRET && !secret_read(call, value))
            return false;
    return check_argument_count(call);
}
