/* A request from its arrival to its reply, and the insides of the gateway, for this folder alone.
 *
 * An action is a row of steps. A step starts native calls, and the next runs once they have all
 * finished. The last writes the result. A fault, a step's own or a call's, ends the job at once.
 *
 *   gateway.c           who asks, in which encoding, for which action
 *   job.c               running the steps, and the reply
 *   names.c             queue URLs, ARNs and message ids
 *   settings.c            the few settings of a queue that every message needs
 *   entries.c           what the batch actions share; a single action is a batch of one
 *   send.c, receive.c, settle.c, queues.c, tags.c, listing.c, move_tasks.c   the actions
 *   message_attributes.c, queue_attributes.c, redrive_policy.c
 *                       attributes as headers, settings and labels */
#ifndef SHARDQ_GATEWAY_SQS_JOB_H
#define SHARDQ_GATEWAY_SQS_JOB_H

#include "client/blocking/client.h"
#include "client/blocking/outgoing.h"
#include "gateway/sqs/digest.h"
#include "gateway/sqs/fault.h"
#include "gateway/sqs/gateway.h"
#include "gateway/sqs/params.h"
#include "gateway/sqs/writer.h"

enum {
    ACTION_STEPS = 7,

    SQS_BATCH_ENTRIES = 10,
    SQS_MESSAGE_BYTES = 1 << 20, /* and of a batch */
    SQS_DELAY_SECONDS = 15 * 60,
    SQS_VISIBILITY_SECONDS = 12 * 3600,
    SQS_WAIT_SECONDS = 20,
};

struct sqs_job;

struct action {
    const char *name; /* NULL ends a table of them */
    void (*steps[ACTION_STEPS])(struct sqs_job *job);
    bool batch;
    bool no_result;
    bool changes_queue;
};

extern const struct action send_actions[], receive_actions[], settle_actions[], queue_actions[],
    tag_actions[], listing_actions[], move_task_actions[];

struct sqs_settings {
    uint32_t partitions;
    bool ordered;
    bool fifo;
    bool delays;
    bool content_dedup;
    bool group_dedup;
    uint32_t message_bytes;
    uint32_t wait_seconds;
};

struct sqs_gateway {
    struct gateway *core;
    const char *account;
    uint64_t seed;     /* the first half of every request's id */
    uint64_t requests; /* the second half */
    uint64_t random;

    /* All jobs share these, so none may keep anything in them from one step to the next. */
    struct digest md5, sha256; /* for checksums and dedup ids */
    struct digest signing_sha256;
    struct batch_builder columns;
    struct buffer reply;
};

struct sqs_job {
    struct gateway_job core;
    struct sqs_gateway *gateway;
    struct http_responder *responder;
    struct arena arena; /* holds all that the job allocates */

    enum encoding encoding;
    const struct action *action;
    struct params params;
    bool https;
    struct slice host;
    struct slice region;
    struct slice path;

    const char *queue;
    struct sqs_settings settings;
    void *state; /* the action's own */
    struct fault fault;
    struct writer *writer; /* set only during the last step */
};

/* A lease of 0 means the queue's, so a visibility timeout of 0 is the shortest lease there is. */
static inline uint32_t lease_ms_of(uint64_t visibility_seconds)
{
    return visibility_seconds ? (uint32_t)visibility_seconds * 1000 : 1;
}

/* ---- job.c */

#define JOB_FAIL(job, code, ...) FAULT_SET(&(job)->fault, &(job)->arena, code, __VA_ARGS__)

/* Zeroed. */
void *sqs_allocate(struct sqs_job *job, size_t size);

/* As job_call(), about the job's queue unless the request names another. */
size_t sqs_call(struct sqs_job *job, const Wire__Request *request);
struct fault sqs_error_of(struct sqs_job *job, const struct client_result *result);

/* A last step, for an action that has no result. */
void sqs_write_nothing(struct sqs_job *job);

size_t sqs_look_up(struct sqs_job *job, const char *queue);
/* A step: looks the job's own queue up. */
void sqs_look_up_queue(struct sqs_job *job);
/* Of a look-up or a change that has succeeded. */
const Wire__Queue *sqs_found_queue(const struct sqs_job *job, size_t call);
size_t sqs_describe(struct sqs_job *job);
/* The state of the group that SQS reads for, in one answer to that; NULL if it was deleted. */
const Wire__GroupState *sqs_group_state(const struct client_answer *answer);

struct bounds {
    const char *name;
    uint64_t least, most;
};

/* These read a parameter, and return false with `*fault` set if it is wrong. A number that is
 * absent leaves `*number` as it was. */
bool sqs_read_number(struct sqs_job *job, const struct param *parent, struct bounds bounds,
                     uint64_t *number, struct fault *fault);
bool sqs_read_text(struct sqs_job *job, const struct param *parent, const char *name,
                   struct slice *text, struct fault *fault);
/* A group, dedup or attempt id, which may be absent. */
bool sqs_read_token(struct sqs_job *job, const struct param *parent, const char *name,
                    struct slice *token, struct fault *fault);

/* ---- names.c */

/* A step: sets the job's queue from QueueUrl, or else from the request's path. */
void names_read_queue_url(struct sqs_job *job);
/* The name of the queue, or NULL if it is not a queue's ARN. */
const char *names_read_arn(struct sqs_job *job, struct slice arn);
struct slice names_url(struct sqs_job *job, struct slice queue);
struct slice names_arn(struct sqs_job *job, struct slice queue);
struct slice names_uuid(struct arena *arena, uint64_t high, uint64_t low);
struct slice names_sequence_number(struct arena *arena, uint64_t seq);

/* ---- queue_attributes.c */

/* Two steps, after which the job has its queue's `settings`. */
void settings_ask(struct sqs_job *job);
void settings_learn(struct sqs_job *job);

/* ---- reply.c */

/* Responds with the job's error or, if it has none, with what the action's last step writes. */
void sqs_reply(struct sqs_job *job, size_t last_step);

#endif
