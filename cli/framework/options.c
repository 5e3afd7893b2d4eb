#include "cli/framework/options.h"

#include "base/invariant.h"
#include "cli/framework/report.h"
#include "proto/limits.h"

#include <ctype.h>

void option_add(struct invocation *call, const struct option_spec *spec)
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
    spec.default_value = keep_text(call, spec.default_value);
    option_add(call, memory_must(arena_copy(&call->arena, &spec, sizeof spec)));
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

void option_warn_of_months(const char *origin, const char *duration)
{
    const char *unit = duration + strspn(duration, "0123456789. ");
    if (unit[0] == 'M' && (!unit[1] || unit[1] == ' '))
        report("warning: the M in %s '%s' means minutes. For months give days, such as 30d", origin,
               duration);
}

bool option_check(const struct option_spec *spec, const char *origin, const char *text,
                  uint64_t *number)
{
    *number = 0;
    const char *expected = read_kind(spec->kind, text, number);
    if (!expected && spec->kind == OPTION_DURATION)
        option_warn_of_months(origin, text);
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

struct phrase option_variable(const struct option_spec *spec)
{
    if (spec->variable)
        return phrase("%s", spec->variable);
    struct phrase variable = phrase("SHARDQ_%s", spec->name);
    for (char *at = variable.text; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return variable;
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
