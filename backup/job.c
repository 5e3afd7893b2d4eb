#include "backup/job.h"

#include "client/blocking/client.h"

#include <stdarg.h>

enum {
    SENTENCE_BYTES = 512
};

shardq_status backup_fail(const struct backup_job *job, shardq_status status, const char *format,
                          ...)
{
    char sentence[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    return client_fail(job->client, status, sentence);
}

void backup_warn(const struct backup_job *job, const char *format, ...)
{
    char sentence[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    job->warn(job->context, sentence);
}

shardq_status backup_report_progress(const struct backup_job *job)
{
    job->progress(job->context, job);
    return job->client->interrupted ? backup_fail(job, SHARDQ_INTERRUPTED, "interrupted")
                                    : SHARDQ_OK;
}
