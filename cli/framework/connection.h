/* A command's use of libshardq: opening a client, turning its results into exit statuses, and
 * stopping it on Ctrl-C. */
#ifndef SHARDQ_CLI_FRAMEWORK_CONNECTION_H
#define SHARDQ_CLI_FRAMEWORK_CONNECTION_H

#include "base/bytes.h"
#include "cli/framework/command.h"
#include "client/shardq.h"

#include <signal.h>

/* A client for --server and its like, or NULL after a report. A command with `.client` is given
 * one as call->client, and needs this only for more. */
shardq_client *connection_open(const struct invocation *call);

/* Reports a failure. */
enum exit_status connection_outcome(const shardq_client *client, shardq_status status);

/* From now on SIGINT, SIGTERM and SIGHUP interrupt the client instead of ending the process, and a
 * closed pipe is a write error. `client` may be NULL. */
void interrupt_catch(shardq_client *client);
/* Lets go of that client, so that it can be closed. */
void interrupt_detach(void);
/* How often the user has asked to stop. Signals within a second count as one, since `timeout` and
 * its like send two. */
int interrupt_count(void);
/* The signals above. A thread that blocks them leaves them to the others. */
sigset_t interrupt_signals(void);

static inline struct slice slice_of_bytes(shardq_bytes bytes)
{
    return (struct slice){bytes.data, bytes.size};
}

#endif
