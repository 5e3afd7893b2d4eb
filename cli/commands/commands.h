/* Every command, and choosing the one that a command line names. */
#pragma once

#include "cli/framework/command.h"
#include "proto/limits.h"

/* Every command, in the order of the help. A new one needs a line here, and its definition. */
// clang-format off
#define EACH_COMMAND(X) \
    /* servers */ \
    X(serve_command) \
    X(dev_cluster_command) \
    X(compact_command) \
    X(key_create_command) \
    X(key_list_command) \
    /* messages */ \
    X(enqueue_command) \
    X(dequeue_command) \
    X(peek_command) \
    X(receive_command) \
    X(ack_command) \
    X(nack_command) \
    X(extend_command) \
    X(consume_command) \
    /* queues */ \
    X(queue_create_command) \
    X(queue_list_command) \
    X(queue_show_command) \
    X(queue_update_command) \
    X(queue_purge_command) \
    X(queue_delete_command) \
    X(queue_pause_command) \
    X(queue_resume_command) \
    X(queue_blocked_command) \
    X(queue_skip_command) \
    X(queue_recover_command) \
    X(queue_redrive_command) \
    X(group_create_command) \
    X(group_list_command) \
    X(group_seek_command) \
    X(group_delete_command) \
    /* the cluster */ \
    X(status_command) \
    X(node_list_command) \
    X(node_drain_command) \
    X(node_remove_command) \
    X(node_reweight_command) \
    X(node_cancel_command) \
    X(ring_show_command) \
    X(ring_locate_command) \
    X(ring_reseed_command) \
    X(ring_rehash_command) \
    X(ring_simulate_command) \
    X(upgrade_finalize_command) \
    X(export_command) \
    X(import_command) \
    X(mirror_command) \
    X(queue_promote_command) \
    X(queue_unmirror_command) \
    X(rebuild_etcd_command) \
    X(bench_command) \
    X(version_command)
// clang-format on

#define DECLARE_COMMAND(name) extern const struct command name;
EACH_COMMAND(DECLARE_COMMAND)

/* Parts that several commands' tables have in common. */
// clang-format off
#define ON_ONE_QUEUE .arguments = "QUEUE", .client = true
#define GROUP_OPTION \
    {"group", OPTION_NAME, "GROUP", .help = "the consumer group", .default_value = DEFAULT_GROUP}
#define LEASE_OPTION \
    {"lease", OPTION_DURATION, .help = "hold a message this long (default: the queue's lease)", \
     .least = 1, .most = LIMIT_LEASE_MS}
#define NO_WAIT_OPTION {"no-wait", OPTION_SWITCH, .help = "return once it has begun"}
#define SEQ_ID_ARGUMENT ((struct option_spec){.kind = OPTION_NUMBER, .least = 1, .most = INT64_MAX})
// clang-format on

/* The same commands as an array, which ends in NULL. */
extern const struct command *const commands[];

/* Runs the command that the command line names, and returns the exit status. */
int commands_run(int argc, char **argv);
