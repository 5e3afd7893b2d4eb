/* The steps by which a request that has its group's turn gets claims on partitions (claims.h). They
 * also make the native group on each topic that lacks it. */
#pragma once

#include "gateway/kafka/groups/table.h"
#include "gateway/kafka/topics.h"

struct wanted_topic {
    struct slice name;
    uint64_t partitions;    /* a bit for each that is still to be claimed */
    enum kafka_error error; /* why some are not claimed, though the topic may have them */
    size_t call;
    UT_hash_handle hh;
};

struct claim_call {
    struct wanted_topic *topic;
    size_t partition;
};

/* It is the first member of the job's state, and claiming_release() is the API's `release`. */
struct claiming {
    struct group_visit visit;
    struct wanted_topic *wanted;
    struct kafka_topics topics;
    struct claim_call *calls;
    kafka_step *then;
};

/* Notes a partition, unless it is claimed already. The name must last as long as the job. False if
 * there are too many topics. */
bool claiming_want(struct kafka_job *job, struct slice topic, int32_t partition);
/* Claims all that are wanted, and then runs `then`. Call it in place of kafka_then(). */
void claiming_run(struct kafka_job *job, kafka_step *then);
/* Why a partition of that topic has no claim afterwards. A failure that may pass is
 * COORDINATOR_LOAD_IN_PROGRESS. */
enum kafka_error claiming_error(const struct kafka_job *job, struct slice topic);
void claiming_release(struct kafka_job *job);

/* Starts a native commit for the job's group, and returns the call's index. */
size_t claiming_call(struct kafka_job *job, const char *queue, size_t partition,
                     Wire__Commit commit);

/* Whether the queue has a native group of that name. */
bool queue_has_group(const Wire__Queue *queue, const struct native_name *group);
