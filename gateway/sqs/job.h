/* A request from its arrival to its reply, and the insides of the gateway, for this folder alone.
 *
 * An action is a row of steps. A step starts native calls, and the next runs once they have all
 * finished. The last writes the result. A fault, a step's own or a call's, ends the job at once.
 *
 *   gateway.c           who asks, in which encoding, for which action
 *   job.c               running the steps, and the reply
 *   names.c             queue URLs, ARNs and message ids
 *   traits.c            the few settings of a queue that every message needs
 *   entries.c           what the batch actions share; a single action is a batch of one
 *   send.c, receive.c, settle.c, queues.c, tags.c, listing.c, move_tasks.c   the actions
 *   message_attributes.c, queue_attributes.c, redrive_policy.c
 *                       attributes as headers, settings and labels */
#ifndef SHARDQ_GATEWAY_SQS_JOB_H
#define SHARDQ_GATEWAY_SQS_JOB_H

#include "base/vector.h"
#include "client/blocking/outgoing.h"
#include "gateway/sqs/digest.h"
#include "gateway/sqs/fault.h"
#include "gateway/sqs/gateway.h"
#include "gateway/sqs/params.h"
#include "gateway/sqs/writer.h"
#include "proto/binary.h"
#include "proto/limits.h"

enum {
    ACTION_STEPS = 7,
    TRAITS_SLOTS = 32,

    SQS_BATCH_ENTRIES = 10,
    SQS_MESSAGE_BYTES = 1 << 20, /* and of a batch */
    SQS_DELAY_SECONDS = 15 * 60,
    SQS_VISIBILITY_SECONDS = 12 * 3600,
    SQS_WAIT_SECONDS = 20,
};

struct action {
    const char *name; /* NULL ends a table of them */
    void (*steps[ACTION_STEPS])(struct sqs_job *job);
    bool batch;
    bool no_result;
    bool changes_queue;
};

extern const struct action send_actions[], receive_actions[], settle_actions[], queue_actions[],
    tag_actions[], listing_actions[], move_task_actions[];

struct traits {
    uint32_t partitions;
    bool ordered;
    bool fifo;
    bool delays;
    bool content_dedup;
    bool group_dedup;
    uint32_t message_bytes;
    uint32_t wait_seconds;
};

/* A client session, which many jobs of one access key share. */
struct caller {
    struct caller *next;
    char *key_id; /* NULL if requests are not signed */
    void *client;
    size_t jobs;
    struct known_traits {
        char queue[LIMIT_NAME_BYTES + 1];
        uint64_t until_ms;
        uint64_t changes; /* the gateway's, when it was asked for */
        struct traits traits;
    } known[TRAITS_SLOTS];
};

struct sqs_gateway {
    struct sqs_host host;
    const char *account;
    uint64_t seed; /* the first half of every request's id */
    uint64_t random;
    uint64_t requests;
    uint64_t changes; /* to queues, through this gateway */
    struct instant now;
    struct caller *callers;
    struct sqs_job *jobs;
    bool winding_down;

    /* Each is in use only within one step. */
    struct digest md5, sha256; /* for checksums and dedup ids */
    struct digest signing_sha256;
    struct batch_builder columns;
    struct buffer reply;
};

struct sqs_job {
    struct sqs_job *prev, *next;
    struct sqs_gateway *gateway;
    struct caller *caller;
    void *tag;
    struct arena arena;

    enum encoding encoding;
    const struct action *action;
    struct params params;
    bool https;
    struct slice host;
    struct slice region;
    struct slice path;
    bool polling; /* its last call waits for messages, and has not been cut short */
    bool hung_up;

    size_t next_step;
    VECTOR(struct client_call *) calls; /* all that it has made */
    size_t judged;                      /* how many of them can no longer end it */
    size_t unfinished;
    struct fault fault;
    struct writer *writer; /* in the last step */

    const char *queue;
    struct traits traits;
    uint64_t changes; /* the gateway's, when it arrived */
    void *state;      /* the action's own, in the arena */
};

/* A lease of 0 means the queue's, so a visibility timeout of 0 is the shortest lease there is. */
static inline uint32_t lease_ms_of(uint64_t visibility_seconds)
{
    return visibility_seconds ? (uint32_t)visibility_seconds * 1000 : 1;
}

/* ---- job.c */

#define JOB_FAIL(job, code, ...) FAULT_SET(&(job)->fault, &(job)->arena, code, __VA_ARGS__)

/* Runs steps until one has calls to wait for. Otherwise it replies, and frees the job. */
void job_advance(struct sqs_job *job);
void job_free(struct sqs_job *job);

/* Zeroed. */
void *job_allocate(struct sqs_job *job, size_t size);

/* Starts a call, about the job's queue unless the request names one, and returns its index. The
 * request is copied. */
size_t job_call(struct sqs_job *job, Wire__Request *request);
/* The next step deals with the failures of the calls made so far. */
void job_tolerate_failures(struct sqs_job *job);
/* Makes the current step the next as well. */
void job_repeat_step(struct sqs_job *job);
const struct client_result *job_result(const struct sqs_job *job, size_t call);
const struct client_result *job_last_result(const struct sqs_job *job);
struct fault job_fault_of(struct sqs_job *job, const struct client_result *result);

/* A last step, for an action that has no result. */
void job_write_nothing(struct sqs_job *job);

size_t job_look_up(struct sqs_job *job, const char *queue);
/* A step: looks the job's own queue up. */
void job_look_up_queue(struct sqs_job *job);
/* Of a look-up or a change that has succeeded. */
const Wire__Queue *job_found_queue(const struct sqs_job *job, size_t call);
size_t job_describe(struct sqs_job *job);
/* The state of the group that SQS reads for, in one answer to that; NULL if it was deleted. */
const Wire__GroupState *job_group_state(const struct client_answer *answer);

struct bounds {
    const char *name;
    uint64_t least, most;
};

/* These read a parameter, and return false with `*fault` set if it is wrong. A number that is
 * absent leaves `*number` as it was. */
bool job_read_number(struct sqs_job *job, const struct param *parent, struct bounds bounds,
                     uint64_t *number, struct fault *fault);
bool job_read_text(struct sqs_job *job, const struct param *parent, const char *name,
                   struct slice *text, struct fault *fault);
/* A group, dedup or attempt id, which may be absent. */
bool job_read_token(struct sqs_job *job, const struct param *parent, const char *name,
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

/* ---- traits.c */

/* Two steps, after which the job has its queue's traits. */
void traits_ask(struct sqs_job *job);
void traits_learn(struct sqs_job *job);

#endif
