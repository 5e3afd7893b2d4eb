/* A call's life: it finds its queue, runs on a node or on partitions, and finishes with a result.
 * session.h declares the functions with which a driver starts and frees calls.
 *
 * Calls leave CALL_RESOLVING in the order they were started, which is what keeps enqueues in order.
 * A call that a partition answers with NO_QUEUE goes back there, and the name is looked up afresh
 * once no call is left on the old queue. */
#pragma once

#include "client/core/session.h"

void call_runner_step(struct client_session *session);
/* Finishes every unfinished call with SHARDQ_OUTCOME_UNKNOWN, and with no answers. */
void call_runner_abandon(struct client_session *session, const char *why);
