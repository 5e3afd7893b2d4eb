/* The entries of a batch action, each of which succeeds or fails alone. The single form of an
 * action is a batch of one entry, whose fault is the request's. */
#ifndef SHARDQ_GATEWAY_SQS_ENTRIES_H
#define SHARDQ_GATEWAY_SQS_ENTRIES_H

#include "gateway/sqs/job.h"

struct entry {
    const struct param *params;
    struct fault fault;

    /* Entries with equal lots go in one native call, in their order. */
    struct lot {
        uint64_t partition;
        uint64_t kind;
    } lot;
    bool started;
    size_t call;
    size_t index; /* in that call */

    void *state; /* the action's own */
};

struct entries {
    struct entry items[SQS_BATCH_ENTRIES];
    size_t count;
};

/* Makes the job's state its entries, each with `state_size` zeroed bytes. NULL after a fault. */
struct entries *entries_read(struct sqs_job *job, size_t state_size);

/* Gives `start` each lot of the entries that have no fault. It makes one call, and returns it. */
void entries_start(struct sqs_job *job,
                   size_t (*start)(struct sqs_job *job, struct entry **lot, size_t count));

/* Gives the entries the faults of their calls. False if the request has failed as a whole. */
bool entries_judge(struct sqs_job *job);

/* Writes the result. `write` adds the fields of an entry that has succeeded, and may be NULL. */
void entries_write(struct sqs_job *job,
                   void (*write)(struct sqs_job *job, const struct entry *entry));

#define EACH_ENTRY(entry, job)                                                        \
    for (struct entry *entry = ((struct entries *)(job)->state)->items,               \
                      *entries_end = entry + ((struct entries *)(job)->state)->count; \
         entry < entries_end; entry++)

#endif
