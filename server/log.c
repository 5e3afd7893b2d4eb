#include "server/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum {
    TEXT_BYTES = 2048,
    PREFIX_BYTES = 64,
};

void log_event(enum node_log_level level, const char *format, ...)
{
    static const char *const levels[] = {
        [NODE_INFO] = "info", [NODE_WARNING] = "warning", [NODE_ERROR] = "error"};
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);

    struct timespec now;
    struct tm utc;
    clock_gettime(CLOCK_REALTIME, &now);
    char line[PREFIX_BYTES + 4 * TEXT_BYTES];
    size_t size = strftime(line, PREFIX_BYTES, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    size += (size_t)snprintf(line + size, PREFIX_BYTES - size, ".%03ldZ %s ", now.tv_nsec / 1000000,
                             levels[level]);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == 0x7f)
            size += (size_t)snprintf(line + size, sizeof(line) - size, "\\x%02x", *at);
        else
            line[size++] = (char)*at;
    }
    line[size++] = '\n';
    fwrite(line, 1, size, stderr);
}
