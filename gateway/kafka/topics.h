/* Topics as queues: finding them by name or by id, listing them, and making them. */
#pragma once

#include "gateway/kafka/job.h"
#include "gateway/kafka/names.h"

enum {
    KAFKA_REQUEST_TOPICS = 4096,     /* that one request may name */
    KAFKA_REQUEST_PARTITIONS = 4096, /* that one request may write to or read */
};

#define KAFKA_RETENTION_MS (UINT64_C(7) * 24 * 3600 * 1000)

struct kafka_topic {
    struct slice name; /* the caller sets this, or leaves its data NULL and sets `id` */
    struct kafka_uuid id;
    enum kafka_error error;
    const Wire__Queue *queue; /* unless there is an error; it lasts as long as the job's calls */
};

struct kafka_topics {
    struct kafka_topic *items;
    size_t count;
};

/* Fills in the rest of each topic over several steps, and then runs `next`. With `create`, a queue
 * is made for each that is missing, if the client may produce to it. A partition that has no owner
 * yet is waited for, briefly. Call it in place of kafka_then(). */
void kafka_topics_find(struct kafka_job *job, struct kafka_topics topics, bool create,
                       kafka_step *next);
/* The same for all the topics that the client may see, in the order of their names. */
void kafka_topics_list(struct kafka_job *job, struct kafka_topics *topics, kafka_step *next);

/* A request to create a queue that is like a new topic: it keeps each message for seven days, read
 * or not. The caller may change the settings, and add the numbers of any others to `fields`. */
Wire__PutQueue *kafka_topic_defaults(struct kafka_job *job, struct slice name);

/* A topic's id is its queue's id after the cluster's, so it is never used twice. */
struct kafka_uuid kafka_topic_id(const struct kafka_job *job, uint64_t queue_id);
/* False if this node knows no such topic. It checks no right, so the name may be shown to the
 * client only after a native call on it has succeeded. */
bool kafka_topic_name(const struct kafka_job *job, struct kafka_uuid id, struct native_name *name);

/* Why a topic cannot be written to or read, if its name or the cluster's format shows that. Without
 * an error, a name that the codec has decoded is its queue's name, as a C string too. */
struct kafka_failure kafka_check_topic(struct kafka_job *job, struct slice name);

/* Starts a call on one partition of a queue that exists, and returns its index. The request is
 * borrowed, so it and the name must last as long as the call. */
size_t kafka_call_partition(struct kafka_job *job, const Wire__Request *request, const char *queue,
                            int32_t partition);
