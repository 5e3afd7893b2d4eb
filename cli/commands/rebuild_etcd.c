/* shardq rebuild-etcd: filling an empty etcd from the copies in the nodes' data folders. */
#include "server/disk/rebuild_etcd.h"
#include "cli/commands/commands.h"
#include "cli/framework/etcd_options.h"
#include "cli/framework/output.h"

static enum exit_status run_rebuild(const struct invocation *call)
{
    const struct option_value *absent = option_find(call, "without");
    struct rebuild_plan plan = {
        .etcd = etcd_options_read(call),
        .folders = call->arguments,
        .folder_count = call->argument_count,
        .absent = absent->texts.items,
        .absent_count = absent->texts.count,
    };
    if (!plan.etcd.endpoints) {
        report("name the etcd to fill with --etcd URL");
        return EXIT_USAGE;
    }
    struct rebuilt rebuilt;
    if (!rebuild_run(&plan, &rebuilt))
        return EXIT_FAILED;
    json_t *result = json_pack("{sI sI}", "nodes", (json_int_t)rebuilt.nodes, "queues",
                               (json_int_t)rebuilt.queues);
    print_result(call, result,
                 "etcd has the cluster again (nodes: %zu, queues: %zu). Start its nodes.",
                 rebuilt.nodes, rebuilt.queues);
    return EXIT_DONE;
}

static const struct option_spec rebuild_options[] = {
    ETCD_OPTIONS("the etcd to fill"),
    {"without", OPTION_LIST, "ID",
     .help = "a node whose data folder, or copy of etcd, is lost too"},
    {0},
};

const struct command rebuild_etcd_command = {
    .name = "rebuild-etcd",
    .arguments = "FOLDER...",
    .summary = "Rebuild lost etcd data from the stopped nodes' data folders",
    .details = "Name every node's folder. From another machine, a copy of its `identity` and\n"
               "`metadata-copy*` will do, if it was made after the node last stopped.",
    .example = "shardq rebuild-etcd --etcd http://127.0.0.1:2379 n1/ n2/ n3/",
    .options = rebuild_options,
    .run = run_rebuild,
};
