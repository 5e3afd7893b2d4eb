/* shardq version: the version of this program and of its protocol. */
#include "cli/commands/commands.h"
#include "cli/framework/output.h"
#include "proto/limits.h"

static enum exit_status run_version(const struct invocation *call)
{
    print_result(call,
                 json_pack("{ss si}", "version", SHARDQ_VERSION, "protocol", PROTOCOL_VERSION),
                 "shardq %s (protocol %d)", SHARDQ_VERSION, PROTOCOL_VERSION);
    return EXIT_DONE;
}

const struct command version_command = {
    .name = "version",
    .summary = "Print this program's version",
    .example = "shardq version --json",
    .run = run_version,
};
