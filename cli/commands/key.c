/* shardq key create | list: the access keys in an auth file. */
#include "base/invariant.h"
#include "cli/commands/commands.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/table.h"
#include "server/security.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/rand.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    RANDOM_BYTES = 20
};

static const char *path_given(const struct invocation *call)
{
    const char *path = option_text(call, "auth-file");
    if (!path)
        report("name the file of keys with --auth-file");
    return path;
}

/* ---- create */

static void append_new_key(struct buffer *line, const char *id)
{
    uint8_t random[RANDOM_BYTES];
    INVARIANT(RAND_priv_bytes(random, sizeof(random)) == 1);
    append_format(line, "%s:", id);
    for (size_t i = 0; i < sizeof(random); i++)
        append_format(line, "%02x", random[i]);
}

/* Each pattern is checked, because one with a space in it would add rights of its own to the line.
 */
static bool append_patterns(struct buffer *line, enum access_right right, const char *patterns)
{
    char *list = memory_must(strdup(patterns));
    char *rest = list;
    const char *name = access_right_name(right);
    const char *problem = NULL;
    for (char *pattern; !problem && (pattern = strsep(&rest, ","));) {
        pattern += strspn(pattern, " ");
        problem = access_grant_parse(&(struct access_grant){0}, right, slice_of_text(pattern));
        append_text(line, pattern == list ? phrase(" %s=", name).text : ",");
        append_text(line, pattern);
    }
    free(list);
    if (problem && strchr(patterns, '/'))
        report("--%s cannot be '%s': %s", name, patterns, problem);
    else if (problem)
        report("--%s must be queues' names, in which * stands for any text, not '%s'", name,
               patterns);
    return !problem;
}

static bool append_rights(struct buffer *line, const struct invocation *call)
{
    size_t before = line->size;
    for (unsigned right = ACCESS_MONITOR; right <= ACCESS_ADMIN; right <<= 1) {
        const char *name = access_right_name(right);
        VECTOR_EACH (patterns, &option_find(call, name)->texts)
            if (!append_patterns(line, right, *patterns + strspn(*patterns, " ")))
                return false;
    }
    if (option_switch(call, "member"))
        append_text(line, " member");
    if (line->size == before)
        report("give the key a right: --produce, --consume, --admin, --monitor or --member");
    return line->size > before;
}

/* Appends the line, but only if the file would still be valid with it. The file is locked, and a
 * failed write is taken back. */
static bool add_line(const char *path, struct slice line)
{
    struct buffer text = {0};
    struct access_error error = {""};
    struct access_keys *keys = NULL;
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    bool read = file >= 0 && flock(file, LOCK_EX) == 0 && security_read_file(path, &text);
    size_t start = text.size;
    if (read) {
        if (start && text.data[start - 1] != '\n')
            append_text(&text, "\n");
        buffer_append(&text, line.data, line.size);
        append_text(&text, "\n");
        keys = access_parse(buffer_slice(&text), &error);
    }
    errno = keys ? ENOSPC : errno; /* which is what a short write means */
    bool added =
        keys && write(file, text.data + start, text.size - start) == (ssize_t)(text.size - start) &&
        fsync(file) == 0;
    if (!added)
        report("cannot add the key to %s: %s", path, *error.text ? error.text : strerror(errno));
    if (keys && !added)
        (void)!ftruncate(file, (off_t)start);
    if (file >= 0)
        close(file);
    access_free(keys);
    buffer_free(&text);
    return added;
}

static enum exit_status run_create(const struct invocation *call)
{
    const char *id = call->arguments[0];
    const char *path = path_given(call);
    if (!path ||
        !option_check(&(struct option_spec){.kind = OPTION_NAME}, "ID", id, &(uint64_t){0}))
        return EXIT_USAGE;
    struct buffer line = {0};
    append_new_key(&line, id);
    size_t key_size = line.size;
    enum exit_status status = !append_rights(&line, call)           ? EXIT_USAGE
                              : add_line(path, buffer_slice(&line)) ? EXIT_DONE
                                                                    : EXIT_FAILED;
    if (status == EXIT_DONE) {
        line.data[key_size] = '\0';
        const char *key = (const char *)line.data;
        print_result(call, json_pack("{ss ss}", "id", id, "secret", key + strlen(id) + 1), "%s",
                     key);
    }
    buffer_free(&line);
    return status;
}

// clang-format off
#define AUTH_FILE_OPTION {"auth-file", OPTION_TEXT, "FILE", .help = "the file of keys"}
// clang-format on

static const struct option_spec create_options[] = {
    AUTH_FILE_OPTION,
    {"produce", OPTION_LIST, "PATTERN,...", .help = "may enqueue to these queues; * is any text"},
    {"consume", OPTION_LIST, "PATTERN,...",
     .help = "may read and settle their messages; QUEUE/GROUP for only some groups"},
    {"admin", OPTION_LIST, "PATTERN,...",
     .help = "may do anything to them; with * to the cluster too"},
    {"monitor", OPTION_LIST, "PATTERN,...",
     .help = "may see their stats; with * the cluster's too"},
    {"member", OPTION_SWITCH, .help = "for the nodes of a cluster, to call each other"},
    {0},
};

const struct command key_create_command = {
    .name = "key create",
    .arguments = "ID",
    .summary = "Add an access key to an auth file, and print it",
    .details = "A missing file is made, for its owner alone. Nodes read it again on SIGHUP.",
    .example = "shardq key create billing --auth-file keys --produce 'invoices-*' > billing.key",
    .options = create_options,
    .run = run_create,
};

/* ---- list */

static void list_key(const struct invocation *call, struct table *table,
                     const struct access_key *key)
{
    json_t *object = json_pack("{ss sb}", "id", key->id, "member", key->member);
    struct buffer rights = {0};
    append_text(&rights, key->member ? "member" : "");
    for (unsigned right = ACCESS_MONITOR; right <= ACCESS_ADMIN; right <<= 1) {
        const char *name = access_right_name(right);
        json_t *patterns = json_set_array(object, name);
        VECTOR_EACH (grant, &key->grants) {
            if (grant->rights < right || grant->rights >= 2 * right)
                continue;
            append_text(&rights, json_array_size(patterns)
                                     ? ","
                                     : phrase("%s%s=", rights.size ? " " : "", name).text);
            json_t *text =
                json_sprintf("%s%s%s", grant->pattern, *grant->group ? "/" : "", grant->group);
            append_text(&rights, json_string_value(text));
            json_array_append_new(patterns, text);
        }
    }
    if (option_switch(call, "json")) {
        print_json(object);
    } else {
        table_row(table, "%s\t%.*s", key->id, (int)rights.size, (const char *)rights.data);
        json_decref(object);
    }
    buffer_free(&rights);
}

static int by_id(const void *a, const void *b)
{
    return strcmp(((const struct access_key *)a)->id, ((const struct access_key *)b)->id);
}

static enum exit_status run_list(const struct invocation *call)
{
    const char *path = path_given(call);
    if (!path)
        return EXIT_USAGE;
    struct access_error error;
    struct access_keys *keys = security_read_keys(path, &error);
    if (!keys) {
        report("%s: %s", path, error.text);
        return EXIT_FAILED;
    }
    qsort(keys->all.items, keys->all.count, sizeof(struct access_key), by_id);
    struct table table = {0};
    VECTOR_EACH (key, &keys->all)
        list_key(call, &table, key);
    table_print(&table);
    access_free(keys);
    return EXIT_DONE;
}

const struct command key_list_command = {
    .name = "key list",
    .summary = "Check an auth file, and list its keys without their secrets",
    .example = "shardq key list --auth-file keys",
    .options = (const struct option_spec[]){AUTH_FILE_OPTION, {0}},
    .run = run_list,
};
