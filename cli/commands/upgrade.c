/* shardq upgrade finalize: raising the cluster's format, as proto/formats.h describes. */
#include "cli/commands/commands.h"
#include "cli/framework/connection.h"
#include "cli/framework/output.h"

#include <inttypes.h>

static enum exit_status run_finalize(const struct invocation *call)
{
    if (!confirm(call,
                 "Use the newest format, after which no node can go back to an earlier shardq?"))
        return EXIT_FAILED;
    shardq_status status = shardq_cluster_change(call->client, SHARDQ_FINALIZE_UPGRADE, NULL, 0);
    if (status == SHARDQ_UNSUPPORTED) {
        report("the node that answered runs an earlier shardq; upgrade every node first");
        return EXIT_FAILED;
    }
    const shardq_cluster *cluster = NULL;
    if (status == SHARDQ_OK)
        status = shardq_cluster_describe(call->client, &cluster);
    if (status == SHARDQ_OK)
        print_result(call, json_pack("{sI}", "format", (json_int_t)shardq_cluster_format(cluster)),
                     "the cluster uses format %" PRIu32, shardq_cluster_format(cluster));
    return connection_outcome(call->client, status);
}

const struct command upgrade_finalize_command = {
    .name = "upgrade finalize",
    .summary = "Use the newest format, once every node can read it",
    .details = "Until then any node can go back to the earlier shardq, and what needs the newer "
               "format is refused. 'shardq status' shows each node's version and format.",
    .example = "shardq upgrade finalize --yes",
    .client = true,
    .run = run_finalize,
};
