/* Standard output for commands that print a great deal. Each batch is one unbuffered write, so a
 * command always knows how much of its output has left. */
#pragma once

#include "base/bytes.h"
#include "client/shardq.h"

#include <stdio.h>

/* Returns the errno that a write to standard output is certain to fail with, or 0. */
int stream_probe(void);

/* Returns how much was written. If that is not all, errno says why: it is EINTR once the user has
 * asked twice to stop. If the output stalls, it collects the answers that `client` has in flight
 * before it waits on, since the server would not keep them for ever. */
size_t stream_print(shardq_client *client, struct slice bytes);

/* An unbuffered stream to `*fd` whose writes fail with EINTR once the user has asked to stop, even
 * if the reader has stalled. Closing it leaves the descriptor open. */
FILE *stream_interruptible(int *fd);
