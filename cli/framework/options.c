#include "cli/framework/options.h"

#include "base/invariant.h"
#include "cli/framework/config_file.h"
#include "cli/framework/output.h"
#include "cli/framework/secrets.h"
#include "cli/framework/units.h"
#include "proto/limits.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>

const struct option_spec client_options[] = {
    {"server", OPTION_TEXT, "HOST:PORT,...", .help = "nodes to ask; any one live node is enough",
     .fallback = DEFAULT_SERVER},
    {"timeout", OPTION_DURATION, .help = "how long to retry without progress", .fallback = "30s",
     .least = 1, .most = UINT32_MAX},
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

static void add_option(struct invocation *call, const struct option_spec *spec)
{
    call->values = memory_resize(call->values, (call->value_count + 1) * sizeof *call->values);
    call->values[call->value_count++] = (struct option_value){.spec = spec};
}

static const char *keep_text(struct invocation *call, const char *text)
{
    return text ? memory_must(arena_copy(&call->arena, text, strlen(text) + 1)) : NULL;
}

void option_declare(struct invocation *call, struct option_spec spec)
{
    spec.name = keep_text(call, spec.name);
    spec.help = keep_text(call, spec.help);
    spec.fallback = keep_text(call, spec.fallback);
    add_option(call, memory_must(arena_copy(&call->arena, &spec, sizeof spec)));
}

static void add_options(struct invocation *call, const struct option_spec *spec)
{
    for (; spec && spec->name; spec++)
        add_option(call, spec);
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

/* ---- One value */

/* NULL if the text is of the kind, and otherwise what was expected. */
static const char *read_kind(enum option_kind kind, const char *text, uint64_t *number)
{
    switch (kind) {
    case OPTION_SWITCH:
        return parse_switch(text, number) ? NULL : "true or false";
    case OPTION_NAME:
        return name_valid((const uint8_t *)text, strlen(text)) ? NULL : "a name of " NAME_RULE;
    case OPTION_NUMBER:
        return parse_number(text, number) ? NULL : "a whole number in plain digits";
    case OPTION_DURATION:
        return parse_duration(text, number) ? NULL : "a duration such as 500ms, 2s, 5m, 1h or 4d";
    case OPTION_SIZE:
        return parse_size(text, number) ? NULL : "a size such as 4096, 64KiB or 10GB";
    default:
        return NULL;
    }
}

struct phrase format_option(enum option_kind kind, uint64_t number)
{
    if (kind == OPTION_DURATION)
        return format_duration(number);
    return kind == OPTION_SIZE ? format_size(number) : format_number(number);
}

bool option_check(const struct option_spec *spec, const char *origin, const char *text,
                  uint64_t *number)
{
    *number = 0;
    const char *expected = read_kind(spec->kind, text, number);
    if (expected)
        report("%s must be %s, not '%s'", origin, expected, text);
    else if (*number < spec->least)
        report("%s must be at least %s, not %s", origin,
               format_option(spec->kind, spec->least).text, text);
    else if (spec->most && *number > spec->most)
        report("%s must be at most %s, not %s", origin, format_option(spec->kind, spec->most).text,
               text);
    else
        return true;
    return false;
}

bool option_set(struct option_value *value, enum option_source source, const char *origin,
                const char *text)
{
    if (value->source > source)
        return true;
    if (!option_check(value->spec, origin, text, &value->number))
        return false;
    value->source = source;
    VECTOR_PUSH(&value->texts, memory_copy(text, strlen(text) + 1));
    return true;
}

/* ---- The sources */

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

struct phrase option_variable(const struct option_spec *spec)
{
    struct phrase variable = phrase("SHARDQ_%s", spec->name);
    for (char *at = variable.text; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return variable;
}

/* An empty variable counts as unset, which is how compose files and unit files leave one out. */
static bool read_environment(struct option_value *value)
{
    struct phrase variable = option_variable(value->spec);
    const char *text = getenv(variable.text);
    return !text || !*text || option_set(value, SOURCE_ENVIRONMENT, variable.text, text);
}

static bool check_argument_count(const struct invocation *call)
{
    const struct command *command = call->command;
    if (call->argument_count < command->least_arguments)
        report("too few arguments: use 'shardq %s %s'", command->name, command->arguments);
    else if (call->argument_count > command->most_arguments)
        report("'shardq %s' has no use for the argument '%s'", command->name,
               call->arguments[command->most_arguments]);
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
        if (value->spec->fallback)
            INVARIANT(option_set(value, SOURCE_DEFAULT, "a default", value->spec->fallback));
    return secrets_read(call) && check_argument_count(call);
}

/* ---- Looking values up */

struct option_value *option_find(const struct invocation *call, const char *name)
{
    for (size_t i = 0; i < call->value_count; i++)
        if (strcmp(call->values[i].spec->name, name) == 0)
            return &call->values[i];
    return NULL;
}

static const struct option_value *declared(const struct invocation *call, const char *name)
{
    const struct option_value *value = option_find(call, name);
    INVARIANT(value);
    return value;
}

bool option_given(const struct invocation *call, const char *name)
{
    return declared(call, name)->source != SOURCE_DEFAULT;
}

bool option_switch(const struct invocation *call, const char *name)
{
    return declared(call, name)->number != 0;
}

const char *option_text(const struct invocation *call, const char *name)
{
    const struct option_value *value = declared(call, name);
    return value->texts.count ? VECTOR_LAST(&value->texts) : NULL;
}

uint64_t option_number(const struct invocation *call, const char *name)
{
    return declared(call, name)->number;
}

bool option_choose(const struct invocation *call, const char *const *names, const char **chosen)
{
    *chosen = NULL;
    for (int source = SOURCE_FLAG; source > SOURCE_DEFAULT && !*chosen; source--) {
        for (const char *const *name = names; *name; name++) {
            const struct option_value *value = declared(call, *name);
            bool off = value->spec->kind == OPTION_SWITCH && !value->number;
            if ((int)value->source != source || off)
                continue;
            if (*chosen) {
                report("give --%s or --%s, not both", *chosen, *name);
                return false;
            }
            *chosen = *name;
        }
    }
    return true;
}
