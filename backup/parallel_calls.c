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

shardq_status parallel_calls_run(struct parallel_calls run)
{
    struct client_call *calls[WINDOW] = {0};
    shardq_status status = SHARDQ_OK;
    size_t started = run.first;
    for (size_t index = run.first; index < run.end && status == SHARDQ_OK; index++) {
        for (; started < run.end && started < index + WINDOW; started++)
            calls[started % WINDOW] = run.start(run.context, started);
        struct client_call **call = &calls[index % WINDOW];
        if (*call)
            status = run.finish(run.context, index, client_finish(run.client, *call));
        client_call_free(*call);
        *call = NULL;
    }
    for (size_t i = 0; i < WINDOW; i++)
        client_call_free(calls[i]);
    return status;
}
