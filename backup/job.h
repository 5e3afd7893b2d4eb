/* What an export and an import share: the chosen queues, the progress, and its callbacks. */
#pragma once

#include "client/shardq.h"

#include <stdio.h>

struct backup_job {
    shardq_client *client; /* its shardq_error() explains a failure; an interrupt ends the job */
    FILE *file;
    const char *file_name; /* for messages */
    char *const *names;    /* of queues; none means all */
    size_t name_count;

    void *context;
    void (*progress)(void *context, const struct backup_job *job);
    void (*warn)(void *context, const char *warning);

    /* Filled in as it goes. */
    uint64_t time_ms; /* of the cut */
    uint64_t queues;
    uint64_t messages;
    uint64_t bytes;
    uint64_t messages_in_file;
    uint64_t messages_passed; /* of those; an import may leave some out */
    bool left_unfinished;     /* a failed import has made queues that are not served */
};

/* Each leaves a sentence for shardq_error() or for `warn`. */
__attribute__((format(printf, 3, 4))) shardq_status
backup_fail(const struct backup_job *job, shardq_status status, const char *format, ...);
__attribute__((format(printf, 2, 3))) void backup_warn(const struct backup_job *job,
                                                       const char *format, ...);

/* Shows the progress. SHARDQ_INTERRUPTED if the job is to stop. */
shardq_status backup_report_progress(const struct backup_job *job);

/* Writes a whole backup, or fails and has written no end mark. `keepalive` is a second client, with
 * which a thread keeps the export alive however slowly the file is written. */
shardq_status backup_export(struct backup_job *job, shardq_client *keepalive);

/* Makes the queues, fills them, and opens them once the whole file has been read and found sound.
 * Run again after a failure, it goes on where it stopped. With `only_check`, it only reads the file
 * to its end and checks it, without a server. */
shardq_status backup_import(struct backup_job *job, bool only_check);
