/* How SQS names things. Of a URL or an ARN only the queue's name is read, so those that a client
 * has kept from another host, region or account go on working. */
#include "gateway/sqs/job.h"

enum {
    UUID_BYTES = 16,
    SEQUENCE_NUMBER_DIGITS = 20, /* always, so that they sort as text too */
};

static const char *queue_name(struct sqs_job *job, struct slice name)
{
    return name_valid(name.data, name.size) ? (const char *)text_copy(&job->arena, name).data
                                            : NULL;
}

void names_read_queue_url(struct sqs_job *job)
{
    struct slice url = param_text(&job->params.root, "QueueUrl");
    if (!url.size && job->path.size > 1)
        url = job->path;
    if (!url.size && !sqs_read_text(job, &job->params.root, "QueueUrl", &url, &job->error))
        return;
    struct slice name = {0};
    for (struct slice rest = url; rest.size;)
        name = text_cut(&rest, '/');
    job->queue = queue_name(job, name);
    if (!job->queue)
        JOB_FAIL(job, ERROR_QUEUE_DOES_NOT_EXIST,
                 "The specified queue does not exist: %.*s is not a queue's URL", QUOTED(url));
}

const char *names_read_arn(struct sqs_job *job, struct slice arn)
{
    struct slice parts[5]; /* arn:PARTITION:sqs:REGION:ACCOUNT */
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = text_cut(&arn, ':');
    return text_is(parts[0], "arn") && text_is(parts[2], "sqs") ? queue_name(job, arn) : NULL;
}

struct slice names_url(struct sqs_job *job, struct slice queue)
{
    return text_format(&job->arena, "%s://%s/%s/%.*s", job->https ? "https" : "http",
                       (const char *)job->host.data, job->gateway->config.account, QUOTED(queue));
}

struct slice names_arn(struct sqs_job *job, struct slice queue)
{
    return text_format(&job->arena, "arn:aws:sqs:%.*s:%s:%.*s", QUOTED(job->region),
                       job->gateway->config.account, QUOTED(queue));
}

struct slice names_uuid(struct arena *arena, uint64_t high, uint64_t low)
{
    const uint64_t halves[] = {htobe64(high), htobe64(low)};
    uint8_t text[2 * UUID_BYTES + 4];
    uint8_t *out = text;
    for (size_t i = 0; i < UUID_BYTES; i++, out += 2) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *out++ = '-';
        text_write_hex((struct slice){(const uint8_t *)halves + i, 1}, out);
    }
    return text_copy(arena, (struct slice){text, sizeof(text)});
}

struct slice names_sequence_number(struct arena *arena, uint64_t seq)
{
    return text_of_number(arena, seq, SEQUENCE_NUMBER_DIGITS);
}
