#include "cli/framework/config_file.h"

#include "cli/framework/options.h"
#include "cli/framework/report.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>

enum {
    LINE_BYTES = 64 << 10
};

struct config_file {
    struct invocation *call;
    const char *path;
    FILE *stream;
    int line;
    bool value_starts_with_semicolon; /* with no blank before it, so that it starts no comment */
    bool failed;
};

static bool is_comment_sign(char character)
{
    return character == '#' || character == ';';
}

/* Reads one byte. A line ending of LF, CRLF or CR is returned as LF. */
static int read_byte(FILE *stream)
{
    int byte = getc(stream);
    if (byte != '\r')
        return byte;
    int next = getc(stream);
    if (next != '\n')
        ungetc(next, stream);
    return '\n';
}

static char *refuse_line(struct config_file *file, const char *problem)
{
    report("%s line %d %s", file->path, file->line, problem);
    file->failed = true;
    return NULL;
}

/* Hands inih the next line. Indentation is dropped, or inih would take the line as a continuation
 * of the one before. A comment's text is dropped too, since it may be longer than inih allows. */
static char *read_line(char *line, int room, void *context)
{
    struct config_file *file = context;
    int size = 0;
    int byte = 0;
    file->line++;
    while (!file->failed && byte != '\n' && (byte = read_byte(file->stream)) != EOF) {
        bool comment = size > 0 && is_comment_sign(line[0]);
        if (comment || (size == 0 && isblank(byte)))
            continue;
        if (byte == 0)
            return refuse_line(file, "has a NUL byte: save the file as UTF-8");
        if (size == room - 1)
            return refuse_line(file, phrase("is over %d bytes: give that setting as a flag or in "
                                            "the environment",
                                            room - 2)
                                         .text);
        line[size++] = (char)byte;
    }
    line[size] = 0;
    if (strstr(line, "\u00a0"))
        return refuse_line(file, "has a no-break space: type a plain one in its place");
    const char *separator = strpbrk(line, "=:");
    file->value_starts_with_semicolon = separator && separator[1] == ';';
    return size ? line : NULL;
}

/* Whether `rest` is nothing, or blanks and then a comment. */
static bool ends_value(const char *rest)
{
    size_t blanks = strspn(rest, " \t");
    return !rest[blanks] || (blanks && is_comment_sign(rest[blanks]));
}

/* The value's closing quote is the first that only a comment follows, so both the value and the
 * comment may hold quotes. NULL if other text follows the last one. */
static const char *closing_quote(const char *text)
{
    const char *last = strrchr(text, *text);
    for (const char *at = text + 1; at < last; at++)
        if (*at == *text && ends_value(at + 1))
            return at;
    return ends_value(last + 1) || is_comment_sign(last[1]) ? last : NULL;
}

/* The value without its quotes and its trailing comment, which the caller frees. NULL if it goes on
 * after its closing quote. */
static char *bare_value(const struct config_file *file, const char *text)
{
    if ((*text == '"' || *text == '\'') && strchr(text + 1, *text)) {
        const char *closing = closing_quote(text);
        return closing ? memory_must(strndup(text + 1, (size_t)(closing - text - 1))) : NULL;
    }
    size_t size = 0;
    if (!is_comment_sign(*text) || file->value_starts_with_semicolon)
        while (!ends_value(text + size))
            size++;
    return memory_must(strndup(text, size));
}

static int take_setting(void *context, const char *section, const char *name, const char *text)
{
    (void)section;
    struct config_file *file = context;
    /* A name with a blank means that the = is missing, and inih has split the value instead. The
     * value may be a secret, so the line is refused without quoting it. */
    if (strpbrk(name, " \t"))
        return 0;
    struct phrase flag = phrase("%s", name);
    for (char *at = flag.text; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));

    struct phrase origin = phrase("%s line %d: %s", file->path, file->line, name);
    struct option_value *value = option_find(file->call, flag.text);
    char *bare = bare_value(file, text);
    file->failed = true;
    if (!value || value->spec->kind == OPTION_CONFIG)
        report("%s is not a setting; 'shardq %s --help' lists them", origin.text,
               file->call->command->name);
    else if (!bare)
        report("%s goes on after its closing quote; put the whole value in quotes", origin.text);
    else if (value->source == SOURCE_FILE && value->spec->kind != OPTION_LIST &&
             strcmp(VECTOR_LAST(&value->texts), bare) != 0)
        report("%s is set twice; keep one", origin.text);
    else
        file->failed = *bare && !option_set(value, SOURCE_FILE, origin.text, bare);
    free(bare);
    return 1;
}

/* Returns the number of the first line that inih cannot read, or 0. inih knows no quotes, so it
 * must leave trailing comments to bare_value(). Its options belong to the whole process, in which
 * other files are read too, so they are put back. No other thread runs yet. */
static int parse(struct config_file *file)
{
    bool inline_comments = ini_allow_inline_comments;
    int max_line = ini_max_line;
    ini_allow_inline_comments = false;
    ini_max_line = LINE_BYTES + 2; /* with the line feed and the NUL */
    int bad_line = ini_parse_stream(read_line, file, take_setting, file);
    ini_allow_inline_comments = inline_comments;
    ini_max_line = max_line;
    return bad_line;
}

bool config_file_read(struct invocation *call, const char *path)
{
    struct config_file file = {.call = call, .path = path, .stream = fopen(path, "re")};
    int bad_line = file.stream ? parse(&file) : 0;
    bool unreadable = !file.stream || ferror(file.stream);
    if (unreadable)
        report("cannot read the configuration file %s: %s", path, strerror(errno));
    else if (bad_line)
        report("%s line %d is not 'name = value', a [section] or a comment", path, bad_line);
    if (file.stream)
        fclose(file.stream);
    return !unreadable && !bad_line && !file.failed;
}
