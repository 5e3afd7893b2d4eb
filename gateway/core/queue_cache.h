/* Remembers what a queue is like for a few milliseconds, so that the requests to a busy queue share
 * one look-up. What it keeps is a summary, a small struct of the protocol's own.
 *
 * Each session has its own cache, so a key learns nothing that the node has not told that key. A
 * change made through this gateway holds for the very next request. One made in any other way
 * holds at most QUEUE_CACHE_MS after this node has heard of it. */
#pragma once

#include "gateway/core/job.h"

enum {
    QUEUE_CACHE_MS = 10,
    QUEUE_SUMMARY_BYTES = 32, /* at most */
};

/* Copies the queue's summary out and returns true. On a miss it starts a call instead, which looks
 * the queue up in the node's own copy of the metadata. The next step summarizes that answer, and
 * passes it to queue_cache_put(). */
bool queue_cache_get(struct gateway_job *job, const char *queue, void *summary, size_t size);
void queue_cache_put(struct gateway_job *job, const char *queue, const void *summary, size_t size);

/* Forgets all queues, and what look-ups in progress will find. Call it before replying to a request
 * that may have changed a queue, even if that request failed. */
void queue_cache_invalidate(struct gateway *gateway);
