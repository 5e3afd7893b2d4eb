/* shardq compact: rewriting a stopped node's store without its free pages. */
#include "cli/commands/commands.h"
#include "cli/framework/options.h"
#include "cli/framework/output.h"
#include "server/disk/compaction.h"
#include "server/server.h"

static enum exit_status run_compact(const struct invocation *call)
{
    struct compaction result;
    if (!compaction_run(option_text(call, "data"), &result))
        return EXIT_FAILED;
    json_t *object = json_pack("{sI sI}", "before_bytes", (json_int_t)result.before_bytes,
                               "after_bytes", (json_int_t)result.after_bytes);
    print_result(call, object, "compacted the store from %s to %s",
                 format_size(result.before_bytes).text, format_size(result.after_bytes).text);
    return EXIT_DONE;
}

static const struct option_spec compact_options[] = {
    {"data", OPTION_TEXT, "DIR", .help = "the data folder", .default_value = SERVER_DEFAULT_DATA},
    {0},
};

const struct command compact_command = {
    .name = "compact",
    .summary = "Give a stopped node's free pages back to the file system",
    .details = "It needs room for a copy of what is still stored, and is safe to interrupt.",
    .example = "shardq compact --data ./shardq-data",
    .options = compact_options,
    .run = run_compact,
};
