#include "cli/framework/report.h"

#include "base/text.h"

#include <stdlib.h>

void print_line(FILE *stream, const char *prefix, const char *format, va_list arguments)
{
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        return;
    struct buffer line = {0};
    fprintf(stream, "%s%s\n", prefix, printable(&line, slice_of_text(text)));
    buffer_free(&line);
    free(text);
}

void report(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(stderr, "shardq: ", format, arguments);
    va_end(arguments);
}
