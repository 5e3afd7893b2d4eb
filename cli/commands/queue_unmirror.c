/* shardq queue unmirror: ending a queue's mirrors at their source. */
#include "cli/commands/queue_unmirror.h"

#include "base/memory.h"
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/output.h"
#include "client/blocking/client.h"

#include <inttypes.h>

shardq_status queue_unmirror(shardq_client *client, const char *queue, bool take_back,
                             uint64_t *count)
{
    Wire__Unmirror asked = WIRE__UNMIRROR__INIT;
    asked.take_back = take_back;
    Wire__Request request = REQUEST_OF(UNMIRROR, unmirror, &asked);
    struct result_memory memory = {0};
    const struct client_result *result;
    shardq_status status = client_run(
        client, (struct client_request){.request = &request, .queue = queue}, &memory, &result);
    *count = 0;
    for (const struct client_answer *answer = status == SHARDQ_OK ? result->answers : NULL; answer;
         answer = answer->next)
        *count = MAX(*count, answer->response->count);
    result_memory_free(&memory);
    return status;
}

static enum exit_status run_unmirror(const struct invocation *call)
{
    const char *queue = call->arguments[0];
    if (!confirm(
            call,
            phrase("Break the mirrors of %s, so that their copies must start anew?", queue).text))
        return EXIT_FAILED;
    uint64_t count;
    shardq_status status = queue_unmirror(call->client, queue, false, &count);
    if (status == SHARDQ_OK)
        print_result(call, json_pack("{ss sI}", "name", queue, "unmirrored", (json_int_t)count),
                     "forgot %" PRIu64 " mirror%s", count, count == 1 ? "" : "s");
    return connection_outcome(call->client, status);
}

const struct command queue_unmirror_command = {
    .name = "queue unmirror",
    .summary = "Have a source forget its mirrors, and keep nothing more for them",
    .details = "Run it at the source. The copies stay as they are, and follow no more.",
    .example = "shardq queue unmirror orders",
    ON_ONE_QUEUE,
    .run = run_unmirror,
};
