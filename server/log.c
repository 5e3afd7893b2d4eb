#include "server/log.h"

#include "base/text.h"

#include <event2/event.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum {
    TEXT_BYTES = 2048
};

/* This is global because it describes standard error, of which a process has only one. */
static bool as_json;

static void log_for_libevent(int severity, const char *text)
{
    log_event(severity == EVENT_LOG_ERR ? NODE_ERROR : NODE_WARNING, "libevent: %s", text);
}

void log_begin(bool json)
{
    as_json = json;
    event_set_log_callback(log_for_libevent);
}

static void append_time(struct buffer *line)
{
    struct timespec now;
    struct tm utc;
    char seconds[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(seconds, sizeof(seconds), "%FT%T", gmtime_r(&now.tv_sec, &utc));
    append_format(line, "%s.%03ldZ", seconds, now.tv_nsec / 1000000);
}

bool log_is_json(void)
{
    return as_json;
}

void log_fields(enum node_log_level level, const char *message, struct slice fields)
{
    static const char *const levels[] = {
        [NODE_INFO] = "info", [NODE_WARNING] = "warning", [NODE_ERROR] = "error"};
    struct buffer line = {0};
    if (as_json) {
        append_text(&line, "{\"time\":\"");
        append_time(&line);
        append_format(&line, "\",\"level\":\"%s\",\"message\":", levels[level]);
        append_quoted(&line, slice_of_text(message), false);
    } else {
        append_time(&line);
        append_format(&line, " %s ", levels[level]);
        append_printable(&line, slice_of_text(message), false);
    }
    buffer_append(&line, fields.data, fields.size);
    append_text(&line, as_json ? "}\n" : "\n");
    fwrite(line.data, 1, line.size, stderr);
    buffer_free(&line);
}

void log_event(enum node_log_level level, const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    log_fields(level, text, (struct slice){0});
}
