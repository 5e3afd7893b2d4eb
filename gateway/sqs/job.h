/* One SQS request from its arrival to its reply, and the helpers that its steps share. Only this
 * folder includes it.
 *
 * An action, such as SendMessage, is a list of steps, which gateway/core/job.h runs. A step starts
 * native calls, and the next runs once they have all finished. The last step writes the result. An
 * error, whether a step sets it or a call fails, skips the remaining steps and becomes the reply.
 *
 *   gateway.c   authenticates a request, parses it, and finds its action
 *   reply.c     wraps the result or the error in its envelope
 *   names.c     queue URLs, ARNs and message ids
 *   codec/      the wire: JSON, Query and XML, errors, signatures and checksums
 *   messages/   the actions that send, receive and settle messages
 *   queues/     the actions on queues, their attributes and tags, and move tasks */
#pragma once

#include "client/blocking/client.h"
#include "client/blocking/outgoing.h"
#include "gateway/sqs/codec/digest.h"
#include "gateway/sqs/codec/error.h"
#include "gateway/sqs/codec/params.h"
#include "gateway/sqs/codec/writer.h"
#include "gateway/sqs/gateway.h"

enum {
    ACTION_STEPS = 7, /* including the NULL that ends them */

    SQS_BATCH_ENTRIES = 10,
    SQS_MESSAGE_BYTES = 1 << 20, /* the limit of one message, and of a whole batch */
    SQS_DELAY_SECONDS = 15 * 60,
    SQS_VISIBILITY_SECONDS = 12 * 3600,
    SQS_WAIT_SECONDS = 20,
};

struct sqs_job;

struct action {
    const char *name; /* NULL ends a table of them */
    void (*steps[ACTION_STEPS])(struct sqs_job *job);
    bool batch;         /* its parameters are a list of Entries */
    bool no_result;     /* it has no last step that writes a result */
    bool changes_queue; /* it outdates the cache of queues */
};

extern const struct action send_actions[], receive_actions[], settle_actions[], queue_actions[],
    tag_actions[], listing_actions[], move_task_actions[];

/* The few settings of a queue that sending and receiving depend on. The core caches them. */
struct sqs_settings {
    uint32_t partitions;
    bool ordered;
    bool fifo;
    bool delays;          /* the queue has a default delay */
    bool content_dedup;   /* a dedup id defaults to the hash of the body */
    bool group_dedup;     /* a dedup id counts only within its message group */
    bool fairness_chosen; /* a MessageGroupId is no reason to make it fair */
    uint32_t message_bytes;
    uint32_t wait_seconds;
};

struct sqs_gateway {
    struct gateway *core;
    struct sqs_config config;
    uint64_t requests; /* a request's id is the seed and then this count */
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
    struct slice trace; /* the X-Amzn-Trace-Id header, if it is text */

    const char *queue;
    struct sqs_settings settings;
    void *state; /* the action's own */
    struct sqs_error error;
    struct slice warning;      /* for the client and the log, if the request succeeds */
    struct sqs_writer *writer; /* set only during the last step */
};

/* A lease of 0 means the queue's, so a visibility timeout of 0 is the shortest lease there is. */
static inline uint32_t lease_ms_of(uint64_t visibility_seconds)
{
    return visibility_seconds ? (uint32_t)visibility_seconds * 1000 : 1;
}

/* ---- job.c */

/* Sets the job's error, with a printf format. It is false, so that a check can return it. */
#define JOB_FAIL(job, code, ...) ERROR_SET(&(job)->error, &(job)->arena, code, __VA_ARGS__)

#define OUTCOME_UNKNOWN_PREFACE "The request may or may not have been carried out: "

/* Returns zeroed memory that lasts as long as the job. */
void *sqs_allocate(struct sqs_job *job, size_t size);

/* As job_call(), about the job's queue unless the request names another. */
size_t sqs_call(struct sqs_job *job, const Wire__Request *request);
/* Translates a failed call. */
struct sqs_error sqs_error_of(struct sqs_job *job, const struct client_result *result);

/* These two start a call, and return its index. */
size_t sqs_look_up(struct sqs_job *job, const char *queue);
size_t sqs_describe(struct sqs_job *job);
/* A step: looks the job's own queue up. */
void sqs_look_up_queue(struct sqs_job *job);
/* The queue in the answer to a look-up or a change, which must have succeeded. */
const Wire__Queue *sqs_found_queue(const struct sqs_job *job, size_t call);
/* SQS consumes as the default group. This finds that group in one partition's answer to
 * sqs_describe(), and is NULL if the group was deleted. */
const Wire__GroupState *sqs_group_state(const struct client_answer *answer);

struct bounds {
    const char *name;
    uint64_t least, most;
};

/* These read a parameter, and return false with `*error` set if it is wrong. A number that is
 * absent leaves `*number` as it was. */
bool sqs_read_number(struct sqs_job *job, const struct param *parent, struct bounds bounds,
                     uint64_t *number, struct sqs_error *error);
bool sqs_read_text(struct sqs_job *job, const struct param *parent, const char *name,
                   struct slice *text, struct sqs_error *error);
/* Reads a group id, a dedup id or an attempt id, which may be absent. */
bool sqs_read_token(struct sqs_job *job, const struct param *parent, const char *name,
                    struct slice *token, struct sqs_error *error);

/* ---- names.c */

/* A step: sets the job's queue from QueueUrl, or else from the request's path. */
void names_read_queue_url(struct sqs_job *job);
/* The name of the queue, or NULL if it is not a queue's ARN. */
const char *names_read_arn(struct sqs_job *job, struct slice arn);
struct slice names_url(struct sqs_job *job, struct slice queue);
struct slice names_arn(struct sqs_job *job, struct slice queue);
/* A MessageId is a partition's id and a seq_id, written as a UUID. */
struct slice names_uuid(struct arena *arena, uint64_t high, uint64_t low);
struct slice names_sequence_number(struct arena *arena, uint64_t seq);

/* ---- queues/queue_attributes.c */

/* These steps begin every action on messages. After them the job has its `queue` and `settings`. */
#define FIND_QUEUE_STEPS names_read_queue_url, settings_ask, settings_learn
void settings_ask(struct sqs_job *job);
void settings_learn(struct sqs_job *job);

/* ---- reply.c */

/* Responds with the job's error or, if it has none, with what the action's last step writes. */
void sqs_reply(struct sqs_job *job, size_t last_step);
