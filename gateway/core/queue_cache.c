#include "gateway/core/queue_cache.h"

#include "base/invariant.h"
#include "client/blocking/client.h"

enum {
    SLOTS = 32
};

struct cached_queue {
    char name[LIMIT_NAME_BYTES + 1];
    uint64_t until_ms;
    uint64_t queue_changes; /* the gateway's count from before the look-up began */
    uint8_t summary[QUEUE_SUMMARY_BYTES];
};

/* A name has one slot, and displaces whichever other name is in it. */
static struct cached_queue *slot_of(struct native_session *session, const char *queue)
{
    if (!session->queues)
        session->queues = memory_zeroed(SLOTS, sizeof(*session->queues));
    return &session->queues[key_partition((const uint8_t *)queue, strlen(queue), SLOTS)];
}

bool queue_cache_get(struct gateway_job *job, const char *queue, void *summary, size_t size)
{
    INVARIANT(size <= QUEUE_SUMMARY_BYTES);
    const struct cached_queue *slot = slot_of(job->session, queue);
    if (slot->until_ms > job->gateway->now.steady_ms &&
        slot->queue_changes == job->gateway->queue_changes && strcmp(slot->name, queue) == 0) {
        memcpy(summary, slot->summary, size);
        return true;
    }
    Wire__Lookup lookup = WIRE__LOOKUP__INIT;
    lookup.name = binary_of_text(queue);
    lookup.cached = true;
    Wire__Request request = REQUEST_OF(LOOKUP, lookup, &lookup);
    job_call(job, (struct client_request){.request = &request, .queue = queue});
    return false;
}

void queue_cache_put(struct gateway_job *job, const char *queue, const void *summary, size_t size)
{
    INVARIANT(size <= QUEUE_SUMMARY_BYTES && strlen(queue) <= LIMIT_NAME_BYTES);
    struct cached_queue *slot = slot_of(job->session, queue);
    *slot = (struct cached_queue){.until_ms = job->gateway->now.steady_ms + QUEUE_CACHE_MS,
                                  .queue_changes = job->queue_changes};
    memcpy(slot->name, queue, strlen(queue));
    memcpy(slot->summary, summary, size);
}

void queue_cache_invalidate(struct gateway *gateway)
{
    gateway->queue_changes++;
}
