/* Reading a command's options. A flag wins over the environment (--node-id is SHARDQ_NODE_ID),
 * the environment over the configuration file, and that over the default. */
#ifndef SHARDQ_CLI_FRAMEWORK_OPTIONS_H
#define SHARDQ_CLI_FRAMEWORK_OPTIONS_H

#include "base/vector.h"
#include "cli/framework/command.h"
#include "cli/framework/units.h"

/* From the weakest to the strongest. */
enum option_source {
    SOURCE_DEFAULT,
    SOURCE_FILE,
    SOURCE_ENVIRONMENT,
    SOURCE_FLAG,
};

struct option_value {
    const struct option_spec *spec;
    enum option_source source;
    VECTOR(char *) texts;
    uint64_t number;
};

/* What client commands, and all commands, have beside their own. Each ends in {0}. */
extern const struct option_spec client_options[];
extern const struct option_spec common_options[];

/* Lists the options of `command`, all unset. */
void invocation_begin(struct invocation *call, const struct command *command);
/* Reads flags and arguments from argv[1] on, then the other sources unless --help is among the
 * flags. False after it has reported a mistake. */
bool invocation_parse(struct invocation *call, int argc, char **argv);
void invocation_free(struct invocation *call);

/* Adds an option to the invocation, with a copy of its name, help and default. */
void option_declare(struct invocation *call, struct option_spec spec);
/* Its name in the environment. */
struct phrase option_variable(const struct option_spec *spec);
/* The number as a user would type it for an option of that kind. */
struct phrase format_option(enum option_kind kind, uint64_t number);
/* The option of that name, or NULL. */
struct option_value *option_find(const struct invocation *call, const char *name);
/* Checks `text` and keeps it, unless a stronger source has spoken. `origin` names it in a report.
 */
bool option_set(struct option_value *value, enum option_source source, const char *origin,
                const char *text);
/* The same check for an argument. */
bool option_check(const struct option_spec *spec, const char *origin, const char *text,
                  uint64_t *number);

/* For these, `name` must be one of the command's options. */
bool option_given(const struct invocation *call, const char *name);
bool option_switch(const struct invocation *call, const char *name);
/* NULL, or 0, if it was not given and has no default. */
const char *option_text(const struct invocation *call, const char *name);
uint64_t option_number(const struct invocation *call, const char *name);

/* Of options that exclude each other (the list ends in NULL), the one from the strongest source,
 * or NULL. False after reporting a tie. */
bool option_choose(const struct invocation *call, const char *const *names, const char **chosen);

#endif
