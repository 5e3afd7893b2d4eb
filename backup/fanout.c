#include "backup/fanout.h"

#include "base/memory.h"

enum {
    WINDOW = 32
};

struct client_call *fanout_start(shardq_client *client, const Wire__Request *request,
                                 const char *queue)
{
    return memory_must(
        client_start(client, &(struct client_request){.request = request, .queue = queue}));
}

shardq_status fanout_run(struct fanout fanout)
{
    struct client_call *calls[WINDOW] = {0};
    shardq_status status = SHARDQ_OK;
    size_t started = fanout.first;
    for (size_t index = fanout.first; index < fanout.end && status == SHARDQ_OK; index++) {
        for (; started < fanout.end && started < index + WINDOW; started++)
            calls[started % WINDOW] = fanout.start(fanout.context, started);
        struct client_call **call = &calls[index % WINDOW];
        if (*call)
            status = fanout.finish(fanout.context, index, client_finish(fanout.client, *call));
        client_call_free(*call);
        *call = NULL;
    }
    for (size_t i = 0; i < WINDOW; i++)
        client_call_free(calls[i]);
    return status;
}
