/* shardq export and import: their files, their progress and their results. */
#include "backup/job.h"
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/interrupt.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "cli/framework/progress.h"
#include "cli/framework/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

struct backup_display {
    struct progress progress;
    const char *verb;
};

static void show_progress(void *context, const struct backup_job *job)
{
    struct backup_display *display = context;
    progress_update(&display->progress, phrase("%s: %" PRIu64 " of %" PRIu64 " messages, %s",
                                               display->verb, job->messages_passed,
                                               job->messages_in_file, format_size(job->bytes).text)
                                            .text);
}

static void show_warning(void *context, const char *warning)
{
    progress_clear(&((struct backup_display *)context)->progress);
    report("%s", warning);
}

static struct backup_job job_for(const struct invocation *call, struct backup_display *display)
{
    interrupt_catch(call->client);
    return (struct backup_job){.client = call->client,
                               .context = display,
                               .progress = show_progress,
                               .warn = show_warning};
}

static bool is_standard_stream(const char *path)
{
    return !path || strcmp(path, "-") == 0;
}

static void print_totals(const struct invocation *call, const struct backup_job *job,
                         const char *verb, FILE *stream)
{
    struct phrase time = format_time(job->time_ms);
    if (option_switch(call, "json"))
        write_json(stream, json_pack("{sI sI sI ss}", "queues", (json_int_t)job->queues, "messages",
                                     (json_int_t)job->messages, "bytes", (json_int_t)job->bytes,
                                     "taken_at", time.text));
    else
        fprintf(stream, "%s %" PRIu64 " queue%s with %" PRIu64 " message%s (%s), as of %s\n", verb,
                job->queues, job->queues == 1 ? "" : "s", job->messages,
                job->messages == 1 ? "" : "s", format_size(job->bytes).text, time.text);
}

/* ---- export */

/* A regular file is written under a temporary name, and renamed only once it is whole and synced.
 */
struct export_file {
    int fd;
    bool is_file;
    char path[PATH_MAX];
    char partial[PATH_MAX + sizeof(".partial-XXXXXX")]; /* empty if there is none */
};

static bool output_open(struct export_file *output, const char *path)
{
    struct stat existing;
    if (is_standard_stream(path)) {
        output->fd = dup(STDOUT_FILENO);
    } else if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode)) {
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        if (!realpath(path, output->path))
            snprintf(output->path, sizeof(output->path), "%s", path);
        snprintf(output->partial, sizeof(output->partial), "%s.partial-XXXXXX", output->path);
        output->fd = mkstemp(output->partial);
        output->is_file = true;
    }
    return output->fd >= 0;
}

static bool output_keep(struct export_file *output)
{
    /* A pipe cannot be synced, and says so with EINVAL. */
    if (fsync(output->fd) != 0 && errno != EINVAL)
        return false;
    if (!*output->partial)
        return true;
    if (rename(output->partial, output->path) != 0)
        return false;
    *output->partial = '\0';
    int folder = open(dirname(output->path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool synced = fsync(folder) == 0;
    close(folder);
    return synced;
}

static enum exit_status export_to(const struct invocation *call, struct export_file *output,
                                  const char *file_name)
{
    shardq_client *keepalive = connection_open(call);
    if (!keepalive)
        return EXIT_USAGE;
    struct backup_display display = {.verb = "exporting"};
    struct backup_job job = job_for(call, &display);
    job.file = stream_interruptible(&output->fd);
    job.file_name = file_name;
    job.names = call->arguments;
    job.name_count = call->argument_count;
    shardq_status status = backup_export(&job, keepalive);
    shardq_close(keepalive);
    fclose(job.file);
    if (status == SHARDQ_OK && !output_keep(output))
        status = backup_fail(&job, SHARDQ_UNAVAILABLE, "cannot write to %s: %s", file_name,
                             strerror(errno));
    progress_clear(&display.progress);
    if (status == SHARDQ_OK)
        print_totals(call, &job, "exported", output->is_file ? stdout : stderr);
    return connection_outcome(call->client, status);
}

static enum exit_status run_export(const struct invocation *call)
{
    const char *path = option_text(call, "output");
    const char *file_name = is_standard_stream(path) ? "standard output" : path;
    if (is_standard_stream(path) && isatty(STDOUT_FILENO)) {
        report("a backup is binary; name a file with --output, or redirect standard output");
        return EXIT_USAGE;
    }
    struct export_file output = {0};
    if (!output_open(&output, path)) {
        report("cannot write to %s: %s", file_name, strerror(errno));
        return EXIT_FAILED;
    }
    enum exit_status status = export_to(call, &output, file_name);
    close(output.fd);
    if (*output.partial)
        unlink(output.partial);
    return status;
}

/* ---- import */

/* A file that can be read twice is checked first, so that a bad one changes nothing. A pipe is
 * imported as it comes. */
static shardq_status check_and_import(struct backup_job *job, bool only_check)
{
    struct backup_display *display = job->context;
    off_t start = ftello(job->file);
    shardq_status status = start >= 0 || only_check ? backup_import(job, true) : SHARDQ_OK;
    if (status != SHARDQ_OK || only_check)
        return status;
    if (start >= 0 && fseeko(job->file, start, SEEK_SET) != 0)
        return backup_fail(job, SHARDQ_UNAVAILABLE, "%s cannot be read: %s", job->file_name,
                           strerror(errno));
    display->verb = "importing";
    return backup_import(job, false);
}

static enum exit_status run_import(const struct invocation *call)
{
    const char *path = call->arguments[0];
    bool from_stream = is_standard_stream(path);
    if (from_stream && isatty(STDIN_FILENO)) {
        report("name the backup's file, or redirect standard input");
        return EXIT_USAGE;
    }
    FILE *file = from_stream ? stdin : fopen(path, "re");
    if (!file) {
        report("%s cannot be read: %s", path, strerror(errno));
        return EXIT_FAILED;
    }
    bool only_check = option_switch(call, "check");
    struct backup_display display = {.verb = "checking"};
    struct backup_job job = job_for(call, &display);
    job.file = file;
    job.file_name = from_stream ? "standard input" : path;
    job.names = option_find(call, "queue")->texts.items;
    job.name_count = option_find(call, "queue")->texts.count;
    shardq_status status = check_and_import(&job, only_check);
    if (!from_stream)
        fclose(file);
    progress_clear(&display.progress);
    if (status == SHARDQ_OK)
        print_totals(call, &job, only_check ? "the backup is whole:" : "imported", stdout);
    enum exit_status outcome = connection_outcome(call->client, status);
    if (job.left_unfinished)
        report("the queues that are partly imported serve nobody; import the same backup again to "
               "finish them, or delete them");
    return outcome;
}

static const struct option_spec export_options[] = {
    {"output", OPTION_TEXT, "FILE", .help = "write here and not to standard output"},
    {0},
};

const struct command export_command = {
    .name = "export",
    .arguments = "[QUEUE...]",
    .summary = "Write a backup of all queues, or of those named, while they serve",
    .details = "It holds their settings, stored messages, seq_ids, groups' progress and dedup\n"
               "ids. A FILE is replaced only once the new backup is whole and on disk.",
    .example = "shardq export --output monday.shardq",
    .client = true,
    .options = export_options,
    .run = run_export,
};

static const struct option_spec import_options[] = {
    {"queue", OPTION_LIST, "QUEUE", .help = "only this queue; may be repeated"},
    {"check", OPTION_SWITCH, .help = "only check that the backup is whole; needs no server"},
    {0},
};

const struct command import_command = {
    .name = "import",
    .arguments = "[FILE]",
    .summary = "Restore queues from a backup, into any node or cluster",
    .details = "With no FILE it reads standard input. It never overwrites a queue, and serves\n"
               "none before all are whole. If it stops, run it again to finish.",
    .example = "shardq import monday.shardq --server 10.0.0.1:7470",
    .client = true,
    .options = import_options,
    .run = run_import,
};
