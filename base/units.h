/* Numbers, durations, sizes and times, as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Short text by value, so that it can be used as an argument: format_size(n).text. Such a pointer
 * lasts only to the end of its statement. */
struct phrase {
    char text[512];
};

/* Cut short if it does not fit. */
__attribute__((format(printf, 1, 2))) struct phrase phrase(const char *format, ...);

/* Each is false if the text is not of its kind, or too large. Letter case does not matter. */
bool parse_switch(const char *text, uint64_t *on);
bool parse_number(const char *text, uint64_t *number);
bool parse_duration(const char *text, uint64_t *ms); /* "1.5s"; a bare number is seconds */
bool parse_size(const char *text, uint64_t *bytes);  /* "64KiB", "10GB" */
/* RFC 3339 with its zone, in ms since 1970. An earlier time gives 0. */
bool parse_timestamp(const char *text, uint64_t *ms);
/* The same, or a duration before `now_ms`: "2h ago". */
bool parse_time(const char *text, uint64_t now_ms, uint64_t *ms);

struct phrase format_number(uint64_t number);
struct phrase format_duration(uint64_t ms); /* rounded to a tenth of the largest unit */
struct phrase format_size(uint64_t bytes);  /* likewise */
struct phrase format_time(uint64_t ms);     /* RFC 3339, in UTC */
