/* The settings of a queue that sending and receiving depend on. They come from the node's own copy
 * of the metadata, and are kept for a moment, so that a busy queue's requests share one look-up. A
 * change made through this gateway holds for the very next request. */
#include "gateway/sqs/queue_attributes.h"

enum {
    KEEP_MS = 10
};

static struct known_traits *slot_of(const struct sqs_job *job)
{
    struct slice name = slice_of_text(job->queue);
    return &job->caller->known[key_partition(name.data, name.size, TRAITS_SLOTS)];
}

void traits_ask(struct sqs_job *job)
{
    const struct known_traits *known = slot_of(job);
    if (known->until_ms > job->gateway->now.steady_ms && known->changes == job->gateway->changes &&
        strcmp(known->queue, job->queue) == 0) {
        job->traits = known->traits;
        return;
    }
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of(slice_of_text(job->queue));
    lookup.cached = true;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.op_case = WIRE__REQUEST__OP_LOOKUP;
    request.lookup = &lookup;
    job_call(job, &request);
}

void traits_learn(struct sqs_job *job)
{
    if (job->traits.partitions)
        return;
    job->traits = queue_attributes_traits(job_found_queue(job, job->calls.count - 1));
    struct known_traits *known = slot_of(job);
    *known = (struct known_traits){.until_ms = job->gateway->now.steady_ms + KEEP_MS,
                                   .changes = job->changes,
                                   .traits = job->traits};
    memcpy(known->queue, job->queue, strlen(job->queue));
}
