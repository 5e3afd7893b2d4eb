#include "base/units.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"

struct unit {
    const char *name;
    uint64_t factor;
};

/* Each table starts with the units that are printed, from the largest down to a factor of 1. */
static const struct unit duration_units[] = {
    {"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000},
    {"ms", 1},       {"min", 60000}, {"", 1000},   {0},
};

static const struct unit size_units[] = {
    {"TiB", 1ULL << 40},
    {"GiB", 1 << 30},
    {"MiB", 1 << 20},
    {"KiB", 1 << 10},
    {"B", 1},
    {"", 1},
    {"TB", 1000000000000},
    {"GB", 1000000000},
    {"MB", 1000000},
    {"KB", 1000},
    {0},
};

struct phrase phrase(const char *format, ...)
{
    struct phrase result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

bool parse_switch(const char *text, uint64_t *on)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2;
            return true;
        }
    }
    return false;
}

bool parse_number(const char *text, uint64_t *number)
{
    errno = 0;
    *number = strtoull(text, NULL, 10);
    return *text && !text[strspn(text, DIGITS)] && errno == 0;
}

static bool parse_quantity(const char *text, const struct unit *unit, uint64_t *quantity)
{
    size_t length = strspn(text, DIGITS ".");
    char *end = NULL;
    long double amount = strtold(text, &end);
    if (length == 0 || end != text + length)
        return false;
    end += strspn(end, " ");
    while (unit->name && strcasecmp(end, unit->name) != 0)
        unit++;
    amount *= (long double)unit->factor;
    /* A small amount must not round to 0, which often means "no limit". */
    if (!unit->name || amount >= 0x1p63L || (amount > 0 && amount < 0.5L))
        return false;
    *quantity = (uint64_t)roundl(amount);
    return true;
}

bool parse_duration(const char *text, uint64_t *ms)
{
    return parse_quantity(text, duration_units, ms);
}

bool parse_size(const char *text, uint64_t *bytes)
{
    return parse_quantity(text, size_units, bytes);
}

bool parse_timestamp(const char *text, uint64_t *ms)
{
    struct tm fields = {0};
    const char *at = strptime(text, "%Y-%m-%d", &fields);
    if (!at || (toupper((unsigned char)*at) != 'T' && *at != ' '))
        return false;
    at = strptime(at + 1, "%H:%M:%S", &fields);
    if (!at)
        return false;
    uint64_t fraction_ms = 0;
    if (*at == '.')
        for (uint64_t scale = 100; isdigit((unsigned char)*++at); scale /= 10)
            fraction_ms += scale * (uint64_t)(*at - '0');
    at = strptime(*at == 'z' && !at[1] ? "Z" : at, "%z", &fields);

    long offset_s = fields.tm_gmtoff;
    int day = fields.tm_mday;   /* timegm() turns 30 February into March */
    int second = fields.tm_sec; /* and a leap second into the next day */
    fields.tm_sec = 0;
    time_t seconds = timegm(&fields) + second - offset_s;
    *ms = seconds < 0 ? 0 : (uint64_t)seconds * 1000 + fraction_ms;
    return at && !*at && day == fields.tm_mday;
}

bool parse_time(const char *text, uint64_t now_ms, uint64_t *ms)
{
    const char *ago = strrchr(text, ' ');
    if (!ago || strcasecmp(ago, " ago") != 0)
        return parse_timestamp(text, ms);
    uint64_t age_ms = 0;
    if (!parse_duration(phrase("%.*s", (int)(ago - text), text).text, &age_ms))
        return false;
    *ms = age_ms < now_ms ? now_ms - age_ms : 0;
    return true;
}

struct phrase format_number(uint64_t number)
{
    return phrase("%" PRIu64, number);
}

static struct phrase format_quantity(uint64_t quantity, const struct unit *unit)
{
    while (unit->factor > quantity && unit->factor > 1)
        unit++;
    int decimals = quantity % unit->factor != 0;
    return phrase("%.*f%s", decimals, (double)quantity / (double)unit->factor, unit->name);
}

struct phrase format_duration(uint64_t ms)
{
    return ms ? format_quantity(ms, duration_units) : phrase("0s");
}

struct phrase format_size(uint64_t bytes)
{
    return format_quantity(bytes, size_units);
}

struct phrase format_time(uint64_t ms)
{
    time_t seconds = (time_t)(ms / 1000);
    struct tm fields = {0};
    gmtime_r(&seconds, &fields);
    char whole[64];
    strftime(whole, sizeof whole, "%Y-%m-%dT%H:%M:%S", &fields);
    return phrase("%s.%03uZ", whole, (unsigned)(ms % 1000));
}
