/* The options of one invocation, and their values. Every value has been checked against its
 * option's kind and limits, and comes from the strongest source that gave one. */
#pragma once

#include "base/units.h"
#include "base/vector.h"
#include "cli/framework/command.h"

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

/* Adds an option, still unset, to the invocation. `spec` must outlive it. */
void option_add(struct invocation *call, const struct option_spec *spec);
/* The same for an option that is made at run time. Its name, help and default are copied. */
void option_declare(struct invocation *call, struct option_spec spec);
/* The option's environment variable: SHARDQ_NODE_ID for --node-id. */
struct phrase option_variable(const struct option_spec *spec);
/* The number as a user would type it for an option of that kind. */
struct phrase format_option(enum option_kind kind, uint64_t number);
/* The option of that name, or NULL. */
struct option_value *option_find(const struct invocation *call, const char *name);
/* Checks `text` and keeps it, unless a stronger source has set the option. If the text is wrong,
 * it returns false after a report that names it as `origin`. */
bool option_set(struct option_value *value, enum option_source source, const char *origin,
                const char *text);
/* The same check alone, for a positional argument or an item of a list. */
bool option_check(const struct option_spec *spec, const char *origin, const char *text,
                  uint64_t *number);
/* Letter case does not matter in a duration, so 1M is a minute, though it may be meant as a month.
 */
void option_warn_of_months(const char *origin, const char *duration);

/* For these, `name` must be one of the command's options. */
bool option_given(const struct invocation *call, const char *name);
bool option_switch(const struct invocation *call, const char *name);
/* These give NULL and 0 for an option that was not given and has no default. */
const char *option_text(const struct invocation *call, const char *name);
uint64_t option_number(const struct invocation *call, const char *name);

/* Chooses among options that exclude each other (the list ends in NULL). `*chosen` is the one from
 * the strongest source, or NULL if none was given. It returns false after reporting a tie. */
bool option_choose(const struct invocation *call, const char *const *names, const char **chosen);
