/* Every command, and choosing the one that a command line names. */
#ifndef SHARDQ_CLI_COMMANDS_COMMANDS_H
#define SHARDQ_CLI_COMMANDS_COMMANDS_H

#include "cli/framework/command.h"
#include "proto/limits.h"

extern const struct command serve_command;
extern const struct command dev_cluster_command;
extern const struct command compact_command;
extern const struct command enqueue_command;
extern const struct command dequeue_command;
extern const struct command peek_command;
extern const struct command receive_command;
extern const struct command ack_command;
extern const struct command nack_command;
extern const struct command extend_command;
extern const struct command consume_command;
extern const struct command queue_create_command;
extern const struct command queue_list_command;
extern const struct command queue_show_command;
extern const struct command queue_update_command;
extern const struct command queue_purge_command;
extern const struct command queue_delete_command;
extern const struct command queue_pause_command;
extern const struct command queue_resume_command;
extern const struct command queue_blocked_command;
extern const struct command queue_skip_command;
extern const struct command queue_recover_command;
extern const struct command queue_redrive_command;
extern const struct command group_create_command;
extern const struct command group_list_command;
extern const struct command group_seek_command;
extern const struct command group_delete_command;
extern const struct command status_command;
extern const struct command node_list_command;
extern const struct command node_drain_command;
extern const struct command node_remove_command;
extern const struct command node_reweight_command;
extern const struct command node_cancel_command;
extern const struct command ring_show_command;
extern const struct command ring_locate_command;
extern const struct command ring_reseed_command;
extern const struct command ring_simulate_command;
extern const struct command upgrade_finalize_command;
extern const struct command export_command;
extern const struct command import_command;
extern const struct command rebuild_etcd_command;
extern const struct command key_create_command;
extern const struct command key_list_command;
extern const struct command bench_command;
extern const struct command version_command;

/* Parts that several commands' tables have in common. */
// clang-format off
#define ON_ONE_QUEUE .arguments = "QUEUE", .least_arguments = 1, .most_arguments = 1, .client = true
#define GROUP_OPTION \
    {"group", OPTION_NAME, "GROUP", .help = "the consumer group", .fallback = DEFAULT_GROUP}
#define LEASE_OPTION \
    {"lease", OPTION_DURATION, .help = "hold a message this long (default: the queue's lease)", \
     .least = 1, .most = LIMIT_LEASE_MS}
#define NO_WAIT_OPTION {"no-wait", OPTION_SWITCH, .help = "return once it has begun"}
#define SEQ_ID_ARGUMENT ((struct option_spec){.kind = OPTION_NUMBER, .least = 1, .most = INT64_MAX})
// clang-format on

/* In the order of the help, and ending in NULL. */
extern const struct command *const commands[];

/* Returns the exit status. */
int commands_run(int argc, char **argv);

#endif
