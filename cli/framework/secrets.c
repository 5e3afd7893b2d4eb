#include "cli/framework/secrets.h"

#include "cli/framework/lines.h"
#include "cli/framework/report.h"

#include <errno.h>

enum {
    SECRET_FILE_BYTES = 4096
};

/* Returns the file's only line, which lies in `text`. On failure it returns NULL and sets `problem`
 * to a cause that quotes nothing from the file. */
static const char *read_only_line(const char *path, char text[SECRET_FILE_BYTES + 1],
                                  const char **problem)
{
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, SECRET_FILE_BYTES, file) : 0;
    *problem = !file || ferror(file) ? strerror(errno) : NULL;
    if (file)
        fclose(file);
    if (*problem)
        return NULL;
    text[size] = '\0';
    bool plain = size < SECRET_FILE_BYTES && strlen(text) == size;
    char *line = text + (strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0);
    line += strspn(line, "\r\n");
    char *end = line + strcspn(line, "\r\n");
    if (!plain || end[strspn(end, " \t\r\n")])
        *problem = "it must hold the secret alone, on one line, in UTF-8";
    else if (end == line)
        *problem = "it is empty";
    *end = '\0';
    return *problem ? NULL : line;
}

bool secret_read(struct invocation *call, struct option_value *secret)
{
    const char *name = secret->spec->name;
    struct phrase companion = phrase("%s-file", name);
    if (secret->source == SOURCE_FLAG) {
        report("--%s would show the secret in the process list; give --%s, or set %s", name,
               companion.text, option_variable(secret->spec).text);
        return false;
    }
    const char *chosen;
    if (!option_choose(call, (const char *[]){name, companion.text, NULL}, &chosen))
        return false;
    if (chosen != companion.text)
        return true;
    char text[SECRET_FILE_BYTES + 1];
    const char *problem;
    const char *line = read_only_line(option_text(call, chosen), text, &problem);
    /* The path is left out: it may be the secret itself, given to the wrong option. */
    if (!line)
        report("cannot use the file that --%s names: %s", chosen, problem);
    return line && option_set(secret, SOURCE_FLAG, name, line);
}
