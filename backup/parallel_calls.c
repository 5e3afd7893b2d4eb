#include "backup/parallel_calls.h"

#include "base/memory.h"

enum {
    WINDOW = 32
};

struct client_call *parallel_calls_start(shardq_client *client, const Wire__Request *request,
                                         const char *queue)
{
    return memory_must(
        client_start(client, &(struct client_request){.request = request, .queue = queue}));
}

shardq_status parallel_calls_run(struct parallel_calls parallel_calls)
{
    struct client_call *calls[WINDOW] = {0};
    shardq_status status = SHARDQ_OK;
    size_t started = parallel_calls.first;
    for (size_t index = parallel_calls.first; index < parallel_calls.end && status == SHARDQ_OK;
         index++) {
        for (; started < parallel_calls.end && started < index + WINDOW; started++)
            calls[started % WINDOW] = parallel_calls.start(parallel_calls.context, started);
        struct client_call **call = &calls[index % WINDOW];
        if (*call)
            status = parallel_calls.finish(parallel_calls.context, index,
                                           client_finish(parallel_calls.client, *call));
        client_call_free(*call);
        *call = NULL;
    }
    for (size_t i = 0; i < WINDOW; i++)
        client_call_free(calls[i]);
    return status;
}
