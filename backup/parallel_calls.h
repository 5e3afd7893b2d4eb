/* One call for each of many queues, several at a time. */
#pragma once

#include "client/blocking/client.h"

struct parallel_calls {
    shardq_client *client;
    void *context;
    size_t first, end;
    /* Starts the call for an index with parallel_calls_start(), or gives NULL to leave it out. */
    struct client_call *(*start)(void *context, size_t index);
    /* In the order of the indexes. Any status but SHARDQ_OK ends the run, and is its result. */
    shardq_status (*finish)(void *context, size_t index, const struct client_result *result);
};

shardq_status parallel_calls_run(struct parallel_calls run);

/* `queue` is for a request that goes to its partitions. The request is copied. */
struct client_call *parallel_calls_start(shardq_client *client, const Wire__Request *request,
                                         const char *queue);
