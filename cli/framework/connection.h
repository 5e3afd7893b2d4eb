/* A command's use of libshardq: opening a client, and turning its results into exit statuses. */
#pragma once

#include "base/bytes.h"
#include "cli/framework/command.h"
#include "client/shardq.h"

/* Opens a client with --server and the other client options, or returns NULL after a report. A
 * command with `.client` already has one as call->client, and calls this only to get more. */
shardq_client *connection_open(const struct invocation *call);
/* The same, for a command that has its own words for an outage. */
shardq_client *connection_open_watched(const struct invocation *call,
                                       void (*unreachable)(void *context, const char *problem),
                                       void *context);
/* The same for a second site, with --to and the options that begin with --to-. */
shardq_client *connection_open_target(const struct invocation *call,
                                      void (*unreachable)(void *context, const char *problem),
                                      void *context);
/* An error of that client, with those options in place of --server, --tls-ca and the like. The
 * caller frees it. */
char *connection_target_advice(const char *problem);

/* Returns the exit status for a call's result, and reports the client's error if it failed. */
enum exit_status connection_outcome(const shardq_client *client, shardq_status status);

static inline struct slice slice_of_bytes(shardq_bytes bytes)
{
    return (struct slice){bytes.data, bytes.size};
}
