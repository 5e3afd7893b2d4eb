/* A queue's attributes and tags, and the settings and labels that they are stored as. A tag is a
 * label. An attribute that is no native setting is a label with the prefix that no tag may have. */
#pragma once

#include "gateway/sqs/job.h"

#define ATTRIBUTE_LABEL_PREFIX "aws:"
/* The first two fields of a row in a table of attributes. */
#define LABELLED(text) .name = (text), .label = ATTRIBUTE_LABEL_PREFIX text
#define FIFO_SUFFIX ".fifo"

/* ---- queue_change.c */

/* What a request changes in a queue. It lies in the job's arena. */
struct queue_change {
    Wire__PutQueue put;
    Wire__Settings settings;
    bool fifo; /* the queue is a FIFO queue, or is being created as one */
};

/* The change has room for that many labels to set, and twice as many to remove. */
struct queue_change *queue_change_create(struct sqs_job *job, size_t labels);
/* The change includes the member of its `settings` that has this name. */
void queue_change_include(struct queue_change *change, const char *setting);
void queue_change_label(struct sqs_job *job, struct queue_change *change, struct slice name,
                        struct slice value);
void queue_change_unlabel(struct queue_change *change, struct slice name);
/* Starts the call that creates or updates the job's queue. */
void queue_change_start(struct sqs_job *job, struct queue_change *change, Wire__Request__OpCase op);

/* Returns NULL if the queue has no such label. */
const Wire__Label *queue_label(const Wire__Queue *queue, struct slice name);
bool queue_is_fifo(const Wire__Queue *queue);

/* ---- queue_attributes.c */

bool queue_attributes_ask_for_fifo(const struct sqs_job *job);
/* Adds the request's Attributes to the change. False after an error. */
bool queue_attributes_read(struct sqs_job *job, struct queue_change *change);
/* Whether the attributes go together, once the change is made to `queue`, which may be NULL. */
bool queue_attributes_check(struct sqs_job *job, const struct queue_change *change,
                            const Wire__Queue *queue);
/* The name of one of the request's attributes that the queue has another value for, or nothing. */
struct slice queue_attributes_difference(struct sqs_job *job, const struct queue_change *change,
                                         const Wire__Queue *queue);

/* These are the steps of GetQueueAttributes that follow its look-up. The first checks the request's
 * AttributeNames, and describes the queue if they include a count of messages. */
void queue_attributes_count(struct sqs_job *job);
void queue_attributes_write(struct sqs_job *job);

/* ---- redrive_policy.c. These return false after an error. Empty text removes a policy. */

#define ALLOW_POLICY_LABEL ATTRIBUTE_LABEL_PREFIX "RedriveAllowPolicy"

bool redrive_policy_read(struct sqs_job *job, struct slice text, struct queue_change *change);
/* The result is empty if the queue has no policy. */
struct slice redrive_policy_of(struct sqs_job *job, const Wire__Settings *settings);
/* Checks the policy, and sets `stored` to its canonical form. */
bool redrive_allow_policy_read(struct sqs_job *job, struct slice text, struct slice *stored);

/* Starts to look up the dead-letter queue that the change names, if it names one. */
void redrive_policy_look_up(struct sqs_job *job, const struct queue_change *change);
/* Checks, in the next step, that the dead-letter queue exists and accepts the job's queue. */
bool redrive_policy_check(struct sqs_job *job, const struct queue_change *change);

/* ---- unsupported.c: Policy, and the attributes of encryption */

/* Adds those among the request's Attributes to the change, and may set the job's warning. It
 * removes at most twice as many labels as there are attributes. False after an error. */
bool unsupported_read(struct sqs_job *job, struct queue_change *change);
/* `name` must be one of theirs. The result is empty if the queue has no such attribute. */
struct slice unsupported_value(const struct sqs_job *job, const Wire__Queue *queue,
                               const char *name);

/* ---- tags.c */

/* Adds `tags` to the change. `tags` is NULL if there are none, and `queue` if it is a new one. */
bool tags_read(struct sqs_job *job, const struct param *tags, const Wire__Queue *queue,
               struct queue_change *change);
