#include "cli/framework/output.h"

#include "cli/framework/options.h"

#include <unistd.h>

void print_result(const struct invocation *call, json_t *object, const char *format, ...)
{
    if (option_switch(call, "json")) {
        print_json(object);
        return;
    }
    json_decref(object);
    va_list arguments;
    va_start(arguments, format);
    print_line(stdout, "", format, arguments);
    va_end(arguments);
}

bool confirm(const struct invocation *call, const char *question)
{
    if (option_switch(call, "yes") || !isatty(STDIN_FILENO))
        return true;
    fprintf(stderr, "%s [y/N] ", question);
    char answer[16] = "";
    if (fgets(answer, sizeof answer, stdin))
        answer[strcspn(answer, " \r\n")] = 0;
    if (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0)
        return true;
    report("nothing was changed");
    return false;
}
