#include "backup/keepalive.h"

#include "backup/parallel_calls.h"
#include "base/timing.h"

#include <signal.h>
#include <time.h>

enum {
    ROUNDS_PER_TIMEOUT = 4
};

static struct client_call *start_keep(void *context, size_t index)
{
    const struct keepalive *keepalive = context;
    Wire__Export keep = WIRE__EXPORT__INIT;
    keep.id = keepalive->export_id;
    Wire__Request request = REQUEST_OF(EXPORT_PARTITION, export_partition, &keep);
    return parallel_calls_start(keepalive->client, &request, keepalive->names[index].text);
}

/* A failure that matters shows when the export comes to that queue. */
static shardq_status finish_keep(void *context, size_t index, const struct client_result *result)
{
    (void)index;
    (void)result;
    return ((const struct keepalive *)context)->client->interrupted ? SHARDQ_INTERRUPTED
                                                                    : SHARDQ_OK;
}

static bool stopped_within(struct keepalive *keepalive, uint32_t pause_ms)
{
    uint64_t until_ns = clock_ns(CLOCK_MONOTONIC) + (uint64_t)pause_ms * 1000000;
    struct timespec until = {(time_t)(until_ns / NS_PER_SECOND), (long)(until_ns % NS_PER_SECOND)};
    return sem_clockwait(&keepalive->stop, CLOCK_MONOTONIC, &until) == 0;
}

static void *run(void *context)
{
    struct keepalive *keepalive = context;
    uint32_t pause_ms = keepalive->timeout_ms / ROUNDS_PER_TIMEOUT;
    /* A short timeout keeps a partition without an owner from delaying the keepalives of others. */
    keepalive->client->timeout_ms = pause_ms;
    while (!stopped_within(keepalive, pause_ms))
        parallel_calls_run((struct parallel_calls){keepalive->client, keepalive,
                                                   keepalive->finished, keepalive->count,
                                                   start_keep, finish_keep});
    return NULL;
}

int keepalive_start(struct keepalive *keepalive)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sem_init(&keepalive->stop, 0, 0);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&keepalive->thread, NULL, run, keepalive);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

void keepalive_stop(struct keepalive *keepalive)
{
    shardq_interrupt(keepalive->client);
    sem_post(&keepalive->stop);
    pthread_join(keepalive->thread, NULL);
    sem_destroy(&keepalive->stop);
}
