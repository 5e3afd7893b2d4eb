/* Stopping a command cleanly on Ctrl-C. The signal handler only counts the signal and interrupts a
 * client, so the command can still print or settle the messages that it has taken. */
#pragma once

#include "client/shardq.h"

#include <signal.h>

/* From now on SIGINT, SIGTERM and SIGHUP interrupt the client instead of ending the process, and a
 * closed pipe is a write error. `client` may be NULL. */
void interrupt_catch(shardq_client *client);
/* Makes the signal handler forget that client, so that it can be closed. */
void interrupt_detach(void);
/* How often the user has asked to stop. Signals within a second count as one, since `timeout` and
 * its like send two. */
int interrupt_count(void);
/* Those three signals, for a thread that wants to block them. */
sigset_t interrupt_signals(void);
