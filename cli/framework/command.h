/* What a command is: a table that drives its parsing and its help, and a function to run.
 * Every option has been read and checked by the time that function is called. */
#pragma once

#include "proto/arena.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NOTHING = 3, /* there was nothing to return */
    EXIT_UNKNOWN = 4, /* it may or may not have been done */
};

enum option_kind {
    OPTION_SWITCH,
    OPTION_TEXT,
    OPTION_LIST, /* text that may be given many times */
    OPTION_NAME, /* of a queue, group, node or zone */
    OPTION_NUMBER,
    OPTION_DURATION, /* read as milliseconds */
    OPTION_SIZE,     /* read as bytes */
    OPTION_SECRET,   /* see secrets.h; it needs a companion, NAME-file */
    OPTION_CONFIG,   /* the path of an INI file with more options */
};

struct option_spec {
    const char *name; /* without the dashes */
    enum option_kind kind;
    const char *value_name; /* for the help; NULL takes the kind's own */
    const char *help;
    const char *default_value; /* the default, as a user would type it */
    uint64_t least;
    uint64_t most; /* 0 for no limit */
    /* Its environment variable, if that is not made from its name. An option that changes what a
     * command acts on has its own, since SHARDQ_GROUP and the like may be set for other commands.
     */
    const char *variable;
};

/* A command with the arguments and options it was given. */
struct invocation {
    const struct command *command;
    char **arguments; /* ends in NULL */
    size_t argument_count;
    struct option_value *values;
    size_t value_count;
    size_t own_value_count;    /* the first values; the rest are of options that commands share */
    struct arena arena;        /* for options that are made at run time */
    char *const *command_line; /* as main() got it */
    struct shardq_client *client; /* for --server, if the command has that */
};

/* Every command also has --json, --yes and --help. */
struct command {
    const char *name; /* one word, or two: "queue create" */
    /* Shown in the help, and enforced: in "QUEUE [BODY...]", brackets mark an optional argument and
     * dots one that may be repeated. NULL if it takes none. */
    const char *arguments;
    const char *summary; /* one short line */
    const char *details; /* more lines for the help, or NULL */
    const char *example;
    bool client;                       /* it has --server and --timeout */
    const struct option_spec *options; /* ends in {0}; may be NULL */
    /* Adds, with option_declare(), options that are derived from another table. May be NULL. */
    void (*declare_options)(struct invocation *call);
    enum exit_status (*run)(const struct invocation *call);
};
