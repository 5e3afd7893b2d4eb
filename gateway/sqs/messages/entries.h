/* The entries of a batch action, each of which succeeds or fails alone. The single form of an
 * action is a batch of one entry, whose error is the request's. */
#pragma once

#include "gateway/sqs/job.h"

struct batch_entry {
    const struct param *params;
    struct sqs_error error;

    /* Entries with equal keys go in one native call, in their order. */
    struct call_key {
        uint64_t partition;
        uint64_t kind; /* whatever else one call cannot vary */
    } call_key;
    bool started;
    size_t call;
    size_t index; /* its place within that call */

    void *state; /* the action's own */
};

struct batch_entries {
    struct batch_entry items[SQS_BATCH_ENTRIES];
    size_t count;
};

/* Makes the job's state its entries, each with `state_size` zeroed bytes. NULL after an error. */
struct batch_entries *entries_read(struct sqs_job *job, size_t state_size);

/* Groups the entries that have no error by their call_key, and calls `start` for each group. That
 * makes one native call for the group, and returns its index. */
void entries_start(struct sqs_job *job,
                   size_t (*start)(struct sqs_job *job, struct batch_entry **members,
                                   size_t count));

/* Gives the entries the errors of their calls. False if the request has failed as a whole. */
bool entries_check_calls(struct sqs_job *job);

/* Writes the result. `write` adds the fields of an entry that has succeeded, and may be NULL. */
void entries_write(struct sqs_job *job,
                   void (*write)(struct sqs_job *job, const struct batch_entry *entry));

#define EACH_ENTRY(entry, job)                                                                    \
    for (struct batch_entry *entry = ((struct batch_entries *)(job)->state)->items,               \
                            *entries_end = entry + ((struct batch_entries *)(job)->state)->count; \
         entry < entries_end; entry++)
