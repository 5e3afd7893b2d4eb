/* shardq queue recover: making a queue serve again after too many of its replicas were lost. */
#include "base/vector.h"
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"

#include <inttypes.h>

static shardq_status recover(const struct invocation *call, const char *queue)
{
    uint64_t count = 0;
    shardq_status status = shardq_queue_accept_loss(call->client, queue, &count);
    if (status != SHARDQ_OK)
        return status;
    struct phrase result = count
                               ? phrase("recovered %" PRIu64
                                        " partition%s of %s; 'shardq queue show' gives each tail, "
                                        "and any messages that are missing below it",
                                        count, count == 1 ? "" : "s", queue)
                               : phrase("%s serves, and has nothing to recover", queue);
    print_result(call, json_pack("{ss sI}", "name", queue, "recovered", (json_int_t)count), "%s",
                 result.text);
    return SHARDQ_OK;
}

/* The names are copied, since a listing lasts only until the client's next call. */
static shardq_status recover_all(const struct invocation *call)
{
    const shardq_queue *queues = NULL;
    size_t count = 0;
    shardq_status status = shardq_queue_list(call->client, NULL, &queues, &count);
    VECTOR(char *) names = {0};
    for (size_t i = 0; status == SHARDQ_OK && i < count; i++)
        VECTOR_PUSH(&names, memory_must(strdup(queues[i].name)));
    VECTOR_EACH (name, &names) {
        if (status == SHARDQ_OK || status == SHARDQ_NO_QUEUE)
            status = recover(call, *name);
        free(*name);
    }
    VECTOR_FREE(&names);
    return status == SHARDQ_NO_QUEUE ? SHARDQ_OK : status;
}

static enum exit_status run_recover(const struct invocation *call)
{
    bool all = option_switch(call, "all");
    if (all == (call->argument_count > 0)) {
        report("name the queues to recover, or give --all");
        return EXIT_USAGE;
    }
    if (!option_switch(call, "accept-loss")) {
        report("this gives up whatever only the lost replicas had; say so with --accept-loss");
        return EXIT_USAGE;
    }
    if (!confirm(call, "Give up what only the lost replicas had?"))
        return EXIT_FAILED;
    shardq_status status = all ? recover_all(call) : SHARDQ_OK;
    for (size_t i = 0; status == SHARDQ_OK && i < call->argument_count; i++)
        status = recover(call, call->arguments[i]);
    return connection_outcome(call->client, status);
}

static const struct option_spec recover_options[] = {
    {"accept-loss", OPTION_SWITCH, .help = "give up what only the lost replicas had (required)"},
    {"all", OPTION_SWITCH, .help = "every queue that is stopped"},
    {0},
};

const struct command queue_recover_command = {
    .name = "queue recover",
    .arguments = "[QUEUE...]",
    .summary = "Go on from the surviving replicas, after too many were lost",
    .details =
        "Acknowledged messages may be lost, and acked ones may be delivered again. A "
        "partition that serves, or that waits for a node which is only down, is not changed.",
    .example = "shardq queue recover orders --accept-loss",
    .client = true,
    .options = recover_options,
    .run = run_recover,
};
