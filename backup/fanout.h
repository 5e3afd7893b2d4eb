/* One call for each of many queues, several at a time. */
#ifndef SHARDQ_BACKUP_FANOUT_H
#define SHARDQ_BACKUP_FANOUT_H

#include "client/client.h"

struct fanout {
    shardq_client *client;
    void *context;
    size_t first, end;
    /* Starts the call for an index with fanout_start(), or gives NULL to leave it out. */
    struct client_call *(*start)(void *context, size_t index);
    /* In the order of the indexes. Any status but SHARDQ_OK ends the run, and is its result. */
    shardq_status (*finish)(void *context, size_t index, const struct client_result *result);
};

shardq_status fanout_run(struct fanout fanout);

/* `queue` is for a request that goes to its partitions. The request is copied. */
struct client_call *fanout_start(shardq_client *client, const Wire__Request *request,
                                 const char *queue);

#endif
