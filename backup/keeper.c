#include "backup/keeper.h"

#include "backup/fanout.h"

#include <signal.h>
#include <time.h>

enum {
    ROUNDS_PER_PATIENCE = 4
};

static struct client_call *start_keep(void *context, size_t index)
{
    const struct keeper *keeper = context;
    Wire__Export keep = WIRE__EXPORT__INIT;
    keep.id = keeper->export_id;
    Wire__Request request = REQUEST_OF(EXPORT_PARTITION, export_partition, &keep);
    return fanout_start(keeper->client, &request, keeper->names[index].text);
}

/* A failure that matters shows when the export comes to that queue. */
static shardq_status finish_keep(void *context, size_t index, const struct client_result *result)
{
    (void)index;
    (void)result;
    return ((const struct keeper *)context)->client->interrupted ? SHARDQ_INTERRUPTED : SHARDQ_OK;
}

static bool stopped_within(struct keeper *keeper, uint32_t pause_ms)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long nanoseconds = until.tv_nsec + pause_ms % 1000 * 1000000L;
    until.tv_sec += pause_ms / 1000 + nanoseconds / 1000000000L;
    until.tv_nsec = nanoseconds % 1000000000L;
    return sem_clockwait(&keeper->stop, CLOCK_MONOTONIC, &until) == 0;
}

static void *run(void *context)
{
    struct keeper *keeper = context;
    uint32_t pause_ms = keeper->patience_ms / ROUNDS_PER_PATIENCE;
    /* So that a partition without an owner does not starve the others. */
    keeper->client->timeout_ms = pause_ms;
    while (!stopped_within(keeper, pause_ms))
        fanout_run((struct fanout){keeper->client, keeper, keeper->finished, keeper->count,
                                   start_keep, finish_keep});
    return NULL;
}

int keeper_start(struct keeper *keeper)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sem_init(&keeper->stop, 0, 0);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&keeper->thread, NULL, run, keeper);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

void keeper_stop(struct keeper *keeper)
{
    shardq_interrupt(keeper->client);
    sem_post(&keeper->stop);
    pthread_join(keeper->thread, NULL);
    sem_destroy(&keeper->stop);
}
