/* A thread that tells the owners that an export's client is still alive. The export itself reads
 * one partition at a time, and may wait on its file for any length of time. */
#pragma once

#include "client/shardq.h"
#include "proto/limits.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

struct queue_name {
    char text[LIMIT_NAME_BYTES + 1];
};

struct keepalive {
    shardq_client *client; /* the thread's alone */
    uint64_t export_id;
    uint32_t timeout_ms;
    const struct queue_name *names;
    size_t count;
    atomic_size_t finished; /* this many of the first queues need no more keepalives */

    pthread_t thread;
    sem_t stop;
};

/* Fill in the first part of the struct. Gives 0, or an errno. */
int keepalive_start(struct keepalive *keepalive);
void keepalive_stop(struct keepalive *keepalive);
